/*
 * survey.c - working out what a saved layer must hold, beyond what was changed directly.
 *
 * A layer cannot say that something moved, nor link to a file in another layer. So it holds all
 * that is in a directory which moved, and every name of an inode that it holds at all. Those
 * names can be anywhere, and only if some are still unknown is the whole tree read.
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

int overlay_load_all(struct overlay *ov, struct keel_error *err)
{
	TRY(overlay_load(ov, ov->root, err));
	for (struct position at = { .dir = ov->root }; advance(&at);)
		if (is_directory(at.name->inode) && !at.name->inode->redirected)
			TRY(overlay_load(ov, at.name->inode, err));
	for (size_t i = 0; i < ov->slots.count; i++) {
		struct inode *inode = ov->slots.at[i].inode;

		if (inode && inode->is_shared) {
			inode->stat.links = inode->names;
			overlay_release(ov, inode);
		}
	}
	return KEEL_OK;
}

/* A directory whose image gives KEEL_EIO fails only its own list of changes, which tries again. */
static int mark_detached(struct overlay *ov, struct keel_error *err)
{
	for (struct position at = { .dir = ov->root }; advance(&at);) {
		struct inode *inode = at.name->inode;
		int rc = KEEL_OK;

		if (!at.name->placed && !at.dir->dir.detached)
			continue;
		inode->changed = true;
		if (is_directory(inode)) {
			inode->dir.detached = true;
			rc = overlay_load(ov, inode, err);
		}
		if (rc < 0 && rc != KEEL_EIO)
			return rc;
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

int overlay_survey(struct overlay *ov, struct keel_error *err)
{
	if (ov->surveyed)
		return KEEL_OK;
	TRY(overlay_load(ov, ov->root, err));
	TRY(mark_detached(ov, err));
	if (lacks_names(ov))
		TRY(overlay_load_all(ov, err));
	mark_ancestors(ov);
	ov->surveyed = true;
	return KEEL_OK;
}
