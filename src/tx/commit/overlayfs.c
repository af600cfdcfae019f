/*
 * overlayfs.c - replaces the move or removal of a directory by that of each of its entries.
 *
 * overlayfs cannot rename a directory of a lower layer, and nothing says which those are. So when
 * any existing directory is moved or removed, its entries move one by one: to a staged copy of it,
 * if it was moved. What becomes of the emptied directory depends on what takes its name:
 *
 *	a directory	it stays, and gets that directory's entries and attributes
 *	nothing		it is NODE_EMPTIED, and a post-commit step removes it
 *	anything else	it is renamed after all, which fails for a lower one
 */
#include "tx/commit/overlayfs.h"

#include "base/entry.h"
#include "tx/stage/batch.h"
#include "tx/workspace/dir_walk.h"

static int load_entries(struct view *view, struct node *dir, struct keel_error *err)
{
	CLEANUP(buf_free) struct buf listing = buf_on(view->root->heap);
	struct dentry *dentry;
	const char *name;

	TRY(private_dir_check_nested(view->root, dir->as_dir->dir, err));
	TRY(listing_read(view->root, dir->as_dir->dir, &listing, err));
	for (struct span rest = buf_span(&listing); (name = listing_next(&rest, NULL));) {
		if (name_is_private(span_str(name)))
			return FAIL(err, KEEL_EPENDING,
				    "holds a " PRIVATE_NAME "; delete that first");
		if (dir->flags & NODE_MUST_BE_EMPTY && !view_known(view, dir, span_str(name)))
			return FAIL_CONFLICT(err);
		TRY(view_dentry(view, dir, span_str(name), &dentry, err));
	}
	return KEEL_OK;
}

/* Move every entry of `from` to the same name in `to`, or remove them if that is NULL. */
static int move_entries(struct view *view, struct node *from, struct node *to,
			struct keel_error *err)
{
	for (struct dentry *dentry = from->as_dir->dentries; dentry; dentry = dentry->sibling) {
		struct dentry *target = NULL;

		if (dentry->now && to)
			TRY(view_dentry(view, to, span_str(dentry->name), &target, err));
		view_put(dentry->now, target);
	}
	return KEEL_OK;
}

static int copy_dir_attrs(struct new_attrs *new_attrs, struct view *view, struct node *dir,
			  struct keel_error *err)
{
	struct lookup lookup;

	TRY(lookup_node(&lookup, view, dir, err));
	return new_attrs_copy(new_attrs, &lookup, true, err);
}

/* Put a staged copy of `dir`, without its entries, in its place. */
static int stage_copy(struct keel_tx *tx, struct node *dir, struct node **out,
		      struct keel_error *err)
{
	const struct keel_put put = { "", KEEL_DIRECTORY, .attrs.mask = KEEL_ATTR_MTIME };
	CLEANUP(new_attrs_free) struct new_attrs new_attrs = new_attrs_on(tx->root.heap);
	CLEANUP(batch_free) struct batch batch;
	struct dentry *dentry = dir->at;

	batch_init(&batch, tx);
	TRY(copy_dir_attrs(&new_attrs, &tx->view, dir, err));
	TRY(batch_add(&batch, dentry, &put, &new_attrs, 0, err));
	TRY(batch_create(&batch, err));
	*out = dentry->now;
	(*out)->flags |= NODE_ALIVE;
	return KEEL_OK;
}

static int move_by_entry(struct keel_tx *tx, struct node *dir, struct keel_error *err)
{
	struct node *copy = NULL;
	int rc;

	TRY(node_check_usable(dir, err));
	rc = load_entries(&tx->view, dir, err);
	if (!status_is_tolerated(rc, node_tolerance(dir)))
		TRY(rc);
	for (struct dentry *dentry = dir->as_dir->dentries; dentry; dentry = dentry->sibling)
		if (dentry->now)
			dentry->now->flags |= dir->flags & (NODE_REMOVED | NODE_PRUNED);
	if (dir->flags & NODE_ALIVE) {
		for (struct dentry *dentry = dir->as_dir->dentries; dentry;
		     dentry = dentry->sibling)
			if (dentry->now)
				dentry->now->flags |= NODE_ALIVE;
		TRY(stage_copy(tx, dir, &copy, err));
	}
	view_put(dir, NULL);
	dir->flags = (uint16_t)((dir->flags & ~NODE_ALIVE) | NODE_MOVED_BY_ENTRY);
	return move_entries(&tx->view, dir, copy, err);
}

static int reuse_dir(struct view *view, struct node *dir, struct node *successor,
		     struct keel_error *err)
{
	CLEANUP(new_attrs_free) struct new_attrs new_attrs = new_attrs_on(view->root->heap);
	struct change *change = view_open_change(view, dir);

	if (!change)
		return FAIL_MEMORY(err);
	TRY(copy_dir_attrs(&new_attrs, view, successor, err));
	TRY(attrs_merge(&change->attrs, &new_attrs.attrs, ATTR_ALL, &view->arena, err));
	view_put(dir, dir->home);
	dir->flags |= NODE_ALIVE;
	successor->flags &= (uint16_t)~NODE_ALIVE;
	return move_entries(view, successor, dir, err);
}

static int handle_emptied(struct view *view, struct node *dir, struct keel_error *err)
{
	struct node *parent = dir->home->parent, *successor = dir->home->now;

	if (!(parent->flags & (NODE_ALIVE | NODE_EMPTIED)))
		return KEEL_OK;
	if (successor)
		return successor->as_dir ? reuse_dir(view, dir, successor, err) : KEEL_OK;
	dir->flags |= NODE_EMPTIED;
	parent->flags |= NODE_HOLDS_EMPTIED;
	return KEEL_OK;
}

/* Both passes go from the top down (VIEW-4), and the first lengthens the list as it goes. */
int overlayfs_pin_dirs(struct keel_tx *tx, struct keel_error *err)
{
	struct view *view = &tx->view;

	if (!tx->root.store->is_overlayfs)
		return KEEL_OK;
	for (size_t i = 0; i < view->node_count; i++) {
		struct node *node = view_nth(view, i);

		if (node->as_dir && !(node->flags & NODE_STAGED) &&
		    (node->at != node->home || !(node->flags & NODE_ALIVE)))
			TRY(node_error_path(node, move_by_entry(tx, node, err), err));
	}
	for (size_t i = 0; i < view->node_count; i++) {
		struct node *node = view_nth(view, i);

		if (node->flags & NODE_MOVED_BY_ENTRY)
			TRY(node_error_path(node, handle_emptied(view, node, err), err));
	}
	return KEEL_OK;
}
