/*
 * pending_tx.c - chooses between discarding, rolling back, finishing and deleting a workspace.
 *
 * The choice follows from the workspace's name, its journal and its progress log, as in the table
 * under "Recovery" in docs/transactions.md.
 */
#include "tx/recovery/pending_tx.h"

#include "tx/journal/encoding.h"
#include "tx/recovery/saved_dir.h"
#include "tx/workspace/dir_walk.h"

static int decode_journal(struct tx_root *root, struct pending_tx *tx, enum journal_name name,
			  struct buf *bytes, struct keel_error *err)
{
	struct plan *plan = &tx->plan;

	if (!journal_is_whole(buf_span(bytes), tx->ws.id))
		return name == JOURNAL_NEW ? KEEL_OK : FAIL(err, KEEL_ERECOVER, "is damaged");
	TRY(journal_decode(bytes, plan, err));
	if (!identity_equal(plan->entries.at[ENTRY_ROOT].id, root->dir.id) ||
	    !identity_equal(plan->workspace, tx->ws.dir.id))
		return FAIL(err, KEEL_ERECOVER,
			    "was written for another directory, and copied or moved here; "
			    "this tree may be a mix of two versions");
	TRY(executor_init(&tx->exec, root, &tx->ws, plan, false, err));
	tx->exec.journal = name;
	return KEEL_OK;
}

/* With no journal, or a torn journal.new, `tx->exec` is left empty. */
static int load_journal(struct tx_root *root, struct pending_tx *tx, struct keel_error *err)
{
	CLEANUP(buf_free) struct buf bytes = buf_on(root->heap);
	struct dir *dir = &tx->ws.dir;

	for (unsigned name = JOURNAL_NAMES; name-- > 0;) {
		int rc = private_file_read(root, dir, journal_names[name], &bytes, err);

		if (rc == KEEL_ENOENT)
			continue;
		if (rc == KEEL_OK)
			rc = decode_journal(root, tx, name, &bytes, err);
		return dir_error_path(dir, journal_names[name], rc, err);
	}
	return KEEL_OK;
}

static int check_never_prepared(struct tx_root *root, struct workspace *ws,
				struct progress progress, struct keel_error *err)
{
	CLEANUP(buf_free) struct buf backups = buf_on(root->heap);
	int rc = listing_read(root, &ws->backup, &backups, err);

	if (rc != KEEL_ENOENT)
		TRY(rc);
	if (backups.len || progress.any)
		return FAIL(err, KEEL_ERECOVER,
			    "this transaction changed the tree, but its journal is lost; "
			    "the old entries are in backup/ and staged/");
	return KEEL_OK;
}

/* Until the prepare barrier, none of these is sure to have its mode. */
static int fix_workspace_modes(struct tx_root *root, struct workspace *ws, struct keel_error *err)
{
	const char *const names[] = { ws->staged.name, ws->backup.name, PROGRESS_NAME,
				      journal_names[JOURNAL_NEW] };

	TRY(private_dir_fix_mode(root, &root->private_dir, ws->name, err));
	for (size_t i = 0; i < ARRAY_LEN(names); i++)
		TRY(private_dir_fix_mode(root, &ws->dir, names[i], err));
	return KEEL_OK;
}

/*
 * Only a forced recovery may finish what one began, since its user must be told what was set aside.
 */
static int check_not_forced(struct tx_root *root, const struct workspace *ws,
			    struct keel_error *err)
{
	char name[SAVED_NAME_BYTES];
	struct keel_stat stat;
	int rc;

	saved_dir_format_name(name, ws->id);
	rc = dir_stat(root, &root->dir, name, &stat, err);
	if (rc == KEEL_OK)
		return FAIL(err, KEEL_ERECOVER, "a forced recovery of it was interrupted");
	return rc == KEEL_ENOENT ? KEEL_OK : rc;
}

