/*
 * force_rollback.c - restores what is left of the old tree, and moves foreign entries aside.
 *
 * The waves cannot be undone in order once entries are missing, so this goes by phases, with a
 * barrier after each:
 *
 *	clear		set aside other people's entries that are in the way, or would be deleted
 *	withdraw	move every token that has reached its new place back into the workspace
 *	restore		move old entries to their old places, and then restore attributes
 *	rescue		set aside the old entries whose directories are gone, and the new
 *			directories that still hold other people's entries
 *
 * FORCE-1  Nothing is unlinked, and no rename overwrites.
 * FORCE-2  Any subset of a phase's renames leaves a well-formed tree. They lead into a directory of
 *          keel's own, or into the entry's old parent, so no directory ends up inside itself.
 * FORCE-3  Each decision depends only on where the entries are found, never on the progress log or
 *          on an earlier attempt. So after a crash it simply starts again.
 */
#include "tx/recovery/force_rollback.h"

#include "tx/execute/foreign_changes.h"
#include "tx/execute/reserve.h"

struct force_rollback {
	struct executor *exec;
	struct saved_dir *saved;
	bool *is_new; /* for each entry: whether it starts in or below staged/ */
	bool dry;
};

static void force_rollback_free(struct force_rollback *force)
{
	heap_free(force->exec->root->heap, force->is_new);
}

static int end_phase(struct force_rollback *force, struct keel_error *err)
{
	if (force->dry)
		return KEEL_OK;
	TRY(executor_flush_layout(force->exec, err));
	/* Makes the phase's renames durable, before the next one uses the names that they freed. */
	return executor_barrier(force->exec, BARRIER_FORCE, err);
}

static int take(struct force_rollback *force, struct dir *dir, const char *name, bool in_place,
		struct keel_error *err)
{
	int rc = saved_dir_take(force->saved, dir, name, in_place, err);

	if (rc != KEEL_ENOSPC)
		return rc;
	TRY(reserve_release(force->exec, err));
	return saved_dir_take(force->saved, dir, name, in_place, err);
}

static int note(struct force_rollback *force, enum keel_difference_kind kind,
		struct plan_dentry pos, struct keel_error *err)
{
	return saved_dir_note(force->saved, kind, executor_dir(force->exec, pos), pos.name, err);
}

static bool is_in_old_dir(const struct force_rollback *force, struct plan_dentry pos)
{
	return !position_is_in_workspace(pos) && !force->is_new[pos.dir];
}

static int set_aside(struct force_rollback *force, enum keel_difference_kind kind,
		     struct plan_dentry pos, struct keel_error *err)
{
	struct dir *dir = executor_dir(force->exec, pos);
	bool in_place =
		is_in_old_dir(force, pos) && saved_dir_cannot_hold(force->saved, dir, pos.name);

	TRY(note(force, kind, pos, err));
	return take(force, dir, pos.name, in_place, err);
}

/*
 * An foreign_entry_fn. The directory that holds the entry is about to be deleted, so its mode no
 * longer matters. An entry that cannot leave it is set aside later, with its whole new subtree.
 */
static int set_foreign_aside(void *context, struct foreign_entry foreign, struct keel_error *err)
{
	struct force_rollback *force = context;
	struct tx_root *root = force->exec->root;
	struct dir *dir = foreign.dir;
	struct keel_stat stat;

	if (foreign.token != ENTRY_ROOT && saved_dir_cannot_hold(force->saved, dir, foreign.name)) {
		force->exec->entries[foreign.token].holds_foreign = true;
		/* After a crash, an ordinary recovery would not look for it in the workspace. */
		return saved_dir_create(force->saved, err);
	}
	if (!force->dry) {
		TRY(dir_stat(root, dir, NULL, &stat, err));
		TRY(dir_grant_access(root, dir, NULL, &stat, err));
	}
	TRY(saved_dir_note(force->saved, KEEL_DIFFERENCE_FOREIGN, dir, foreign.name, err));
	return take(force, dir, foreign.name, false, err);
}

