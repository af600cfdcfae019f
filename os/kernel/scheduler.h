/*
 * scheduler.h - scheduling, sleeping on an event, and locks.
 *
 * There is one processor, and ring 0 runs with interrupts off. So kernel code is never
 * preempted: whatever it has checked stays true until it next waits or yields.
 */
#ifndef KERNEL_SCHEDULER_H
#define KERNEL_SCHEDULER_H

#include "kernel/process.h"

/* A ticket lock. All zeros means unlocked. */
struct lock {
	uint64_t taken, released;
};

/* Leave the current process in whatever state it has, and run one that is ready. */
void schedule(void);

/* Give up the rest of the time slice. */
void yield(void);

/* The deadline that is `timeout_ms` from now; IPC_FOREVER stays as it is. */
uint64_t deadline_after(uint64_t timeout_ms);

/*
 * Sleep until wake(`event`), a signal or the deadline, and then test the condition again.
 * Returns false, without sleeping, once the deadline has passed.
 */
bool wait_for(const void *event, uint64_t deadline_ms);

/*
 * The woken process runs next, so a call and its reply never wait for other processes' time slices.
 */
void wake(const void *event);

void scheduler_tick(bool in_user);

void lock_take(struct lock *lock);
void lock_release(struct lock *lock);

#endif
