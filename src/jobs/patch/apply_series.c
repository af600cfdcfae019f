/*
 * apply_series.c - splits a series into groups of diffs, and applies one group after another to the
 * memtree.
 *
 * The diffs of one patch take effect together: each reads the tree as it was before any of them,
 * which is how two files swap names. Such a set is a group. A group ends at text between diffs, and
 * before a diff that makes sense only after the group, as happens when patches were concatenated.
 */
#include "jobs/patch/apply_series.h"

#include <stdio.h>
#include <sys/stat.h>

#include "base/entry.h"
#include "jobs/patch/file_op.h"
#include "linux/sys/runtime.h"

struct diff_group {
	struct apply_state *state;
	struct memtree *memtree;
	size_t number;
	uint64_t delta_bytes_left;
	VEC(struct file_op) ops;
};

static void group_clear(struct diff_group *group)
{
	while (group->ops.count)
		buf_free(&group->ops.at[--group->ops.count].data);
	group->number++;
}

static void group_free(struct diff_group *group)
{
	group_clear(group);
	VEC_FREE(HOST_HEAP, &group->ops);
}

static int plan_op(struct diff_group *group, const struct file_diff *diff, struct file_op *op,
		   struct keel_error *err)
{
	enum side from = group->state->from, to = opposite(from);
	struct slot *slots[2];

	*op = (struct file_op){ .diff = diff, .data = buf_on(HOST_HEAP) };
	for (enum side side = OLD; side <= NEW; side++)
		TRY(memtree_slot(group->memtree, span_str(diff->path[side]), &slots[side], err));
	if (diff->action == IN_PLACE) {
		/* Of "f.orig" and "f" the new name is meant, unless only the old one exists. */
		enum side meant = !diff->absent[OLD] && (diff->absent[NEW] ||
							 (slots[OLD]->now && !slots[NEW]->now))
					  ? OLD
					  : NEW;
		bool creates = diff->absent[from] ||
			       (!slots[meant]->now && diff_may_create(group->state, diff));

		op->from = op->to = diff->path[meant];
		op->source = creates ? NULL : slots[meant];
		op->target = diff->absent[to] ? NULL : slots[meant];
		return KEEL_OK;
	}
	op->from = diff->path[from];
	op->to = diff->path[to];
	op->source = slots[from];
	op->keeps_source = diff->action == COPY && from == OLD;
	if (diff->action == COPY && from == NEW)
		op->original = slots[to];
	else
		op->target = slots[to];
	return KEEL_OK;
}

/*
 * Whether `copy` is of the result of `edit`. Within one patch a copy is of its source's old
 * contents, unless a git id or an svn revision shows otherwise.
 */
static bool copies_result(const struct file_diff *copy, const struct file_diff *edit)
{
	if (!copy || !edit)
		return false;
	if (copy->revision[OLD] && edit->revision[NEW])
		return copy->revision[OLD] >= edit->revision[NEW];
	return ids_match(copy->id[OLD], edit->id[NEW]) && !ids_match(copy->id[OLD], edit->id[OLD]);
}

/* Whether a copy could be of its source either before or after an earlier diff of this group. */
static bool has_two_sources(const struct diff_group *group, const struct file_op *op)
{
	const struct file_diff *copy = op->diff, *edit;

	if (!op->keeps_source || op->source->written_in != group->number || copy->is_in_one_patch ||
	    copy->revision[OLD])
		return false;
	edit = op->source->edit;
	if (edit->action == IN_PLACE && !edit->hunk_count && !edit->is_binary)
		return !copy->mode[OLD];
	return !ids_match(copy->id[OLD], edit->id[OLD]);
}

static bool fits_in_group(const struct diff_group *group, const struct file_op *op)
{
	const struct slot *source = op->source;

	if (group->ops.count && group->ops.at[0].diff->patch != op->diff->patch)
		return false;
	if (op->target && op->target->written_in == group->number)
		return false;
	if (op->keeps_source && source->written_in == group->number &&
	    copies_result(op->diff, source->edit))
		return false;
	if (source && source->copied_in == group->number && copies_result(source->undone, op->diff))
		return false;
	return !source || ((op->keeps_source || source->read_in != group->number) &&
			   (source->now || source->written_in != group->number));
}

static void mark_slots(const struct file_op *op, size_t group)
{
	if (op->keeps_source)
		op->source->copied_in = group;
	else if (op->source)
		op->source->read_in = group;
	if (op->target) {
		op->target->written_in = group;
		op->target->edit = op->diff;
	}
	if (op->original) {
		op->original->copied_in = group;
		op->original->undone = op->diff;
	}
}

