/* apply_series.h - playing a series of diffs on a shadow of the tree. */
#ifndef JOBS_PATCH_APPLY_SERIES_H
#define JOBS_PATCH_APPLY_SERIES_H

#include "jobs/patch/attempt.h"
#include "jobs/patch/memtree.h"

/* What does not fit is noted in `attempt`, and is no error. */
MUST_CHECK int rounds_play(struct attempt *attempt, struct shadow *shadow, struct keel_error *err);

#endif
