/* attempt.c - keeping the score of one try at a series. */
#include "jobs/patch/attempt.h"

#include <inttypes.h>

void attempt_note(struct attempt *attempt, const struct keel_patch_hunk *hunk)
{
	const struct keel_patch_options *options = attempt->series->options;

	if (!hunk->failure) {
		attempt->displaced++;
		attempt->distance += (uint64_t)MAX(hunk->offset, -hunk->offset);
		attempt->fuzzy |= hunk->fuzz > 0;
	} else if (!attempt->failures++) {
		error_set(&attempt->first_failure, KEEL_EMISMATCH, "%s", hunk->failure);
		if (hunk->number)
			error_prefix(&attempt->first_failure, "hunk %" PRIu64, hunk->number);
		error_under(&attempt->first_failure, span_str(hunk->path));
	}
	if (attempt->aloud && options->on_hunk)
		options->on_hunk(options->context, hunk);
}

void attempt_refuse(struct attempt *attempt, const struct diff *diff, uint64_t line,
		    const char *why)
{
	if (attempt->obstacle.code)
		return;
	error_set(&attempt->obstacle, KEEL_EINVAL, "line %" PRIu64 ": %s", line, why);
	error_under(&attempt->obstacle, span_str(diff->input));
	attempt->malformed_line = line;
}
