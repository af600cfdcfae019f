/*
 * commit.c - keel_tx_commit(): makes a plan, and runs the commit protocol of docs/transactions.md.
 *
 *	prepare		stage; write journal.new; BARRIER; rename it to journal
 *	apply		for each wave: its steps; BARRIER; a progress record
 *	commit		rename tx-ID to done-ID; BARRIER
 *	settle		post-commit steps, if any; delete done-ID
 *
 * The rename to done-ID is the commit point. A failure before it is rolled back by the same code
 * that recovery uses.
 */
#include "tx/commit/planner.h"
#include "tx/engine.h"
#include "tx/execute/executor.h"
#include "tx/execute/reserve.h"
#include "tx/journal/encoding.h"
#include "tx/stage/readset.h"

struct commit {
	struct keel_tx *tx;
	struct tx_root *root;
	struct workspace *ws;
	struct planner planner;
	struct executor exec;
};

static void commit_free(struct commit *commit)
{
	executor_free(&commit->exec);
	plan_free(&commit->planner.plan);
	VEC_FREE(commit->root->heap, &commit->planner.alive_dirs);
}

static int make_plan(struct planner *planner, struct keel_error *err)
{
	TRY(planner_net_changes(planner, err));
	TRY(view_shrink_for_plan(planner->view, err));
	TRY(planner_build(planner, err));
	return planner_check_all(planner, err);
}

