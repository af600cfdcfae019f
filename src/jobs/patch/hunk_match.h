/* hunk_match.h - finding where hunks go in a text, and making the new text. */
#ifndef JOBS_PATCH_HUNK_MATCH_H
#define JOBS_PATCH_HUNK_MATCH_H

#include "jobs/patch/apply_state.h"

/* A hunk that does not fit is noted and left out, and is no error. */
MUST_CHECK int apply_hunks(struct apply_state *state, const struct diff *diff, const char *path,
			   struct span old, struct buf *out, struct keel_error *err);

#endif
