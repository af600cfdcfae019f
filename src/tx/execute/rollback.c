/*
 * rollback.c - from any surveyed state back to the old tree.
 *
 * ROLLBACK-1  What the survey saw is made durable first. After that every change takes a token
 *             backwards, so no crash can leave the disk further from the old tree.
 * ROLLBACK-2  The name journal.undo is durable before any step is undone, since from then on the
 *             progress log's "applied" records are no longer true.
 * ROLLBACK-3  Nothing is created, and what has to grow gets the spare room: a full disk does not
 *             stop it.
 * ROLLBACK-4  Attributes that are as they were are not written. Writing passes through other
 *             values, and until something has changed, the journal may not be durable.
 */
#include "base/entry.h"
#include "tx/execute/executor.h"
#include "tx/execute/foreign_changes.h"
#include "tx/execute/reserve.h"

/* ROLLBACK-1: makes durable whatever a killed process had left in the cache. */
static int stabilize(struct run *run, struct keel_error *err)
{
	TRY(run_flush_layout(run, err));
	return run_barrier(run, BARRIER_STABILIZE, err);
}

/* ROLLBACK-2: makes the name journal.undo durable. */
static int mark(struct run *run, struct keel_error *err)
{
	if (run->journal == JOURNAL_UNDO)
		return KEEL_OK;
	TRY(run_rename_journal(run, JOURNAL_UNDO, err));
	TRY(dir_flush(run->site, &run->ws->dir, err));
	return run_barrier(run, BARRIER_MARK, err);
}

/* The crash may have lost a grant, or the final mode may have taken it away again. */
static int grant_again(struct run *run, struct keel_error *err)
{
	for (size_t i = 0; i < run->plan->records.count; i++) {
		const struct record *record = &run->plan->records.at[i];
		const struct run_entry *state = &run->entries[record->entry];

		if (state->seen && state->touched && !(state->foreign_attrs & KEEL_ATTR_MODE))
			TRY(run_grant(run, record, err));
	}
	return KEEL_OK;
}

int run_begin_undoing(struct run *run, struct keel_error *err)
{
	TRY(stabilize(run, err));
	TRY(mark(run, err));
	return grant_again(run, err);
}

int run_undo_move(struct run *run, struct step step, struct keel_error *err)
{
	int rc = run_take_back(run, step, err);

	if (rc != KEEL_ENOSPC)
		return rc;
	TRY(spare_give_up(run, err));
	return run_take_back(run, step, err);
}

/* Whether the survey found the token beyond this step's source. */
static bool step_began(const struct run *run, struct step step)
{
	return run->entries[step.entry].seen >> (step.from + 1);
}

static int unlink_second_name(struct run *run, struct step step, struct keel_error *err)
{
	const struct entry *entry = &run->plan->entries.at[step.entry];
	struct stop second = entry->stops[step.from + 1];
	struct keel_stat stat;

	TRY(run_check(run, step.entry, step.from + 1, &stat, err));
	if (stat.links <= entry->links)
		return FAIL_CONFLICT(err);
	return dir_remove(run->site, run_dir(run, second), second.name, entry->kind, err);
}

static int undo_step(struct run *run, struct step step, struct keel_error *err)
{
	bool swap = role_is_swap(run->plan->entries.at[step.entry].role);

	if (run->entries[step.entry].at == step.from)
		return run_error_path(run, step.entry, unlink_second_name(run, step, err), err);
	return run_undo_move(run, (struct step){ swap ? step.entry - 1 : step.entry, step.from },
			     err);
}

static bool left_the_tree(const struct plan *plan, struct step step)
{
	return !stop_is_private(plan->entries.at[step.entry].stops[step.from]);
}

static int undo_wave(struct run *run, uint32_t wave, struct keel_error *err)
{
	const struct plan *plan = run->plan;
	size_t start = wave_start(plan, wave), end = plan->wave_ends[wave], undone = 0;

	/* Entries leave the tree before others return, as a directory may be at its link limit. */
	for (int returning = 0; returning < 2; returning++) {
		for (size_t i = end; i-- > start;) {
			struct step step = plan->steps.at[i];

			if (!step_began(run, step) || left_the_tree(plan, step) != returning)
				continue;
			TRY(undo_step(run, step, err));
			undone++;
		}
	}
	if (!undone)
		return KEEL_OK;

	/* EXEC-2: makes this wave's undoing durable. */
	for (size_t i = start; i < end; i++)
		if (step_began(run, plan->steps.at[i]))
			TRY(run_flush_step(run, plan->steps.at[i], err));
	TRY(run_barrier(run, BARRIER_UNDO, err));

	/* ROLLBACK-3: the record may need a block, and is only a cross-check. */
	IGNORE(progress_append(run->site, run->ws, PROGRESS_UNDONE, wave, NULL));
	return KEEL_OK;
}

