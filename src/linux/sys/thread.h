/*
 * thread.h - starts and joins the library's worker threads. Only the application's own thread may
 * run callbacks, so it waits for workers in short intervals and reports progress in between.
 */
#ifndef LINUX_SYS_THREAD_H
#define LINUX_SYS_THREAD_H

#include <pthread.h>
#include <sched.h>

#include "base/error.h"

/* The thread receives no signals. */
MUST_CHECK int thread_start(pthread_t *out, void *(*main_fn)(void *context), void *context,
			    struct keel_error *err);

/* Migrate it off the caller's core, then restore its affinity. It must not have exited. */
void thread_move_off_core(pthread_t thread);

/* A thread's own record of the core that it keeps off. All zeros keeps off none. */
struct core_avoidance {
	uint32_t avoided;
	cpu_set_t allowed;
};

/* From now on, run the calling thread on any of its cores but the `nth`, counted from 1. */
void thread_avoid_core(struct core_avoidance *self, uint32_t nth);

/* The cores that this thread may run on, up to `most`. */
size_t thread_count_cores(size_t most);

/* Join it if it exits within 50 ms, the interval between progress reports. */
bool thread_join_briefly(pthread_t thread);

/* As pthread_cond_wait(), for at most that long. */
void thread_wait_briefly(pthread_cond_t *condition, pthread_mutex_t *lock);

#endif
