/* parallel_for.c - threads take short runs of indexes in rising order, until one of them fails. */
#include "linux/sys/parallel_for.h"

#include <stdatomic.h>

#include "linux/sys/thread.h"

/* Neighbours tend to share a directory, and with it locks and cache lines. */
enum { LONGEST_RUN = 8, RUNS_PER_THREAD = 8 };

struct loop {
	parallel_fn *turn;
	void *context;
	size_t run;
	atomic_size_t next;

	pthread_mutex_t lock; /* over changes to the rest */
	atomic_size_t end; /* the count, or the lowest index that has failed */
	int rc;
	struct keel_error *err;
};

static void take_turn(struct loop *loop, size_t index)
{
	struct keel_error fault;
	int rc = loop->turn(loop->context, index, loop->err ? &fault : NULL);

	if (rc >= 0)
		return;
	pthread_mutex_lock(&loop->lock);
	if (index < loop->end) {
		loop->end = index;
		loop->rc = rc;
		if (loop->err)
			*loop->err = fault;
	}
	pthread_mutex_unlock(&loop->lock);
}

static void take_runs(struct loop *loop)
{
	for (size_t first; (first = atomic_fetch_add(&loop->next, loop->run)) < loop->end;)
		for (size_t i = first; i < first + loop->run && i < loop->end; i++)
			take_turn(loop, i);
}

static void *help(void *context)
{
	struct loop *loop = context;

	take_runs(loop);
	/* It must not end while it is being sent away. */
	pthread_mutex_lock(&loop->lock);
	pthread_mutex_unlock(&loop->lock);
	return NULL;
}

int parallel_for(size_t count, size_t threads, parallel_fn *turn, void *context, size_t *done,
		 struct keel_error *err)
{
	pthread_t helpers[PARALLEL_MAX_THREADS - 1];
	size_t width = MAX(MIN(threads, PARALLEL_MAX_THREADS), 1), started = 0;
	struct loop loop = {
		.turn = turn,
		.context = context,
		.run = MIN(count / width / RUNS_PER_THREAD + 1, LONGEST_RUN),
		.lock = PTHREAD_MUTEX_INITIALIZER,
		.end = count,
		.err = err,
	};

	pthread_mutex_lock(&loop.lock);
	while (started + 1 < MIN(width, count) && loop.next + 1 < count &&
	       thread_start(&helpers[started], help, &loop, NULL) == KEEL_OK)
		started++;
	if (started == 1)
		thread_send_away(helpers[0]);
	pthread_mutex_unlock(&loop.lock);
	take_runs(&loop);
	while (started)
		pthread_join(helpers[--started], NULL);
	*done = loop.end;
	return loop.rc;
}
