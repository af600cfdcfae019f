/* forward.c - a plan's waves, forwards. Grants come before the first, attributes with the last. */
#include "base/acl.h"
#include "base/entry.h"
#include "tx/execute/executor.h"

static int grant_all(struct run *run, struct keel_error *err)
{
	for (size_t i = 0; i < run->plan->records.count; i++) {
		const struct record *record = &run->plan->records.at[i];

		if ((record->before.mode & MODE_OWNER_ALL) != MODE_OWNER_ALL)
			TRY(run_grant(run, record, err));
	}
	return KEEL_OK;
}

/* Its owner keeps full access for now, which an ACL must say too: setting one sets the mode. */
static int set_open_attrs(struct run *run, const struct record *record, struct keel_error *err)
{
	CLEANUP(buf_free) struct buf xattrs = buf_on(run->site->heap);
	struct attrs attrs = record->after;

	attrs.mode |= MODE_OWNER_ALL;
	buf_put(&xattrs, attrs.xattrs);
	if (xattrs.failed)
		return FAIL_MEMORY(err);
	acl_follow_mode(&xattrs, attrs.mode);
	attrs.xattrs = buf_span(&xattrs);
	return run_set_attrs(run, record->entry, &attrs, err);
}

static int set_new_attrs(struct run *run, struct keel_error *err)
{
	for (size_t i = 0; i < run->plan->records.count; i++) {
		const struct record *record = &run->plan->records.at[i];

		TRY(tx_root_check_canceled(run->site, err));
		if (record->flags & (RECORD_DEFER | RECORD_REMOVE))
			TRY(set_open_attrs(run, record, err));
		else
			TRY(run_set_attrs(run, record->entry, &record->after, err));
	}
	return KEEL_OK;
}

static int make_wave(struct run *run, uint32_t wave, struct keel_error *err)
{
	const struct plan *plan = run->plan;
	size_t start = wave_start(plan, wave), end = plan->wave_ends[wave];

	if (start < end)
		TRY(run_take_steps(run, &plan->steps.at[start], end - start, err));
	return wave + 1 == plan->wave_count ? set_new_attrs(run, err) : KEEL_OK;
}

/* EXEC-2: the wave's renames, the journal's with the first wave, and attributes with the last. */
static int flush_wave(struct run *run, uint32_t wave, struct keel_error *err)
{
	const struct plan *plan = run->plan;

	if (wave == 0)
		TRY(dir_flush(run->site, &run->ws->dir, err));
	for (size_t i = wave_start(plan, wave); i < plan->wave_ends[wave]; i++)
		TRY(run_flush_step(run, plan->steps.at[i], err));
	for (size_t i = 0; wave + 1 == plan->wave_count && i < plan->records.count; i++)
		TRY(run_flush_attrs(run, plan->records.at[i].entry, err));
	return KEEL_OK;
}

int run_apply(struct run *run, bool *doubtful, struct keel_error *err)
{
	TRY(grant_all(run, err));
	for (uint32_t wave = 0; wave < run->plan->wave_count; wave++) {
		int rc;

		TRY(make_wave(run, wave, err));
		rc = flush_wave(run, wave, err);
		*doubtful = rc == KEEL_EIO;
		TRY(rc);
		/* Whatever its cause: a thin volume that is full drops writes with ENOSPC. */
		rc = run_barrier(run, BARRIER_WAVE, err);
		*doubtful = rc < 0;
		TRY(rc);
		TRY(progress_append(run->site, run->ws, PROGRESS_APPLIED, wave, err));
	}
	return tx_root_check_canceled(run->site, err);
}
