/*
 * apply_state.c - counts the hunks that moved or failed, keeps the first failure for the error
 * message, and passes each to the caller's on_hunk().
 */
#include "jobs/patch/apply_state.h"

#include <inttypes.h>

void apply_note_hunk(struct apply_state *state, const struct keel_patch_hunk *hunk)
{
	const struct keel_patch_options *options = state->series->options;

	if (!hunk->failure) {
		state->displaced++;
		state->distance += (uint64_t)MAX(hunk->offset, -hunk->offset);
		state->fuzzy |= hunk->fuzz > 0;
	} else if (!state->failures++) {
		error_set(&state->first_failure, KEEL_EMISMATCH, "%s", hunk->failure);
		error_set_reason(&state->first_failure, (enum keel_reason)hunk->reason);
		if (hunk->number)
			error_prefix(&state->first_failure, "hunk %" PRIu64, hunk->number);
		error_under(&state->first_failure, span_str(hunk->path));
	}
	if (state->calls_back && options->on_hunk)
		options->on_hunk(options->context, hunk);
}

void apply_note_malformed(struct apply_state *state, const struct file_diff *diff, uint64_t line,
			  enum keel_reason reason, const char *why)
{
	if (state->deferred_error.code)
		return;
	error_set(&state->deferred_error, KEEL_EINVAL, "line %" PRIu64 ": %s", line, why);
	error_set_reason(&state->deferred_error, reason);
	error_under(&state->deferred_error, span_str(diff->input));
	state->malformed_line = line;
}
