/*
 * dispatch.c - the system call table. Each row names the kind of capability and the rights that the
 * call needs, which are checked before its handler runs.
 */
#include "kernel/audit.h"
#include "kernel/syscalls/syscalls.h"

/* The VFS knows which rights each of its requests needs. */
static const struct entry {
	const char *name;
	call_fn *run;
	uint32_t kinds, rights;
} table[SYS_COUNT] = {
	[SYS_EXIT] = { "exit", call_exit, 0, 0 },
	[SYS_YIELD] = { "yield", call_yield, 0, 0 },
	[SYS_SEND] = { "send", call_send, KIND_ENDPOINT, RIGHT_READ },
	[SYS_RECEIVE] = { "receive", call_receive, KIND_ENDPOINT, RIGHT_SERVE },
	[SYS_CALL] = { "call", call_call, KIND_ENDPOINT, RIGHT_READ },
	[SYS_REPLY] = { "reply", call_reply, 0, 0 },
	[SYS_ERROR] = { "error", call_error, 0, 0 },
	[SYS_CLOCK] = { "clock", call_clock, 0, 0 },

	[SYS_OPEN] = { "open", call_open, KIND_FILESYSTEM, 0 },
	[SYS_READ] = { "read", call_read, KIND_FILE_DESCRIPTOR, 0 },
	[SYS_WRITE] = { "write", call_write, KIND_FILE_DESCRIPTOR, 0 },
	[SYS_CLOSE] = { "close", call_close, 0, 0 }, /* it takes a revoked one too */
	[SYS_STAT] = { "stat", call_stat, KIND_FILESYSTEM, 0 },
	[SYS_READDIR] = { "readdir", call_readdir, KIND_FILE_DESCRIPTOR, 0 },
	[SYS_REQUEST_PATH] = { "request", call_request_path, KIND_FILESYSTEM, 0 },
	[SYS_REQUEST_FILE] = { "request", call_request_file, KIND_FILE_DESCRIPTOR, 0 },
	[SYS_REQUEST_NODES] = { "request", call_request_nodes, KIND_FILESYSTEM, 0 },

	[SYS_DERIVE] = { "derive", call_derive, KINDS_ALL, 0 },
	[SYS_REVOKE] = { "revoke", call_revoke, KINDS_ALL, 0 },
	[SYS_CAPABILITIES] = { "capabilities", call_capabilities, 0, 0 },
	[SYS_MAP] = { "map", call_map, KIND_SHARED_MEMORY, RIGHT_READ },
	[SYS_GROW] = { "grow", call_grow, 0, 0 },
	[SYS_RANDOM] = { "random", call_random, 0, 0 },
	[SYS_PRINT] = { "print", call_print, KIND_CONSOLE, RIGHT_WRITE },
	[SYS_READ_LINE] = { "read_line", call_read_line, KIND_CONSOLE, RIGHT_READ },
	[SYS_STOP_SERVER] = { "stop_server", call_stop_server, KIND_ENDPOINT, RIGHT_STOP },

	[SYS_NEW_ENDPOINT] = { "new_endpoint", call_new_endpoint, KIND_SYSTEM, RIGHT_WRITE },
	[SYS_NEW_REGION] = { "new_region", call_new_region, KIND_SYSTEM, RIGHT_WRITE },
	[SYS_SPAWN] = { "spawn", call_spawn, KIND_SYSTEM, RIGHT_WRITE },
	[SYS_WAIT] = { "wait", call_wait, 0, 0 },
	[SYS_KILL] = { "kill", call_kill, KIND_SYSTEM, RIGHT_WRITE },
	[SYS_LIST_PROCESSES] = { "processes", call_list_processes, KIND_SYSTEM, RIGHT_READ },
	[SYS_AUDIT] = { "audit", call_audit, KIND_SYSTEM, RIGHT_READ },
};

static int run(const struct entry *entry, struct call *call, struct keel_error *err)
{
	if (!entry)
		return FAIL(err, KEEL_ENOTSUP, "no such system call");
	if (entry->kinds) {
		TRY(capability_find(call->arg[0], entry->kinds, &call->capability, err));
		TRY(capability_allows(call->capability, entry->rights, err));
	}
	return entry->run(call, err);
}

void system_call(struct trap_frame *frame)
{
	const struct entry *entry = frame->rax < SYS_COUNT ? &table[frame->rax] : NULL;
	struct keel_error *err = &current->error;
	struct call call;
	int rc;

	call.arg = frame->arg;
	call.result = 0;
	call.subject[0] = 0;
	current->audited = false;
	rc = run(entry, &call, err);
	/* SYSCALL-4. A timeout or a kill is not a refusal, and is not logged. */
	if (rc < 0 && rc != KEEL_EBUSY && rc != KEEL_ECANCELED && !current->audited)
		audit_record(current->id, entry ? entry->name : "unknown",
			     call.subject[0] ? call.subject : err->message, rc);
	frame->rax = rc < 0 ? (uint64_t)rc : call.result;
}
