/*
 * remove.c - keel_remove(), which is rm. It walks each operand to check that everything in it can
 * be deleted, marks the operand's path, and then stages the removal of the marked paths.
 *
 * A full image may have no room for a transaction. The entries are then erased directly, with
 * imagestore_erase(). So that the same refusals apply in that case, they are all made here, before
 * anything is staged, and not left to the engine.
 */
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "base/entry.h"
#include "base/text.h"
#include "imagestore/imagestore.h"
#include "jobs/edit/edit.h"
#include "linux/sys/inode.h"
#include "tree/walk.h"
#include "tx/stage/tx.h"

#define ENTRIES_PER_TICK 1024
#define MAX_ATTEMPTS 8

struct removal {
	struct edit *edit;
	struct operand operand;
	const char *name; /* of `operand`, in the report */
	struct tree *tree;
	struct walk walk;
	struct buf path; /* the walk's, from "/" and starting with it */
};

static void removal_free(struct removal *removal)
{
	walk_free(&removal->walk);
	tree_drop(&removal->tree);
	buf_free(&removal->path);
}

static int find(const struct edit *edit, const char *arg, struct operand *operand,
		struct keel_error *err)
{
	int rc = edit_find(edit, arg, false, operand, err);

	if ((rc != KEEL_ENOTDIR && rc != KEEL_ENOENT) || !edit_has(edit, KEEL_EDIT_MISSING_OK))
		return rc;
	operand->at.stat.kind = 0;
	return KEEL_OK;
}

static int declare(struct edit *edit, const char *arg, struct keel_error *err)
{
	struct operand operand;
	int rc;

	TRY(find(edit, arg, &operand, err));
	if (!operand.at.stat.kind)
		return edit_declare_if_pending(edit, &operand, err);
	TRY(operand_check_detachable(&operand, "remove", err));
	rc = edit_declare(edit, &operand, operand.at.parent_bytes, err);
	return rc == KEEL_ENOENT ? KEEL_OK : rc; /* its directory has vanished just now */
}

static bool is_below_mark(const struct edit *edit, const char *path)
{
	for (const char *slash = path; (slash = strchr(slash, '/')); slash++)
		if (edit_is_marked(edit, span_of(path, (size_t)(slash - path))))
			return true;
	return false;
}

/*
 * In an image, refuse a pending transaction above the operand, or a locked parent. On the host the
 * engine always runs, and checks this itself.
 */
static int check_above(const struct edit *edit, const struct operand *operand,
		       struct keel_error *err)
{
	struct image *image = edit->job_tx.target.image;
	struct keel_stat parent;
	char dir[PATH_MAX];

	if (!image)
		return KEEL_OK;
	for (const char *slash = operand->at.path; (slash = strchr(slash, '/')); slash++) {
		text_format(dir, sizeof(dir), "%.*s", (int)(slash - operand->at.path),
			    operand->at.path);
		TRY(error_at(err, image_check_not_pending(image, span_str(dir), err), dir));
	}
	text_format(dir, sizeof(dir), "%.*s", (int)operand->at.parent_bytes, operand->at.path);
	TRY(keel_tx_stat(edit_tx(edit), dir, &parent, err));
	return parent.flags & STAT_LOCKED ? error_at(err, FAIL_LOCKED(err, parent.flags), dir)
					  : KEEL_OK;
}

/* Someone else has removed, replaced or moved a directory of the host while we walked to it. */
static bool changed_during_walk(int rc)
{
	return status_is_gone(rc) || rc == KEEL_ECONFLICT || rc == KEEL_ECORRUPT;
}

/*
 * The engine changes the mode of a directory that we own in order to empty it. In another user's
 * directory it would leave behind whatever it may not delete, so refuse that here.
 */
