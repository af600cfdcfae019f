/*
 * recover.c - ordinary recovery: examines every workspace in .keel, and then finishes or rolls back
 * each.
 *
 * Nothing is changed until all have been examined, so KEEL_ERECOVER always means that nothing was
 * changed (JOURNAL-4). The one exception is the mode of an entry of our own that could not be read
 * without a chmod().
 */
#include "tx/recovery/recover.h"

#include "tx/engine.h"
#include "tx/recovery/pending_tx.h"
#include "tx/workspace/dir_walk.h"
#include "tx/workspace/rmtree.h"

struct recovery {
	struct tx_root *root;
	struct buf names;
	struct pending_tx *txs;
};

static void recovery_free(struct recovery *recovery)
{
	dircache_close_all(&recovery->root->dirs);
	while (recovery->txs) {
		struct pending_tx *tx = recovery->txs;

		recovery->txs = tx->next;
		pending_tx_free(recovery->root, tx);
	}
	buf_free(&recovery->names);
}

/* `*blocker` receives the name that a KEEL_ERECOVER is about. */
static int assess_all(struct recovery *recovery, struct keel_pending *blocker,
		      struct keel_error *err)
{
	struct tx_root *root = recovery->root;
	size_t open_count = 0;
	const char *name;

	TRY(pending_tx_list(root, &recovery->names, err));
	for (struct span rest = buf_span(&recovery->names); (name = listing_next(&rest, NULL));) {
		struct pending_tx *tx = HEAP_NEW(root->heap, struct pending_tx);
		int rc;

		if (!tx)
			return FAIL_MEMORY(err);
		tx->next = recovery->txs;
		tx->pending.name = blocker->name = name;
		recovery->txs = tx;
		if (workspace_parse(&tx->ws, root, name) && tx->ws.state == WORKSPACE_OPEN &&
		    open_count++)
			rc = FAIL(err, KEEL_ERECOVER,
				  "is one of two pending transactions, which no crash can explain");
		else
			rc = pending_tx_assess(root, tx, err);
		if (rc == KEEL_ERECOVER)
			error_set_reason(err, KEEL_REASON_NEEDS_FORCED_RECOVERY);
		TRY(dir_error_path(&root->private_dir, name, rc, err));
	}
	return KEEL_OK;
}

static int settle_all(struct recovery *recovery, keel_pending_fn *report, void *context,
		      struct keel_error *err)
{
	struct tx_root *root = recovery->root;

	if (!tx_root_is_dry(root))
		TRY(tx_root_check_guarantee(root, err));
	for (struct pending_tx *tx = recovery->txs; tx; tx = tx->next) {
		TRY(pending_tx_settle(root, tx, err));
		if (report)
			report(context, &tx->pending);
	}
	if (!tx_root_is_dry(root))
		private_dir_remove(root);
	return KEEL_OK;
}

static int is_being_deleted(struct tx_root *root, bool *out, struct keel_error *err)
{
	struct keel_stat stat;

	TRY(dir_stat(root, &root->dir, root->private_dir.name, &stat, err));
	*out = stat.mode == DELETING_MODE;
	return KEEL_OK;
}

static int finish_deleting(struct tx_root *root, keel_pending_fn *report, void *context,
			   struct keel_error *err)
{
	const struct keel_pending pending = { root->private_dir.name,
					      .action = KEEL_ACTION_FINISH };
	struct keel_error warning;

	if (!tx_root_is_dry(root)) {
		/* WORKSPACE-2: makes the removal durable. */
		TRY(dir_flush(root, &root->dir, err));
		TRY(workspace_barrier(root, BARRIER_RESUME, err));
		dircache_close(&root->dirs, &root->private_dir);
		/* Unlike a workspace's remains, these are in the way of the next transaction. */
		if (rmtree(root, &root->dir, root->private_dir.name, &warning) < 0)
			return FAIL_BECAUSE(err, KEEL_EROLLBACK, &warning,
					    "%s could not be deleted: ", warning.path);
	}
	if (report)
		report(context, &pending);
	return KEEL_OK;
}

static int recover_or_stop(struct tx_root *root, bool force, keel_pending_fn *report, void *context,
			   struct keel_error *err)
{
	CLEANUP(recovery_free) struct recovery recovery = { root, .names = buf_on(root->heap) };
	struct keel_pending blocker = { root->private_dir.name, KEEL_ACTION_STOP, .reason = err };
	int rc = private_dir_open(root, err);
	bool deleting = false;

	if (rc == KEEL_ENOENT)
		return KEEL_OK;
	if (rc == KEEL_OK)
		rc = is_being_deleted(root, &deleting, err);
	if (deleting)
		return finish_deleting(root, report, context, err);
	if (rc == KEEL_OK)
		rc = assess_all(&recovery, &blocker, err);
	if (rc == KEEL_OK)
		return settle_all(&recovery, report, context, err);
	if (rc == KEEL_ERECOVER && report && tx_root_is_dry(root) && !force)
		report(context, &blocker);
	return rc;
}

int recover_root(struct tx_root *root, keel_pending_fn *report, void *context,
		 struct keel_error *err)
{
	return recover_or_stop(root, false, report, context, err);
}

static int recover_store(const struct runtime *rt, struct store *store,
			 const struct keel_tx_options *options, uint32_t flags,
			 keel_pending_fn *report, struct keel_error *err)
{
	struct keel_error fault;
	struct tx_root root;
	int rc = tx_root_init(&root, rt, store, options, &fault);
	bool force;

	root.options.flags |= flags;
	force = root.options.flags & KEEL_TX_FORCE_RECOVERY;
	if (rc == KEEL_OK)
		rc = recover_or_stop(&root, force, report, root.options.context, &fault);
	if (rc == KEEL_ERECOVER && force)
		rc = force_recovery(&root, report, root.options.context, &fault);
	if (rc == KEEL_OK)
		rc = tx_root_conclude(&root, &fault);
	if (rc < 0 && err)
		*err = fault;
	return rc;
}

int tx_recover(const struct runtime *rt, struct store *store, const struct keel_tx_options *options,
	       keel_pending_fn *report, struct keel_error *err)
{
	return recover_store(rt, store, options, 0, report, err);
}

int tx_settle(const struct runtime *rt, struct store *store, const struct keel_tx_options *options,
	      struct keel_error *err)
{
	struct keel_error fault;
	struct tx_root root;
	int rc = tx_root_init(&root, rt, store, options, &fault);

	if (rc == KEEL_OK)
		rc = recover_root(&root, NULL, NULL, &fault);
	if (rc == KEEL_OK && store->ops->flush_all)
		rc = STORE(&root, flush_all, &fault);
	if (rc < 0 && err)
		*err = fault;
	return rc;
}

int tx_inspect(const struct runtime *rt, struct store *store, const struct keel_tx_options *options,
	       keel_pending_fn *report, struct keel_error *err)
{
	int rc = recover_store(rt, store, options, KEEL_TX_DRY_RUN, report, err);

	return rc == KEEL_ERECOVER ? KEEL_OK : rc;
}
