/*
 * recover.c - settles all that is in the private directory, or nothing.
 *
 * Everything there is assessed before anything is settled, so KEEL_ERECOVER always
 * means that nothing was changed (JOURNAL-4), but for the mode of an entry of our own that
 * could not be read without.
 */
#include "tx/recovery/recover.h"

#include "tx/engine.h"
#include "tx/recovery/pending.h"
#include "tx/workspace/rmtree.h"
#include "tx/workspace/walk.h"

struct recovery {
	struct tx_root *site;
	struct buf names;
	struct finding *findings;
};

static void recovery_free(struct recovery *recovery)
{
	tx_root_close_dirs(recovery->site);
	while (recovery->findings) {
		struct finding *finding = recovery->findings;

		recovery->findings = finding->next;
		finding_free(recovery->site, finding);
	}
	buf_free(&recovery->names);
}

/* `*blocker` receives the name that a KEEL_ERECOVER is about. */
static int assess_all(struct recovery *recovery, struct keel_pending *blocker,
		      struct keel_error *err)
{
	struct tx_root *site = recovery->site;
	size_t open_count = 0;
	const char *name;

	TRY(findings_list(site, &recovery->names, err));
	for (struct span rest = buf_span(&recovery->names); (name = listing_next(&rest, NULL));) {
		struct finding *finding = HEAP_NEW(site->heap, struct finding);
		int rc;

		if (!finding)
			return FAIL_MEMORY(err);
		finding->next = recovery->findings;
		finding->pending.name = blocker->name = name;
		recovery->findings = finding;
		if (workspace_parse(&finding->ws, site, name) &&
		    finding->ws.state == WORKSPACE_OPEN && open_count++)
			rc = FAIL(err, KEEL_ERECOVER,
				  "is one of two pending transactions, which no crash can explain");
		else
			rc = finding_assess(site, finding, err);
		if (rc == KEEL_ERECOVER)
			error_append(err, FORCE_ADVICE);
		TRY(dir_error_path(&site->private, name, rc, err));
	}
	return KEEL_OK;
}

static int settle_all(struct recovery *recovery, keel_pending_fn *report, void *context,
		      struct keel_error *err)
{
	struct tx_root *site = recovery->site;

	if (!tx_root_is_dry(site))
		TRY(tx_root_check_guarantee(site, err));
	for (struct finding *finding = recovery->findings; finding; finding = finding->next) {
		TRY(finding_settle(site, finding, err));
		if (report)
			report(context, &finding->pending);
	}
	if (!tx_root_is_dry(site))
		private_remove(site);
	return KEEL_OK;
}

static int is_condemned(struct tx_root *site, bool *out, struct keel_error *err)
{
	struct keel_stat stat;

	TRY(dir_stat(site, &site->root, site->private.name, &stat, err));
	*out = stat.mode == CONDEMNED_MODE;
	return KEEL_OK;
}

static int delete_condemned(struct tx_root *site, keel_pending_fn *report, void *context,
			    struct keel_error *err)
{
	const struct keel_pending pending = { site->private.name, .action = KEEL_ACTION_FINISH };
	struct keel_error warning;

	if (!tx_root_is_dry(site)) {
		/* WORKSPACE-3: makes the removal durable. */
		TRY(dir_flush(site, &site->root, err));
		TRY(workspace_barrier(site, BARRIER_RESUME, err));
		dir_drop(site, &site->private);
		/* Unlike a workspace's remains, these are in the way of the next transaction. */
		if (sweep(site, &site->root, site->private.name, &warning) < 0)
			return FAIL(err, KEEL_EROLLBACK, "%s could not be deleted: %s",
				    warning.path, warning.message);
	}
	if (report)
		report(context, &pending);
	return KEEL_OK;
}

static int recover_or_stop(struct tx_root *site, bool force, keel_pending_fn *report, void *context,
			   struct keel_error *err)
{
	CLEANUP(recovery_free) struct recovery recovery = { site, .names = buf_on(site->heap) };
	struct keel_pending stop = { site->private.name, KEEL_ACTION_STOP, .reason = err };
	int rc = private_open(site, err);
	bool condemned = false;

	if (rc == KEEL_ENOENT)
		return KEEL_OK;
	if (rc == KEEL_OK)
		rc = is_condemned(site, &condemned, err);
	if (condemned)
		return delete_condemned(site, report, context, err);
	if (rc == KEEL_OK)
		rc = assess_all(&recovery, &stop, err);
	if (rc == KEEL_OK)
		return settle_all(&recovery, report, context, err);
	if (rc == KEEL_ERECOVER && report && tx_root_is_dry(site) && !force)
		report(context, &stop);
	return rc;
}

int tx_root_recover(struct tx_root *site, keel_pending_fn *report, void *context,
		    struct keel_error *err)
{
	return recover_or_stop(site, false, report, context, err);
}

static int recover_store(const struct runtime *rt, struct store *store,
			 const struct keel_tx_options *options, uint32_t flags,
			 keel_pending_fn *report, struct keel_error *err)
{
	struct keel_error fault;
	struct tx_root site;
	int rc = tx_root_init(&site, rt, store, options, &fault);
	bool force;

	site.options.flags |= flags;
	force = site.options.flags & KEEL_TX_FORCE_RECOVERY;
	if (rc == KEEL_OK)
		rc = recover_or_stop(&site, force, report, site.options.context, &fault);
	if (rc == KEEL_ERECOVER && force)
		rc = tx_root_force_recovery(&site, report, site.options.context, &fault);
	if (rc == KEEL_OK)
		rc = tx_root_conclude(&site, &fault);
	if (rc < 0 && err)
		*err = fault;
	return rc;
}

int tx_recover(const struct runtime *rt, struct store *store, const struct keel_tx_options *options,
	       keel_pending_fn *report, struct keel_error *err)
{
	return recover_store(rt, store, options, 0, report, err);
}

int tx_inspect(const struct runtime *rt, struct store *store, const struct keel_tx_options *options,
	       keel_pending_fn *report, struct keel_error *err)
{
	int rc = recover_store(rt, store, options, KEEL_TX_DRY_RUN, report, err);

	return rc == KEEL_ERECOVER ? KEEL_OK : rc;
}
