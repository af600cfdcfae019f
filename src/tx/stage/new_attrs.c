/*
 * new_attrs.c - applies Linux's rules for inheritance, chown() and privilege to a set of attributes
 * in memory.
 */
#include "tx/stage/new_attrs.h"

#include "base/acl.h"
#include "base/entry.h"
#include "tx/stage/mtime.h"

uint32_t attrs_affected(uint32_t kind, uint32_t mask)
{
	if (mask & ATTR_OWNER && kind != KEEL_DIRECTORY)
		mask |= KEEL_ATTR_XATTRS;
	if (mask & KEEL_ATTR_XATTRS)
		mask |= KEEL_ATTR_MODE;
	return kind == KEEL_SYMLINK ? mask & ~(uint32_t)KEEL_ATTR_MODE : mask;
}

int attrs_merge(struct attrs *to, const struct attrs *from, uint32_t mask, struct arena *arena,
		struct keel_error *err)
{
	if (mask & KEEL_ATTR_XATTRS) {
		const char *copy = from->xattrs.len ? arena_copy(arena, from->xattrs) : "";

		if (!copy)
			return FAIL_MEMORY(err);
		to->xattrs = span_of(copy, from->xattrs.len);
	}
	if (mask & KEEL_ATTR_MODE)
		to->mode = from->mode;
	if (mask & KEEL_ATTR_UID)
		to->uid = from->uid;
	if (mask & KEEL_ATTR_GID)
		to->gid = from->gid;
	if (mask & KEEL_ATTR_MTIME)
		to->mtime = from->mtime;
	to->mask |= mask;
	return KEEL_OK;
}

static int add(struct buf *set, const char *name, const struct keel_xattr *xattr,
	       struct keel_error *err)
{
	return xattrs_add(set, span_str(name), xattr_value(xattr), err);
}

/* Make `set` the xattrs of `new_attrs`, and leave the old ones in `set` to be freed. */
static int swap_xattrs(struct new_attrs *new_attrs, struct buf *set, struct keel_error *err)
{
	struct buf old = new_attrs->xattrs;

	TRY(xattrs_sort(set, err));
	new_attrs->xattrs = *set;
	*set = old;
	acl_chmod(&new_attrs->xattrs, new_attrs->attrs.mode);
	new_attrs->attrs.xattrs = buf_span(&new_attrs->xattrs);
	return KEEL_OK;
}

int new_attrs_copy(struct new_attrs *new_attrs, const struct lookup *lookup, bool with_xattrs,
		   struct keel_error *err)
{
	new_attrs->kind = lookup->stat.kind;
	new_attrs->attrs = attrs_of(&lookup->stat);
	buf_reset(&new_attrs->xattrs);
	if (with_xattrs)
		TRY(lookup_xattrs(lookup, &new_attrs->xattrs, err));
	new_attrs->attrs.xattrs = buf_span(&new_attrs->xattrs);
	return KEEL_OK;
}

static int load_inherited(struct view *view, struct node *dir, struct keel_error *err)
{
	CLEANUP(new_attrs_free) struct new_attrs seen = new_attrs_on(view->root->heap);
	struct attrs attrs = { 0 };
	struct inherited *inherited;
	struct lookup lookup;

	if (dir->as_dir->inherited)
		return KEEL_OK;
	inherited = ARENA_NEW(&view->arena, struct inherited);
	if (!inherited)
		return FAIL_MEMORY(err);
	if (dir->flags & NODE_STAGED) {
		attrs = *dir->pending;
	} else {
		TRY(lookup_node(&lookup, view, dir, err));
		TRY(new_attrs_copy(&seen, &lookup, true, err));
		TRY(attrs_merge(&attrs, &seen.attrs, ATTR_ALL, &view->arena, err));
	}
	*inherited = (struct inherited){ attrs.mode & MODE_SETGID, attrs.gid, attrs.xattrs };
	dir->as_dir->inherited = inherited;
	return KEEL_OK;
}

/* Append the SELinux label of the entry that was at `dentry` before the transaction, if any. */
static int add_old_label(struct buf *set, struct view *view, const struct dentry *dentry,
			 struct keel_error *err)
{
	CLEANUP(buf_free) struct buf old = buf_on(view->root->heap);
	struct keel_xattr label;
	struct lookup lookup;
	int rc;

	if (!dentry->was || dentry->was->flags & NODE_STAGED)
		return KEEL_OK;
	rc = lookup_node(&lookup, view, dentry->was, err);
	if (rc == KEEL_OK)
		rc = lookup_xattrs(&lookup, &old, err);
	if (rc < 0)
		return rc == KEEL_EACCES || status_is_gone(rc) ? KEEL_OK : rc;
	return xattrs_find(buf_span(&old), XATTR_LABEL, &label) ? add(set, XATTR_LABEL, &label, err)
								: KEEL_OK;
}

/*
 * SELinux policies label by path, so the label of a removed entry is preferred to the directory's.
 */
static int add_label(struct buf *set, struct view *view, const struct dentry *dentry, uint32_t kind,
		     struct keel_error *err)
{
	const size_t start = set->len;
	struct keel_xattr label;

