/*
 * commit.c - the protocol of docs/transactions.md.
 *
 *	prepare		stage; write journal.new; BARRIER; rename it to journal
 *	apply		for each wave: its steps; BARRIER; a progress record
 *	commit		rename tx-ID to done-ID; BARRIER
 *	settle		post-commit steps, if any; delete done-ID
 */
#include "tx/commit/planner.h"
#include "tx/execute/executor.h"
#include "tx/execute/reserve.h"
#include "tx/journal/encoding.h"
#include "tx/stage/readset.h"

struct commit {
	struct keel_tx *tx;
	struct tx_root *site;
	struct workspace *ws;
	struct planner planner;
	struct run run;
};

static void commit_free(struct commit *commit)
{
	run_free(&commit->run);
	plan_free(&commit->planner.plan);
	VEC_FREE(commit->site->heap, &commit->planner.alive_dirs);
}

static int make_plan(struct planner *planner, struct keel_error *err)
{
	TRY(planner_reduce(planner, err));
	TRY(view_narrow(planner->view, err));
	TRY(planner_build(planner, err));
	return planner_check_all(planner, err);
}

static int write_journal(struct commit *commit, struct keel_error *err)
{
	const char *name = journal_names[JOURNAL_NEW];
	struct private_stream file;
	int rc = private_stream_open(&file, commit->site, &commit->ws->dir, name, err);

	if (rc == KEEL_OK) {
		rc = journal_encode(&commit->planner.plan, commit->ws->id, private_stream_append,
				    &file, err);
		rc = private_stream_close(&file, rc, err);
	}
	return dir_error_path(&commit->ws->dir, name, rc, err);
}

/*
 * JOURNAL-1, JOURNAL-2: makes durable the journal and all that it names. That includes the old
 * entries and attributes, which whoever made them may have left in the cache.
 */
static int prepare_barrier(struct commit *commit, struct keel_error *err)
{
	struct plan *plan = &commit->planner.plan;
	struct run *run = &commit->run;

	TRY(planner_seal_dirs(&commit->planner, err));
	view_shed(&commit->tx->view);
	/* A plan that recovery would refuse must never be started. */
	TRY(plan_validate(plan, err));
	TRY(write_journal(commit, err));
	TRY(run_init(run, commit->site, commit->ws, plan, true, err));
	TRY(watch_hand_to_run(&commit->tx->view, run, err));
	TRY(spare_set_aside(run, err));
	TRY(run_flush_layout(run, err));
	for (size_t i = 0; i < plan->records.count; i++)
		if (!(plan->records.at[i].flags & RECORD_NEW))
			TRY(run_flush_attrs(run, plan->records.at[i].entry, err));
	return run_barrier(run, BARRIER_PREPARE, err);
}

static int prepare(struct commit *commit, struct keel_error *err)
{
	struct tx_root *site = commit->site;

	TRY(tx_root_check_canceled(site, err));
	TRY(probe_verdict(site, prepare_barrier(commit, err), "a way to flush a directory", err));
	/* After the barrier, which can be long, and so as late as can be. */
	TRY(watch_check_all(&commit->tx->view, err));
	return tx_root_check_canceled(site, err);
}

/* From here on, the workspace is not the transaction's to discard. */
static void hand_over(struct keel_tx *tx)
{
	tx->has_workspace = tx->has_private = false;
}

static void clear_away(struct commit *commit)
{
	run_free(&commit->run);
	workspace_delete(commit->ws, commit->site);
	private_remove(commit->site);
}

static void warn_unsettled(struct commit *commit, struct keel_error *warning)
{
	error_append(warning, "; `keel recover` will finish tidying up");
	dir_error_path(&commit->ws->dir, NULL, warning->code, warning);
	tx_root_warn(commit->site, warning);
}

