/*
 * pipeline.c - the scan and the match, side by side: each costs two or three system calls
 * an entry, and a sync that changes little is little else.
 *
 * SYNC-4  The scan hands a directory over once all its entries have items, and never again touches
 *         those items' lists or flags. The match looks into no directory before that.
 */
#include "jobs/sync/internal.h"
#include "linux/sys/thread.h"

struct survey {
	struct sync *sync;
	pthread_mutex_t lock;
	pthread_cond_t handed_over;
	const struct item *awaited;
	bool scan_is_over;
	atomic_bool stopped;

	int match_rc;
	struct keel_error match_err;
};

void survey_hand_over(struct survey *survey, struct item *dir)
{
	pthread_mutex_lock(&survey->lock);
	dir->handed_over = true;
	if (survey->awaited == dir)
		pthread_cond_signal(&survey->handed_over);
	pthread_mutex_unlock(&survey->lock);
}

int survey_await(struct survey *survey, const struct item *dir, struct keel_error *err)
{
	pthread_mutex_lock(&survey->lock);
	survey->awaited = dir;
	while (!dir->handed_over && !survey->scan_is_over)
		pthread_cond_wait(&survey->handed_over, &survey->lock);
	pthread_mutex_unlock(&survey->lock);
	return survey->stopped ? FAIL_PLAIN(err, KEEL_ECANCELED) : KEEL_OK;
}

static void *match_main(void *context)
{
	struct survey *survey = context;

	survey->match_rc = sync_match(survey->sync, survey, &survey->match_err);
	return NULL;
}

static void end_scan(struct survey *survey, int rc)
{
	pthread_mutex_lock(&survey->lock);
	survey->stopped = rc < 0;
	survey->scan_is_over = true;
	pthread_cond_signal(&survey->handed_over);
	pthread_mutex_unlock(&survey->lock);
}

static void survey_free(struct survey *survey)
{
	pthread_cond_destroy(&survey->handed_over);
	pthread_mutex_destroy(&survey->lock);
}

int sync_survey(struct sync *sync, struct keel_error *err)
{
	CLEANUP(survey_free)
	struct survey survey = { sync, PTHREAD_MUTEX_INITIALIZER,
				 .handed_over = PTHREAD_COND_INITIALIZER };
	pthread_t thread;
	int rc;

	sync->root = item_new(&sync->source_side, NULL, span_str(sync->request.path));
	if (!sync->root)
		return FAIL_MEMORY(err);
	TRY(thread_start(&thread, match_main, &survey, err));
	rc = sync_scan(sync, &survey, err);
	end_scan(&survey, rc);
	while (!thread_join_briefly(thread)) {
		if (rc == KEEL_OK)
			rc = sync_tick(sync, KEEL_PHASE_SCAN, sync->source_side.item_count, 0, err);
		survey.stopped = rc < 0;
	}

	/* If both failed, the source's fault is the one to report, whichever came first. */
	TRY(rc);
	if (survey.match_rc < 0 && err)
		*err = survey.match_err;
	return survey.match_rc;
}
