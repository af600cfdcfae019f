/*
 * tx.c - begins a transaction, creates its workspace, and discards or frees it.
 *
 * Beginning recovers any earlier transaction. Apart from that, nothing is written until the first
 * change, which creates .keel and probes the filesystem.
 */
#include "tx/stage/tx.h"

#include "tx/engine.h"
#include "tx/recovery/recover.h"
#include "tx/stage/dos_names.h"
#include "tx/stage/quota_crypt.h"

static void report_recovery(void *context, const struct keel_pending *pending)
{
	struct keel_tx *tx = context;
	struct keel_error warning;

	if (pending->action != KEEL_ACTION_ROLL_BACK)
		return;
	error_set(&warning, KEEL_EPENDING, "%s",
		  tx_has_flag(tx, KEEL_TX_DRY_RUN)
			  ? "an interrupted transaction would be rolled back first"
			  : "rolled back an interrupted transaction");
	tx_root_warn(&tx->root, &warning);
}

static int start(struct keel_tx *tx, struct keel_error *err)
{
	const struct runtime *rt = tx->root.rt;

	TRY(tx_root_check_guarantee(&tx->root, err));
	tx->lock = rt->lock_new(rt);
	if (!tx->lock)
		return FAIL_MEMORY(err);
	TRY(recover_root(&tx->root, report_recovery, tx, err));
	tx->refusal = tx->root.store->refusal;
	if (tx_has_flag(tx, KEEL_TX_DRY_RUN))
		tx->cannot_write = status_is_denial(private_dir_check_possible(&tx->root, NULL));
	workspace_init(&tx->ws, &tx->root, WORKSPACE_OPEN, rt->random(rt));
	return view_init(&tx->view, &tx->root, &tx->ws.staged, err);
}

int tx_begin(const struct runtime *rt, struct store *store, const struct keel_tx_options *options,
	     struct keel_tx **out, struct keel_error *err)
{
	struct keel_tx *tx = HEAP_NEW(&rt->heap, struct keel_tx);
	int rc;

	*out = NULL;
	if (!tx) {
		store->ops->release(store, false);
		return FAIL_MEMORY(err);
	}
	rc = tx_root_init(&tx->root, rt, store, options, err);
	if (rc == KEEL_OK)
		rc = start(tx, err);
	if (rc < 0)
		keel_tx_free(tx);
	else
		*out = tx;
	return rc;
}

int tx_enter(struct keel_tx *tx, struct keel_error *err)
{
	int rc;

	tx_lock(tx);
	rc = tx->spoiled.code;
	if (rc >= 0)
		return KEEL_OK;
	if (err)
		*err = tx->spoiled;
	tx_unlock(tx);
	return rc;
}

void tx_set_spoiled(struct keel_tx *tx, int status, const struct keel_error *err)
{
	error_keep_first(&tx->spoiled, status, err);
}

int tx_defer_refusal(struct keel_tx *tx, int rc, const char *path, struct keel_error *err)
{
	if (!tx_has_flag(tx, KEEL_TX_DRY_RUN) || !status_is_denial(rc))
		return rc;
	error_keep_first(&tx->refusal, error_at(err, rc, path), err);
	return KEEL_OK;
}

static int open_workspace(struct keel_tx *tx, struct keel_error *err)
{
	struct tx_root *root = &tx->root;

	TRY(tx_defer_refusal(tx, private_dir_check_possible(root, err), root->private_dir.name,
			     err));
	if (tx_has_flag(tx, KEEL_TX_DRY_RUN))
		return quota_crypt_prepare_workspace(tx, err);
	tx->has_private = true;
	TRY(private_dir_create(root, err));
	TRY(probe_filesystem(root, &tx->features, err));
	TRY(private_dir_mkdir(root, &tx->ws.dir, err));
	tx->has_workspace = true;
	TRY(workspace_populate(&tx->ws, root, err));
	TRY(quota_crypt_prepare_workspace(tx, err));

	tx_root_warn_of_guarantee(root);
	return KEEL_OK;
}

int tx_begin_change(struct keel_tx *tx, struct keel_error *err)
{
	if (tx->touched)
		return KEEL_OK;
	tx->touched = true;
	return tx_spoil(tx, open_workspace(tx, err), tx->root.private_dir.name, err);
}

void tx_begin_rehearsal(struct keel_tx *tx)
{
	ASSERT(!tx->touched && !tx_has_flag(tx, KEEL_TX_DRY_RUN));
	tx->root.options.flags |= KEEL_TX_DRY_RUN;
}

int tx_end_rehearsal(struct keel_tx *tx, struct keel_error *err)
{
	TRY(dos_names_check_all(&tx->view, err));
	tx->root.options.flags &= ~(uint32_t)KEEL_TX_DRY_RUN;
	return tx_start_over(tx, err);
}

int tx_start_over(struct keel_tx *tx, struct keel_error *err)
{
	tx_discard(tx);
	workspace_init(&tx->ws, &tx->root, WORKSPACE_OPEN, tx->root.rt->random(tx->root.rt));
	tx->spoiled.code = KEEL_OK;
	tx->touched = false;
	tx->skipped = (struct keel_skipped){ 0 };
	view_free(&tx->view);
	return tx_spoil(tx, view_init(&tx->view, &tx->root, &tx->ws.staged, err), "", err);
}

void tx_count_losses(struct keel_tx *tx, uint32_t lost)
{
	tx->skipped.owners += !!(lost & STORE_LOST_OWNER);
	tx->skipped.xattrs += !!(lost & STORE_LOST_XATTR);
	tx->skipped.devices += !!(lost & STORE_LOST_DEVICE);
	tx->skipped.times += !!(lost & STORE_LOST_TIME);
}

void tx_discard(struct keel_tx *tx)
{
	struct tx_root *root = &tx->root;

	incoming_close_dirs(tx);
	dircache_close_all(&root->dirs);
	if (tx->has_workspace) {
		tx_root_forget(root);
		/* With no journal published, any part of it is harmless: delete it regardless. */
		IGNORE(workspace_settle_undone(&tx->ws, root, NULL));
		workspace_delete(&tx->ws, root);
	}
	if (tx->has_private)
		private_dir_remove(root);
	tx->has_private = tx->has_workspace = false;
}

void keel_tx_free(struct keel_tx *tx)
{
	if (!tx)
		return;
	ASSERT(!tx->writer_count);
	tx_discard(tx);
	view_free(&tx->view);
	tx->root.store->ops->release(tx->root.store, tx->keeps_root);
	if (tx->lock)
		tx->root.rt->lock_free(tx->root.rt, tx->lock);
	heap_free(tx->root.heap, tx);
}

void keel_tx_skipped(struct keel_tx *tx, struct keel_skipped *out)
{
	tx_lock(tx);
	*out = tx->skipped;
	tx_unlock(tx);
}

int keel_tx_space(struct keel_tx *tx, uint64_t *free_bytes, struct keel_error *err)
{
	return STORE(&tx->root, space, free_bytes, err);
}

int tx_usage(struct keel_tx *tx, struct store_usage *out, struct keel_error *err)
{
	*out = (struct store_usage){ 0 };
	return tx->root.store->ops->usage ? STORE(&tx->root, usage, out, err) : KEEL_OK;
}

struct keel_error *tx_deferred_refusal(struct keel_tx *tx)
{
	return &tx->refusal;
}
