/*
 * scheduler.h - who runs, and waiting.
 *
 * There is one processor, and ring 0 runs with interrupts off. So kernel code is never
 * preempted: whatever it has checked stays true until it next waits or yields.
 */
#ifndef KERNEL_SCHEDULER_H
#define KERNEL_SCHEDULER_H

#include "kernel/process.h"

/* First come, first served. All zeros is a free one. */
struct lock {
	uint64_t taken, released;
};

/* Leave the current process in whatever state it has, and run one that is ready. */
void schedule(void);

/* Let the others have a turn. */
void yield(void);

/* The deadline that is `timeout_ms` from now; IPC_FOREVER stays as it is. */
uint64_t deadline_after(uint64_t timeout_ms);

/*
 * Sleep until wake(`event`), a signal or the deadline, and then test the condition again.
 * Returns false, without sleeping, once the deadline has passed.
 */
bool wait_for(const void *event, uint64_t deadline_ms);

/* Whoever is woken runs next, so a call and its reply cost no turn of the other processes. */
void wake(const void *event);

void scheduler_tick(bool in_user);

void lock_take(struct lock *lock);
void lock_release(struct lock *lock);

#endif
