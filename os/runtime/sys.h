/*
 * sys.h - the system calls as C functions. docs/microkernel.md says what each does.
 *
 * They return errors as the rest of keel does: KEEL_OK, or a negative status with its cause in
 * `err`, which may be NULL. The calls that carry the rest of the protocol are in files.h.
 */
#ifndef RUNTIME_SYS_H
#define RUNTIME_SYS_H

#include "base/error.h"
#include "common/abi.h"

/* Make any system call, and return rax. The kernel may change arg[2] to arg[5]. */
int64_t sys_raw(uint64_t number, uint64_t arg[6]);

/* The same, but after a failure it fills `err` by SYS_ERROR. `result` may be NULL. */
int sys_invoke(uint64_t number, uint64_t arg[6], uint64_t *result, struct keel_error *err);

#define SYS(number, result, err, ...) sys_invoke(number, (uint64_t[6]){ __VA_ARGS__ }, result, err)

static inline struct sys_span sys_span_of(struct span bytes)
{
	return (struct sys_span){ (uintptr_t)bytes.ptr, bytes.len };
}

/* `reason`, unless NULL, tells whoever waits for this process why it failed. */
_Noreturn void sys_exit(int status, const char *reason);

/* Let other processes run, for at least `ms` milliseconds. */
void sys_yield(uint64_t ms);
uint64_t sys_clock_ns(enum sys_clock clock);

/* A timeout is KEEL_EBUSY. `*rights`, unless NULL, receives those of the sender's capability. */
int sys_send(sys_handle endpoint, struct ipc_message message, uint64_t timeout_ms,
	     struct keel_error *err);
int sys_receive(sys_handle endpoint, uint64_t timeout_ms, struct ipc_message *out, uint64_t *rights,
		struct keel_error *err);
int sys_call(sys_handle endpoint, struct ipc_message *message, uint64_t timeout_ms,
	     struct keel_error *err);
int sys_reply(struct ipc_message message, struct keel_error *err);

/* `mode` is for a file that is created. */
int sys_open(sys_handle root, const char *path, uint32_t rights, uint32_t flags, uint32_t mode,
	     sys_handle *out, struct keel_error *err);
/* At most SYS_TRANSFER_BYTES. `*got` is short only at the end of the file. */
int sys_read(sys_handle file, void *data, size_t bytes, size_t *got, struct keel_error *err);
int sys_write(sys_handle file, struct span data, struct keel_error *err);
int sys_close(sys_handle handle, struct keel_error *err);

/* Both fill a fixed buffer, to be read with fs_item_next(). An empty one ends a listing. */
int sys_stat(sys_handle root, const char *path, uint32_t flags, struct buf *item,
	     struct keel_error *err);
int sys_readdir(sys_handle dir, uint64_t cursor, struct buf *items, struct keel_error *err);

/* For CLEANUP(). Closes `*handle` unless it is 0. */
void sys_drop(sys_handle *handle);

int sys_derive(sys_handle handle, uint32_t rights, sys_handle *out, struct keel_error *err);
int sys_revoke(sys_handle handle, struct keel_error *err);
int sys_map(sys_handle region, struct ipc_window *out, struct keel_error *err);

/* List a process's capabilities. A `process` of 0 is the caller, and needs no `system` handle. */
int sys_capabilities(sys_handle system, uint64_t process, struct sys_capability out[SYS_HANDLES],
		     size_t *count, struct keel_error *err);

/* The first capability of this name. Its handle is 0 if there is none. */
struct sys_capability sys_find(const char *name);

int sys_spawn(sys_handle system, const struct sys_spawn *spawn, uint64_t *child,
	      struct keel_error *err);
/*
 * KEEL_EBUSY at the timeout, and KEEL_ECANCELED, with its exit reason, unless the child succeeded.
 */
int sys_wait(uint64_t child, uint64_t timeout_ms, struct keel_error *err);
int sys_kill(sys_handle system, uint64_t process, enum sys_signal signal, struct keel_error *err);

#endif
