/*
 * rounds.c - what each diff does to the tree.
 *
 * The diffs of one patch happen at once: each reads the tree as it was before any of them,
 * which is how two files swap names. Such a set is a round. A round ends at text between
 * diffs, and before a diff that makes sense only after it, as when patches were joined.
 */
#include "jobs/patch/rounds.h"

#include <stdio.h>
#include <sys/stat.h>

#include "base/entry.h"

#define SVN_LINK "link "

struct move {
	const struct diff *diff;
	const char *from, *to;
	struct slot *source, *target; /* NULL for a creation, and for a deletion */
	struct slot *original; /* when a copy is undone: what it must be equal to */
	struct blob *blob; /* NULL if the move has failed as a whole */
	struct buf data; /* the new contents, if `rewrites` */
	bool rewrites, keeps_source, has_edited;
};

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

static int misfit(struct round *round, struct move *move, const char *path, int code,
		  const char *why)
{
	attempt_note(round->attempt,
		     &(struct keel_patch_hunk){ .path = path, .failure = why, .code = code });
	move->blob = NULL;
	return KEEL_OK;
}

/* Whether all that the diff does is to put lines at the top of a file, with no context. */
static bool starts_from_nothing(const struct attempt *attempt, const struct diff *diff)
{
	const struct series *series = attempt->series;
	const struct hunk *hunk =
		diff->hunk_count == 1 ? &series->hunks.at[diff->first_hunk] : NULL;

	return hunk && !hunk->start[attempt->from] && !hunk->missing &&
	       diff_side_is_empty(series, diff, attempt->from);
}

/* A plain diff may create a file with no more sign of it than that. */
static bool may_create(const struct attempt *attempt, const struct diff *diff)
{
	return attempt->from == OLD && !diff->id[OLD].len && starts_from_nothing(attempt, diff);
}

/* Such a diff is of an empty file, unless it was made with -U0. git's id tells for certain. */
static bool needs_empty_file(const struct attempt *attempt, const struct diff *diff)
{
	const struct series *series = attempt->series;
	struct span id = diff->id[attempt->from];

	return starts_from_nothing(attempt, diff) &&
	       (id.len ? id_is_of_empty_file(id)
		       : !series->lacks_context && !series->options->fuzz);
}