static int assess_open(struct tx_root *root, struct pending_tx *tx, struct keel_error *err)
{
	struct executor *exec = &tx->exec;
	struct progress progress;

	TRY(fix_workspace_modes(root, &tx->ws, err));
	TRY(load_journal(root, tx, err));
	TRY(progress_read(root, &tx->ws, &progress, err));
	tx->pending.action = KEEL_ACTION_DISCARD;
	if (!exec->entries)
		return check_never_prepared(root, &tx->ws, progress, err);

	tx->pending.steps = tx->plan.steps.count;
	TRY(check_not_forced(root, &tx->ws, err));
	TRY(locate_and_verify(exec, progress, err));
	tx->pending.steps_applied = exec->steps_applied;
	if (!exec->untouched)
		tx->pending.action = KEEL_ACTION_ROLL_BACK;
	return KEEL_OK;
}

static int assess(struct tx_root *root, struct pending_tx *tx, struct keel_error *err)
{
	struct workspace *ws = &tx->ws;
	struct keel_stat stat;

	TRY(dir_identify(root, &root->private_dir, tx->pending.name, &stat, err));
	if (!workspace_parse(ws, root, tx->pending.name) || stat.kind != KEEL_DIRECTORY ||
	    stat.flags & KEEL_STAT_MOUNT)
		return FAIL(err, KEEL_ERECOVER, "keel did not put this here");
	ws->dir.id = identity_of(&stat);

	switch (ws->state) {
	case WORKSPACE_OPEN:
		return assess_open(root, tx, err);
	case WORKSPACE_DONE:
		tx->pending.action = KEEL_ACTION_FINISH;
		return load_journal(root, tx, err);
	default:
		tx->pending.action = KEEL_ACTION_CLEAN_UP;
		return KEEL_OK;
	}
}

int pending_tx_assess(struct tx_root *root, struct pending_tx *tx, struct keel_error *err)
{
	tx->plan.heap = root->heap;
	return dir_error_path(&root->private_dir, tx->pending.name, assess(root, tx, err), err);
}

static int settle(struct tx_root *root, struct pending_tx *tx, struct keel_error *err)
{
	struct executor *exec = &tx->exec;

	if (tx->ws.state == WORKSPACE_OPEN) {
		if (exec->entries && !exec->forced)
			TRY(rollback_run(exec, err));
		TRY(workspace_settle_undone(&tx->ws, root, err));
	} else {
		/*
		 * WORKSPACE-2: makes its name durable, in case the process that renamed it did not.
		 */
		TRY(workspace_barrier(root, BARRIER_RESUME, err));
		if (exec->entries)
			TRY(post_commit_run(exec, err));
	}
	executor_free(exec);
	workspace_delete(&tx->ws, root);
	return KEEL_OK;
}

int pending_tx_settle_error(const struct pending_tx *tx, int rc, struct keel_error *err)
{
	if (dir_error_path(&tx->ws.dir, NULL, rc, err) == KEEL_OK)
		return KEEL_OK;
	error_prefix(err, "recovery could not finish");
	if (rc == KEEL_EACCES)
		error_append(err, "; if a directory's owner or mode has changed since the "
				  "transaction, give this user access to it again, and repeat");
	return error_recast(err, KEEL_EROLLBACK);
}

int pending_tx_settle(struct tx_root *root, struct pending_tx *tx, struct keel_error *err)
{
	if (tx_root_is_dry(root))
		return KEEL_OK;
	return pending_tx_settle_error(tx, settle(root, tx, err), err);
}

void pending_tx_free(struct tx_root *root, struct pending_tx *tx)
{
	dircache_close_all(&root->dirs);
	executor_free(&tx->exec);
	plan_free(&tx->plan);
	heap_free(root->heap, tx);
}

int pending_tx_list(struct tx_root *root, struct buf *names, struct keel_error *err)
{
	TRY(private_dir_fix_mode(root, &root->dir, root->private_dir.name, err));
	return dir_error_path(&root->private_dir, NULL,
			      listing_read(root, &root->private_dir, names, err), err);
}
