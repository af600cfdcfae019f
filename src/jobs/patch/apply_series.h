/* apply_series.h - playing a series of diffs on a shadow of the tree. */
#ifndef JOBS_PATCH_APPLY_SERIES_H
#define JOBS_PATCH_APPLY_SERIES_H

#include "jobs/patch/apply_state.h"
#include "jobs/patch/memtree.h"

/* What does not fit is noted in `state`, and is no error. */
MUST_CHECK int series_apply(struct apply_state *state, struct memtree *memtree,
			    struct keel_error *err);

#endif