/* Whether an old entry that was found elsewhere needs the name of the plan's position `first`. */
static bool name_is_needed(const struct executor *exec, size_t first)
{
	for (size_t i = first, end = plan_positions_end(exec->plan, first); i < end; i++) {
		const struct position_owner owner = plan_position_owner(exec->plan, i);

		if (owner.pos == 0 && exec->entries[owner.entry].seen)
			return true;
	}
	return false;
}

/* Set aside a token's extra names; or all of them, if deleting it would lose data. */
static int clear_token(struct force_rollback *force, uint32_t index, struct keel_error *err)
{
	const struct entry *entry = &force->exec->plan->entries.at[index];
	struct executor_entry *state = &force->exec->entries[index];
	enum keel_difference_kind kind = KEEL_DIFFERENCE_DUPLICATE;

	if (state->edited || state->last_link)
		kind = state->edited ? KEEL_DIFFERENCE_FOREIGN : KEEL_DIFFERENCE_LAST_LINK;
	for (uint32_t pos = 0; pos < role_positions(entry->role); pos++) {
		if (!(state->seen & 1U << pos) ||
		    (pos == state->at && kind == KEEL_DIFFERENCE_DUPLICATE))
			continue;
		TRY(set_aside(force, kind, entry->positions[pos], err));
		state->seen &= (uint8_t) ~(1U << pos);
	}
	return KEEL_OK;
}

static int clear(struct force_rollback *force, struct keel_error *err)
{
	struct executor *exec = force->exec;

	TRY(foreign_find_last_links(exec, err));
	TRY(foreign_find_entries(exec, set_foreign_aside, force, err));
	for (size_t i = 0; i < exec->foreign_positions.count; i++) {
		struct plan_dentry pos = *exec->plan->positions.at[exec->foreign_positions.at[i]];

		if (is_in_old_dir(force, pos) &&
		    name_is_needed(exec, exec->foreign_positions.at[i]))
			TRY(set_aside(force, KEEL_DIFFERENCE_FOREIGN, pos, err));
	}
	for (uint32_t i = ENTRY_FIRST; i < exec->plan->entries.count; i++)
		TRY(clear_token(force, i, err));
	for (uint32_t i = ENTRY_STAGED; i <= ENTRY_BACKUP && !force->dry; i++) {
		if (!exec->entries[i].seen)
			TRY(private_dir_mkdir(exec->root, exec->entries[i].dir, err));
		exec->entries[i].seen = 1;
	}
	return end_phase(force, err);
}

static int move_back(struct force_rollback *force, uint32_t index, struct keel_error *err)
{
	struct executor *exec = force->exec;
	struct step step = { index, exec->entries[index].at - 1U };

	if (!force->dry)
		return rollback_move(exec, step, err);
	executor_set_position(exec, index, step.from);
	if (exec->plan->entries.at[index].role == ROLE_SWAP_IN && !exec->entries[index].alone)
		executor_set_position(exec, index + 1, step.from);
	return KEEL_OK;
}

static int withdraw(struct force_rollback *force, struct keel_error *err)
{
	struct executor *exec = force->exec;

	for (uint32_t i = ENTRY_FIRST; i < exec->plan->entries.count; i++) {
		const struct entry *entry = &exec->plan->entries.at[i];
		struct executor_entry *state = &exec->entries[i];

		if (entry->role == ROLE_SWAP_IN)
			state[0].alone = state[1].alone = !state[0].seen || !state[1].seen;
		if (state->seen && state->at &&
		    !position_is_in_workspace(entry->positions[state->at]))
			TRY(move_back(force, i, err));
	}
	return end_phase(force, err);
}

static bool parent_was_found(const struct executor *exec, uint32_t index)
{
	return exec->entries[exec->plan->entries.at[index].positions[0].dir].seen;
}

/*
 * After withdraw(), every token that is not at its first position is an old one in the workspace.
 */
static bool is_displaced(const struct executor *exec, uint32_t index)
{
	return exec->entries[index].seen && exec->entries[index].at;
}

static int restore(struct force_rollback *force, struct keel_error *err)
{
	struct executor *exec = force->exec;

	for (uint32_t i = ENTRY_FIRST; i < exec->plan->entries.count; i++)
		if (is_displaced(exec, i) && parent_was_found(exec, i))
			TRY(move_back(force, i, err));
	return end_phase(force, err);
}

