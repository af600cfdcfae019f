/*
 * rollback.c - undoes a plan's waves in reverse, and then restores the old attributes.
 *
 * It starts from whatever state locate.c has found and verified.
 *
 * ROLLBACK-1  The state that was found is made durable first. After that every change moves a token
 *             backwards, so no crash can leave the disk further from the old tree.
 * ROLLBACK-2  The name journal.undo is durable before any step is undone, since from then on the
 *             progress log's "applied" records are no longer true.
 * ROLLBACK-3  Nothing is created, and a directory or xattr that has to grow gets the reserved
 *             space. So a full disk does not stop a rollback.
 * ROLLBACK-4  Attributes that still have their old values are not written. Writing passes through
 *             other values, and until something has changed, the journal may not be durable.
 */
#include "base/entry.h"
#include "tx/execute/executor.h"
#include "tx/execute/foreign_changes.h"
#include "tx/execute/reserve.h"

/* ROLLBACK-1: makes durable whatever a killed process had left in the cache. */
static int stabilize(struct executor *exec, struct keel_error *err)
{
	TRY(executor_flush_layout(exec, err));
	return executor_barrier(exec, BARRIER_STABILIZE, err);
}

/* ROLLBACK-2: makes the name journal.undo durable. */
static int rename_to_undo(struct executor *exec, struct keel_error *err)
{
	if (exec->journal == JOURNAL_UNDO)
		return KEEL_OK;
	TRY(executor_rename_journal(exec, JOURNAL_UNDO, err));
	TRY(dir_flush(exec->root, &exec->ws->dir, err));
	return executor_barrier(exec, BARRIER_BEGIN_UNDO, err);
}

/* The crash may have lost the chmod() to u+rwx, or the final mode may have replaced it. */
static int grant_again(struct executor *exec, struct keel_error *err)
{
	for (size_t i = 0; i < exec->plan->records.count; i++) {
		const struct record *record = &exec->plan->records.at[i];
		const struct executor_entry *state = &exec->entries[record->entry];

		if (state->seen && state->touched && !(state->foreign_attrs & KEEL_ATTR_MODE))
			TRY(executor_grant(exec, record, err));
	}
	return KEEL_OK;
}

int rollback_begin(struct executor *exec, struct keel_error *err)
{
	TRY(stabilize(exec, err));
	TRY(rename_to_undo(exec, err));
	return grant_again(exec, err);
}

int rollback_move(struct executor *exec, struct step step, struct keel_error *err)
{
	int rc = executor_undo_step(exec, step, err);

	if (rc != KEEL_ENOSPC)
		return rc;
	TRY(reserve_release(exec, err));
	return executor_undo_step(exec, step, err);
}

/* Whether the token was found beyond this step's source. */
static bool step_began(const struct executor *exec, struct step step)
{
	return exec->entries[step.entry].seen >> (step.from + 1);
}

static int unlink_second_name(struct executor *exec, struct step step, struct keel_error *err)
{
	const struct entry *entry = &exec->plan->entries.at[step.entry];
	struct plan_dentry second = entry->positions[step.from + 1];
	struct keel_stat stat;

	TRY(executor_check(exec, step.entry, step.from + 1, &stat, err));
	if (stat.links <= entry->links)
		return FAIL_CONFLICT(err);
	return dir_remove(exec->root, executor_dir(exec, second), second.name, entry->kind, err);
}

static int undo_step(struct executor *exec, struct step step, struct keel_error *err)
{
	bool swap = role_is_swap(exec->plan->entries.at[step.entry].role);

	if (exec->entries[step.entry].at == step.from)
		return executor_error_path(exec, step.entry, unlink_second_name(exec, step, err),
					   err);
	return rollback_move(exec, (struct step){ swap ? step.entry - 1 : step.entry, step.from },
			     err);
}

static bool left_the_tree(const struct plan *plan, struct step step)
{
	return !position_is_in_workspace(plan->entries.at[step.entry].positions[step.from]);
}