/* Whether nothing but its time differs from what it was. */
static int is_as_before(struct run *run, const struct record *record, const struct keel_stat *stat,
			bool *out, struct keel_error *err)
{
	CLEANUP(buf_free) struct buf xattrs = buf_on(run->site->heap);
	uint32_t mask = record->before.mask & ~(uint32_t)KEEL_ATTR_MTIME;
	struct attrs now = attrs_of(stat);
	struct store_dentry dentry;
	int rc;

	*out = !(attrs_differences(&now, &record->before) & mask & ~(uint32_t)KEEL_ATTR_XATTRS);
	if (!*out || !(mask & KEEL_ATTR_XATTRS))
		return KEEL_OK;
	TRY(run_place(run, record->entry, &dentry, err));
	/* The old ones could be read under this mode, so any that cannot are new. */
	rc = STORE(run->site, get_xattrs, dentry, &xattrs, err);
	*out = rc == KEEL_OK && span_equal(buf_span(&xattrs), record->before.xattrs);
	return rc == KEEL_EACCES ? KEEL_OK : rc;
}

static int restore(struct run *run, const struct record *record, struct keel_error *err)
{
	const struct run_entry *state = &run->entries[record->entry];
	struct attrs attrs = record->before;
	struct keel_stat stat;
	bool unchanged;
	int rc;

	TRY(run_check(run, record->entry, state->at, &stat, err));
	attrs.mask &= ~(uint32_t)state->foreign_attrs;
	if (state->foreign_attrs & ATTR_OWNER && stat.kind != KEEL_DIRECTORY)
		attrs.mode &= ~(uint32_t)MODE_SET_ID;
	/* Whatever mode fakeroot showed, the real one let the owner in. */
	if (state->left_fakeroot)
		attrs.mode |= stat.kind == KEEL_DIRECTORY ? MODE_OWNER_ALL
							  : MODE_OWNER_READ | MODE_OWNER_WRITE;
	TRY(is_as_before(run, record, &stat, &unchanged, err));
	if (unchanged)
		attrs.mask &= KEEL_ATTR_MTIME; /* ROLLBACK-4 */
	/* Only a write makes these two equal. The time of someone else's write stays. */
	if (stat.kind == KEEL_FILE && time_equal(stat.mtime, stat.ctime) &&
	    !time_equal(stat.mtime, record->after.mtime))
		attrs.mask &= ~(uint32_t)KEEL_ATTR_MTIME;
	rc = run_set_attrs(run, record->entry, &attrs, err);
	if (rc == KEEL_ENOSPC) {
		TRY(spare_give_up(run, err));
		rc = run_set_attrs(run, record->entry, &attrs, err);
	}
	TRY(rc);
	return run_flush_attrs(run, record->entry, err);
}

int run_restore_attrs(struct run *run, struct keel_error *err)
{
	size_t restored = 0;

	for (size_t i = run->plan->records.count; i-- > 0;) {
		const struct record *record = &run->plan->records.at[i];

		if (!record_needs_restoring(run, record))
			continue;
		TRY(run_error_path(run, record->entry, restore(run, record, err), err));
		restored++;
	}
	/* Makes the old attributes durable. */
	return restored ? run_barrier(run, BARRIER_RESTORE, err) : KEEL_OK;
}

int run_roll_back(struct run *run, struct keel_error *err)
{
	tx_root_forget(run->site);
	run->round++;

	/* No step precedes the journal's first rename, so `untouched` is true of the disk too. */
	if (!run->untouched) {
		TRY(run_begin_undoing(run, err));
		for (uint32_t wave = run->plan->wave_count; wave-- > 0;)
			TRY(undo_wave(run, wave, err));
	}
	return run_restore_attrs(run, err);
}