/* `err` holds `cause`. Returns that if the old tree is back, and otherwise KEEL_EROLLBACK. */
static int roll_back(struct commit *commit, int cause, bool doubtful, struct keel_error *err)
{
	struct keel_error fault;
	int rc = run_survey(&commit->run, PROGRESS_NONE, &fault);

	if (rc == KEEL_OK)
		rc = run_roll_back(&commit->run, &fault);
	if (rc == KEEL_OK && !doubtful) {
		if (workspace_settle_undone(commit->ws, commit->site, &fault) < 0)
			warn_unsettled(commit, &fault);
		else
			clear_away(commit);
		return cause;
	}

	/* After a failed flush, a later one that succeeds proves nothing: the backups stay. */
	if (rc == KEEL_OK)
		error_append(err, "; the old tree is back, but may not be on the disk: "
				  "mount it again, then run `keel recover`");
	else
		error_append(err, "; rolling back failed too (%s%s%s)%s", fault.path,
			     fault.path[0] ? ": " : "", fault.message,
			     rc == KEEL_ERECOVER || rc == KEEL_ECONFLICT ? FORCE_ADVICE
									 : ": see `keel inspect`");
	commit->tx->keeps_root = true;
	return error_recast(err, KEEL_EROLLBACK);
}

/* The commit point. A rename that found no room did not happen; after anything else it may have. */
static int pass_commit_point(struct commit *commit, struct keel_error *err)
{
	int rc = workspace_rename(commit->ws, commit->site, WORKSPACE_DONE, err);
	struct keel_stat stat;

	if (rc == KEEL_ENOSPC && dir_stat(commit->site, &commit->site->private, commit->ws->name,
					  &stat, NULL) == KEEL_OK)
		return roll_back(commit, rc, false, err);

	commit->tx->keeps_root = true;
	if (rc == KEEL_OK)
		rc = workspace_barrier(commit->site, BARRIER_COMMIT, err);
	if (rc == KEEL_OK)
		return KEEL_OK;
	error_append(err, "; the change may or may not have been committed: run `keel recover`");
	return error_recast(err, KEEL_EUNKNOWN);
}

static void settle(struct commit *commit)
{
	struct keel_error warning;

	if (run_finish(&commit->run, &warning) < 0)
		warn_unsettled(commit, &warning);
	else
		clear_away(commit);
}

static int carry_out(struct commit *commit, struct keel_error *err)
{
	bool doubtful = false;
	int rc;

	TRY(prepare(commit, err));
	hand_over(commit->tx);
	rc = run_rename_journal(&commit->run, JOURNAL_PREPARED, err);
	if (rc == KEEL_OK)
		rc = run_apply(&commit->run, &doubtful, err);
	if (rc < 0)
		return roll_back(commit, rc, doubtful, err);

	TRY(pass_commit_point(commit, err));
	settle(commit);
	return KEEL_OK;
}

/* With no step to take, only a root that was just created is left to be made durable. */
static int commit_nothing(struct keel_tx *tx, struct keel_error *err)
{
	TRY(watch_check_all(&tx->view, err));
	TRY(tx_root_check_canceled(&tx->site, err));
	if (!tx_has_flag(tx, KEEL_TX_DRY_RUN))
		TRY(STORE(&tx->site, barrier, BARRIER_PREPARE, err));
	tx->keeps_root = true;
	return KEEL_OK;
}

static int commit_tx(struct keel_tx *tx, struct keel_error *err)
{
	CLEANUP(commit_free)
	struct commit commit = {
		.tx = tx,
		.site = &tx->site,
		.ws = &tx->ws,
		.planner = { tx, &tx->view, &tx->site, .plan.heap = tx->site.heap },
	};

	if (tx->writer_count)
		return FAIL(err, KEEL_EBUSY, "a file is still being written");
	TRY(error_repeat(&tx->refusal, err));
	if (tx->has_workspace)
		TRY(make_plan(&commit.planner, err));
	else if (tx->touched)
		TRY(planner_rehearse(&commit.planner, err));
	if (!tx->has_workspace || plan_is_idle(&commit.planner.plan))
		return commit_nothing(tx, err);
	return carry_out(&commit, err);
}

int keel_tx_commit(struct keel_tx *tx, struct keel_error *err)
{
	int rc;

	TRY(tx_enter(tx, err));
	rc = commit_tx(tx, err);
	if (!tx->writer_count)
		tx_discard(tx);
	if (rc == KEEL_OK)
		rc = tx_root_conclude(&tx->site, err);
	error_set(&tx->spoiled, KEEL_EINVAL, "the transaction is over");
	tx_unlock(tx);
	return rc;
}
