/*
 * lookup.c - calls the store's stat() or get_xattrs(), and applies the transaction's pending mode,
 * owner, time and xattrs to the result.
 */
#include "tx/stage/lookup.h"

#include "base/acl.h"
#include "tx/stage/dos_names.h"

/* The attributes that the transaction has given it and the store has not yet, or NULL. */
static const struct attrs *pending_attrs(const struct lookup *lookup)
{
	const struct change *change;

	if (lookup->node && lookup->node->flags & NODE_STAGED)
		return lookup->node->pending;
	if (lookup->stat.flags & KEEL_STAT_MOUNT)
		return NULL;
	change = view_change(lookup->view, lookup->stat.inode);
	return change ? &change->attrs : NULL;
}

static int describe(struct lookup *lookup, struct keel_error *err)
{
	struct tx_root *root = lookup->view->root;
	struct keel_stat *stat = &lookup->stat;
	const struct attrs *pending;

	if (lookup->stored)
		TRY(STORE(root, stat, lookup->dentry, stat, err));
	else
		*stat = (struct keel_stat){ .kind = lookup->node->kind,
					    .uid = root->store->uid,
					    .gid = root->store->gid,
					    .links = 1 };

	pending = pending_attrs(lookup);
	if (!pending)
		return KEEL_OK;
	if (pending->mask & KEEL_ATTR_MODE)
		stat->mode = pending->mode;
	if (pending->mask & KEEL_ATTR_UID)
		stat->uid = pending->uid;
	if (pending->mask & KEEL_ATTR_GID)
		stat->gid = pending->gid;
	if (pending->mask & KEEL_ATTR_MTIME)
		stat->mtime = pending->mtime;
	if (pending->mask & KEEL_ATTR_XATTRS)
		stat->flags &= ~(uint32_t)KEEL_STAT_NO_XATTRS;
	return KEEL_OK;
}

int lookup_node(struct lookup *out, struct view *view, struct node *node, struct keel_error *err)
{
	out->view = view;
	out->node = node_origin(node);
	out->stored = out->node->inode != 0;
	if (out->stored)
		TRY(node_store_dentry(view->root, out->node, &out->dentry, err));
	return describe(out, err);
}

/* Point `out` at a name that the view has no dentry for, and so has not changed. */
static int point_at_store(struct lookup *out, struct view *view, struct node *parent,
			  struct span name, struct keel_error *err)
{
	if (parent->flags & NODE_STAGED)
		return FAIL_PLAIN(err, KEEL_ENOENT);
	out->view = view;
	out->node = NULL;
	out->stored = true;
	out->dentry = (struct store_dentry){ 0 };
	mem_copy(out->name, name.ptr, name.len);
	out->name[name.len] = 0;
	return dir_store_dentry(view->root, parent->as_dir->dir, out->name, &out->dentry, err);
}

int lookup_name(struct lookup *out, struct view *view, struct node *parent, struct span name,
		struct keel_error *err)
{
	struct dentry *dentry;
	bool may_exist;

	TRY(dos_names_find(view, parent, &name, &may_exist, err));
	if (!may_exist)
		return FAIL_PLAIN(err, KEEL_ENOENT);
	dentry = view_known(view, parent, name);
	if (dentry)
		return dentry->now ? lookup_node(out, view, dentry->now, err)
				   : FAIL_PLAIN(err, KEEL_ENOENT);
	TRY(point_at_store(out, view, parent, name, err));
	return describe(out, err);
}

int lookup_path(struct lookup *out, struct view *view, const char *path, struct keel_error *err)
{
	struct node *parent;
	struct span name;

	TRY(view_parent(view, path, &parent, &name, err));
	return name.len ? lookup_name(out, view, parent, name, err)
			: lookup_node(out, view, parent, err);
}

int lookup_check_readable(const struct lookup *lookup, uint32_t kind, struct keel_error *err)
{
	if (lookup->stat.kind == KEEL_DIRECTORY && kind == KEEL_FILE)
		return FAIL_PLAIN(err, KEEL_EISDIR);
	if (lookup->stat.kind != kind)
		return FAIL(err, KEEL_EFILETYPE, "is a %s, not a %s",
			    keel_kind_name(lookup->stat.kind), keel_kind_name(kind));
	if (lookup->node)
		TRY(node_check_usable(lookup->node, err));
	return lookup->stored ? KEEL_OK : FAIL(err, KEEL_ENOTSUP, "a dry run keeps no contents");
}

int lookup_xattrs(const struct lookup *lookup, struct buf *out, struct keel_error *err)
{
	const struct attrs *pending = pending_attrs(lookup);

	if (pending && pending->mask & KEEL_ATTR_XATTRS)
		buf_put(out, pending->xattrs);
	else if (lookup->stored && !(lookup->stat.flags & KEEL_STAT_NO_XATTRS))
		TRY(STORE(lookup->view->root, get_xattrs, lookup->dentry, out, err));
	if (out->failed)
		return FAIL_MEMORY(err);
	acl_chmod(out, lookup->stat.mode);
	return KEEL_OK;
}

int lookup_path_xattrs(struct view *view, const char *path, struct buf *out, struct keel_error *err)
{
	struct lookup lookup;
	struct node *parent;
	struct span name;

	TRY(view_parent(view, path, &parent, &name, err));
	/* While no inode has a pending change, the store's answer is right, and needs no stat. */
	if (name.len && !view->changes.count && !view_has_dos_names(view) &&
	    !view_known(view, parent, name)) {
		TRY(point_at_store(&lookup, view, parent, name, err));
		return STORE(view->root, get_xattrs, lookup.dentry, out, err);
	}
	TRY(lookup_path(&lookup, view, path, err));
	return lookup_xattrs(&lookup, out, err);
}
