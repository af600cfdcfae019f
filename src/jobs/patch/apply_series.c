/*
 * apply_series.c - what each diff does to the tree.
 *
 * The diffs of one patch happen at once: each reads the tree as it was before any of them,
 * which is how two files swap names. Such a set is a round. A round ends at text between
 * diffs, and before a diff that makes sense only after it, as when patches were joined.
 */
#include "jobs/patch/apply_series.h"

#include <stdio.h>
#include <sys/stat.h>

#include "base/entry.h"
#include "jobs/patch/move.h"
#include "linux/sys/runtime.h"

struct round {
	struct attempt *attempt;
	struct shadow *shadow;
	size_t number;
	uint64_t delta_room;
	VEC(struct move) moves;
};

static void round_clear(struct round *round)
{
	while (round->moves.count)
		buf_free(&round->moves.at[--round->moves.count].data);
	round->number++;
}

static void round_free(struct round *round)
{
	round_clear(round);
	VEC_FREE(HOST_HEAP, &round->moves);
}

static int move_plan(struct round *round, const struct diff *diff, struct move *move,
		     struct keel_error *err)
{
	enum side from = round->attempt->from, to = opposite(from);
	struct slot *slots[2];

	*move = (struct move){ .diff = diff, .data = buf_on(HOST_HEAP) };
	for (enum side side = OLD; side <= NEW; side++)
		TRY(shadow_slot(round->shadow, span_str(diff->path[side]), &slots[side], err));
	if (diff->motion == IN_PLACE) {
		/* Of "f.orig" and "f" the new name is meant, unless only the old one exists. */
		enum side meant = !diff->absent[OLD] && (diff->absent[NEW] ||
							 (slots[OLD]->now && !slots[NEW]->now))
					  ? OLD
					  : NEW;
		bool creates = diff->absent[from] ||
			       (!slots[meant]->now && diff_may_create(round->attempt, diff));

		move->from = move->to = diff->path[meant];
		move->source = creates ? NULL : slots[meant];
		move->target = diff->absent[to] ? NULL : slots[meant];
		return KEEL_OK;
	}
	move->from = diff->path[from];
	move->to = diff->path[to];
	move->source = slots[from];
	move->keeps_source = diff->motion == COPY && from == OLD;
	if (diff->motion == COPY && from == NEW)
		move->original = slots[to];
	else
		move->target = slots[to];
	return KEEL_OK;
}

/* In one patch a copy is of its source's old contents. An id or a revision may tell of another. */
static bool copies_result(const struct diff *copy, const struct diff *edit)
{
	if (!copy || !edit)
		return false;
	if (copy->revision[OLD] && edit->revision[NEW])
		return copy->revision[OLD] >= edit->revision[NEW];
	return ids_agree(copy->id[OLD], edit->id[NEW]) && !ids_agree(copy->id[OLD], edit->id[OLD]);
}

/* Whether a copy could be of its source either before or after an earlier diff of this round. */
static bool has_two_sources(const struct round *round, const struct move *move)
{
	const struct diff *copy = move->diff, *edit;

	if (!move->keeps_source || move->source->written_in != round->number ||
	    copy->is_in_one_patch || copy->revision[OLD])
		return false;
	edit = move->source->edit;
	if (edit->motion == IN_PLACE && !edit->hunk_count && !edit->is_binary)
		return !copy->mode[OLD];
	return !ids_agree(copy->id[OLD], edit->id[OLD]);
}

static bool belongs(const struct round *round, const struct move *move)
{
	const struct slot *source = move->source;

	if (round->moves.count && round->moves.at[0].diff->patch != move->diff->patch)
		return false;
	if (move->target && move->target->written_in == round->number)
		return false;
	if (move->keeps_source && source->written_in == round->number &&
	    copies_result(move->diff, source->edit))
		return false;
	if (source && source->copied_in == round->number &&
	    copies_result(source->undone, move->diff))
		return false;
	return !source || ((move->keeps_source || source->read_in != round->number) &&
			   (source->now || source->written_in != round->number));
}

static void mark_slots(const struct move *move, size_t round)
{
	if (move->keeps_source)
		move->source->copied_in = round;
	else if (move->source)
		move->source->read_in = round;
	if (move->target) {
		move->target->written_in = round;
		move->target->edit = move->diff;
	}
	if (move->original) {
		move->original->copied_in = round;
		move->original->undone = move->diff;
	}
}

