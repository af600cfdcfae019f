/*
 * file_op.c - computes a file's new contents from one diff, by applying its hunks or its binary
 * data. A plain svn diff can also turn a file into a symlink, or back.
 */
#include "jobs/patch/file_op.h"

#include "jobs/patch/hunk_match.h"
#include "linux/sys/runtime.h"

#define SVN_LINK "link "

int file_op_mismatch(struct apply_state *state, struct file_op *op, const char *path, int code,
		     const char *why)
{
	apply_note_hunk(state,
			&(struct keel_patch_hunk){ .path = path, .failure = why, .code = code });
	op->blob = NULL;
	return KEEL_OK;
}

/* Unless a blob ID confirms that the file should be empty, the diff may only lack context. */
static int note_not_empty(struct apply_state *state, struct file_op *op,
			  const struct file_diff *diff)
{
	const struct keel_patch_hunk hunk = {
		.path = op->from,
		.failure = "it is not empty, and the diff is of an empty file",
		.code = KEEL_EMISMATCH,
		.reason = diff->id[state->from].len ? KEEL_REASON_NONE
						    : KEEL_REASON_HUNK_WITHOUT_CONTEXT,
	};

	apply_note_hunk(state, &hunk);
	op->blob = NULL;
	return KEEL_OK;
}

/* Whether all that the diff does is to put lines at the top of a file, with no context. */
static bool starts_from_nothing(const struct apply_state *state, const struct file_diff *diff)
{
	const struct series *series = state->series;
	const struct hunk *hunk =
		diff->hunk_count == 1 ? &series->hunks.at[diff->first_hunk] : NULL;

	return hunk && !hunk->start[state->from] && !hunk->missing &&
	       diff_side_is_empty(series, diff, state->from);
}

bool diff_may_create(const struct apply_state *state, const struct file_diff *diff)
{
	return state->from == OLD && !diff->id[OLD].len && starts_from_nothing(state, diff);
}

/* A diff that starts from nothing is of an empty file, unless it was made with -U0. */
static bool needs_empty_file(const struct apply_state *state, const struct file_diff *diff)
{
	const struct series *series = state->series;
	struct span id = diff->id[state->from];

	return starts_from_nothing(state, diff) &&
	       (id.len ? id_is_of_empty_file(id)
		       : !series->lacks_context && !series->options->fuzz);
}

bool text_is_empty(struct span text)
{
	text_take_bom(&text);
	return !text.len;
}

static bool is_binary_side(const struct file_diff *diff, enum side side, struct span contents)
{
	return diff->id[side].len ? binary_has_id(contents, diff->id[side])
				  : span_equal(contents, diff->makes[side].data);
}

static int edit_binary(struct apply_state *state, struct file_op *op, struct span old,
		       uint64_t *delta_bytes_left, struct keel_error *err)
{
	enum side from = state->from, to = opposite(from);
	const struct file_diff *diff = op->diff;

	if (!diff->makes[to].data.ptr || (op->source && !is_binary_side(diff, from, old)))
		return file_op_mismatch(state, op, op->from, KEEL_EMISMATCH,
					"the binary patch is for other contents");
	TRY(binary_apply(&diff->makes[to], old, delta_bytes_left, &op->data, err));
	if (!op->data.failed && !diff->absent[to] && !is_binary_side(diff, to, buf_span(&op->data)))
		return FAIL(err, KEEL_EINVAL, "the binary patch does not give what it promises");
	return KEEL_OK;
}

bool file_op_needs_contents(const struct file_op *op)
{
	return op->diff->is_binary || op->diff->hunk_count || op->keeps_source || !op->target ||
	       diff_changes_kind(op->diff);
}

uint32_t diff_kind_on(const struct file_diff *diff, enum side side, const struct blob *found)
{
	uint32_t type =
		(diff->mode[side] ? diff->mode[side] : diff->mode[opposite(side)]) & GIT_TYPE;
	bool open = !type && (diff->dialect == SVN || (!diff->hunk_count && !diff->is_binary));

	return type == GIT_SYMLINK || (open && found && found->kind == KEEL_SYMLINK) ? KEEL_SYMLINK
										     : KEEL_FILE;
}

/* svn edits a symlink as the text "link TARGET", and may change a file to a symlink or back. */
static int edit_svn(struct apply_state *state, struct memtree *memtree, struct file_op *op,
		    struct span old, struct keel_error *err)
{
	CLEANUP(buf_free) struct buf link = buf_on(HOST_HEAP);
	uint32_t kind = diff_kind_on(op->diff, opposite(state->from), op->blob);
	uint64_t failures = state->failures;
	struct buf *data = &op->data;

	if (op->source && op->blob->kind == KEEL_SYMLINK) {
		buf_put(&link, span_str(SVN_LINK));
		buf_put(&link, old);
		old = buf_span(&link);
	}
	if (op->diff->hunk_count)
		TRY(apply_hunks(state, op->diff, op->from, old, data, err));
	else
		buf_put(data, old);
	if (link.failed || data->failed)
		return FAIL_MEMORY(err);
	if (!op->target || state->failures > failures)
		return KEEL_OK;
	if (kind == KEEL_SYMLINK) {
		if (!span_starts_with(buf_span(data), SVN_LINK))
			return file_op_mismatch(state, op, op->from, KEEL_EFILETYPE,
						"the patch gives the symlink no target");
		data->len -= str_len(SVN_LINK);
		mem_move(data->ptr, data->ptr + str_len(SVN_LINK), data->len);
	}
	if (kind != op->blob->kind) {
		op->blob = memtree_blob(memtree, kind);
		op->has_edited = true;
	}
	return op->blob ? KEEL_OK : FAIL_MEMORY(err);
}

int file_op_edit(struct apply_state *state, struct memtree *memtree, struct file_op *op,
		 uint64_t *delta_bytes_left, struct keel_error *err)
{
	const struct file_diff *diff = op->diff;
	struct span old;

	op->rewrites = file_op_needs_contents(op);
	if (!op->rewrites)
		return KEEL_OK;
	old = buf_span(&op->blob->data);
	if (!text_is_empty(old) && needs_empty_file(state, diff))
		return note_not_empty(state, op, diff);
	if (diff->dialect == SVN)
		TRY(edit_svn(state, memtree, op, old, err));
	else if (diff->is_binary)
		TRY(edit_binary(state, op, old, delta_bytes_left, err));
	else if (diff->hunk_count)
		TRY(apply_hunks(state, diff, op->from, old, &op->data, err));
	else
		buf_put(&op->data, old);
	return op->data.failed ? FAIL_MEMORY(err) : KEEL_OK;
}