static int write_journal(struct commit *commit, struct keel_error *err)
{
	const char *name = journal_names[JOURNAL_NEW];
	struct private_file file;
	int rc = private_file_open(&file, commit->root, &commit->ws->dir, name, err);

	if (rc == KEEL_OK) {
		if (tx_root_keeps_workspace(commit->root))
			rc = journal_encode(&commit->planner.plan, commit->ws->id,
					    private_file_append, &file, err);
		rc = private_file_close(&file, rc, err);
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
	struct executor *exec = &commit->exec;

	TRY(incoming_flush_dirs(commit->tx, err));
	TRY(planner_finish_staged_dirs(&commit->planner, err));
	view_shrink_for_commit(&commit->tx->view);
	/* A plan that recovery would refuse must never be started. */
	TRY(plan_validate(plan, err));
	TRY(write_journal(commit, err));
	TRY(executor_init(exec, commit->root, commit->ws, plan, true, err));
	TRY(readset_pass_to_executor(&commit->tx->view, exec, err));
	TRY(reserve_create(exec, err));
	TRY(executor_flush_layout(exec, err));
	for (size_t i = 0; i < plan->records.count; i++)
		if (!(plan->records.at[i].flags & RECORD_NEW))
			TRY(executor_flush_attrs(exec, plan->records.at[i].entry, err));
	return executor_barrier(exec, BARRIER_PREPARE, err);
}

static int prepare(struct commit *commit, struct keel_error *err)
{
	struct tx_root *root = commit->root;

	TRY(tx_root_check_canceled(root, err));
	TRY(probe_require(root, prepare_barrier(commit, err), "a way to flush a directory", err));
	/* After the barrier, which can be long, and so as late as can be. */
	TRY(readset_check(&commit->tx->view, err));
	TRY(tx_root_check_canceled(root, err));
	if (!root->store->ops->begin_atomic)
		return KEEL_OK;
	return STORE(root, begin_atomic, reserve_estimate_steps(&commit->planner.plan), err);
}

/* From here on, the workspace is not the transaction's to discard. */
static void disown_workspace(struct keel_tx *tx)
{
	tx->has_workspace = tx->has_private = false;
}

static void clean_up(struct commit *commit)
{
	struct store *store = commit->root->store;

	if (store->ops->end_atomic)
		store->ops->end_atomic(store);
	executor_free(&commit->exec);
	workspace_delete(commit->ws, commit->root);
	private_dir_remove(commit->root);
}

static void warn_unsettled(struct commit *commit, struct keel_error *warning)
{
	error_set_reason(warning, KEEL_REASON_CLEANUP_LEFT);
	dir_error_path(&commit->ws->dir, NULL, warning->code, warning);
	tx_root_warn(commit->root, warning);
}

/* `err` holds `cause`. Returns that if the old tree is back, and otherwise KEEL_EROLLBACK. */
static int roll_back(struct commit *commit, int cause, bool may_have_lost_writes,
		     struct keel_error *err)
{
	struct keel_error fault;
	int rc = locate_and_verify(&commit->exec, PROGRESS_NONE, &fault);

	if (rc == KEEL_OK)
		rc = rollback_run(&commit->exec, &fault);
	if (rc == KEEL_OK && !may_have_lost_writes) {
		if (workspace_settle_undone(commit->ws, commit->root, &fault) < 0)
			warn_unsettled(commit, &fault);
		else
			clean_up(commit);
		return cause;
	}

	/* After a failed flush, a later one that succeeds proves nothing: the backups stay. */
	if (rc == KEEL_OK) {
		error_append(err, "; the old tree is back, but may not be on the disk");
		error_set_reason(err, KEEL_REASON_ROLLBACK_NOT_DURABLE);
	} else {
		error_append(err, "; rolling back failed too (%s%s", fault.path,
			     fault.path[0] ? ": " : "");
		error_append_cause(err, &fault);
		error_append(err, ")");
		error_set_reason(err, rc == KEEL_ERECOVER || rc == KEEL_ECONFLICT
					      ? KEEL_REASON_NEEDS_FORCED_RECOVERY
					      : KEEL_REASON_ROLLBACK_FAILED);
	}
	commit->tx->keeps_root = true;
	return error_recast(err, KEEL_EROLLBACK);
}

/* The commit point. A rename that found no room did not happen; after anything else it may have. */
static int pass_commit_point(struct commit *commit, struct keel_error *err)
{
	int rc = workspace_rename(commit->ws, commit->root, WORKSPACE_DONE, err);
	struct keel_stat stat;

	if (rc == KEEL_ENOSPC && dir_stat(commit->root, &commit->root->private_dir,
					  commit->ws->name, &stat, NULL) == KEEL_OK)
		return roll_back(commit, rc, false, err);

	commit->tx->keeps_root = true;
	if (rc == KEEL_OK)
		rc = workspace_barrier(commit->root, BARRIER_COMMIT, err);
	if (rc == KEEL_OK)
		return KEEL_OK;
	error_append(err, "; the change may or may not have been committed");
	error_set_reason(err, KEEL_REASON_COMMIT_UNKNOWN);
	return error_recast(err, KEEL_EUNKNOWN);
}

static void settle(struct commit *commit)
{
	struct keel_error warning;

	if (post_commit_run(&commit->exec, &warning) < 0)
		warn_unsettled(commit, &warning);
	else
		clean_up(commit);
}

static bool removes_entries(const struct plan *plan)
{
	for (size_t i = 0; i < plan->entries.count; i++)
		if (plan->entries.at[i].role == ROLE_DETACH ||
		    plan->entries.at[i].role == ROLE_SWAP_OUT)
			return true;
	return false;
}

static void warn_of_snapshots(const struct commit *commit)
{
	struct keel_error warning;

	if (!commit->root->store->has_snapshots || !removes_entries(&commit->planner.plan))
		return;
	error_set(
		&warning, KEEL_ENOTSUP,
		"the image has snapshots, and what was removed or replaced is not erased from them");
	tx_root_warn(commit->root, &warning);
}

static int run_protocol(struct commit *commit, struct keel_error *err)
{
	bool may_have_lost_writes = false;
	int rc;

	TRY(prepare(commit, err));
	disown_workspace(commit->tx);
	rc = executor_rename_journal(&commit->exec, JOURNAL_PREPARED, err);
	if (rc == KEEL_OK)
		rc = forward_apply(&commit->exec, &may_have_lost_writes, err);
	if (rc < 0)
		return roll_back(commit, rc, may_have_lost_writes, err);

	TRY(pass_commit_point(commit, err));
	settle(commit);
	warn_of_snapshots(commit);
	return KEEL_OK;
}

/* With no step to take, only a root that was just created is left to be made durable. */
static int commit_nothing(struct keel_tx *tx, struct keel_error *err)
{
	TRY(readset_check(&tx->view, err));
	TRY(tx_root_check_canceled(&tx->root, err));
	if (!tx_has_flag(tx, KEEL_TX_DRY_RUN))
		TRY(STORE(&tx->root, barrier, BARRIER_PREPARE, err));
	tx->keeps_root = true;
	return KEEL_OK;
}

static int commit_tx(struct keel_tx *tx, struct keel_error *err)
{
	CLEANUP(commit_free)
	struct commit commit = {
		.tx = tx,
		.root = &tx->root,
		.ws = &tx->ws,
		.planner = { tx, &tx->view, &tx->root, .plan.heap = tx->root.heap },
	};

	if (tx->writer_count)
		return FAIL(err, KEEL_EBUSY, "a file is still being written");
	TRY(error_repeat(&tx->refusal, err));
	if (tx->has_workspace)
		TRY(make_plan(&commit.planner, err));
	else if (tx->touched)
		TRY(planner_dry_run(&commit.planner, err));
	if (!tx->has_workspace || plan_is_idle(&commit.planner.plan))
		return commit_nothing(tx, err);
	return run_protocol(&commit, err);
}

int tx_check_commit(struct keel_tx *tx, struct keel_error *err)
{
	ASSERT(tx_has_flag(tx, KEEL_TX_DRY_RUN));
	TRY(tx_enter(tx, err));
	return tx_leave(tx, commit_tx(tx, err), "", err);
}

int keel_tx_commit(struct keel_tx *tx, struct keel_error *err)
{
	int rc;

	TRY(tx_enter(tx, err));
	rc = commit_tx(tx, err);
	if (!tx->writer_count)
		tx_discard(tx);
	if (rc == KEEL_OK)
		rc = tx_root_conclude(&tx->root, err);
	error_set(&tx->spoiled, KEEL_EINVAL, "the transaction is over");
	tx_unlock(tx);
	return rc;
}