static int load_sources(struct round *round, struct keel_error *err)
{
	for (size_t i = 0; i < round->moves.count; i++) {
		const struct move *move = &round->moves.at[i];
		struct blob *blob = move->source ? move->source->now : NULL;

		if (blob && blob->kind == diff_kind_on(move->diff, round->attempt->from, blob) &&
		    move_needs_contents(move))
			TRY(error_at(err, shadow_want(round->shadow, blob, err), move->from));
	}
	return shadow_load(round->shadow, err);
}

static void take_new_contents(struct move *move)
{
	struct blob *blob = move->blob;

	if (move->rewrites && !span_equal(buf_span(&move->data), buf_span(&blob->data))) {
		buf_free(&blob->data);
		blob->data = move->data;
		move->data = buf_on(HOST_HEAP);
		move->has_edited = blob->edited = true;
	}
	move->rewrites = false;
}

/* Work out the new contents. The shadow's paths stay as they are. */
static int move_read(struct round *round, struct move *move, struct keel_error *err)
{
	uint32_t kind = diff_kind_on(move->diff, round->attempt->from,
				     move->source ? move->source->now : NULL);
	uint64_t failures = round->attempt->failures;
	char why[64];

	move->blob = move->source ? move->source->now : shadow_blob(round->shadow, kind);
	if (!move->blob && !move->source)
		return FAIL_MEMORY(err);
	if (!move->blob) {
		/* That is an error, unless this very patch has put the obstacle there. */
		if (!round->attempt->obstacle.code)
			IGNORE(shadow_check_way(round->shadow, move->source,
						&round->attempt->obstacle));
		return move_misfit(round->attempt, move, move->from, KEEL_ENOENT,
				   "there is no such file");
	}
	if (move->blob->kind != kind) {
		snprintf(why, sizeof(why), "it is a %s, and the patch is for a %s",
			 keel_kind_name(move->blob->kind), keel_kind_name(kind));
		return move_misfit(round->attempt, move, move->from, KEEL_EFILETYPE, why);
	}
	TRY(move_edit(round->attempt, round->shadow, move, &round->delta_room, err));
	if (round->attempt->failures > failures)
		move->original = NULL;
	else if (!move->target && !move->original && !text_is_empty(buf_span(&move->data)))
		return move_misfit(round->attempt, move, move->from, KEEL_EMISMATCH,
				   "it holds more than the patch deletes");
	if (move->blob && move->keeps_source) {
		struct blob *copy = shadow_blob(round->shadow, move->blob->kind);

		if (!copy)
			return FAIL_MEMORY(err);
		copy->mode = move->blob->mode & ACCESSPERMS;
		copy->executable = move->blob->executable;
		move->blob = copy;
	}
	/* Unless a copy is yet to read the old contents, the next file can have their memory. */
	if (move->blob && move->target && move->source && move->source->copied_in != round->number)
		take_new_contents(move);
	return KEEL_OK;
}

static void move_write(struct round *round, struct move *move)
{
	const struct diff *diff = move->diff;
	uint32_t mode = diff->mode[opposite(round->attempt->from)];
	struct blob *blob = move->blob;
	bool changes;

	if (move->target->now) {
		move_misfit(round->attempt, move, move->to, KEEL_EEXIST, "it already exists");
		return;
	}
	move->target->now = blob;
	take_new_contents(move);
	changes = move->source != move->target || move->has_edited;
	if (mode && diff->mode[OLD] != diff->mode[NEW]) {
		bool flips = blob->executable != !!(mode & MODE_OWNER_SEARCH);

		changes |= flips;
		round->attempt->blind |= !flips && move->source &&
					 (diff->mode[OLD] ^ diff->mode[NEW]) & MODE_OWNER_SEARCH;
		blob->executable = mode & MODE_OWNER_SEARCH;
	}
	round->attempt->changes += changes;
}

/* A copy is deleted only if that loses nothing. */
static int check_copy(struct round *round, struct move *move, struct keel_error *err)
{
	struct blob *original = move->original->now;

	if (original)
		TRY(shadow_want(round->shadow, original, err));
	TRY(shadow_load(round->shadow, err));
	if (!original || !span_equal(buf_span(&original->data), buf_span(&move->data)))
		return move_misfit(round->attempt, move, move->from, KEEL_EMISMATCH,
				   "it is no longer a copy of its source");
	return KEEL_OK;
}

