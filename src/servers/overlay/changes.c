/*
 * changes.c - marks the inodes that a saved layer must hold, beyond those that were changed
 * directly.
 *
 * A layer cannot record a move, nor a hard link to a file in another layer. So it holds everything
 * under a directory that moved, and every name of any inode that it holds. Those names can be
 * anywhere; the whole tree is read only if some are still unknown.
 */
#include "servers/overlay/state.h"

/* Where a walk is: at `name` in `dir`. It enters only directories that are loaded. */
struct position {
	struct inode *dir;
	struct name *name;
};

static bool advance(struct position *at)
{
	uint64_t cursor = at->name ? at->name->cursor : 0;

	if (at->name && is_directory(at->name->inode) && at->name->inode->dir.loaded) {
		at->dir = at->name->inode;
		cursor = 0;
	}
	while (!(at->name = overlay_name_after(at->dir->dir.present, cursor))) {
		if (!at->dir->dir.parent)
			return false;
		cursor = at->dir->dir.name->cursor;
		at->dir = at->dir->dir.parent;
	}
	return true;
}

/*
 * A directory that cannot be read must not prevent saving the changes in all the others. So it
 * counts as changed, and the failure comes again when its own changes are listed. After
 * KEEL_ESERVER, which says that time is up, no layer may be called again.
 */
static int load_or_mark(struct overlay *ov, struct inode *dir, struct keel_error *err)
{
	int rc = overlay_load(ov, dir, err);

	if (rc == KEEL_OK || rc == KEEL_ESERVER || rc == KEEL_ENOMEM)
		return rc;
	dir->changed = true;
	return KEEL_OK;
}

typedef int load_fn(struct overlay *ov, struct inode *dir, struct keel_error *err);

/* Link counts are corrected only if every name has been seen. */
static int load_all_with(struct overlay *ov, load_fn *load, struct keel_error *err)
{
	bool complete = true;

	TRY(overlay_load(ov, ov->root, err));
	for (struct position at = { .dir = ov->root }; advance(&at);) {
		struct inode *inode = at.name->inode;

		if (is_directory(inode) && !inode->redirected) {
			TRY(load(ov, inode, err));
			complete &= inode->dir.loaded;
		}
	}
	for (size_t i = 0; complete && i < ov->slots.count; i++) {
		struct inode *inode = ov->slots.at[i].inode;

		if (inode && inode->is_shared) {
			inode->stat.links = inode->names;
			overlay_release(ov, inode);
		}
	}
	return KEEL_OK;
}

int overlay_load_all(struct overlay *ov, struct keel_error *err)
{
	return load_all_with(ov, overlay_load, err);
}

static int mark_detached(struct overlay *ov, struct keel_error *err)
{
	for (struct position at = { .dir = ov->root }; advance(&at);) {
		struct inode *inode = at.name->inode;

		if (!at.name->replaced && !at.dir->dir.detached)
			continue;
		inode->changed = true;
		if (is_directory(inode)) {
			inode->dir.detached = true;
			TRY(load_or_mark(ov, inode, err));
		}
	}
	return KEEL_OK;
}

static bool lacks_names(const struct overlay *ov)
{
	for (size_t i = 0; i < ov->slots.count; i++) {
		const struct inode *inode = ov->slots.at[i].inode;

		if (inode && inode->changed && inode->is_shared && inode->names < inode->stat.links)
			return true;
	}
	return false;
}

/* A climb can stop at a directory that is marked: the walk has been there, and climbed on. */
static void mark_ancestors(struct overlay *ov)
{
	for (struct position at = { .dir = ov->root }; advance(&at);)
		if (at.name->inode->changed)
			for (struct inode *dir = at.dir; dir && !dir->changed;
			     dir = dir->dir.parent)
				dir->changed = true;
}

int overlay_mark_changes(struct overlay *ov, struct keel_error *err)
{
	if (ov->changes_marked)
		return KEEL_OK;
	TRY(overlay_load(ov, ov->root, err));
	TRY(mark_detached(ov, err));
	if (lacks_names(ov))
		TRY(load_all_with(ov, load_or_mark, err));
	mark_ancestors(ov);
	ov->changes_marked = true;
	return KEEL_OK;
}
