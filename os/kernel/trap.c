/*
 * trap.c - the C handler that x86/entry.S calls. It dispatches system calls and interrupts. A fault
 * kills the process in ring 3, and panics in ring 0.
 */
#include "base/text.h"
#include "kernel/audit.h"
#include "kernel/drivers/console.h"
#include "kernel/scheduler.h"
#include "kernel/syscalls/syscalls.h"

static const char *const fault_names[VECTOR_TIMER] = {
	[0] = "division error",
	[VECTOR_DEBUG] = "debug trap",
	[6] = "invalid instruction",
	[VECTOR_DOUBLE_FAULT] = "double fault",
	[12] = "stack fault",
	[13] = "protection fault",
	[VECTOR_PAGE_FAULT] = "page fault",
	[16] = "x87 exception",
	[19] = "SSE exception",
};

static void fault(const struct trap_frame *frame, bool in_user)
{
	const char *name = fault_names[frame->vector];
	char cause[96], where[32] = "";

	if (frame->vector == VECTOR_PAGE_FAULT)
		text_format(where, sizeof(where), " on 0x%lx", cpu_fault_address());
	text_format(cause, sizeof(cause), "%s%s at 0x%lx", name ? name : "exception", where,
		    frame->rip);
	if (!in_user)
		panic(cause);
	audit_record(current->id, "fault", cause, KEEL_EPERM);
	process_kill(current, "faulted: %s", cause);
}

static void interrupt(uint64_t vector, bool in_user)
{
	if (vector == VECTOR_SERIAL)
		console_receive();
	cpu_end_interrupt();
	if (vector == VECTOR_TIMER)
		scheduler_tick(in_user);
}

void trap(struct trap_frame *frame)
{
	bool in_user = frame->cs == SEGMENT_USER_CODE;

	/* `mov %ss` lets ring 3 put off a debug trap until ring 0 has been entered. */
	if (frame->vector == VECTOR_NMI || (frame->vector == VECTOR_DEBUG && !in_user))
		return;
	if (frame->vector == SYS_VECTOR)
		system_call(frame);
	else if (frame->vector >= VECTOR_TIMER)
		interrupt(frame->vector, in_user);
	else
		fault(frame, in_user);
	if (in_user)
		process_handle_signals();
}
