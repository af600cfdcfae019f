/*
 * parallel_for.c - threads take short batches of indexes from an atomic counter, in rising order. A
 * failure lowers the loop's end to its index, so that no later iteration starts.
 */
#include "linux/sys/parallel_for.h"

#include <stdatomic.h>

#include "linux/sys/thread.h"

/* Adjacent indexes tend to share a directory, and with it locks and cache lines. */
enum { MAX_BATCH = 8, BATCHES_PER_THREAD = 8 };

struct loop {
	parallel_fn *fn;
	void *context;
	size_t batch;
	atomic_size_t next;

	pthread_mutex_t lock; /* protects changes to the fields below */
	atomic_size_t end; /* the count, or the lowest index that has failed */
	int rc;
	struct keel_error *err;
};

static void run_iteration(struct loop *loop, size_t index)
{
	struct keel_error failure;
	int rc = loop->fn(loop->context, index, loop->err ? &failure : NULL);

	if (rc >= 0)
		return;
	pthread_mutex_lock(&loop->lock);
	if (index < loop->end) {
		loop->end = index;
		loop->rc = rc;
		if (loop->err)
			*loop->err = failure;
	}
	pthread_mutex_unlock(&loop->lock);
}

static void run_batches(struct loop *loop)
{
	for (size_t first; (first = atomic_fetch_add(&loop->next, loop->batch)) < loop->end;)
		for (size_t i = first; i < first + loop->batch && i < loop->end; i++)
			run_iteration(loop, i);
}

static void *worker_main(void *context)
{
	struct loop *loop = context;

	run_batches(loop);
	/* The thread must not exit while thread_move_off_core() is acting on it. */
	pthread_mutex_lock(&loop->lock);
	pthread_mutex_unlock(&loop->lock);
	return NULL;
}

int parallel_for(size_t count, size_t threads, parallel_fn *fn, void *context, size_t *done,
		 struct keel_error *err)
{
	pthread_t workers[PARALLEL_MAX_THREADS - 1];
	size_t width = MAX(MIN(threads, PARALLEL_MAX_THREADS), 1), started = 0;
	struct loop loop = {
		.fn = fn,
		.context = context,
		.batch = MIN(count / width / BATCHES_PER_THREAD + 1, MAX_BATCH),
		.lock = PTHREAD_MUTEX_INITIALIZER,
		.end = count,
		.err = err,
	};

	pthread_mutex_lock(&loop.lock);
	while (started + 1 < MIN(width, count) && loop.next + 1 < count &&
	       thread_start(&workers[started], worker_main, &loop, NULL) == KEEL_OK)
		started++;
	if (started == 1)
		thread_move_off_core(workers[0]);
	pthread_mutex_unlock(&loop.lock);
	run_batches(&loop);
	while (started)
		pthread_join(workers[--started], NULL);
	*done = loop.end;
	return loop.rc;
}
