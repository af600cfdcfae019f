/*
 * thread.c - wraps pthread_create() to block all signals in the new thread, so that the
 * application's handlers never run there. Also has the CPU affinity calls and a timed join.
 */
#include "linux/sys/thread.h"

#include <signal.h>
#include <time.h>

#include "linux/sys/errno.h"

#define TICK_NS 50000000L
#define SECOND_NS 1000000000L

int thread_start(pthread_t *out, void *(*main_fn)(void *context), void *context,
		 struct keel_error *err)
{
	sigset_t all, old;
	int errnum;

	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &old);
	errnum = pthread_create(out, NULL, main_fn, context);
	pthread_sigmask(SIG_SETMASK, &old, NULL);
	return errnum ? fail_errno(err, errnum, "cannot start a thread") : KEEL_OK;
}

/* A scheduler may leave a new thread waiting behind its creator, though another core is idle. */
void thread_move_off_core(pthread_t thread)
{
	int here = sched_getcpu();
	cpu_set_t cores, others;

	if (here < 0 || sched_getaffinity(0, sizeof(cores), &cores) < 0)
		return;
	others = cores;
	CPU_CLR((size_t)here, &others);
	if (pthread_setaffinity_np(thread, sizeof(others), &others) == 0)
		pthread_setaffinity_np(thread, sizeof(cores), &cores);
}

/* If no other core is allowed, Linux refuses, and the thread stays where it is. */
void thread_avoid_core(struct core_avoidance *self, uint32_t nth)
{
	cpu_set_t others;

	if (nth == self->avoided || !nth || nth > CPU_SETSIZE ||
	    (!self->avoided && sched_getaffinity(0, sizeof(self->allowed), &self->allowed) < 0))
		return;
	self->avoided = nth;
	others = self->allowed;
	CPU_CLR(nth - 1, &others);
	sched_setaffinity(0, sizeof(others), &others);
}

size_t thread_count_cores(size_t most)
{
	cpu_set_t cores;

	/* It fails only where there are more cores than the set has room for. */
	if (sched_getaffinity(0, sizeof(cores), &cores) < 0)
		return most;
	return MIN((size_t)CPU_COUNT(&cores), most);
}

static struct timespec next_tick(void)
{
	struct timespec until;

	clock_gettime(CLOCK_REALTIME, &until);
	until.tv_sec += (until.tv_nsec + TICK_NS) / SECOND_NS;
	until.tv_nsec = (until.tv_nsec + TICK_NS) % SECOND_NS;
	return until;
}

bool thread_join_briefly(pthread_t thread)
{
	const struct timespec until = next_tick();

	return pthread_timedjoin_np(thread, NULL, &until) == 0;
}

void thread_wait_briefly(pthread_cond_t *condition, pthread_mutex_t *lock)
{
	const struct timespec until = next_tick();

	pthread_cond_timedwait(condition, lock, &until);
}
