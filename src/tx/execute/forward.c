/*
 * forward.c - applies a plan: for each wave its renames, a barrier, and a progress record.
 *
 * Read-only directories get u+rwx before the first wave. New attributes are set with the last.
 */
#include "base/acl.h"
#include "base/entry.h"
#include "tx/execute/executor.h"

static int grant_all(struct executor *exec, struct keel_error *err)
{
	for (size_t i = 0; i < exec->plan->records.count; i++) {
		const struct record *record = &exec->plan->records.at[i];

		if ((record->before.mode & MODE_OWNER_ALL) != MODE_OWNER_ALL)
			TRY(executor_grant(exec, record, err));
	}
	return KEEL_OK;
}

/*
 * Set the new attributes, but keep u+rwx for now. The ACL must say so too, since setting one sets
 * the mode.
 */
static int set_open_attrs(struct executor *exec, const struct record *record,
			  struct keel_error *err)
{
	CLEANUP(buf_free) struct buf xattrs = buf_on(exec->root->heap);
	struct attrs attrs = record->after;

	attrs.mode |= MODE_OWNER_ALL;
	buf_put(&xattrs, attrs.xattrs);
	if (xattrs.failed)
		return FAIL_MEMORY(err);
	acl_chmod(&xattrs, attrs.mode);
	attrs.xattrs = buf_span(&xattrs);
	return executor_set_attrs(exec, record->entry, &attrs, err);
}

static int set_new_attrs(struct executor *exec, struct keel_error *err)
{
	for (size_t i = 0; i < exec->plan->records.count; i++) {
		const struct record *record = &exec->plan->records.at[i];

		TRY(tx_root_check_canceled(exec->root, err));
		if (record->flags & (RECORD_DEFER | RECORD_REMOVE))
			TRY(set_open_attrs(exec, record, err));
		else
			TRY(executor_set_attrs(exec, record->entry, &record->after, err));
	}
	return KEEL_OK;
}

static int make_wave(struct executor *exec, uint32_t wave, struct keel_error *err)
{
	const struct plan *plan = exec->plan;
	size_t start = wave_start(plan, wave), end = plan->wave_ends[wave];

	if (start < end)
		TRY(executor_take_steps(exec, &plan->steps.at[start], end - start, err));
	return wave + 1 == plan->wave_count ? set_new_attrs(exec, err) : KEEL_OK;
}

/* EXEC-2: the wave's renames, the journal's with the first wave, and attributes with the last. */
static int flush_wave(struct executor *exec, uint32_t wave, struct keel_error *err)
{
	const struct plan *plan = exec->plan;

	if (wave == 0)
		TRY(dir_flush(exec->root, &exec->ws->dir, err));
	for (size_t i = wave_start(plan, wave); i < plan->wave_ends[wave]; i++)
		TRY(executor_flush_step(exec, plan->steps.at[i], err));
	for (size_t i = 0; wave + 1 == plan->wave_count && i < plan->records.count; i++)
		TRY(executor_flush_attrs(exec, plan->records.at[i].entry, err));
	return KEEL_OK;
}

int forward_apply(struct executor *exec, bool *may_have_lost_writes, struct keel_error *err)
{
	TRY(grant_all(exec, err));
	for (uint32_t wave = 0; wave < exec->plan->wave_count; wave++) {
		int rc;

		TRY(make_wave(exec, wave, err));
		rc = flush_wave(exec, wave, err);
		*may_have_lost_writes = rc == KEEL_EIO;
		TRY(rc);
		/* Whatever its cause: a thin volume that is full drops writes with ENOSPC. */
		rc = executor_barrier(exec, BARRIER_WAVE, err);
		*may_have_lost_writes = rc < 0;
		TRY(rc);
		TRY(progress_append(exec->root, exec->ws, PROGRESS_APPLIED, wave, err));
	}
	return tx_root_check_canceled(exec->root, err);
}