/* From the top down, so that each path goes through the old names of the directories above. */
static int rescue(struct force_rollback *force, struct keel_error *err)
{
	struct executor *exec = force->exec;
	size_t before = force->saved->count;

	for (uint32_t i = ENTRY_FIRST; i < exec->plan->entries.count; i++) {
		const struct plan_dentry *positions = exec->plan->entries.at[i].positions;

		if (exec->entries[i].holds_foreign) {
			TRY(note(force, KEEL_DIFFERENCE_FOREIGN, positions[1], err));
			TRY(take(force, executor_dir(exec, positions[0]), positions[0].name, false,
				 err));
		}
		if (force->is_new[i])
			continue;
		if (!exec->entries[i].seen && parent_was_found(exec, i))
			TRY(note(force, KEEL_DIFFERENCE_MISSING, positions[0], err));
		if (!is_displaced(exec, i))
			continue;
		TRY(note(force, KEEL_DIFFERENCE_ORPHAN, positions[0], err));
		TRY(take(force, executor_dir(exec, positions[1]), positions[1].name, false, err));
		executor_set_position(exec, i, 0);
	}
	if (force->dry || force->saved->count == before)
		return KEEL_OK;
	/* Makes these renames durable, before the workspace is deleted. */
	return executor_barrier(exec, BARRIER_FORCE, err);
}

static int note_what_others_keep(struct force_rollback *force, struct keel_error *err)
{
	struct executor *exec = force->exec;

	for (size_t i = 0; i < exec->foreign_positions.count && !exec->untouched; i++) {
		struct plan_dentry pos = *exec->plan->positions.at[exec->foreign_positions.at[i]];

		if (is_in_old_dir(force, pos) &&
		    !name_is_needed(exec, exec->foreign_positions.at[i]))
			TRY(note(force, KEEL_DIFFERENCE_FOREIGN, pos, err));
	}
	for (uint32_t i = 0; i < exec->plan->entries.count; i++)
		if (exec->entries[i].foreign_attrs)
			TRY(note(force, KEEL_DIFFERENCE_ATTRS,
				 exec->plan->entries.at[i].positions[0], err));
	return KEEL_OK;
}

static int list_earlier(struct force_rollback *force, struct keel_error *err)
{
	struct executor *exec = force->exec;

	TRY(saved_dir_resume(force->saved, err));
	for (uint32_t i = 0; i < exec->plan->entries.count && force->saved->exists; i++) {
		const struct executor_entry *state = &exec->entries[i];
		int rc;

		if (!state->dir || !state->seen || force->is_new[i] || i == ENTRY_BACKUP)
			continue;
		rc = saved_dir_resume_in(force->saved, state->dir, err);
		if (rc != KEEL_EACCES)
			TRY(rc);
	}
	return KEEL_OK;
}

static int move_all(struct force_rollback *force, struct keel_error *err)
{
	if (!force->dry)
		TRY(rollback_begin(force->exec, err));
	TRY(clear(force, err));
	TRY(withdraw(force, err));
	return restore(force, err);
}

int force_rollback_run(struct executor *exec, struct saved_dir *saved, struct keel_error *err)
{
	const struct plan *plan = exec->plan;
	CLEANUP(force_rollback_free)
	struct force_rollback force = {
		exec, saved, heap_array(exec->root->heap, plan->entries.count, sizeof(bool)),
		tx_root_is_dry(exec->root)
	};

	if (!force.is_new)
		return FAIL_MEMORY(err);
	force.is_new[ENTRY_STAGED] = true;
	for (uint32_t i = ENTRY_FIRST; i < plan->entries.count; i++)
		force.is_new[i] = force.is_new[plan->entries.at[i].positions[0].dir];

	exec->forced = true;
	TRY(locate_tokens(exec, err));
	TRY(foreign_check_attrs(exec, err));
	TRY(list_earlier(&force, err));
	if (!exec->untouched)
		TRY(move_all(&force, err));
	if (!force.dry)
		TRY(rollback_attrs(exec, err));
	TRY(rescue(&force, err));
	TRY(saved_dir_locate_renamed(saved, err));
	return note_what_others_keep(&force, err);
}
