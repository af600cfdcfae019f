/*
 * force.c - `keel recover --force`: settles each name in the private directory by itself.
 *
 * What an ordinary recovery can settle, it does. A transaction whose journal is sound is salvaged.
 * All else cannot be interpreted, and may hold backups, so the private directory is renamed to
 * .keel-saved-ID with that still inside.
 */
#include "base/entry.h"
#include "tx/recovery/force_rollback.h"
#include "tx/recovery/pending.h"
#include "tx/recovery/recover.h"
#include "tx/workspace/walk.h"

/* A name that cannot be interpreted. */
struct unreadable {
	const char *name; /* NULL for the private directory's own name */
	struct keel_error reason;
};

struct force {
	struct tx_root *site;
	keel_pending_fn *report;
	void *context;
	bool exposed; /* other users can write to the private directory */
	struct buf names;
	VEC(struct unreadable) unreadables;
};

static void force_free(struct force *force)
{
	tx_root_close_dirs(force->site);
	buf_free(&force->names);
	VEC_FREE(force->site->heap, &force->unreadables);
}

static void tell(const struct force *force, const struct keel_pending *pending)
{
	if (force->report)
		force->report(force->context, pending);
}

static int add_unreadable(struct force *force, const char *name, struct keel_error *err)
{
	const struct unreadable unreadable = { name, *err };

	return VEC_PUSH(force->site->heap, &force->unreadables, unreadable) ? KEEL_OK
									    : FAIL_MEMORY(err);
}

/* A forged journal must not be able to make a file set-uid, or to give one away. */
static void distrust_records(struct tx_root *site, struct finding *finding)
{
	struct keel_error warning;

	if (!finding->plan.records.count)
		return;
	finding->plan.records.count = 0;
	error_set(
		&warning, KEEL_EPERM,
		"other users can write to it, so no owner, mode or time is taken from its journal");
	dir_name_in_error(&site->private, NULL, &warning);
	tx_root_warn(site, &warning);
}

static int salvage(struct force *force, struct finding *finding, struct keel_error *err)
{
	CLEANUP(saved_free) struct saved saved;

	saved_init(&saved, force->site, finding->ws.id);
	TRY(finding_fail_to_settle(finding, run_salvage(&finding->run, &saved, err), err));
	/* Even if empty, the directory stops an ordinary recovery, which would not name these. */
	if (!saved.renamed.count)
		saved_finish(&saved);
	TRY(finding_settle(force->site, finding, err));
	if (saved.renamed.count)
		saved_finish(&saved);
	finding->pending.action = KEEL_ACTION_SALVAGE;
	finding->pending.differences = saved.differences.at;
	finding->pending.difference_count = saved.differences.count;
	tell(force, &finding->pending);
	return KEEL_OK;
}

static int force_finding(struct force *force, struct finding *finding, struct keel_error *err)
{
	int rc = finding_assess(force->site, finding, err);

	if (rc == KEEL_ERECOVER && !finding->run.entries)
		return add_unreadable(force, finding->pending.name, err);
	if (force->exposed)
		distrust_records(force->site, finding);
	if (rc == KEEL_ERECOVER)
		return salvage(force, finding, err);
	TRY(rc);
	TRY(finding_settle(force->site, finding, err));
	tell(force, &finding->pending);
	return KEEL_OK;
}

static int force_all(struct force *force, struct keel_error *err)
{
	struct tx_root *site = force->site;
	const char *name;

	TRY(findings_list(site, &force->names, err));
	for (struct span rest = buf_span(&force->names); (name = listing_next(&rest, NULL));) {
		struct finding *finding = HEAP_NEW(site->heap, struct finding);
		int rc;

		if (!finding)
			return FAIL_MEMORY(err);
		finding->pending.name = name;
		rc = force_finding(force, finding, err);
		finding_free(site, finding);
		TRY(rc);
	}
	return KEEL_OK;
}

static int rename_private(struct tx_root *site, const char *new_name, struct keel_error *err)
{
	tx_root_close_dirs(site);
	TRY(dir_rename(site, &site->root, PRIVATE_NAME, &site->root, new_name, STORE_NOREPLACE,
		       err));
	TRY(dir_flush(site, &site->root, err));
	/* Makes the new name durable, before a transaction takes the old one. */
	return STORE(site, barrier, BARRIER_SALVAGE, err);
}

static int tell_unreadable(struct force *force, struct saved *saved,
			   const struct unreadable *unreadable, struct keel_error *err)
{
	struct keel_difference *pair;
	struct keel_pending pending = { unreadable->name ? unreadable->name : PRIVATE_NAME,
					KEEL_ACTION_SET_ASIDE, .reason = &unreadable->reason,
					.difference_count = 1 };

	saved->differences.count = 0;
	TRY(saved_note(saved, KEEL_DIFFERENCE_UNREADABLE, &force->site->private, unreadable->name,
		       err));
	TRY(saved_note(saved, KEEL_DIFFERENCE_UNREADABLE, &saved->dir, unreadable->name, err));
	pending.differences = pair = saved->differences.at;
	pair[0].saved_as = pair[1].path;
	tell(force, &pending);
	return KEEL_OK;
}

static int set_private_aside(struct force *force, struct keel_error *err)
{
	struct tx_root *site = force->site;
	CLEANUP(saved_free) struct saved saved;

	saved_init(&saved, site, site->rt->random(site->rt));
	if (!tx_root_is_dry(site) && rename_private(site, saved.name, err) < 0) {
		error_prefix(err, "cannot be set aside");
		return dir_error_path(&site->private, NULL, error_recast(err, KEEL_EROLLBACK), err);
	}
	for (size_t i = 0; i < force->unreadables.count; i++)
		TRY(tell_unreadable(force, &saved, &force->unreadables.at[i], err));
	saved.count = force->unreadables.count;
	saved_finish(&saved);
	return KEEL_OK;
}

int tx_root_force_recovery(struct tx_root *site, keel_pending_fn *report, void *context,
			   struct keel_error *err)
{
	CLEANUP(force_free)
	struct force force = { site, report, context, .names = buf_on(site->heap) };
	struct keel_stat stat;
	int rc;

	if (!tx_root_is_dry(site))
		TRY(tx_root_check_guarantee(site, err));
	rc = private_open_any_mode(site, &stat, err);
	if (rc == KEEL_ERECOVER && stat.kind != KEEL_DIRECTORY) {
		TRY(add_unreadable(&force, NULL, err));
	} else {
		TRY(rc);
		force.exposed = stat.mode & 022;
		TRY(force_all(&force, err));
	}
	if (force.unreadables.count)
		return set_private_aside(&force, err);
	if (!tx_root_is_dry(site))
		private_remove(site);
	return KEEL_OK;
}