	TRY(add_old_label(set, view, dentry, err));
	if (set->len == start &&
	    xattrs_find(dentry->parent->as_dir->inherited->xattrs, XATTR_LABEL, &label))
		TRY(add(set, XATTR_LABEL, &label, err));
	if (set->len > start && !STORE(view->root, may_set_xattr, kind, XATTR_LABEL))
		set->len = start;
	return KEEL_OK;
}

int new_attrs_inherit(struct new_attrs *new_attrs, struct view *view, const struct dentry *dentry,
		      const struct keel_put *put, struct keel_error *err)
{
	CLEANUP(buf_free) struct buf set = buf_on(view->root->heap);
	const struct store *store = view->root->store;
	struct attrs *attrs = &new_attrs->attrs;
	const uint32_t kind = put->kind;

	TRY(load_inherited(view, dentry->parent, err));

	new_attrs->kind = kind;
	*attrs = (struct attrs){ .mode = 0777, .uid = store->uid, .gid = store->gid };
	if (kind != KEEL_SYMLINK && put->attrs.mask & KEEL_ATTR_NEW_MODE &&
	    !fs_lacks_permissions(&store->traits))
		attrs->mode &= put->attrs.mode;
	else if (kind != KEEL_DIRECTORY && kind != KEEL_SYMLINK)
		attrs->mode = 0666;
	TRY(acl_inherit(dentry->parent->as_dir->inherited, kind, store->umask, attrs, &set, err));
	TRY(add_label(&set, view, dentry, kind, err));
	return swap_xattrs(new_attrs, &set, err);
}

static int check_wanted(const struct keel_attrs *wanted, struct keel_error *err)
{
	if (wanted->mask >= KEEL_ATTR_DROP_PRIVILEGES << 1)
		return FAIL(err, KEEL_EINVAL, "the attribute mask has unknown bits");
	if (wanted->mask & KEEL_ATTR_MODE && wanted->mode > MODE_ALL)
		return FAIL(err, KEEL_EINVAL, "mode %o has bits beyond 7777", wanted->mode);
	if ((wanted->mask & KEEL_ATTR_UID && wanted->uid == UINT32_MAX) ||
	    (wanted->mask & KEEL_ATTR_GID && wanted->gid == UINT32_MAX))
		return FAIL(err, KEEL_EINVAL, "%u is no user's or group's ID", UINT32_MAX);
	if (wanted->mask & KEEL_ATTR_MTIME && !time_is_valid(wanted->mtime))
		return FAIL(err, KEEL_EINVAL, "a time's nanoseconds make up a whole second");
	return KEEL_OK;
}

/* Whether an xattr stays although `wanted` does not name it. */
static bool xattr_stays(const char *name, const struct keel_attrs *wanted, bool owner_changed)
{
	if (xattr_is_acl(name))
		return !(wanted->mask & KEEL_ATTR_XATTRS && wanted->mask & KEEL_ATTR_ACL);
	if (attrs_replace_xattrs(wanted))
		return str_compare(name, XATTR_LABEL) == 0;
	return !owner_changed || str_compare(name, XATTR_CAPABILITY) != 0;
}

static int apply_xattrs(struct new_attrs *new_attrs, const struct keel_attrs *wanted,
			bool owner_changed, struct keel_error *err)
{
	CLEANUP(buf_free) struct buf set = buf_on(new_attrs->xattrs.heap);
	struct keel_xattr xattr;

	for (size_t i = 0; wanted->mask & KEEL_ATTR_XATTRS && i < wanted->xattr_count; i++)
		TRY(add(&set, wanted->xattrs[i].name, &wanted->xattrs[i], err));
	if (!(wanted->mask & KEEL_ATTR_MODE) &&
	    xattrs_find(buf_span(&set), XATTR_ACL_ACCESS, &xattr))
		new_attrs->attrs.mode =
			(new_attrs->attrs.mode & ~0777U) | acl_mode(xattr_value(&xattr));

	for (struct span rest = new_attrs->attrs.xattrs; xattrs_next(&rest, &xattr);)
		if (xattr_stays(xattr.name, wanted, owner_changed) &&
		    !xattrs_find(buf_span(&set), xattr.name, NULL))
			TRY(add(&set, xattr.name, &xattr, err));
	return swap_xattrs(new_attrs, &set, err);
}

