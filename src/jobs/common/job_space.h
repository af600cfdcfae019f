/*
 * job_space.h - the room that a job's change takes in an image: growing the image for it, or saying
 * which size would do.
 *
 * Both need to know the whole change, and a change that will be refused must not grow the image. So
 * the job stages through job_space_stage(), which can have it do so as a silent dry run as well.
 */
#ifndef JOBS_COMMON_JOB_SPACE_H
#define JOBS_COMMON_JOB_SPACE_H

#include "jobs/common/job_tx.h"

/*
 * Stage all of the job's changes, and count them with job_tx_need(). It may be called twice, so it
 * first forgets what an earlier call has left in `job`.
 */
typedef int job_stage_fn(void *job, struct keel_error *err);

/* Call `stage` in a transaction that has made no change yet. The image may grow first. */
MUST_CHECK int job_space_stage(struct job_tx *job_tx, job_stage_fn *stage, void *job,
			       struct keel_error *err);

/* Whether a job should refuse data that is larger than the free space. */
static inline bool job_space_is_fixed(const struct job_tx *job_tx)
{
	return !job_tx->is_measuring && !job_tx->may_grow;
}

/* Keep the image from growing, or let it again. Returns whether growth was asked for at all. */
bool job_space_pause_growth(struct job_tx *job_tx, bool is_paused);

/*
 * `rc` is the result of staging and committing. If it is KEEL_ENOSPC, add the size that would do,
 * or why the volume could not grow. Returns `rc`.
 */
int job_space_advise(struct job_tx *job_tx, int rc, struct keel_error *err);

#endif