static int check_deletable(struct removal *removal, const char *path, struct keel_error *err)
{
	bool on_host = !removal->edit->job_tx.target.image;
	const struct store *store = edit_tx(removal->edit)->root.store;
	bool ours = store_owns(store, &removal->walk.entry->stat);
	const struct tree_entry *entries;
	size_t count;
	int rc = walk_peek(&removal->walk, &entries, &count, err);

	if (on_host && ((rc == KEEL_EACCES && ours) || changed_during_walk(rc))) {
		walk_skip(&removal->walk);
		return KEEL_OK;
	}
	TRY(rc);
	if (!on_host || ours)
		return KEEL_OK;
	if (count && !may_write_in(AT_FDCWD, path) && errno == EACCES)
		return fail_errno(err, errno, "its entries cannot be removed");
	if (!(removal->walk.entry->stat.mode & MODE_STICKY) || store->privileged)
		return KEEL_OK;
	for (size_t i = 0; i < count; i++)
		if (!store_owns(store, &entries[i].stat))
			return FAIL(err, KEEL_EPERM,
				    "is sticky, and %s in it belongs to another user",
				    entries[i].name);
	return KEEL_OK;
}

static int check_entry(struct removal *removal, const char *path, struct keel_error *err)
{
	const struct tree_entry *entry = removal->walk.entry;
	struct image *image = removal->edit->job_tx.target.image;

	if (entry->stat.flags & STAT_LOCKED)
		return FAIL_LOCKED(err, entry->stat.flags);
	if (entry->stat.flags & KEEL_STAT_MOUNT)
		return FAIL(err, KEEL_EXDEV,
			    "is a mount point or subvolume, which keel never removes");
	if (image && name_is_private(span_str(entry->name)))
		TRY(image_check_not_pending(
			image, span_of(path, (size_t)(strrchr(path, '/') - path)), err));
	return entry->stat.kind == KEEL_DIRECTORY ? check_deletable(removal, path, err) : KEEL_OK;
}

static int plan_entry(struct removal *removal, struct keel_error *err)
{
	struct edit *edit = removal->edit;
	struct walk *walk = &removal->walk;
	const char *path;
	int rc;

	buf_reset(&removal->path);
	buf_u8(&removal->path, '/');
	buf_put(&removal->path, span_str(removal->operand.at.path));
	buf_put(&removal->path, span_of("/", walk->depth > 0));
	buf_put(&removal->path, span_str(walk->path));
	path = buf_str(&removal->path);
	if (!path)
		return FAIL_MEMORY(err);
	if (edit_is_marked(edit, span_str(path + 1))) {
		walk_skip(walk);
		return KEEL_OK;
	}
	if (walk->depth && !edit_has(edit, KEEL_EDIT_RECURSIVE))
		return FAIL_REASON(err, KEEL_ENOTEMPTY, KEEL_REASON_REMOVE_NOT_EMPTY,
				   "directory not empty");
	rc = error_at(err, check_entry(removal, path, err), walk->path);
	if (!job_tx_is_dry_denial(&edit->job_tx, rc))
		TRY(rc);
	TRY(edit_defer_denial(edit, location_error_path(&removal->operand.location, rc, err), err));

	edit->result.deleted++;
	edit_record(edit, span_str(removal->name),
		    (struct keel_change){ walk->path, KEEL_CHANGE_DELETE, walk->entry->stat.kind,
					  .size_bytes = walk->entry->stat.size_bytes });
	return KEEL_OK;
}

static int tick(const struct edit *edit, struct keel_error *err)
{
	const struct keel_progress progress = { KEEL_PHASE_SCAN, .done = edit->result.deleted };

	return progress.done % ENTRIES_PER_TICK ? KEEL_OK
						: job_tx_tick(&edit->job_tx, &progress, err);
}

static int plan_tree(struct removal *removal, struct keel_error *err)
{
	const struct keel_sync_options *options = &removal->edit->job_tx.options;

	removal->name = edit_report_name(removal->edit, &removal->operand);
	removal->walk = walk_on(removal->tree, 0,
				(struct walk_limits){ options->max_entries, options->max_depth });
	for (;;) {
		TRY(walk_next(&removal->walk, err));
		if (!removal->walk.entry)
			return KEEL_OK;
		TRY(plan_entry(removal, err));
		TRY(tick(removal->edit, err));
	}
}

/* It was missing when the root was chosen, so the root does not hold it. */
static bool is_outside_root(const struct edit *edit, const struct operand *operand)
{
	return !edit->has_root || !path_is_within(operand->at.path, edit->root);
}

