/*
 * set_attrs.c - walks an operand's tree as it is on the disk, and calls keel_tx_set_attrs() for
 * each entry. No symlink below the operand is followed.
 */
#include "jobs/edit/set_attrs.h"

#include <fcntl.h>
#include <string.h>

#include "base/entry.h"
#include "base/text.h"
#include "linux/sys/inode.h"
#include "tree/walk.h"

#define ENTRIES_PER_TICK 1024

struct setting {
	struct edit *edit;
	choose_attrs_fn *choose;
	const char *name; /* of the operand, in the report */
	const char *top; /* the operand's path in the transaction */
	struct buf path; /* the current entry's */
	struct tree *tree;
	struct walk walk;
};

static void setting_free(struct setting *setting)
{
	walk_free(&setting->walk);
	tree_drop(&setting->tree);
	buf_free(&setting->path);
}

int set_attrs_find(const struct edit *edit, const char *arg, struct operand *out,
		   struct keel_error *err)
{
	bool has_slash = path_ends_in_slash(arg);

	TRY(edit_find(edit, arg, has_slash || !edit_has(edit, KEEL_EDIT_NO_FOLLOW), out, err));
	if (has_slash && out->at.stat.kind && out->at.stat.kind != KEEL_DIRECTORY)
		return location_suggest_image(
			&out->location, FAIL_OPERAND(out, err, KEEL_ENOTDIR, "not a directory"),
			err);
	return KEEL_OK;
}

/* Whether the directory that holds the entry can be the root of a transaction that changes it. */
static bool parent_can_be_root(const struct resolved *at)
{
	char parent[PATH_MAX + 1];
	struct mount_identity mount;
	struct keel_stat stat;

	text_format(parent, sizeof(parent), "/%.*s", (int)at->parent_bytes, at->path);
	return may_write_in(AT_FDCWD, parent) &&
	       inode_stat(AT_FDCWD, parent, true, &stat, &mount, NULL) == KEEL_OK &&
	       mount_equal(mount, at->mount);
}

/*
 * A transaction needs full access to its root, before and after. So a directory is its own root
 * only where its parent cannot be, as for a home directory or a mount point.
 */
int set_attrs_declare(struct edit *edit, const char *arg, struct keel_error *err)
{
	struct operand operand;
	const struct resolved *at = &operand.at;

	TRY(set_attrs_find(edit, arg, &operand, err));
	if (!at->stat.kind)
		return edit_declare_if_pending(edit, &operand, err);
	if (at->stat.kind == KEEL_DIRECTORY && !parent_can_be_root(at))
		return edit_declare(edit, &operand, strlen(at->path), err);
	return edit_declare(edit, &operand, at->parent_bytes, err);
}

/* `below` is the entry's path from the operand, and `stat` is as on the disk. */
static int set_one(struct setting *setting, const char *below, struct keel_stat stat,
		   struct keel_error *err)
{
	struct edit *edit = setting->edit;
	struct keel_change change = { below, KEEL_CHANGE_ATTRS, stat.kind,
				      .size_bytes = stat.size_bytes };
	struct keel_attrs attrs;
	const char *path;

	buf_reset(&setting->path);
	buf_put(&setting->path, span_str(setting->top));
	buf_put(&setting->path, span_of("/", *setting->top && *below));
	buf_put(&setting->path, span_str(below));
	path = buf_str(&setting->path);
	if (!path)
		return FAIL_MEMORY(err);

	/* It may have been changed already, through another operand or another of its names. */
	if (edit->count > 1 || (stat.kind != KEEL_DIRECTORY && stat.links > 1))
		TRY(keel_tx_stat(edit_tx(edit), path, &stat, err));
	attrs = setting->choose(edit, &stat);
	if (attrs.mask)
		TRY(keel_tx_set_attrs(edit_tx(edit), path, &attrs, &change.attrs, err));
	if (!change.attrs) {
		edit->result.unchanged++;
		return KEEL_OK;
	}
	edit->result.attrs_changed++;
	edit_record(edit, span_str(setting->name), change);
	return KEEL_OK;
}

static int tick(const struct edit *edit, struct keel_error *err)
{
	const struct keel_progress progress = {
		KEEL_PHASE_SCAN, .done = edit->result.attrs_changed + edit->result.unchanged
	};

	return progress.done % ENTRIES_PER_TICK ? KEEL_OK
						: job_tx_tick(&edit->job_tx, &progress, err);
}

static int next_entry(struct walk *walk, const struct operand *operand, struct keel_error *err)
{
	int rc = walk_next(walk, err);

	/* chmod(1) would open the directory up first, but here nothing changes until the commit. */
	if (rc == KEEL_EACCES)
		error_append(err, "; a directory must be readable and searchable beforehand");
	return location_error_path(&operand->location, rc, err);
}

static int set_tree(struct setting *setting, const struct operand *operand, struct keel_error *err)
{
	struct edit *edit = setting->edit;
	const struct keel_sync_options *options = &edit->job_tx.options;
	struct walk *walk = &setting->walk;

	TRY(image_set_open_tree(&edit->image_set, &operand->location, true, &setting->tree, err));
	*walk = walk_on(setting->tree, 0,
			(struct walk_limits){ options->max_entries, options->max_depth });
	for (;;) {
		TRY(next_entry(walk, operand, err));
		if (!walk->entry)
			return KEEL_OK;
		if (name_is_private(span_str(walk->entry->name))) {
			walk_skip(walk);
			continue;
		}
		TRY(edit_error_path(edit, set_one(setting, walk->path, walk->entry->stat, err),
				    err));
		TRY(tick(edit, err));
	}
}

int set_attrs_stage(struct edit *edit, const struct operand *operand, bool recursive,
		    choose_attrs_fn *choose, struct keel_error *err)
{
	CLEANUP(setting_free) struct setting setting = { edit, choose, .path = buf_on(HOST_HEAP) };

	if (!operand->at.stat.kind)
		return operand_fail_missing(operand, err);
	TRY(edit_path(edit, operand->at.path, &setting.top, err));
	setting.name = edit_report_name(edit, operand);
	if (recursive && operand->at.stat.kind == KEEL_DIRECTORY)
		return set_tree(&setting, operand, err);
	return edit_error_path(edit, set_one(&setting, "", operand->at.stat, err), err);
}