static int load_sources(struct diff_group *group, struct keel_error *err)
{
	for (size_t i = 0; i < group->ops.count; i++) {
		const struct file_op *op = &group->ops.at[i];
		struct blob *blob = op->source ? op->source->now : NULL;

		if (blob && blob->kind == diff_kind_on(op->diff, group->state->from, blob) &&
		    file_op_needs_contents(op))
			TRY(error_at(err, memtree_queue_load(group->memtree, blob, err), op->from));
	}
	return memtree_load(group->memtree, err);
}

static void take_new_contents(struct file_op *op)
{
	struct blob *blob = op->blob;

	if (op->rewrites && !span_equal(buf_span(&op->data), buf_span(&blob->data))) {
		buf_free(&blob->data);
		blob->data = op->data;
		op->data = buf_on(HOST_HEAP);
		op->has_edited = blob->edited = true;
	}
	op->rewrites = false;
}

/* Work out the new contents. No path in the memtree changes yet. */
static int compute_contents(struct diff_group *group, struct file_op *op, struct keel_error *err)
{
	uint32_t kind =
		diff_kind_on(op->diff, group->state->from, op->source ? op->source->now : NULL);
	uint64_t failures = group->state->failures;
	char why[64];

	op->blob = op->source ? op->source->now : memtree_blob(group->memtree, kind);
	if (!op->blob && !op->source)
		return FAIL_MEMORY(err);
	if (!op->blob) {
		/* A non-directory above it is an error, unless this same patch put it there. */
		if (!group->state->deferred_error.code)
			IGNORE(memtree_check_parents(group->memtree, op->source,
						     &group->state->deferred_error));
		return file_op_mismatch(group->state, op, op->from, KEEL_ENOENT,
					"there is no such file");
	}
	if (op->blob->kind != kind) {
		snprintf(why, sizeof(why), "it is a %s, and the patch is for a %s",
			 keel_kind_name(op->blob->kind), keel_kind_name(kind));
		return file_op_mismatch(group->state, op, op->from, KEEL_EFILETYPE, why);
	}
	TRY(file_op_edit(group->state, group->memtree, op, &group->delta_bytes_left, err));
	if (group->state->failures > failures)
		op->original = NULL;
	else if (!op->target && !op->original && !text_is_empty(buf_span(&op->data)))
		return file_op_mismatch(group->state, op, op->from, KEEL_EMISMATCH,
					"it holds more than the patch deletes");
	if (op->blob && op->keeps_source) {
		struct blob *copy = memtree_blob(group->memtree, op->blob->kind);

		if (!copy)
			return FAIL_MEMORY(err);
		copy->mode = op->blob->mode & ACCESSPERMS;
		copy->executable = op->blob->executable;
		op->blob = copy;
	}
	/* Unless a copy is yet to read the old contents, the next file can have their memory. */
	if (op->blob && op->target && op->source && op->source->copied_in != group->number)
		take_new_contents(op);
	return KEEL_OK;
}

static void write_target(struct diff_group *group, struct file_op *op)
{
	const struct file_diff *diff = op->diff;
	uint32_t mode = diff->mode[opposite(group->state->from)];
	struct blob *blob = op->blob;
	bool changes;

	if (op->target->now) {
		file_op_mismatch(group->state, op, op->to, KEEL_EEXIST, "it already exists");
		return;
	}
	op->target->now = blob;
	/* Where case is ignored, a rename or a creation decides how the name is spelled. */
	if (!op->source || diff->action != IN_PLACE) {
		op->target->is_respelled |=
			!span_is(op->target->path, op->to) || op->source == op->target;
		op->target->path = span_str(op->to);
	}
	take_new_contents(op);
	changes = op->source != op->target || op->has_edited || op->target->is_respelled;
	if (mode && diff->mode[OLD] != diff->mode[NEW]) {
		bool flips = blob->executable != !!(mode & MODE_OWNER_SEARCH);

		changes |= flips;
		group->state->unverified |= !flips && op->source &&
					    (diff->mode[OLD] ^ diff->mode[NEW]) & MODE_OWNER_SEARCH;
		blob->executable = mode & MODE_OWNER_SEARCH;
	}
	group->state->changes += changes;
}

