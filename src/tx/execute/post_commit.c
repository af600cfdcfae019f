/*
 * post_commit.c - the steps that cannot be undone, and so wait until after the commit point:
 * rmdir() of an emptied directory on overlayfs, and a chmod() that locks a directory's owner out.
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

static int remove_emptied_dir(struct executor *exec, uint32_t index, struct keel_error *err)
{
	struct plan_dentry pos = exec->plan->entries.at[index].positions[0];
	struct keel_stat stat;
	int rc = executor_check(exec, index, 0, &stat, err);

	if (rc == KEEL_OK)
		rc = dir_remove(exec->root, executor_dir(exec, pos), pos.name, KEEL_DIRECTORY, err);
	if (rc != KEEL_ECONFLICT)
		TRY(rc);
	/* Even if it was gone: whoever removed it may have died before the barrier. */
	return dir_flush(exec->root, executor_dir(exec, pos), err);
}

static int set_final_mode(struct executor *exec, const struct record *record,
			  struct keel_error *err)
{
	struct attrs attrs = record->after;

	attrs.mask &= KEEL_ATTR_MODE | KEEL_ATTR_MTIME;
	TRY(executor_set_attrs(exec, record->entry, &attrs, err));
	return executor_flush_attrs(exec, record->entry, err);
}

/* Fails only where trying again may help. */
static int take_step(struct executor *exec, const struct record *record, struct keel_error *err)
{
	struct keel_error fault;
	int rc = record->flags & RECORD_REMOVE ? remove_emptied_dir(exec, record->entry, &fault)
					       : set_final_mode(exec, record, &fault);

	if (rc == KEEL_OK || rc == KEEL_EACCES || status_is_absence(rc))
		return KEEL_OK; /* POSTCOMMIT-1 */
	executor_error_path(exec, record->entry, rc, &fault);
	if (rc == KEEL_ENOTEMPTY || rc == KEEL_EPERM || rc == KEEL_EBUSY) {
		error_prefix(&fault, "was left as it is");
		tx_root_warn(exec->root, &fault);
		return KEEL_OK;
	}
	if (err)
		*err = fault;
	return rc;
}

static int take_steps(struct executor *exec, struct post_step *steps, size_t count,
		      struct keel_error *err)
{
	sort(steps, count, sizeof(*steps), deepest_first);
	for (size_t i = 0; i < count; i++) {
		TRY(take_step(exec, steps[i].record, err));
		/* POSTCOMMIT-1: makes the steps of this depth durable. */
		if (i + 1 == count || steps[i + 1].depth != steps[i].depth)
			TRY(executor_barrier(exec, BARRIER_POST, err));
	}
	return KEEL_OK;
}

int post_commit_run(struct executor *exec, struct keel_error *err)
{
	const struct plan *plan = exec->plan;
	VEC(struct post_step) steps = { 0 };
	int rc = KEEL_OK;

	for (uint32_t i = ENTRY_FIRST; i < plan->entries.count; i++)
		executor_set_position(exec, i, role_positions(plan->entries.at[i].role) - 1);

	for (size_t i = 0; rc == KEEL_OK && i < plan->records.count; i++) {
		struct post_step step = { .record = &plan->records.at[i] };

		if (!(step.record->flags & (RECORD_DEFER | RECORD_REMOVE)))
			continue;
		for (struct dir *dir = exec->entries[step.record->entry].dir; dir;
		     dir = dir->parent)
			step.depth++;
		if (!VEC_PUSH(plan->heap, &steps, step))
			rc = FAIL_MEMORY(err);
	}
	if (rc == KEEL_OK)
		rc = take_steps(exec, steps.at, steps.count, err);
	VEC_FREE(plan->heap, &steps);
	return rc;
}
