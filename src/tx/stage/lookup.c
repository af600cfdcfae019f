/* lookup.c - read-your-writes, for an entry's attributes. */
#include "tx/stage/lookup.h"

#include "base/acl.h"

/* The attributes that the transaction has given it and the store has not yet, or NULL. */
static const struct attrs *attrs_due(const struct subject *subject)
{
	const struct change *change;

	if (subject->node && subject->node->flags & NODE_STAGED)
		return subject->node->due;
	if (subject->stat.flags & KEEL_STAT_MOUNT)
		return NULL;
	change = view_change(subject->view, subject->stat.inode);
	return change ? &change->attrs : NULL;
}

static int describe(struct subject *subject, struct keel_error *err)
{
	struct tx_root *site = subject->view->site;
	struct keel_stat *stat = &subject->stat;
	const struct attrs *due;

	if (subject->stored)
		TRY(STORE(site, stat, subject->dentry, stat, err));
	else
		*stat = (struct keel_stat){ .kind = subject->node->kind,
					    .uid = site->store->uid,
					    .gid = site->store->gid,
					    .links = 1 };

	due = attrs_due(subject);
	if (!due)
		return KEEL_OK;
	if (due->mask & KEEL_ATTR_MODE)
		stat->mode = due->mode;
	if (due->mask & KEEL_ATTR_UID)
		stat->uid = due->uid;
	if (due->mask & KEEL_ATTR_GID)
		stat->gid = due->gid;
	if (due->mask & KEEL_ATTR_MTIME)
		stat->mtime = due->mtime;
	if (due->mask & KEEL_ATTR_XATTRS)
		stat->flags &= ~(uint32_t)KEEL_STAT_NO_XATTRS;
	return KEEL_OK;
}

int subject_of_node(struct subject *out, struct view *view, struct node *node,
		    struct keel_error *err)
{
	out->view = view;
	out->node = node_origin(node);
	out->stored = out->node->inode != 0;
	if (out->stored)
		TRY(node_place(view->site, out->node, &out->dentry, err));
	return describe(out, err);
}

/* Whatever the store has under a name that the view has no place for. */
static int place_on_store(struct subject *out, struct view *view, struct node *parent,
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
	return dir_place(view->site, parent->folder->dir, out->name, &out->dentry, err);
}

int subject_in(struct subject *out, struct view *view, struct node *parent, struct span name,
	       struct keel_error *err)
{
	struct dentry *dentry = view_known(view, parent, name);

	if (dentry)
		return dentry->now ? subject_of_node(out, view, dentry->now, err)
				   : FAIL_PLAIN(err, KEEL_ENOENT);
	TRY(place_on_store(out, view, parent, name, err));
	return describe(out, err);
}

int subject_at(struct subject *out, struct view *view, const char *path, struct keel_error *err)
{
	struct node *parent;
	struct span name;

	TRY(view_parent(view, path, &parent, &name, err));
	return name.len ? subject_in(out, view, parent, name, err)
			: subject_of_node(out, view, parent, err);
}

int subject_check_readable(const struct subject *subject, uint32_t kind, struct keel_error *err)
{
	if (subject->stat.kind == KEEL_DIRECTORY && kind == KEEL_FILE)
		return FAIL_PLAIN(err, KEEL_EISDIR);
	if (subject->stat.kind != kind)
		return FAIL(err, KEEL_EFILETYPE, "is a %s, not a %s",
			    keel_kind_name(subject->stat.kind), keel_kind_name(kind));
	if (subject->node)
		TRY(node_check_usable(subject->node, err));
	return subject->stored ? KEEL_OK : FAIL(err, KEEL_ENOTSUP, "a dry run keeps no contents");
}

int subject_xattrs(const struct subject *subject, struct buf *out, struct keel_error *err)
{
	const struct attrs *due = attrs_due(subject);

	if (due && due->mask & KEEL_ATTR_XATTRS)
		buf_put(out, due->xattrs);
	else if (subject->stored && !(subject->stat.flags & KEEL_STAT_NO_XATTRS))
		TRY(STORE(subject->view->site, get_xattrs, subject->dentry, out, err));
	if (out->failed)
		return FAIL_MEMORY(err);
	acl_follow_mode(out, subject->stat.mode);
	return KEEL_OK;
}

int subject_xattrs_at(struct view *view, const char *path, struct buf *out, struct keel_error *err)
{
	struct subject subject;
	struct node *parent;
	struct span name;

	TRY(view_parent(view, path, &parent, &name, err));
	/* While no inode has a change to come, the store's answer stands, and takes no stat. */
	if (name.len && !view->changes.count && !view_known(view, parent, name)) {
		TRY(place_on_store(&subject, view, parent, name, err));
		return STORE(view->site, get_xattrs, subject.dentry, out, err);
	}
	TRY(subject_at(&subject, view, path, err));
	return subject_xattrs(&subject, out, err);
}