int new_attrs_apply(struct new_attrs *new_attrs, const struct store *store,
		    const struct keel_attrs *wanted, struct keel_error *err)
{
	struct attrs *attrs = &new_attrs->attrs;
	const struct attrs old = *attrs;
	bool owner_changed;

	TRY(check_wanted(wanted, err));
	if (wanted->mask & KEEL_ATTR_MTIME)
		attrs->mtime = mtime_clamp(store, wanted->mtime);
	if (fs_lacks_permissions(&store->traits))
		return KEEL_OK;
	if (wanted->mask & KEEL_ATTR_UID)
		attrs->uid = wanted->uid;
	if (wanted->mask & KEEL_ATTR_GID)
		attrs->gid = wanted->gid;

	owner_changed =
		new_attrs->kind != KEEL_DIRECTORY && (attrs_differences(attrs, &old) & ATTR_OWNER ||
						      wanted->mask & KEEL_ATTR_DROP_PRIVILEGES);
	if (wanted->mask & KEEL_ATTR_MODE && new_attrs->kind != KEEL_SYMLINK)
		attrs->mode = wanted->mode;
	else if (owner_changed)
		attrs->mode &= attrs->mode & MODE_GROUP_EXECUTE ? ~(uint32_t)MODE_SET_ID
								: ~(uint32_t)MODE_SETUID;
	return apply_xattrs(new_attrs, wanted, owner_changed, err);
}

static bool may_change_id(struct tx_root *root, enum store_right right, uint32_t from, uint32_t to)
{
	return from == to || (STORE(root, may, right, to) && STORE(root, may, right, from));
}

static int restrict_owner(struct new_attrs *new_attrs, struct keel_tx *tx, const struct attrs *from,
			  struct keel_error *err)
{
	struct attrs *attrs = &new_attrs->attrs;
	bool uid_ok = may_change_id(&tx->root, STORE_MAY_OWN, from->uid, attrs->uid);
	bool gid_ok = may_change_id(&tx->root, STORE_MAY_GROUP, from->gid, attrs->gid);

	if (uid_ok && gid_ok)
		return KEEL_OK;
	if (!tx_has_flag(tx, KEEL_TX_SKIP_FORBIDDEN))
		return FAIL(err, KEEL_EPERM, "it takes privilege to give it the owner %u:%u",
			    attrs->uid, attrs->gid);
	attrs->uid = uid_ok ? attrs->uid : from->uid;
	attrs->gid = gid_ok ? attrs->gid : from->gid;
	if (new_attrs->kind != KEEL_DIRECTORY)
		attrs->mode &= ~(uint32_t)MODE_SET_ID;
	tx_count_losses(tx, STORE_LOST_OWNER);
	return KEEL_OK;
}

/* The result has the new xattrs under the names that we may set, and `from` under the rest. */
static int restrict_xattrs(struct new_attrs *new_attrs, struct keel_tx *tx, struct span from,
			   struct keel_error *err)
{
	CLEANUP(buf_free) struct buf set = buf_on(tx->root.heap);
	const struct span sides[] = { new_attrs->attrs.xattrs, from };
	const char *forbidden = NULL;
	struct keel_xattr xattr;

	for (size_t side = 0; side < ARRAY_LEN(sides); side++) {
		for (struct span rest = sides[side]; xattrs_next(&rest, &xattr);) {
			bool settable =
				STORE(&tx->root, may_set_xattr, new_attrs->kind, xattr.name);

			if (!settable && !xattrs_hold(sides[!side], &xattr))
				forbidden = xattr.name;
			if (settable == !side)
				TRY(add(&set, xattr.name, &xattr, err));
		}
	}
	if (!forbidden)
		return KEEL_OK;
	if (!tx_has_flag(tx, KEEL_TX_SKIP_FORBIDDEN))
		return FAIL(err, KEEL_EPERM,
			    "the xattr %s takes privilege, or this filesystem does not keep it",
			    forbidden);
	tx_count_losses(tx, STORE_LOST_XATTR);
	return swap_xattrs(new_attrs, &set, err);
}

int new_attrs_restrict(struct new_attrs *new_attrs, struct keel_tx *tx, const struct attrs *from,
		       struct keel_error *err)
{
	TRY(restrict_owner(new_attrs, tx, from, err));
	if (span_equal(new_attrs->attrs.xattrs, from->xattrs))
		return KEEL_OK;
	return restrict_xattrs(new_attrs, tx, from->xattrs, err);
}

static bool new_entry_may_have(struct tx_root *root, uint32_t gid)
{
	return tx_root_passes_on_group(root, gid) || STORE(root, may, STORE_MAY_GROUP, gid);
}

int new_attrs_restrict_created(struct new_attrs *new_attrs, struct keel_tx *tx, struct node *parent,
			       struct keel_error *err)
{
	struct attrs from = { .uid = tx->root.store->uid, .gid = new_attrs->attrs.gid };
	const struct inherited *inherited;

	if (new_entry_may_have(&tx->root, from.gid))
		return new_attrs_restrict(new_attrs, tx, &from, err);

	TRY(load_inherited(&tx->view, parent, err));
	inherited = parent->as_dir->inherited;
	if (inherited->setgid && inherited->gid == from.gid &&
	    !tx_has_flag(tx, KEEL_TX_SKIP_FORBIDDEN))
		return FAIL(err, KEEL_EPERM,
			    "cannot get the group %u of its setgid directory, as we are not in it "
			    "and the root does not pass it on",
			    from.gid);
	from.gid = inherited->setgid && new_entry_may_have(&tx->root, inherited->gid)
			   ? inherited->gid
			   : tx->root.store->gid;
	return new_attrs_restrict(new_attrs, tx, &from, err);
}
