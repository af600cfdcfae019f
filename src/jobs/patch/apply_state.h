/*
 * apply_state.h - the direction and the outcome of one application of a whole series: how many
 * hunks failed, moved or needed fuzz. patch.c compares a forward and a reverse application to tell
 * whether a patch is already applied.
 */
#ifndef JOBS_PATCH_APPLY_STATE_H
#define JOBS_PATCH_APPLY_STATE_H

#include "jobs/patch/series.h"

struct apply_state {
	const struct series *series;
	const struct job_tx *job_tx;
	enum side from;
	bool calls_back; /* call the caller's on_file() and on_hunk() */
	uint64_t failures;
	uint64_t changes; /* diffs that made a difference */
	uint64_t displaced; /* hunks that applied, but only at an offset or with fuzz */
	uint64_t distance; /* the sum of their offsets */
	bool fuzzy; /* one of them needed fuzz */
	bool skipped_context; /* one of them moved, though its leading context is in place */
	bool unverified; /* a hunk or a mode had nothing to match, so its success proves nothing */
	struct keel_error first_failure;
	/* If `code` is set, an error that stands unless the patch proves to be applied already. */
	struct keel_error deferred_error;
	uint64_t malformed_line; /* the input's line, if `deferred_error` is a malformed patch */
};

/* Count and report a hunk that is displaced or does not fit. */
void apply_note_hunk(struct apply_state *state, const struct keel_patch_hunk *hunk);

/*
 * Record that the patch is malformed at `line` of the diff's input, in a way that showed only when
 * it was applied to the tree.
 */
void apply_note_malformed(struct apply_state *state, const struct file_diff *diff, uint64_t line,
			  enum keel_reason reason, const char *why);

#endif
