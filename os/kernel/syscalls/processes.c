/*
 * processes.c - the system calls on processes: exit, yield, spawn, wait, kill and listing. Also the
 * heap, the clock, random numbers, the last error and the audit log.
 */
#include "kernel/audit.h"
#include "kernel/drivers/clock.h"
#include "kernel/scheduler.h"
#include "kernel/syscalls/syscalls.h"

int call_exit(struct call *call, struct keel_error *err)
{
	if (user_path(call_span(call, 1), call->subject, err) < 0)
		call->subject[0] = 0;
	current->outcome = call->arg[0] ? FAILED : SUCCEEDED;
	if (call->arg[0] && call->subject[0])
		process_kill(current, "failed: %s", call->subject);
	else
		process_kill(current, "exited with status %d", (int)call->arg[0]);
	return KEEL_OK;
}

int call_yield(struct call *call, struct keel_error *err)
{
	uint64_t deadline_ms = deadline_after(call->arg[0]);

	yield();
	while (!process_is_exiting(current) && wait_for(NULL, deadline_ms))
		continue;
	return KEEL_OK;
}

int call_error(struct call *call, struct keel_error *err)
{
	call->result = MIN(str_len(err->message), call->arg[1]);
	return user_write(call->arg[0], span_of(err->message, call->result), err);
}

int call_clock(struct call *call, struct keel_error *err)
{
	call->result =
		call->arg[0] == CLOCK_SINCE_1970 ? clock_since_1970_ns() : clock_since_boot_ns();
	return KEEL_OK;
}

int call_random(struct call *call, struct keel_error *err)
{
	call->result = cpu_random() >> 1;
	return KEEL_OK;
}

int call_grow(struct call *call, struct keel_error *err)
{
	uint64_t bytes = call->arg[0];

	call->result = USER_HEAP + current->heap_bytes;
	if (bytes % PAGE_BYTES)
		return FAIL(err, KEEL_EINVAL, "the heap grows by whole pages");
	if (bytes > current->heap_limit_bytes - current->heap_bytes ||
	    !space_alloc(current->space, call->result, pages_for(bytes), PAGE_DATA))
		return FAIL_MEMORY(err);
	current->heap_bytes += bytes;
	return KEEL_OK;
}

static int grant_to_child(struct process *child, struct sys_grant *grants, size_t count,
			  struct keel_error *err)
{
	for (struct sys_grant *grant = grants; grant < grants + count; grant++) {
		struct capability *ours;

		grant->name[SYS_NAME_BYTES - 1] = 0;
		TRY(capability_find(grant->handle, KINDS_ALL, &ours, err));
		TRY(capability_derive(ours, grant->rights, child, grant->name, &grant->handle,
				      err));
	}
	return KEEL_OK;
}

int call_spawn(struct call *call, struct keel_error *err)
{
	CLEANUP(buf_free) struct buf image = buf_on(HEAP);
	CLEANUP(buf_free) struct buf arguments = buf_on(HEAP);
	struct sys_grant grants[SYS_GRANTS];
	struct sys_spawn spawn;
	struct process *child;
	int rc;

	TRY(user_read(&spawn, call->arg[1], sizeof(spawn), err));
	TRY(user_check(spawn.grants, sizeof(grants), false, err));
	TRY(user_read(grants, spawn.grants.address, spawn.grants.bytes, err));
	TRY(user_fetch(spawn.arguments, SYS_ARGUMENT_BYTES, &arguments, err));
	TRY(user_fetch(spawn.image, SYS_PROGRAM_BYTES, &image, err));
	TRY(process_load(buf_span(&image), buf_span(&arguments), spawn.heap_bytes, &child, err));
	call->result = child->id;
	rc = grant_to_child(child, grants, spawn.grants.bytes / sizeof(*grants), err);
	if (rc < 0)
		process_abandon(child);
	return rc;
}

/* The result is 0 if the child succeeded. Otherwise it is 1, and SYS_ERROR has its exit reason. */
int call_wait(struct call *call, struct keel_error *err)
{
	struct process *child = process_find(call->arg[0]);

	if (!child || child->parent != current)
		return FAIL(err, KEEL_ENOENT, "no such child");
	if (!process_reap(child, deadline_after(call->arg[1])))
		return FAIL(err, KEEL_EBUSY, "is still running");
	call->result = child->outcome != SUCCEEDED;
	error_set(err, KEEL_OK, "%s", child->exit_reason);
	return KEEL_OK;
}

int call_kill(struct call *call, struct keel_error *err)
{
	uint64_t id = call->arg[1], signal = call->arg[2];
	struct process *process;

	TRY(process_get(id, &process, err));
	if (signal > SIGNAL_RESUME)
		return FAIL(err, KEEL_EINVAL, "unknown signal");
	if (!process->in_ring_3)
		return FAIL(err, KEEL_EPERM, "is part of the kernel");
	if (signal == SIGNAL_KILL) {
		if (!process_is_exiting(process))
			process->outcome = SIGNALED;
		process_stop(id, "was killed");
	} else {
		process->suspended = signal == SIGNAL_SUSPEND;
		process_wake(process);
	}
	return KEEL_OK;
}

int call_list_processes(struct call *call, struct keel_error *err)
{
	FOR_EACH_PROCESS(process) {
		struct sys_process shown = {
			.id = process->id,
			.parent = process->parent ? process->parent->id : 0,
			.ring = process->in_ring_3 ? 3 : 0,
			.state = process->suspended && process->space ? STATE_SUSPENDED
								      : process->state,
			.memory_bytes = process->fixed_bytes + process->heap_bytes,
			.run_ms = process->run_ms,
		};

		mem_copy(shown.name, process->name, str_len(process->name));
		if (process->state != STATE_FREE)
			TRY(user_append(call, call_span(call, 1), span_of(&shown, sizeof(shown)),
					err));
	}
	return KEEL_OK;
}

int call_audit(struct call *call, struct keel_error *err)
{
	const struct sys_audit *record;

	for (uint64_t seen = call->arg[3]; (record = audit_after(seen)); seen = record->sequence)
		TRY(user_append(call, call_span(call, 1), span_of(record, sizeof(*record)), err));
	return KEEL_OK;
}