static bool is_empty(struct span text)
{
	text_take_mark(&text);
	return !text.len;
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
			       (!slots[meant]->now && may_create(round->attempt, diff));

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

static bool is_binary_side(const struct diff *diff, enum side side, struct span contents)
{
	return diff->id[side].len ? binary_has_id(contents, diff->id[side])
				  : span_equal(contents, diff->makes[side].data);
}

static int edit_binary(struct round *round, struct move *move, struct span old,
		       struct keel_error *err)
{
	enum side from = round->attempt->from, to = opposite(from);
	const struct diff *diff = move->diff;

	if (!diff->makes[to].data.ptr || (move->source && !is_binary_side(diff, from, old)))
		return misfit(round, move, move->from, KEEL_EMISMATCH,
			      "the binary patch is for other contents");
	TRY(binary_apply(&diff->makes[to], old, &round->delta_room, &move->data, err));
	if (!move->data.failed && !diff->absent[to] &&
	    !is_binary_side(diff, to, buf_span(&move->data)))
		return FAIL(err, KEEL_EINVAL, "the binary patch does not give what it promises");
	return KEEL_OK;
}

static bool needs_contents(const struct move *move)
{
	return move->diff->is_binary || move->diff->hunk_count || move->keeps_source ||
	       !move->target || diff_changes_kind(move->diff);
}

/* The kind of entry on one side of a diff. A bare rename or copy leaves it open, as svn does. */
static uint32_t kind_on(const struct diff *diff, enum side side, const struct blob *found)
{
	uint32_t type =
		(diff->mode[side] ? diff->mode[side] : diff->mode[opposite(side)]) & GIT_TYPE;
	bool open = !type && (diff->dialect == SVN || (!diff->hunk_count && !diff->is_binary));

	return type == GIT_SYMLINK || (open && found && found->kind == KEEL_SYMLINK) ? KEEL_SYMLINK
										     : KEEL_FILE;
}

static int load_sources(struct round *round, struct keel_error *err)
{
	for (size_t i = 0; i < round->moves.count; i++) {
		const struct move *move = &round->moves.at[i];
		struct blob *blob = move->source ? move->source->now : NULL;

		if (blob && blob->kind == kind_on(move->diff, round->attempt->from, blob) &&
		    needs_contents(move))
			TRY(error_at(err, shadow_want(round->shadow, blob, err), move->from));
	}
	return shadow_load(round->shadow, err);
}

/* svn edits a symlink as the text "link TARGET", and may turn it into a file, or a file into one.
 */
static int edit_svn(struct round *round, struct move *move, struct span old, struct keel_error *err)
{
	CLEANUP(buf_free) struct buf link = buf_on(HOST_HEAP);
	uint32_t kind = kind_on(move->diff, opposite(round->attempt->from), move->blob);
	uint64_t failures = round->attempt->failures;
	struct buf *data = &move->data;

	if (move->source && move->blob->kind == KEEL_SYMLINK) {
		buf_put(&link, span_str(SVN_LINK));
		buf_put(&link, old);
		old = buf_span(&link);
	}
	if (move->diff->hunk_count)
		TRY(fit_hunks(round->attempt, move->diff, move->from, old, data, err));
	else
		buf_put(data, old);
	if (link.failed || data->failed)
		return FAIL_MEMORY(err);
	if (!move->target || round->attempt->failures > failures)
		return KEEL_OK;
	if (kind == KEEL_SYMLINK) {
		if (!span_starts_with(buf_span(data), SVN_LINK))
			return misfit(round, move, move->from, KEEL_EFILETYPE,
				      "the patch gives the symlink no target");
		data->len -= str_len(SVN_LINK);
		mem_move(data->ptr, data->ptr + str_len(SVN_LINK), data->len);
	}
	if (kind != move->blob->kind) {
		move->blob = shadow_blob(round->shadow, kind);
		move->has_edited = true;
	}
	return move->blob ? KEEL_OK : FAIL_MEMORY(err);
}

static int edit(struct round *round, struct move *move, struct keel_error *err)
{
	const struct diff *diff = move->diff;
	struct span old;

	move->rewrites = needs_contents(move);
	if (!move->rewrites)
		return KEEL_OK;
	old = buf_span(&move->blob->data);
	if (!is_empty(old) && needs_empty_file(round->attempt, diff))
		return misfit(round, move, move->from, KEEL_EMISMATCH,
			      diff->id[round->attempt->from].len
				      ? "it is not empty, and the diff is of an empty file"
				      : "it is not empty, and the diff is of an empty file; "
					"for one made with -U0, pass --fuzz 1");
	if (diff->dialect == SVN)
		TRY(edit_svn(round, move, old, err));
	else if (diff->is_binary)
		TRY(edit_binary(round, move, old, err));
	else if (diff->hunk_count)
		TRY(fit_hunks(round->attempt, diff, move->from, old, &move->data, err));
	else
		buf_put(&move->data, old);
	return move->data.failed ? FAIL_MEMORY(err) : KEEL_OK;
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
	uint32_t kind =
		kind_on(move->diff, round->attempt->from, move->source ? move->source->now : NULL);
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
		return misfit(round, move, move->from, KEEL_ENOENT, "there is no such file");
	}
	if (move->blob->kind != kind) {
		snprintf(why, sizeof(why), "it is a %s, and the patch is for a %s",
			 keel_kind_name(move->blob->kind), keel_kind_name(kind));
		return misfit(round, move, move->from, KEEL_EFILETYPE, why);
	}
	TRY(edit(round, move, err));
	if (round->attempt->failures > failures)
		move->original = NULL;
	else if (!move->target && !move->original && !is_empty(buf_span(&move->data)))
		return misfit(round, move, move->from, KEEL_EMISMATCH,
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
		misfit(round, move, move->to, KEEL_EEXIST, "it already exists");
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
		return misfit(round, move, move->from, KEEL_EMISMATCH,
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
		TRY(scope_poll(round->shadow->scope, err));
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

int rounds_play(struct attempt *attempt, struct shadow *shadow, struct keel_error *err)
{
	const struct series *series = attempt->series;
	CLEANUP(round_free)
	struct round round = { attempt, shadow, .number = 1, .delta_room = series->binary_room };

	for (size_t i = 0; i < series->diffs.count; i++) {
		const struct diff *diff =
			&series->diffs.at[attempt->from == OLD ? i : series->diffs.count - 1 - i];
		struct move move;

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
				"make a single one with 'git diff --no-renames'");
		mark_slots(&move, round.number);
		if (!VEC_PUSH(HOST_HEAP, &round.moves, move))
			return FAIL_MEMORY(err);
	}
	return round_play(&round, err);
}