static int undo_wave(struct executor *exec, uint32_t wave, struct keel_error *err)
{
	const struct plan *plan = exec->plan;
	size_t start = wave_start(plan, wave), end = plan->wave_ends[wave], undone = 0;

	/* Entries leave the tree before others return, as a directory may be at its link limit. */
	for (int returning = 0; returning < 2; returning++) {
		for (size_t i = end; i-- > start;) {
			struct step step = plan->steps.at[i];

			if (!step_began(exec, step) || left_the_tree(plan, step) != returning)
				continue;
			TRY(undo_step(exec, step, err));
			undone++;
		}
	}
	if (!undone)
		return KEEL_OK;

	/* EXEC-2: makes this wave's undoing durable. */
	for (size_t i = start; i < end; i++)
		if (step_began(exec, plan->steps.at[i]))
			TRY(executor_flush_step(exec, plan->steps.at[i], err));
	TRY(executor_barrier(exec, BARRIER_UNDO, err));

	/* ROLLBACK-3: the record may need a block, and is only a cross-check. */
	IGNORE(progress_append(exec->root, exec->ws, PROGRESS_UNDONE, wave, NULL));
	return KEEL_OK;
}

/* Whether nothing but its time differs from what it was. */
static int is_as_before(struct executor *exec, const struct record *record,
			const struct keel_stat *stat, bool *out, struct keel_error *err)
{
	CLEANUP(buf_free) struct buf xattrs = buf_on(exec->root->heap);
	uint32_t mask = record->before.mask & ~(uint32_t)KEEL_ATTR_MTIME;
	struct attrs now = attrs_of(stat);
	struct store_dentry dentry;
	int rc;

	*out = !(attrs_differences(&now, &record->before) & mask & ~(uint32_t)KEEL_ATTR_XATTRS);
	if (!*out || !(mask & KEEL_ATTR_XATTRS))
		return KEEL_OK;
	TRY(executor_store_dentry(exec, record->entry, &dentry, err));
	/* The old ones could be read under this mode, so any that cannot are new. */
	rc = STORE(exec->root, get_xattrs, dentry, &xattrs, err);
	*out = rc == KEEL_OK && span_equal(buf_span(&xattrs), record->before.xattrs);
	return rc == KEEL_EACCES ? KEEL_OK : rc;
}

static int restore(struct executor *exec, const struct record *record, struct keel_error *err)
{
	const struct executor_entry *state = &exec->entries[record->entry];
	struct attrs attrs = record->before;
	struct keel_stat stat;
	bool unchanged;
	int rc;

	TRY(executor_check(exec, record->entry, state->at, &stat, err));
	attrs.mask &= ~(uint32_t)state->foreign_attrs;
	if (state->foreign_attrs & ATTR_OWNER && stat.kind != KEEL_DIRECTORY)
		attrs.mode &= ~(uint32_t)MODE_SET_ID;
	/* Whatever mode fakeroot showed, the real one let the owner in. */
	if (state->differs_outside_fakeroot)
		attrs.mode |= stat.kind == KEEL_DIRECTORY ? MODE_OWNER_ALL
							  : MODE_OWNER_READ | MODE_OWNER_WRITE;
	TRY(is_as_before(exec, record, &stat, &unchanged, err));
	if (unchanged)
		attrs.mask &= KEEL_ATTR_MTIME; /* ROLLBACK-4 */
	/* Only a write makes these two equal. The time of someone else's write stays. */
	if (stat.kind == KEEL_FILE && time_equal(stat.mtime, stat.ctime) &&
	    !time_equal(stat.mtime, record->after.mtime))
		attrs.mask &= ~(uint32_t)KEEL_ATTR_MTIME;
	rc = executor_set_attrs(exec, record->entry, &attrs, err);
	if (rc == KEEL_ENOSPC) {
		TRY(reserve_release(exec, err));
		rc = executor_set_attrs(exec, record->entry, &attrs, err);
	}
	TRY(rc);
	return executor_flush_attrs(exec, record->entry, err);
}

int rollback_attrs(struct executor *exec, struct keel_error *err)
{
	size_t restored = 0;

	for (size_t i = exec->plan->records.count; i-- > 0;) {
		const struct record *record = &exec->plan->records.at[i];

		if (!record_needs_restoring(exec, record))
			continue;
		TRY(executor_error_path(exec, record->entry, restore(exec, record, err), err));
		restored++;
	}
	/* Makes the old attributes durable. */
	return restored ? executor_barrier(exec, BARRIER_RESTORE, err) : KEEL_OK;
}

int rollback_run(struct executor *exec, struct keel_error *err)
{
	tx_root_forget(exec->root);
	exec->round++;

	/* No step precedes the journal's first rename, so `untouched` is true of the disk too. */
	if (!exec->untouched) {
		TRY(rollback_begin(exec, err));
		for (uint32_t wave = exec->plan->wave_count; wave-- > 0;)
			TRY(undo_wave(exec, wave, err));
	}
	return rollback_attrs(exec, err);
}
