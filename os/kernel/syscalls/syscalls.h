/*
 * syscalls.h - the system call handlers, and their access to user memory.
 *
 * SYSCALL-1  A call's capability is checked before anything else is looked at.
 * SYSCALL-2  User memory is copied in once, page by page, and only the copy is used.
 * SYSCALL-3  No kernel stack contents leak to ring 3: the structures that are copied out have no
 *            padding.
 * SYSCALL-4  Every filesystem call, and every call that is refused, is in the audit log.
 */
#ifndef KERNEL_SYSCALLS_SYSCALLS_H
#define KERNEL_SYSCALLS_SYSCALLS_H

#include "kernel/process.h"
#include "kernel/runtime.h"

struct call {
	uint64_t *arg; /* the caller's registers */
	struct capability *capability; /* which arg[0] names, if the call takes one */
	uint64_t result;
	char subject[SYS_PATH_BYTES + 1]; /* its path, or empty */
};

typedef int call_fn(struct call *call, struct keel_error *err);

void system_call(struct trap_frame *frame);

/* The arguments `first` and `first + 1`, as an address and a length. */
static inline struct sys_span call_span(const struct call *call, size_t first)
{
	return (struct sys_span){ call->arg[first], call->arg[first + 1] };
}

/* Fail if `range` exceeds `max_bytes`, or the current process could not read (or write) it all. */
MUST_CHECK int user_check(struct sys_span range, size_t max_bytes, bool writing,
			  struct keel_error *err);

/* A failure copies nothing. */
MUST_CHECK int user_read(void *to, uint64_t address, size_t bytes, struct keel_error *err);
MUST_CHECK int user_write(uint64_t address, struct span from, struct keel_error *err);

/* Append a range of at most `max_bytes` to `out`. */
MUST_CHECK int user_fetch(struct sys_span range, size_t max_bytes, struct buf *out,
			  struct keel_error *err);
MUST_CHECK int user_path(struct sys_span range, char out[SYS_PATH_BYTES + 1],
			 struct keel_error *err);

/* Copy a record to index call->result of the user's `array`, and count it; or skip it if full. */
MUST_CHECK int user_append(struct call *call, struct sys_span array, struct span record,
			   struct keel_error *err);

/* files.c */
call_fn call_open, call_read, call_write, call_stat, call_readdir;
/* fs_protocol.c */
call_fn call_request_path, call_request_file, call_request_nodes;
/* ipc.c */
call_fn call_send, call_receive, call_call, call_reply, call_stop_server;

/* console.c */
call_fn call_print, call_read_line;
/* capabilities.c */
call_fn call_close, call_derive, call_revoke, call_capabilities, call_map, call_new_endpoint,
	call_new_region;
/* processes.c */
call_fn call_exit, call_yield, call_error, call_clock, call_grow, call_random, call_spawn,
	call_wait, call_kill, call_list_processes, call_audit;

#endif
