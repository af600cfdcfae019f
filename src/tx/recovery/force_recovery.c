/*
 * force_recovery.c - forced recovery, which deals with each name in .keel separately.
 *
 * A workspace that an ordinary recovery can handle is handled in that way. One that it refuses, but
 * whose journal is valid, gets a forced rollback. Anything else cannot be interpreted and may hold
 * backups, so .keel is renamed to .keel-saved-ID with that still inside.
 */
#include "base/entry.h"
#include "tx/recovery/force_rollback.h"
#include "tx/recovery/pending_tx.h"
#include "tx/recovery/recover.h"
#include "tx/workspace/dir_walk.h"

/* A name that cannot be interpreted. */
struct unreadable {
	const char *name; /* NULL for the private directory's own name */
	struct keel_error reason;
};

struct force {
	struct tx_root *root;
	keel_pending_fn *report;
	void *context;
	bool exposed; /* other users can write to the private directory */
	struct buf names;
	VEC(struct unreadable) unreadables;
};

static void force_free(struct force *force)
{
	dircache_close_all(&force->root->dirs);
	buf_free(&force->names);
	VEC_FREE(force->root->heap, &force->unreadables);
}

static void notify(const struct force *force, const struct keel_pending *pending)
{
	if (force->report)
		force->report(force->context, pending);
}

static int add_unreadable(struct force *force, const char *name, struct keel_error *err)
{
	const struct unreadable unreadable = { name, *err };

	return VEC_PUSH(force->root->heap, &force->unreadables, unreadable) ? KEEL_OK
									    : FAIL_MEMORY(err);
}

/* A forged journal must not be able to make a file set-uid, or to give one away. */
static void distrust_records(struct tx_root *root, struct pending_tx *tx)
{
	struct keel_error warning;

	if (!tx->plan.records.count)
		return;
	tx->plan.records.count = 0;
	error_set(
		&warning, KEEL_EPERM,
		"other users can write to it, so no owner, mode or time is taken from its journal");
	dir_name_in_error(&root->private_dir, NULL, &warning);
	tx_root_warn(root, &warning);
}

static int force_roll_back(struct force *force, struct pending_tx *tx, struct keel_error *err)
{
	CLEANUP(saved_dir_free) struct saved_dir saved;

	saved_dir_init(&saved, force->root, tx->ws.id);
	TRY(pending_tx_settle_error(tx, force_rollback_run(&tx->exec, &saved, err), err));
	/* Even if empty, the directory stops an ordinary recovery, which would not name these. */
	if (!saved.renamed.count)
		saved_dir_finish(&saved);
	TRY(pending_tx_settle(force->root, tx, err));
	if (saved.renamed.count)
		saved_dir_finish(&saved);
	tx->pending.action = KEEL_ACTION_SALVAGE;
	tx->pending.differences = saved.differences.at;
	tx->pending.difference_count = saved.differences.count;
	notify(force, &tx->pending);
	return KEEL_OK;
}

static int force_one(struct force *force, struct pending_tx *tx, struct keel_error *err)
{
	int rc = pending_tx_assess(force->root, tx, err);

	if (rc == KEEL_ERECOVER && !tx->exec.entries)
		return add_unreadable(force, tx->pending.name, err);
	if (force->exposed)
		distrust_records(force->root, tx);
	if (rc == KEEL_ERECOVER)
		return force_roll_back(force, tx, err);
	TRY(rc);
	TRY(pending_tx_settle(force->root, tx, err));
	notify(force, &tx->pending);
	return KEEL_OK;
}

static int force_all(struct force *force, struct keel_error *err)
{
	struct tx_root *root = force->root;
	const char *name;

	TRY(pending_tx_list(root, &force->names, err));
	for (struct span rest = buf_span(&force->names); (name = listing_next(&rest, NULL));) {
		struct pending_tx *tx = HEAP_NEW(root->heap, struct pending_tx);
		int rc;

		if (!tx)
			return FAIL_MEMORY(err);
		tx->pending.name = name;
		rc = force_one(force, tx, err);
		pending_tx_free(root, tx);
		TRY(rc);
	}
	return KEEL_OK;
}

static int rename_private(struct tx_root *root, const char *new_name, struct keel_error *err)
{
	dircache_close_all(&root->dirs);
	TRY(dir_rename(root, &root->dir, PRIVATE_NAME, &root->dir, new_name, STORE_NOREPLACE, err));
	TRY(dir_flush(root, &root->dir, err));
	/* Makes the new name durable, before a transaction takes the old one. */
	return STORE(root, barrier, BARRIER_FORCE, err);
}

static int notify_unreadable(struct force *force, struct saved_dir *saved,
			     const struct unreadable *unreadable, struct keel_error *err)
{
	struct keel_difference *pair;
	struct keel_pending pending = { unreadable->name ? unreadable->name : PRIVATE_NAME,
					KEEL_ACTION_SET_ASIDE, .reason = &unreadable->reason,
					.difference_count = 1 };

	saved->differences.count = 0;
	TRY(saved_dir_note(saved, KEEL_DIFFERENCE_UNREADABLE, &force->root->private_dir,
			   unreadable->name, err));
	TRY(saved_dir_note(saved, KEEL_DIFFERENCE_UNREADABLE, &saved->dir, unreadable->name, err));
	pending.differences = pair = saved->differences.at;
	pair[0].saved_as = pair[1].path;
	notify(force, &pending);
	return KEEL_OK;
}

static int set_private_aside(struct force *force, struct keel_error *err)
{
	struct tx_root *root = force->root;
	CLEANUP(saved_dir_free) struct saved_dir saved;

	saved_dir_init(&saved, root, root->rt->random(root->rt));
	if (!tx_root_is_dry(root) && rename_private(root, saved.name, err) < 0) {
		error_prefix(err, "cannot be set aside");
		return dir_error_path(&root->private_dir, NULL, error_recast(err, KEEL_EROLLBACK),
				      err);
	}
	for (size_t i = 0; i < force->unreadables.count; i++)
		TRY(notify_unreadable(force, &saved, &force->unreadables.at[i], err));
	saved.count = force->unreadables.count;
	saved_dir_finish(&saved);
	return KEEL_OK;
}

int force_recovery(struct tx_root *root, keel_pending_fn *report, void *context,
		   struct keel_error *err)
{
	CLEANUP(force_free)
	struct force force = { root, report, context, .names = buf_on(root->heap) };
	struct keel_stat stat;
	int rc;

	if (!tx_root_is_dry(root))
		TRY(tx_root_check_guarantee(root, err));
	rc = private_dir_open_any_mode(root, &stat, err);
	if (rc == KEEL_ERECOVER && stat.kind != KEEL_DIRECTORY) {
		TRY(add_unreadable(&force, NULL, err));
	} else {
		TRY(rc);
		force.exposed = stat.mode & 022;
		TRY(force_all(&force, err));
	}
	if (force.unreadables.count)
		return set_private_aside(&force, err);
	if (!tx_root_is_dry(root))
		private_dir_remove(root);
	return KEEL_OK;
}