/* A copy is deleted only if that loses nothing. */
static int check_copy(struct diff_group *group, struct file_op *op, struct keel_error *err)
{
	struct blob *original = op->original->now;

	if (original)
		TRY(memtree_queue_load(group->memtree, original, err));
	TRY(memtree_load(group->memtree, err));
	if (!original || !span_equal(buf_span(&original->data), buf_span(&op->data)))
		return file_op_mismatch(group->state, op, op->from, KEEL_EMISMATCH,
					"it is no longer a copy of its source");
	return KEEL_OK;
}

static void report_file(const struct apply_state *state, const struct file_op *op)
{
	const struct keel_patch_options *options = state->series->options;
	struct keel_patch_file file = { "modify", op->to, NULL };

	if (!op->source)
		file.action = "create";
	else if (!op->target)
		file = (struct keel_patch_file){ "delete", op->from, NULL };
	else if (op->diff->action != IN_PLACE)
		file = (struct keel_patch_file){ op->keeps_source ? "copy" : "rename", op->to,
						 op->from };
	if (state->calls_back && !state->failures && options->on_file)
		options->on_file(options->context, &file);
}

static int group_apply(struct diff_group *group, struct keel_error *err)
{
	struct file_op *ops = group->ops.at;
	size_t count = group->ops.count;

	TRY(load_sources(group, err));
	for (size_t i = 0; i < count; i++) {
		TRY(job_tx_tick(group->memtree->job_tx, NULL, err));
		TRY(error_at(err, compute_contents(group, &ops[i], err), ops[i].from));
	}
	for (size_t i = 0; i < count; i++) {
		if (ops[i].blob && ops[i].source && !ops[i].keeps_source)
			ops[i].source->now = NULL;
		group->state->changes += !ops[i].target;
	}
	for (size_t i = 0; i < count; i++)
		if (ops[i].blob && ops[i].target)
			write_target(group, &ops[i]);
	for (size_t i = 0; i < count; i++) {
		if (ops[i].blob && ops[i].original)
			TRY(check_copy(group, &ops[i], err));
		report_file(group->state, &ops[i]);
	}
	group_clear(group);
	return KEEL_OK;
}

/* The diff that is applied `nth`, from 0. */
static const struct file_diff *nth_diff(const struct apply_state *state, size_t nth)
{
	const struct series *series = state->series;

	return &series->diffs.at[state->from == OLD ? nth : series->diffs.count - 1 - nth];
}

/* Whether git's order of paths restarts between that diff and the one applied before it. */
static bool restarts_order(const struct apply_state *state, size_t nth)
{
	return nth && nth_diff(state, state->from == OLD ? nth : nth - 1)->breaks_order;
}

/*
 * Where git's order restarts, patches were either concatenated or reordered by hand. If one of the
 * sorted diffs from there on needs this group's result, they were concatenated, so end the group
 * now. Ending it only at that diff would cut the second patch in two.
 */
static int end_group_if_joined(struct diff_group *group, size_t nth, struct keel_error *err)
{
	const struct apply_state *state = group->state;
	size_t patch = nth_diff(state, nth)->patch;
	struct file_op op;

	do {
		TRY(plan_op(group, nth_diff(state, nth), &op, err));
		if (!fits_in_group(group, &op))
			return group_apply(group, err);
	} while (++nth < state->series->diffs.count && nth_diff(state, nth)->patch == patch &&
		 !restarts_order(state, nth));
	return KEEL_OK;
}

int series_apply(struct apply_state *state, struct memtree *memtree, struct keel_error *err)
{
	const struct series *series = state->series;
	CLEANUP(group_free)
	struct diff_group group = { state, memtree, .number = 1,
				    .delta_bytes_left = series->binary_bytes_left };

	for (size_t i = 0; i < series->diffs.count; i++) {
		const struct file_diff *diff = nth_diff(state, i);
		struct file_op op;

		if (restarts_order(state, i))
			TRY(end_group_if_joined(&group, i, err));
		TRY(plan_op(&group, diff, &op, err));
		if (!fits_in_group(&group, &op)) {
			TRY(group_apply(&group, err));
			TRY(plan_op(&group, diff, &op, err));
		}
		if (has_two_sources(&group, &op))
			apply_note_malformed(
				state, diff, diff->line, KEEL_REASON_NONE,
				"this copy's source is changed above, and it does not say which "
				"version it copies; pass joined patches as separate files, or "
				"make a single one with 'git diff --stat -p'");
		mark_slots(&op, group.number);
		if (!VEC_PUSH(HOST_HEAP, &group.ops, op))
			return FAIL_MEMORY(err);
	}
	return group_apply(&group, err);
}
