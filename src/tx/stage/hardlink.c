/*
 * hardlink.c - makes the links for keel_tx_link(), and those that replace a move so that a name is
 * never missing during the commit.
 */
#include "tx/stage/hardlink.h"

#include "base/entry.h"
#include "tx/stage/copy_up.h"

static int store_link(struct view *view, struct node *origin, struct node *link_node,
		      struct keel_error *err)
{
	struct store_dentry from, to;
	struct keel_stat stat;

	if (!(origin->flags & NODE_STAGED)) {
		struct change *change;

		TRY(copy_up_node(view, origin, err));
		change = view_open_change(view, origin);
		if (!change)
			return FAIL_MEMORY(err);
		change->ctime_is_ours = true;
	}
	link_node->inode = origin->inode;
	TRY(node_store_dentry(view->root, origin, &from, err));
	TRY(node_store_dentry(view->root, link_node, &to, err));
	TRY(STORE(view->root, link, from, to, err));
	/* The link was made by name, and someone may have swapped what the name held. */
	return origin->flags & NODE_STAGED ? KEEL_OK
					   : node_identify(view->root, link_node, &stat, err);
}

/* For a dry run: the refusal that store_link() would get. */
static int check_linkable(struct tx_root *root, const struct node *origin, struct keel_error *err)
{
	struct keel_stat stat;

	if (origin->flags & NODE_STAGED)
		return KEEL_OK;
	TRY(node_identify(root, origin, &stat, err));
	if (stat.flags & STAT_LOCKED)
		return FAIL(err, KEEL_EPERM, "the file to link %s", locked_reason(stat.flags));
	return KEEL_OK;
}

int hardlink_stage(struct keel_tx *tx, struct node *origin, struct dentry *dentry,
		   struct keel_error *err)
{
	struct node *link_node;

	TRY(view_stage(&tx->view, dentry, origin->kind, &link_node, err));
	link_node->flags |= NODE_HARDLINK;
	link_node->origin = origin;
	view_put(link_node, dentry);
	return tx_has_flag(tx, KEEL_TX_DRY_RUN) ? check_linkable(&tx->root, origin, err)
						: store_link(&tx->view, origin, link_node, err);
}

/* Whether the name holds one non-directory before the commit, and another after it. */
static bool is_replaced(const struct dentry *dentry)
{
	return dentry->parent->flags & NODE_ALIVE && dentry->was && dentry->now &&
	       !(dentry->was->flags & NODE_STAGED) && !dentry->was->as_dir && !dentry->now->as_dir;
}

static bool link_was_denied(int rc)
{
	return rc == KEEL_EPERM || rc == KEEL_EACCES || rc == KEEL_ELIMIT || rc == KEEL_ENOTSUP ||
	       rc == KEEL_EXDEV;
}

static int replace_move(struct keel_tx *tx, struct node *node, struct keel_error *err)
{
	struct dentry *dentry = node->at;
	struct keel_error fault;
	int rc = hardlink_stage(tx, node, dentry, &fault);

	if (rc == KEEL_OK) {
		dentry->now->flags |= NODE_ALIVE;
		node->flags &= (uint16_t)~NODE_ALIVE;
		return KEEL_OK;
	}
	if (!link_was_denied(rc)) {
		if (err)
			*err = fault;
		return rc;
	}
	dentry->now->home->was = NULL;
	view_put(node, dentry);
	return KEEL_OK;
}

int hardlink_replace_moves(struct keel_tx *tx, struct keel_error *err)
{
	const struct view *view = &tx->view;

	if (!fs_has(&tx->root.store->traits, FS_TRAIT_HARD_LINKS))
		return KEEL_OK;
	for (size_t i = 0; tx->features.exchanges && i < view->node_count; i++) {
		struct node *node = view_nth(view, i);

		if ((node->flags & (NODE_ALIVE | NODE_STAGED)) == NODE_ALIVE &&
		    node->at != node->home && (is_replaced(node->home) || is_replaced(node->at)))
			TRY(node_error_path(node, replace_move(tx, node, err), err));
	}
	return KEEL_OK;
}
