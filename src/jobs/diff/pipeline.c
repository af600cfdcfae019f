/*
 * pipeline.c - runs the scan on the caller's thread, and the match beside it on a second thread.
 * Each costs two or three system calls for an entry, and that is most of the work when the trees
 * are nearly equal.
 *
 * PIPELINE-1  The scan publishes a directory once all its entries have items, and never again
 *             touches those items' lists or flags. The match looks into no directory before that.
 */
#include "jobs/diff/internal.h"
#include "linux/sys/thread.h"

struct pipeline {
	struct tree_diff *diff;
	pthread_mutex_t lock;
	pthread_cond_t published;
	const struct item *awaited;
	bool scan_is_over;
	atomic_bool stopped;

	int match_rc;
	struct keel_error match_err;
};

void pipeline_publish(struct pipeline *pipeline, struct item *dir)
{
	pthread_mutex_lock(&pipeline->lock);
	dir->is_scanned = true;
	if (pipeline->awaited == dir)
		pthread_cond_signal(&pipeline->published);
	pthread_mutex_unlock(&pipeline->lock);
}

int pipeline_await(struct pipeline *pipeline, const struct item *dir, struct keel_error *err)
{
	pthread_mutex_lock(&pipeline->lock);
	pipeline->awaited = dir;
	while (!dir->is_scanned && !pipeline->scan_is_over)
		pthread_cond_wait(&pipeline->published, &pipeline->lock);
	pthread_mutex_unlock(&pipeline->lock);
	return pipeline->stopped ? FAIL_PLAIN(err, KEEL_ECANCELED) : KEEL_OK;
}

static void *match_main(void *context)
{
	struct pipeline *pipeline = context;

	pipeline->match_rc = match_dest(pipeline->diff, pipeline, &pipeline->match_err);
	return NULL;
}

static void end_scan(struct pipeline *pipeline, int rc)
{
	pthread_mutex_lock(&pipeline->lock);
	pipeline->stopped = rc < 0;
	pipeline->scan_is_over = true;
	pthread_cond_signal(&pipeline->published);
	pthread_mutex_unlock(&pipeline->lock);
}

static void pipeline_free(struct pipeline *pipeline)
{
	pthread_cond_destroy(&pipeline->published);
	pthread_mutex_destroy(&pipeline->lock);
}

int diff_match_names(struct tree_diff *diff, struct keel_error *err)
{
	CLEANUP(pipeline_free)
	struct pipeline pipeline = { diff, PTHREAD_MUTEX_INITIALIZER,
				     .published = PTHREAD_COND_INITIALIZER };
	pthread_t thread;
	int rc;

	TRY(thread_start(&thread, match_main, &pipeline, err));
	rc = scan_source(diff, &pipeline, err);
	end_scan(&pipeline, rc);
	while (!thread_join_briefly(thread)) {
		if (rc == KEEL_OK)
			rc = diff_progress(diff, KEEL_PHASE_SCAN, diff->scan_heap.item_count, 0,
					   err);
		pipeline.stopped = rc < 0;
	}

	/* If both failed, the source's fault is the one to report, whichever came first. */
	TRY(rc);
	if (pipeline.match_rc < 0 && err)
		*err = pipeline.match_err;
	return pipeline.match_rc;
}