static void announce(const struct attempt *attempt, const struct move *move)
{
	const struct keel_patch_options *options = attempt->series->options;
	struct keel_patch_file file = { "modify", move->to, NULL };

	if (!move->source)
		file.action = "create";
	else if (!move->target)
		file = (struct keel_patch_file){ "delete", move->from, NULL };
	else if (move->diff->motion != IN_PLACE)
		file = (struct keel_patch_file){ move->keeps_source ? "copy" : "rename", move->to,
						 move->from };
	if (attempt->aloud && !attempt->failures && options->on_file)
		options->on_file(options->context, &file);
}

static int round_play(struct round *round, struct keel_error *err)
{
	struct move *moves = round->moves.at;
	size_t count = round->moves.count;

	TRY(load_sources(round, err));
	for (size_t i = 0; i < count; i++) {
		TRY(job_tx_tick(round->shadow->job_tx, NULL, err));
		TRY(error_at(err, move_read(round, &moves[i], err), moves[i].from));
	}
	for (size_t i = 0; i < count; i++) {
		if (moves[i].blob && moves[i].source && !moves[i].keeps_source)
			moves[i].source->now = NULL;
		round->attempt->changes += !moves[i].target;
	}
	for (size_t i = 0; i < count; i++)
		if (moves[i].blob && moves[i].target)
			move_write(round, &moves[i]);
	for (size_t i = 0; i < count; i++) {
		if (moves[i].blob && moves[i].original)
			TRY(check_copy(round, &moves[i], err));
		announce(round->attempt, &moves[i]);
	}
	round_clear(round);
	return KEEL_OK;
}

/* The diff that is played `nth`, from 0. */
static const struct diff *nth_diff(const struct attempt *attempt, size_t nth)
{
	const struct series *series = attempt->series;

	return &series->diffs.at[attempt->from == OLD ? nth : series->diffs.count - 1 - nth];
}

/* Whether git's order of paths starts afresh between that diff and the one played before it. */
static bool restarts_order(const struct attempt *attempt, size_t nth)
{
	return nth && nth_diff(attempt, attempt->from == OLD ? nth : nth - 1)->breaks_order;
}

/*
 * Where git's order starts afresh, patches were either joined or put in order by hand. If one of
 * the sorted diffs from there on needs this round's result they were joined, so end the round now.
 * To end it at that diff would cut the second patch in two.
 */
static int end_round_if_joined(struct round *round, size_t nth, struct keel_error *err)
{
	const struct attempt *attempt = round->attempt;
	size_t patch = nth_diff(attempt, nth)->patch;
	struct move move;

	do {
		TRY(move_plan(round, nth_diff(attempt, nth), &move, err));
		if (!belongs(round, &move))
			return round_play(round, err);
	} while (++nth < attempt->series->diffs.count && nth_diff(attempt, nth)->patch == patch &&
		 !restarts_order(attempt, nth));
	return KEEL_OK;
}

int rounds_play(struct attempt *attempt, struct shadow *shadow, struct keel_error *err)
{
	const struct series *series = attempt->series;
	CLEANUP(round_free)
	struct round round = { attempt, shadow, .number = 1, .delta_room = series->binary_room };

	for (size_t i = 0; i < series->diffs.count; i++) {
		const struct diff *diff = nth_diff(attempt, i);
		struct move move;

		if (restarts_order(attempt, i))
			TRY(end_round_if_joined(&round, i, err));
		TRY(move_plan(&round, diff, &move, err));
		if (!belongs(&round, &move)) {
			TRY(round_play(&round, err));
			TRY(move_plan(&round, diff, &move, err));
		}
		if (has_two_sources(&round, &move))
			attempt_refuse(
				attempt, diff, diff->line,
				"this copy's source is changed above, and it does not say which "
				"version it copies; pass joined patches as separate files, or "
				"make a single one with 'git diff --stat -p'");
		mark_slots(&move, round.number);
		if (!VEC_PUSH(HOST_HEAP, &round.moves, move))
			return FAIL_MEMORY(err);
	}
	return round_play(&round, err);
}
