/*
 * scheduler.c - a round-robin scheduler with direct handoff: a process that blocks gives the rest
 * of its time slice to the process that it last woke.
 */
#include "kernel/scheduler.h"

#include "kernel/drivers/clock.h"

#define SLICE_TICKS 4

static struct process boot_context; /* the code that boots */
struct process *current = &boot_context;

static struct process *last_woken; /* woken during this time slice */
static size_t slot;
static unsigned slice_ticks;

static struct process *choose(void)
{
	struct process *woken = last_woken;

	last_woken = NULL;
	if (woken && woken->state == STATE_READY)
		return woken;
	slice_ticks = 0;
	for (size_t tried = 0; tried < SYS_PROCESSES; tried++) {
		slot = (slot + 1) % SYS_PROCESSES;
		if (processes[slot].state == STATE_READY)
			return &processes[slot];
	}
	return NULL;
}

/* A kernel task runs in whichever space was entered last. */
void schedule(void)
{
	struct process *previous = current, *next;

	while (!(next = choose()))
		cpu_idle();
	if (next == previous)
		return;
	if (previous->space)
		cpu_save_user(&previous->user);
	if (next->space) {
		cpu_load_user(&next->user, next->stack_top);
		space_enter(next->space);
	}
	current = next;
	stack_switch(&previous->stack, next->stack);
}

void yield(void)
{
	last_woken = NULL;
	schedule();
}

uint64_t deadline_after(uint64_t timeout_ms)
{
	return timeout_ms > INT64_MAX ? IPC_FOREVER : clock_ms() + timeout_ms;
}

bool wait_for(const void *event, uint64_t deadline_ms)
{
	if (deadline_ms != IPC_FOREVER && clock_ms() >= deadline_ms)
		return false;
	current->state = STATE_WAITING;
	current->event = event;
	current->deadline_ms = deadline_ms;
	schedule();
	return true;
}

void wake(const void *event)
{
	FOR_EACH_PROCESS(process) {
		if (process->state == STATE_WAITING && process->event == event) {
			process->state = STATE_READY;
			last_woken = process;
		}
	}
}

void scheduler_tick(bool in_user)
{
	uint64_t now_ms = clock_ms();

	FOR_EACH_PROCESS(process)
		if (process->state == STATE_WAITING && process->deadline_ms <= now_ms)
			process->state = STATE_READY;
	if (!in_user)
		return;
	current->run_ms += CLOCK_TICK_MS;
	if (++slice_ticks >= SLICE_TICKS)
		yield();
}

void lock_take(struct lock *lock)
{
	for (uint64_t ticket = lock->taken++; ticket != lock->released;)
		wait_for(lock, IPC_FOREVER);
}

void lock_release(struct lock *lock)
{
	if (++lock->released != lock->taken)
		wake(lock);
}
