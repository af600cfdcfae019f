/*
 * host_root.c - keel_tx_begin(), keel_recover() and keel_inspect(). Each opens a directory of the
 * host as a store (linux/dirstore), and passes that to the transaction engine.
 */
#include "base/entry.h"
#include "base/error.h"
#include "base/text.h"
#include "linux/dirstore/dirstore.h"
#include "linux/sys/runtime.h"
#include "tx/engine.h"

int keel_tx_begin(const char *root, const struct keel_tx_options *options, struct keel_tx **out,
		  struct keel_error *err)
{
	struct store *store;

	*out = NULL;
	TRY(dirstore_open(root, options, 0, &store, err));
	return tx_begin(&host_runtime, store, options, out, err);
}

/* There is nothing to recover or inspect in a root that is not there. */
static struct keel_tx_options for_existing_root(const struct keel_tx_options *options)
{
	struct keel_tx_options copy = KEEL_TX_OPTIONS_INIT;

	if (options)
		copy = *options;
	copy.flags &= ~(uint32_t)KEEL_TX_CREATE_ROOT;
	return copy;
}

/* A dry run has reported what recovery would do. Fail if a read-only mount would prevent it. */
static int check_recoverable(struct store *store, struct keel_error *err)
{
	const struct store_dentry private = { store->root, PRIVATE_NAME };

	if (store->ops->check_writable(store, private, err) != KEEL_EROFS)
		return KEEL_OK;
	return error_at(err, error_recast(err, KEEL_EROLLBACK), PRIVATE_NAME);
}

int keel_recover(const char *root, const struct keel_tx_options *options, keel_pending_fn *report,
		 struct keel_error *err)
{
	const struct keel_tx_options existing = for_existing_root(options);
	struct store *store;
	int rc;

	TRY(dirstore_open(root, &existing, 0, &store, err));
	rc = tx_recover(&host_runtime, store, &existing, report, err);
	if (rc == KEEL_OK && existing.flags & KEEL_TX_DRY_RUN)
		rc = check_recoverable(store, err);
	store->ops->release(store, false);
	return rc;
}

int keel_inspect(const char *root, const struct keel_tx_options *options, keel_pending_fn *report,
		 struct keel_root_info *out, struct keel_error *err)
{
	struct keel_tx_options existing = for_existing_root(options);
	struct keel_root_info info = { 0 };
	struct store *store;
	int rc;

	existing.lock_timeout_ms = -1;
	rc = dirstore_open(root, &existing, DIRSTORE_OBSERVE, &store, err);
	info.busy = rc == KEEL_EBUSY;
	if (info.busy)
		rc = dirstore_open(root, &existing, DIRSTORE_OBSERVE | DIRSTORE_UNLOCKED, &store,
				   err);
	TRY(rc);

	text_format(info.filesystem, sizeof(info.filesystem), "%s", store->filesystem);
	info.guarantee = store->guarantee;
	info.assumed = store->assumed;
	if (out)
		*out = info;
	if (!info.busy)
		rc = tx_inspect(&host_runtime, store, &existing, report, err);
	store->ops->release(store, false);
	return rc;
}
