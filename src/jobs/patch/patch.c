/*
 * patch.c - keel_patch(): parses every input, applies the diffs to a copy of the tree in memory,
 * and stages the result only if all of them match. It detects a patch that is already applied by
 * trying it in reverse.
 *
 *	parse_*.c, git_binary.c		text to a struct series (series.h)
 *	skip_text.c			the text around the diffs
 *	apply_series.c, file_op.c	what each diff does to which file
 *	hunk_match.c, hunk_search.c	where each hunk goes in its file
 *	memtree.c			the tree in memory, and staging it
 */
#include <inttypes.h>

#include "jobs/common/job_space.h"
#include "jobs/patch/apply_series.h"
#include "linux/sys/runtime.h"

enum { KNOWN_FLAGS = KEEL_PATCH_REVERSE | KEEL_PATCH_RECOUNT | KEEL_PATCH_STRIP };

/* Apply the series to a fresh memtree, only to fill in `state` and run its callbacks. */
static int apply_and_discard(struct apply_state *state, struct job_tx *job_tx,
			     struct keel_error *err)
{
	CLEANUP(memtree_free) struct memtree memtree = memtree_of(job_tx);

	return series_apply(state, &memtree, err);
}

/*
 * The patch counts as applied if undoing it matches better than applying it. Both must be tried,
 * because an applied hunk may match again further on, where the same lines recur. Likewise its
 * result may be found further on while its own place holds something else, and that is a conflict.
 */
static bool is_applied(const struct apply_state *forward, struct job_tx *job_tx)
{
	struct apply_state back = { forward->series, job_tx, .from = opposite(forward->from) };

	if (!forward->failures && !forward->changes)
		return forward->series->diffs.count > 0; /* svn's may hold only properties */
	if (!forward->failures && !forward->displaced)
		return false;
	if (apply_and_discard(&back, job_tx, NULL) < 0 || back.failures || back.unverified)
		return false;
	if (forward->failures)
		return !back.skipped_context;
	return !back.displaced || (!back.fuzzy && back.distance < forward->distance);
}

/* A series that is known to match, and the tree that it has made. */
struct matched {
	const struct apply_state *state;
	struct job_tx *job_tx;
	struct memtree *memtree;
};

/* Staging uses a memtree up, so a dry run that is not the caller's makes its own. */
static int stage_anew(const struct matched *matched, struct keel_error *err)
{
	struct apply_state state = { matched->state->series, matched->job_tx,
				     .from = matched->state->from };
	CLEANUP(memtree_free) struct memtree memtree = memtree_of(matched->job_tx);

	TRY(series_apply(&state, &memtree, err));
	return memtree_stage(&memtree, err);
}

static int stage_matched(void *context, struct keel_error *err)
{
	const struct matched *matched = context;
	struct job_tx *job_tx = matched->job_tx;
	struct rehearsal rehearsal;

	if (job_tx->is_measuring)
		return stage_anew(matched, err);
	if (job_tx_begin_rehearsal(job_tx, &rehearsal))
		TRY(job_tx_end_rehearsal(job_tx, &rehearsal, stage_anew(matched, err), err));
	return memtree_stage(matched->memtree, err);
}

static int stage(const struct series *series, struct job_tx *job_tx,
		 struct keel_patch_result *result, struct keel_error *err)
{
	const struct keel_patch_options *options = series->options;
	enum side from = options->flags & KEEL_PATCH_REVERSE ? NEW : OLD;
	struct apply_state state = { series, job_tx, .from = from };
	struct apply_state reporting = { series, job_tx, .from = from, .calls_back = true };
	CLEANUP(memtree_free) struct memtree memtree = memtree_of(job_tx);

	TRY(series_apply(&state, &memtree, err));
	if (is_applied(&state, job_tx))
		return FAIL(err, KEEL_EAPPLIED, "the patch is already %s; nothing was changed",
			    from == OLD ? "applied" : "undone");
	if (state.deferred_error.code) {
		if (err)
			*err = state.deferred_error;
		result->line = state.malformed_line;
		return state.deferred_error.code;
	}
	/* Report mismatches only now, since those of an already applied patch are noise. */
	if (options->on_file || (options->on_hunk && (state.failures || state.displaced)))
		TRY(apply_and_discard(&reporting, job_tx, err));
	result->failures = state.failures;
	if (!state.failures)
		return job_space_stage(job_tx, stage_matched,
				       &(struct matched){ &state, job_tx, &memtree }, err);
	if (err)
		*err = state.first_failure;
	if (state.failures > 1)
		error_append(err, " (the first of %" PRIu64 " failures)", state.failures);
	error_append(err, "; nothing was changed");
	return KEEL_EMISMATCH;
}

static int parse(struct series *series, const struct keel_patch_input *inputs, size_t count,
		 struct keel_patch_result *result, struct keel_error *err)
{
	uint64_t room = series->options->max_bytes ? series->options->max_bytes : KEEL_INPUT_MAX;

	series->binary_bytes_left = room;
	for (size_t i = 0; i < count; i++) {
		struct span text = span_of(inputs[i].data, inputs[i].bytes);
		const char *name = inputs[i].name ? inputs[i].name : "";
		int rc = input_check_text(&text, room, err);

		if (rc == KEEL_OK)
			rc = series_parse(series, name, text, &result->line, err);
		TRY(error_at(err, rc, name));
		room -= inputs[i].bytes;
	}
	result->files = series->diffs.count;
	return count ? KEEL_OK : FAIL(err, KEEL_EINVAL, "there is no input");
}

int keel_patch(const char *root, const struct keel_patch_input *inputs, size_t count,
	       const struct keel_patch_options *options, struct keel_patch_result *result,
	       struct keel_error *err)
{
	static const struct keel_patch_options defaults = KEEL_PATCH_OPTIONS_INIT;
	CLEANUP(series_free) struct series series = { .arena = arena_on(HOST_HEAP) };
	CLEANUP(job_tx_end) struct job_tx job_tx = { 0 };
	struct keel_patch_result unused;
	int rc;

	series.options = options = options ? options : &defaults;
	result = result ? result : &unused;
	*result = (struct keel_patch_result){ 0 };
	if (options->version != 1 || options->flags & ~(uint32_t)KNOWN_FLAGS)
		return FAIL(err, KEEL_EINVAL, "the options have an unknown version or flag");
	TRY(parse(&series, inputs, count, result, err));
	job_tx.max_input_bytes = options->max_bytes;
	TRY(job_tx_begin_in_dir(&job_tx, root, options->where, options->tx, err));
	rc = stage(&series, &job_tx, result, err);

	/*
	 * A mismatch already has the patch's own path, and a malformed line has its input's name.
	 */
	return rc == KEEL_EMISMATCH || result->line ? rc : job_tx_finish_in_dir(&job_tx, rc, err);
}
