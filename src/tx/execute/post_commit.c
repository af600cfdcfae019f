/*
 * post_commit.c - what cannot be undone, and so waits until after the commit point:
 * removing a directory in place, and giving one a mode that shuts its owner out.
 *
 * POSTCOMMIT-1  The deepest go first, with a barrier after each depth. So a step that can no longer
 *               be reached is already durable, and repeating the whole list is safe.
 */
#include "base/sort.h"
#include "tx/execute/executor.h"

struct post_step {
	size_t depth;
	const struct record *record;
};

static int deepest_first(const void *a, const void *b)
{
	const struct post_step *x = a, *y = b;

	return COMPARE(y->depth, x->depth);
}

static int remove_husk(struct run *run, uint32_t index, struct keel_error *err)
{
	struct stop stop = run->plan->entries.at[index].stops[0];
	struct keel_stat stat;
	int rc = run_check(run, index, 0, &stat, err);

	if (rc == KEEL_OK)
		rc = dir_remove(run->site, run_dir(run, stop), stop.name, KEEL_DIRECTORY, err);
	if (rc != KEEL_ECONFLICT)
		TRY(rc);
	/* Even if it was gone: whoever removed it may have died before the barrier. */
	return dir_flush(run->site, run_dir(run, stop), err);
}

static int close_up(struct run *run, const struct record *record, struct keel_error *err)
{
	struct attrs attrs = record->after;

	attrs.mask &= KEEL_ATTR_MODE | KEEL_ATTR_MTIME;
	TRY(run_set_attrs(run, record->entry, &attrs, err));
	return run_flush_attrs(run, record->entry, err);
}

/* Fails only where trying again may help. */
static int take_step(struct run *run, const struct record *record, struct keel_error *err)
{
	struct keel_error fault;
	int rc = record->flags & RECORD_REMOVE ? remove_husk(run, record->entry, &fault)
					       : close_up(run, record, &fault);

	if (rc == KEEL_OK || rc == KEEL_EACCES || status_is_absence(rc))
		return KEEL_OK; /* POSTCOMMIT-1 */
	run_error_path(run, record->entry, rc, &fault);
	if (rc == KEEL_ENOTEMPTY || rc == KEEL_EPERM || rc == KEEL_EBUSY) {
		error_prefix(&fault, "was left as it is");
		tx_root_warn(run->site, &fault);
		return KEEL_OK;
	}
	if (err)
		*err = fault;
	return rc;
}

static int take_steps(struct run *run, struct post_step *steps, size_t count,
		      struct keel_error *err)
{
	sort(steps, count, sizeof(*steps), deepest_first);
	for (size_t i = 0; i < count; i++) {
		TRY(take_step(run, steps[i].record, err));
		/* POSTCOMMIT-1: makes the steps of this depth durable. */
		if (i + 1 == count || steps[i + 1].depth != steps[i].depth)
			TRY(run_barrier(run, BARRIER_POST, err));
	}
	return KEEL_OK;
}

int run_finish(struct run *run, struct keel_error *err)
{
	const struct plan *plan = run->plan;
	VEC(struct post_step) steps = { 0 };
	int rc = KEEL_OK;

	for (uint32_t i = ENTRY_FIRST; i < plan->entries.count; i++)
		run_put(run, i, role_stops(plan->entries.at[i].role) - 1);

	for (size_t i = 0; rc == KEEL_OK && i < plan->records.count; i++) {
		struct post_step step = { .record = &plan->records.at[i] };

		if (!(step.record->flags & (RECORD_DEFER | RECORD_REMOVE)))
			continue;
		for (struct dir *dir = run->entries[step.record->entry].dir; dir; dir = dir->parent)
			step.depth++;
		if (!VEC_PUSH(plan->heap, &steps, step))
			rc = FAIL_MEMORY(err);
	}
	if (rc == KEEL_OK)
		rc = take_steps(run, steps.at, steps.count, err);
	VEC_FREE(plan->heap, &steps);
	return rc;
}
