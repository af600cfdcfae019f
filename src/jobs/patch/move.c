/* move.c - working out the contents that one diff gives its file. */
#include "jobs/patch/move.h"

#include "jobs/patch/hunk_match.h"
#include "linux/sys/runtime.h"

#define SVN_LINK "link "

int move_misfit(struct attempt *attempt, struct move *move, const char *path, int code,
		const char *why)
{
	attempt_note(attempt,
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

bool diff_may_create(const struct attempt *attempt, const struct diff *diff)
{
	return attempt->from == OLD && !diff->id[OLD].len && starts_from_nothing(attempt, diff);
}

/* A diff that starts from nothing is of an empty file, unless it was made with -U0. */
static bool needs_empty_file(const struct attempt *attempt, const struct diff *diff)
{
	const struct series *series = attempt->series;
	struct span id = diff->id[attempt->from];

	return starts_from_nothing(attempt, diff) &&
	       (id.len ? id_is_of_empty_file(id)
		       : !series->lacks_context && !series->options->fuzz);
}

bool text_is_empty(struct span text)
{
	text_take_mark(&text);
	return !text.len;
}

static bool is_binary_side(const struct diff *diff, enum side side, struct span contents)
{
	return diff->id[side].len ? binary_has_id(contents, diff->id[side])
				  : span_equal(contents, diff->makes[side].data);
}

static int edit_binary(struct attempt *attempt, struct move *move, struct span old,
		       uint64_t *delta_room, struct keel_error *err)
{
	enum side from = attempt->from, to = opposite(from);
	const struct diff *diff = move->diff;

	if (!diff->makes[to].data.ptr || (move->source && !is_binary_side(diff, from, old)))
		return move_misfit(attempt, move, move->from, KEEL_EMISMATCH,
				   "the binary patch is for other contents");
	TRY(binary_apply(&diff->makes[to], old, delta_room, &move->data, err));
	if (!move->data.failed && !diff->absent[to] &&
	    !is_binary_side(diff, to, buf_span(&move->data)))
		return FAIL(err, KEEL_EINVAL, "the binary patch does not give what it promises");
	return KEEL_OK;
}

bool move_needs_contents(const struct move *move)
{
	return move->diff->is_binary || move->diff->hunk_count || move->keeps_source ||
	       !move->target || diff_changes_kind(move->diff);
}

uint32_t diff_kind_on(const struct diff *diff, enum side side, const struct blob *found)
{
	uint32_t type =
		(diff->mode[side] ? diff->mode[side] : diff->mode[opposite(side)]) & GIT_TYPE;
	bool open = !type && (diff->dialect == SVN || (!diff->hunk_count && !diff->is_binary));

	return type == GIT_SYMLINK || (open && found && found->kind == KEEL_SYMLINK) ? KEEL_SYMLINK
										     : KEEL_FILE;
}

/* svn edits a symlink as the text "link TARGET", and may turn it into a file, or a file into one.
 */
static int edit_svn(struct attempt *attempt, struct shadow *shadow, struct move *move,
		    struct span old, struct keel_error *err)
{
	CLEANUP(buf_free) struct buf link = buf_on(HOST_HEAP);
	uint32_t kind = diff_kind_on(move->diff, opposite(attempt->from), move->blob);
	uint64_t failures = attempt->failures;
	struct buf *data = &move->data;

	if (move->source && move->blob->kind == KEEL_SYMLINK) {
		buf_put(&link, span_str(SVN_LINK));
		buf_put(&link, old);
		old = buf_span(&link);
	}
	if (move->diff->hunk_count)
		TRY(fit_hunks(attempt, move->diff, move->from, old, data, err));
	else
		buf_put(data, old);
	if (link.failed || data->failed)
		return FAIL_MEMORY(err);
	if (!move->target || attempt->failures > failures)
		return KEEL_OK;
	if (kind == KEEL_SYMLINK) {
		if (!span_starts_with(buf_span(data), SVN_LINK))
			return move_misfit(attempt, move, move->from, KEEL_EFILETYPE,
					   "the patch gives the symlink no target");
		data->len -= str_len(SVN_LINK);
		mem_move(data->ptr, data->ptr + str_len(SVN_LINK), data->len);
	}
	if (kind != move->blob->kind) {
		move->blob = shadow_blob(shadow, kind);
		move->has_edited = true;
	}
	return move->blob ? KEEL_OK : FAIL_MEMORY(err);
}

int move_edit(struct attempt *attempt, struct shadow *shadow, struct move *move,
	      uint64_t *delta_room, struct keel_error *err)
{
	const struct diff *diff = move->diff;
	struct span old;

	move->rewrites = move_needs_contents(move);
	if (!move->rewrites)
		return KEEL_OK;
	old = buf_span(&move->blob->data);
	if (!text_is_empty(old) && needs_empty_file(attempt, diff))
		return move_misfit(attempt, move, move->from, KEEL_EMISMATCH,
				   diff->id[attempt->from].len
					   ? "it is not empty, and the diff is of an empty file"
					   : "it is not empty, and the diff is of an empty file; "
					     "for one made with -U0, pass --fuzz 1");
	if (diff->dialect == SVN)
		TRY(edit_svn(attempt, shadow, move, old, err));
	else if (diff->is_binary)
		TRY(edit_binary(attempt, move, old, delta_room, err));
	else if (diff->hunk_count)
		TRY(fit_hunks(attempt, diff, move->from, old, &move->data, err));
	else
		buf_put(&move->data, old);
	return move->data.failed ? FAIL_MEMORY(err) : KEEL_OK;
}
