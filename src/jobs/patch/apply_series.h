/*
 * apply_series.h - applies every diff of a series, forwards or in reverse, to the tree in memory.
 */
#ifndef JOBS_PATCH_APPLY_SERIES_H
#define JOBS_PATCH_APPLY_SERIES_H

#include "jobs/patch/apply_state.h"
#include "jobs/patch/memtree.h"

/* A diff that does not match is recorded in `state`, and is not an error. */
MUST_CHECK int series_apply(struct apply_state *state, struct memtree *memtree,
			    struct keel_error *err);

#endif
