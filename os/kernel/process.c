/*
 * process.c - the process table: creating, killing and reaping processes, and freeing what a
 * process holds when it exits.
 */
#include "base/text.h"
#include "kernel/ipc.h"
#include "kernel/runtime.h"
#include "kernel/scheduler.h"
#include "vfs/vfs.h"

#define STACK_PAGES 16
#define STACK_SPACING ((uint64_t)1 << 20) /* the rest of it is an unmapped guard */
#define SLOTS_RESERVED 4 /* so that no program can keep a server from restarting */

struct process processes[SYS_PROCESSES];

static struct process *free_slot(void)
{
	struct process *first = NULL;
	size_t count = 0;

	FOR_EACH_PROCESS(process)
		if (process->state == STATE_FREE && !count++)
			first = process;
	return count > (current->in_ring_3 ? SLOTS_RESERVED : 0) ? first : NULL;
}

int process_new(const char *name, void (*start)(void *argument), void *argument,
		struct process **out, struct keel_error *err)
{
	static uint64_t last_id;
	struct process *process = free_slot();
	struct switch_frame *frame;
	uint64_t top;

	if (!process)
		return FAIL(err, KEEL_ELIMIT, "too many processes");
	/* A slot keeps its stack, since a process cannot free the stack that it is running on. */
	top = KERNEL_STACKS + (uint64_t)(process - processes + 1) * STACK_SPACING;
	if (!process->stack_top &&
	    !space_alloc(kernel_space, top - STACK_PAGES * PAGE_BYTES, STACK_PAGES, PAGE_DATA))
		return FAIL_MEMORY(err);

	mem_zero(process, sizeof(*process));
	process->id = ++last_id;
	text_format(process->name, sizeof(process->name), "%s", name);
	process->parent = current;
	process->state = STATE_READY;
	process->stack_top = top;
	*process_frame(process) = (struct trap_frame){ 0 };
	process->stack = frame = (struct switch_frame *)process_frame(process) - 1;
	*frame = (struct switch_frame){ start, argument, .resume = stack_start };
	*out = process;
	return KEEL_OK;
}

struct process *process_find(uint64_t id)
{
	FOR_EACH_PROCESS(process)
		if (process->state != STATE_FREE && process->id == id)
			return process;
	return NULL;
}

int process_get(uint64_t id, struct process **out, struct keel_error *err)
{
	*out = process_find(id);
	return *out ? KEEL_OK : FAIL(err, KEEL_ENOENT, "no such process");
}

void process_wake(struct process *process)
{
	if (process->state == STATE_WAITING || process->state == STATE_SUSPENDED)
		process->state = STATE_READY;
}

void process_kill(struct process *process, const char *format, ...)
{
	va_list args;

	if (process_is_exiting(process))
		return;
	va_start(args, format);
	text_vformat(process->exit_reason, sizeof(process->exit_reason), format, args);
	va_end(args);
	process_wake(process);
}

void process_abandon(struct process *child)
{
	child->parent = NULL;
	process_kill(child, "never started");
}

static void mark_ended(struct process *process)
{
	process->state = process->parent ? STATE_ENDED : STATE_FREE;
	wake(process);
}

static void exit_current(void)
{
	ipc_fail_unanswered();
	for (size_t i = 0; i < SYS_HANDLES; i++)
		if (current->capabilities[i].handle)
			capability_close(&current->capabilities[i], NULL);
	vfs_user_free(current->files);
	if (current->space)
		space_free(current->space);
	current->space = current->fixed_bytes = current->heap_bytes = 0;

	FOR_EACH_PROCESS(child) {
		if (child->parent != current)
			continue;
		child->parent = NULL;
		if (child->state == STATE_ENDED)
			mark_ended(child);
	}
	mark_ended(current);
	schedule();
}

void process_handle_signals(void)
{
	while (current->suspended && !process_is_exiting(current)) {
		current->state = STATE_SUSPENDED;
		schedule();
	}
	if (process_is_exiting(current))
		exit_current();
}

bool process_reap(struct process *child, uint64_t deadline_ms)
{
	while (child->state != STATE_ENDED)
		if (process_is_exiting(current) || !wait_for(child, deadline_ms))
			return false;
	child->parent = NULL;
	mark_ended(child);
	return true;
}

static bool has_finished_ending(const struct process *process)
{
	return process->state == STATE_ENDED &&
	       (process->parent == current || process->parent->in_ring_3);
}

void process_stop(uint64_t id, const char *exit_reason)
{
	struct process *process = process_find(id);

	if (process)
		process_kill(process, "%s", exit_reason);
	while (!process_is_exiting(current) && (process = process_find(id)) &&
	       !has_finished_ending(process))
		wait_for(process, IPC_FOREVER);
}
