/*
 * namei.c - keel_tx_rename(), _remove(), _remove_all(), _prune() and _link().
 *
 * They edit the view, and never walk the tree that they move or remove. Only a link puts anything
 * in the workspace before the commit.
 */
#include "base/entry.h"
#include "tx/stage/dos_names.h"
#include "tx/stage/hardlink.h"
#include "tx/stage/quota_crypt.h"
#include "tx/workspace/dir_walk.h"

/* A node other than the root that can be moved, removed or linked. */
static int find_movable(struct view *view, const char *path, struct node **out,
			struct keel_error *err)
{
	struct dentry *dentry;

	TRY(view_resolve(view, path, &dentry, err));
	*out = dentry->now;
	return *out ? node_check_usable(*out, err) : FAIL_PLAIN(err, KEEL_ENOENT);
}

static int find_vacant(struct view *view, const char *path, struct dentry **out,
		       struct keel_error *err)
{
	TRY(view_resolve(view, path, out, err));
	return (*out)->now ? FAIL_PLAIN(err, KEEL_EEXIST) : KEEL_OK;
}

/* As find_vacant(), but `path` may also be the name of `node` in another case (DOS-1). */
static int find_new_name(struct view *view, struct node *node, const char *path,
			 struct dentry **out, struct keel_error *err)
{
	struct dentry *old = node->at;
	struct node *parent;
	struct span name;
	int rc;

	TRY(view_parent(view, path, &parent, &name, err));
	TRY(fs_check_name(&view->root->store->traits, name, err));
	if (parent != old->parent || span_is(name, old->name) || !view_has_dos_names(view))
		return find_vacant(view, path, out, err);
	view_put(node, NULL);
	rc = find_vacant(view, path, out, err);
	view_put(node, old);
	return rc;
}

static int move(struct keel_tx *tx, const char *from, const char *to, struct keel_error *err)
{
	struct dentry *dentry;
	struct node *node;

	TRY(error_at(err, find_movable(&tx->view, from, &node, err), from));
	TRY(find_new_name(&tx->view, node, to, &dentry, err));
	for (const struct dentry *above = dentry; above; above = above->parent->at)
		if (above->parent == node)
			return FAIL(err, KEEL_EINVAL, "a directory cannot be moved into itself");
	TRY(tx_begin_change(tx, err));
	TRY(quota_crypt_check_arrival(&tx->view, node, dentry->parent, false, err));
	view_put(node, dentry);
	return KEEL_OK;
}

int keel_tx_rename(struct keel_tx *tx, const char *from, const char *to, struct keel_error *err)
{
	TRY(tx_enter(tx, err));
	return tx_leave(tx, move(tx, from, to, err), to, err);
}

static int check_empty(struct view *view, struct node *dir, struct keel_error *err)
{
	CLEANUP(buf_free) struct buf listing = buf_on(view->root->heap);
	struct span rest;
	const char *name;

	for (const struct dentry *dentry = dir->as_dir->dentries; dentry; dentry = dentry->sibling)
		if (dentry->now)
			return FAIL_PLAIN(err, KEEL_ENOTEMPTY);
	if (dir->flags & NODE_STAGED)
		return KEEL_OK;
	TRY(listing_read(view->root, dir->as_dir->dir, &listing, err));
	for (rest = buf_span(&listing); (name = listing_next(&rest, NULL));)
		if (!view_known(view, dir, span_str(name)))
			return FAIL_PLAIN(err, KEEL_ENOTEMPTY);
	return KEEL_OK;
}

/* `flags` may have NODE_MUST_BE_EMPTY and NODE_PRUNED. */
static int remove_node(struct keel_tx *tx, const char *path, uint16_t flags, struct keel_error *err)
{
	struct node *node;

	TRY(find_movable(&tx->view, path, &node, err));
	if (node->as_dir && flags & NODE_MUST_BE_EMPTY)
		TRY(check_empty(&tx->view, node, err));
	TRY(tx_begin_change(tx, err));
	node->flags |= flags | NODE_REMOVED;
	view_put(node, NULL);
	return KEEL_OK;
}

int keel_tx_remove(struct keel_tx *tx, const char *path, struct keel_error *err)
{
	TRY(tx_enter(tx, err));
	return tx_leave(tx, remove_node(tx, path, NODE_MUST_BE_EMPTY, err), path, err);
}

int keel_tx_remove_all(struct keel_tx *tx, const char *path, struct keel_error *err)
{
	TRY(tx_enter(tx, err));
	return tx_leave(tx, remove_node(tx, path, 0, err), path, err);
}

static int prune(struct keel_tx *tx, const char *path, uint16_t flags, struct keel_error *err)
{
	int rc;

	TRY(tx_enter(tx, err));
	rc = remove_node(tx, path, flags | NODE_PRUNED, err);
	return tx_leave(tx, rc == KEEL_ENOENT && !tx->spoiled.code ? KEEL_OK : rc, path, err);
}

int keel_tx_prune(struct keel_tx *tx, const char *path, struct keel_error *err)
{
	return prune(tx, path, 0, err);
}

int tx_prune_one(struct keel_tx *tx, const char *path, struct keel_error *err)
{
	return prune(tx, path, NODE_MUST_BE_EMPTY, err);
}

static int link_node(struct keel_tx *tx, const char *existing, const char *path,
		     struct keel_error *err)
{
	struct dentry *dentry;
	struct node *node;

	TRY(error_at(err, find_movable(&tx->view, existing, &node, err), existing));
	if (node->as_dir)
		return error_at(err, FAIL_PLAIN(err, KEEL_EISDIR), existing);
	TRY(fs_check_hard_link(&tx->root.store->traits, err));
	TRY(find_vacant(&tx->view, path, &dentry, err));
	TRY(tx_begin_change(tx, err));
	TRY(quota_crypt_check_arrival(&tx->view, node, dentry->parent, true, err));
	return tx_spoil(tx, hardlink_stage(tx, node_origin(node), dentry, err), path, err);
}

int keel_tx_link(struct keel_tx *tx, const char *existing, const char *path, struct keel_error *err)
{
	TRY(tx_enter(tx, err));
	return tx_leave(tx, link_node(tx, existing, path, err), path, err);
}
