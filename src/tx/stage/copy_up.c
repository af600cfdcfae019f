/*
 * copy_up.c - makes overlayfs copy a hard-linked file to its upper layer before the commit.
 *
 * That copy gets a new inode number. The journal identifies entries by inode number, so the
 * number must be final before the journal is written.
 */
#include "tx/stage/copy_up.h"

#include "base/entry.h"

static int rekey_change(struct view *view, struct node *node, const struct keel_stat *stat,
			struct keel_error *err)
{
	struct change *old = view_change(view, node->inode), *change;
	struct attrs attrs = old ? old->attrs : (struct attrs){ 0 };

	if (old && old->node == node)
		old->attrs.mask = 0;
	node_set_id(node, identity_of(stat));
	change = view_open_change(view, node);
	if (!change)
		return FAIL_MEMORY(err);
	change->attrs = attrs;
	change->ctime_is_ours = true;
	return KEEL_OK;
}

/* Setting a file's time copies it up, but is for its owner alone. Linking it has done the same. */
static int force_copy_up(struct view *view, struct node *node, const struct keel_stat *stat,
			 struct store_dentry dentry, struct keel_error *err)
{
	const struct attrs attrs = { .mask = KEEL_ATTR_MTIME, .mtime = stat->mtime };
	const struct change *change = view_change(view, node->inode);
	struct tx_root *root = view->root;

	if (root->store->privileged || store_owns(root->store, stat))
		return STORE(root, set_attrs, dentry, node_id(node), &attrs, NULL, err);
	if (change && change->ctime_is_ours)
		return KEEL_OK;
	return FAIL(err, KEEL_EPERM,
		    "has several hard links, so on overlayfs only its owner can have keel "
		    "move, replace or remove it");
}

/* Copying up keeps the inode number, except that of a lower file with several links. */
int copy_up_node(struct view *view, struct node *node, struct keel_error *err)
{
	struct tx_root *root = view->root;
	struct store_dentry dentry;
	struct keel_error warning;
	struct keel_stat stat;

	if (!root->store->is_overlayfs || node->as_dir || node->flags & NODE_STAGED)
		return KEEL_OK;
	TRY(node_identify(root, node, &stat, err));
	if (stat.links < 2)
		return KEEL_OK;

	TRY(node_store_dentry(root, node, &dentry, err));
	TRY(force_copy_up(view, node, &stat, dentry, err));
	TRY(STORE(root, identify, dentry, &stat, err));
	/* JOURNAL-1: the prepare barrier makes the copy durable. */
	TRY(STORE(root, flush_entry, dentry, err));
	TRY(STORE(root, flush_dir, dentry.dir, err));
	if (stat.inode != node->inode) {
		error_set(&warning, KEEL_EFILESYSTEM,
			  "overlayfs has parted it from its other hard links, for good");
		node_name_in_error(node, &warning);
		tx_root_warn(root, &warning);
	}
	return rekey_change(view, node, &stat, err);
}