static int check(struct edit *edit, const char *arg, struct keel_error *err)
{
	CLEANUP(removal_free) struct removal removal = { edit, .path = buf_on(HOST_HEAP) };
	struct operand *operand = &removal.operand;
	const char *path = operand->at.path;
	int rc;

	TRY(find(edit, arg, operand, err));
	if (!operand->at.stat.kind || is_outside_root(edit, operand) ||
	    edit_is_marked(edit, span_str(path)) || is_below_mark(edit, path))
		return edit_has(edit, KEEL_EDIT_MISSING_OK)
			       ? KEEL_OK
			       : FAIL_OPERAND(operand, err, KEEL_ENOENT, "%s",
					      keel_status_text(KEEL_ENOENT));
	TRY(operand_check_detachable(operand, "remove", err));
	if (operand->at.stat.kind == KEEL_DIRECTORY &&
	    !edit_has(edit, KEEL_EDIT_RECURSIVE | KEEL_EDIT_EMPTY_DIRECTORIES))
		return error_reason(err, FAIL_OPERAND(operand, err, KEEL_EISDIR, "is a directory"),
				    KEEL_REASON_REMOVE_DIRECTORY);

	TRY(edit_error_path(edit, check_above(edit, operand, err), err));
	rc = image_set_open_tree(&edit->image_set, &operand->location, false, &removal.tree, err);
	if (rc == KEEL_OK)
		rc = location_error_path(&operand->location, plan_tree(&removal, err), err);
	if (rc == KEEL_ENOENT && !removal.walk.entry)
		return KEEL_OK; /* it has vanished just now */
	TRY(rc);
	return edit_mark(edit, path, err);
}

/* An entry that vanishes needs no removal, and one that takes its name afterwards stays. */
static int remove_path(const struct edit *edit, const char *path, struct keel_error *err)
{
	return edit_has(edit, KEEL_EDIT_RECURSIVE) ? keel_tx_prune(edit_tx(edit), path, err)
						   : tx_prune_one(edit_tx(edit), path, err);
}

static int stage(struct edit *edit, struct keel_error *err)
{
	for (size_t i = 0; i < edit->marked.count; i++) {
		const char *path;

		TRY(edit_path(edit, edit->marked.at[i], &path, err));
		TRY(edit_error_path(edit, remove_path(edit, path, err), err));
	}
	return KEEL_OK;
}

/* The transaction has failed, and is kept only for its store and its lock. */
static int erase(struct edit *edit, struct keel_error *err)
{
	const struct keel_tx_options options = job_tx_options(&edit->job_tx);
	struct keel_tx *tx = edit_tx(edit);
	size_t count = 0;

	/* With no room for its workspace, the transaction failed before it gave this warning. */
	if (tx->spoiled.code == KEEL_ENOSPC)
		tx_root_warn_of_guarantee(&tx->root);
	tx_discard(tx);
	for (size_t i = 0; i < edit->marked.count; i++)
		if (!is_below_mark(edit, edit->marked.at[i]))
			edit->marked.at[count++] = edit->marked.at[i];
	return location_root_error_path(
		&edit->job_tx.dest,
		imagestore_erase(tx->root.store, edit->marked.at, count, &options, err), err);
}

int keel_remove(const char *const *locations, size_t count, const struct keel_edit_options *options,
		struct keel_sync_result *result, struct keel_error *err)
{
	static const struct edit_ops ops = {
		.across_filesystems = KEEL_REASON_REMOVE_ACROSS_FILESYSTEMS,
		.declare = declare,
		.check = check,
		.stage = stage,
		.on_full_image = erase,
	};
	const struct edit_request request = { &ops, locations, count, NULL, options, NULL };
	int attempts = options && options->flags & KEEL_EDIT_MISSING_OK ? MAX_ATTEMPTS : 1, rc;

	/* A directory on the way may have vanished, which makes the entries in it missing. */
	do
		rc = edit_run(request, result, err);
	while ((rc == KEEL_ECONFLICT || rc == KEEL_ENOENT) && --attempts);
	return rc;
}
