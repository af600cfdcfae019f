/*
 * hunk_match.h - applies the hunks of one diff to a file's old contents, and produces the new
 * contents.
 */
#ifndef JOBS_PATCH_HUNK_MATCH_H
#define JOBS_PATCH_HUNK_MATCH_H

#include "jobs/patch/apply_state.h"

/* A hunk that does not match is recorded in `state` and left out, and is not an error. */
MUST_CHECK int apply_hunks(struct apply_state *state, const struct file_diff *diff,
			   const char *path, struct span old, struct buf *out,
			   struct keel_error *err);

#endif
