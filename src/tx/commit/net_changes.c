/*
 * net_changes.c - reduces a transaction's calls to their net effect, before planning.
 *
 * It marks the nodes of the final tree NODE_ALIVE, drops a move of one hard link onto another link
 * to the same inode, and renames out of each staged directory whatever no longer belongs in it.
 */
#include "tx/commit/overlayfs.h"
#include "tx/commit/planner.h"
#include "tx/stage/hardlink.h"

static int mark_alive(struct planner *planner, struct keel_error *err)
{
	struct node *root = planner->view->root_node;

	planner->alive_dirs.count = 0;
	root->flags |= NODE_ALIVE;
	if (!VEC_PUSH(planner->root->heap, &planner->alive_dirs, root))
		return FAIL_MEMORY(err);

	for (size_t i = 0; i < planner->alive_dirs.count; i++) {
		struct dentry *dentry = planner->alive_dirs.at[i]->as_dir->dentries;

		for (; dentry; dentry = dentry->sibling) {
			if (!dentry->now)
				continue;
			dentry->now->flags |= NODE_ALIVE;
			if (dentry->now->as_dir &&
			    !VEC_PUSH(planner->root->heap, &planner->alive_dirs, dentry->now))
				return FAIL_MEMORY(err);
		}
	}
	return KEEL_OK;
}

/* A staged file may have the number of a base inode that someone has since deleted. */
static bool same_inode(struct node *a, struct node *b)
{
	a = node_origin(a);
	b = node_origin(b);
	return !a->as_dir && a->kind == b->kind && !((a->flags ^ b->flags) & NODE_STAGED) &&
	       identity_equal(node_id(a), node_id(b));
}

/*
 * PLAN-5: a name that holds the same inode before and after is left alone. The original link stays,
 * and the incoming one goes where the original was going, which may be the same case again.
 */
static void keep_same_inode(struct dentry *dentry)
{
	while (dentry && dentry->parent->flags & NODE_ALIVE && dentry->was && dentry->now &&
	       dentry->was != dentry->now && same_inode(dentry->was, dentry->now)) {
		struct node *original = dentry->was, *incoming = dentry->now;
		struct dentry *next = original->at;

		view_put(original, dentry);
		view_put(incoming, next);
		if (!(original->flags & NODE_ALIVE))
			incoming->flags &= (uint16_t)~NODE_ALIVE;
		original->flags |= NODE_ALIVE;
		dentry = next;
	}
}

/* Whether a node inside a staged directory must not arrive in the tree along with it. */
static bool is_misplaced(const struct view *view, const struct node *node)
{
	const struct node *parent = node->home->parent;

	if (!(node->flags & NODE_STAGED) || parent == view->staging || node->home->was != node)
		return false;
	return node->flags & NODE_ALIVE ? node->at != node->home : parent->flags & NODE_ALIVE;
}

static int evict(struct view *view, struct node *node, struct keel_error *err)
{
	struct dentry *slot = view_new_slot(view);

	if (!slot)
		return FAIL_MEMORY(err);
	TRY(dir_rename(view->root, node->home->parent->as_dir->dir, node->home->name,
		       view->staging->as_dir->dir, slot->name, STORE_NOREPLACE, err));
	node_set_home(node, slot);
	return KEEL_OK;
}

int planner_net_changes(struct planner *planner, struct keel_error *err)
{
	struct view *view = planner->view;

	TRY(mark_alive(planner, err));
	if (tx_has_flag(planner->tx, KEEL_TX_DRY_RUN))
		return KEEL_OK;
	if (planner->root->store->is_overlayfs) {
		TRY(overlayfs_pin_dirs(planner->tx, err));
		TRY(mark_alive(planner, err));
	}
	for (size_t i = 0; i < view->node_count; i++)
		keep_same_inode(view_nth(view, i)->home);
	/* Before any eviction, which frees a name that must not be used again (VIEW-3). */
	TRY(hardlink_replace_moves(planner->tx, err));
	for (size_t i = 0; i < view->node_count; i++) {
		struct node *node = view_nth(view, i);

		if (is_misplaced(view, node))
			TRY(node_error_path(node, evict(view, node, err), err));
	}
	return KEEL_OK;
}
