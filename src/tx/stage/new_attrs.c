/* new_attrs.c - inheritance, the caller's wishes, and the limits of privilege. */
#include "tx/stage/new_attrs.h"

#include "base/acl.h"
#include "base/entry.h"

uint32_t attrs_reach(uint32_t kind, uint32_t mask)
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

/* Make `set` the draft's xattrs, and leave its old ones there to be freed. */
static int draft_swap_xattrs(struct draft *draft, struct buf *set, struct keel_error *err)
{
	struct buf old = draft->xattrs;

	TRY(xattrs_sort(set, err));
	draft->xattrs = *set;
	*set = old;
	acl_follow_mode(&draft->xattrs, draft->attrs.mode);
	draft->attrs.xattrs = buf_span(&draft->xattrs);
	return KEEL_OK;
}

int draft_copy(struct draft *draft, const struct subject *subject, bool with_xattrs,
	       struct keel_error *err)
{
	draft->kind = subject->stat.kind;
	draft->attrs = attrs_of(&subject->stat);
	buf_reset(&draft->xattrs);
	if (with_xattrs)
		TRY(subject_xattrs(subject, &draft->xattrs, err));
	draft->attrs.xattrs = buf_span(&draft->xattrs);
	return KEEL_OK;
}

static int load_inherited(struct view *view, struct node *dir, struct keel_error *err)
{
	CLEANUP(draft_free) struct draft seen = draft_on(view->site->heap);
	struct attrs attrs = { 0 };
	struct inherited *inherited;
	struct subject subject;

	if (dir->folder->inherited)
		return KEEL_OK;
	inherited = ARENA_NEW(&view->arena, struct inherited);
	if (!inherited)
		return FAIL_MEMORY(err);
	if (dir->flags & NODE_STAGED) {
		attrs = *dir->due;
	} else {
		TRY(subject_of_node(&subject, view, dir, err));
		TRY(draft_copy(&seen, &subject, true, err));
		TRY(attrs_merge(&attrs, &seen.attrs, ATTR_ALL, &view->arena, err));
	}
	*inherited = (struct inherited){ attrs.mode & MODE_SETGID, attrs.gid, attrs.xattrs };
	dir->folder->inherited = inherited;
	return KEEL_OK;
}

/* Append the SELinux label of the entry that was at `place` before the transaction, if any. */
static int add_old_label(struct buf *set, struct view *view, const struct dentry *dentry,
			 struct keel_error *err)
{
	CLEANUP(buf_free) struct buf old = buf_on(view->site->heap);
	struct keel_xattr label;
	struct subject subject;
	int rc;

	if (!dentry->was || dentry->was->flags & NODE_STAGED)
		return KEEL_OK;
	rc = subject_of_node(&subject, view, dentry->was, err);
	if (rc == KEEL_OK)
		rc = subject_xattrs(&subject, &old, err);
	if (rc < 0)
		return rc == KEEL_EACCES || status_is_gone(rc) ? KEEL_OK : rc;
	return xattrs_find(buf_span(&old), XATTR_LABEL, &label) ? add(set, XATTR_LABEL, &label, err)
								: KEEL_OK;
}

/* A policy gives labels by path, so that of a removed entry goes before its directory's. */
static int add_label(struct buf *set, struct view *view, const struct dentry *dentry, uint32_t kind,
		     struct keel_error *err)
{
	const size_t start = set->len;
	struct keel_xattr label;

	TRY(add_old_label(set, view, dentry, err));
	if (set->len == start &&
	    xattrs_find(dentry->parent->folder->inherited->xattrs, XATTR_LABEL, &label))
		TRY(add(set, XATTR_LABEL, &label, err));
	if (set->len > start && !STORE(view->site, may_set_xattr, kind, XATTR_LABEL))
		set->len = start;
	return KEEL_OK;
}

int draft_inherit(struct draft *draft, struct view *view, const struct dentry *dentry,
		  const struct keel_put *put, struct keel_error *err)
{
	CLEANUP(buf_free) struct buf set = buf_on(view->site->heap);
	const struct store *store = view->site->store;
	struct attrs *attrs = &draft->attrs;
	const uint32_t kind = put->kind;

	TRY(load_inherited(view, dentry->parent, err));

	draft->kind = kind;
	*attrs = (struct attrs){ .mode = 0777, .uid = store->uid, .gid = store->gid };
	if (kind != KEEL_SYMLINK && put->attrs.mask & KEEL_ATTR_NEW_MODE)
		attrs->mode &= put->attrs.mode;
	else if (kind != KEEL_DIRECTORY && kind != KEEL_SYMLINK)
		attrs->mode = 0666;
	TRY(acl_inherit(dentry->parent->folder->inherited, kind, store->umask, attrs, &set, err));
	TRY(add_label(&set, view, dentry, kind, err));
	return draft_swap_xattrs(draft, &set, err);
}

static int check_wish(const struct keel_attrs *wish, struct keel_error *err)
{
	if (wish->mask &
	    ~(uint32_t)(ATTR_ALL | KEEL_ATTR_ACL | KEEL_ATTR_NEW_MODE | KEEL_ATTR_KEEP_XATTRS))
		return FAIL(err, KEEL_EINVAL, "the attribute mask has unknown bits");
	if (wish->mask & KEEL_ATTR_MODE && wish->mode > MODE_ALL)
		return FAIL(err, KEEL_EINVAL, "mode %o has bits beyond 7777", wish->mode);
	if ((wish->mask & KEEL_ATTR_UID && wish->uid == UINT32_MAX) ||
	    (wish->mask & KEEL_ATTR_GID && wish->gid == UINT32_MAX))
		return FAIL(err, KEEL_EINVAL, "%u is no user's or group's ID", UINT32_MAX);
	if (wish->mask & KEEL_ATTR_MTIME && !time_is_valid(wish->mtime))
		return FAIL(err, KEEL_EINVAL, "a time's nanoseconds make up a whole second");
	return KEEL_OK;
}

/* Whether an xattr stays although the wish does not name it. */
static bool xattr_stays(const char *name, const struct keel_attrs *wish, bool disowned)
{
	if (xattr_is_acl(name))
		return !(wish->mask & KEEL_ATTR_XATTRS && wish->mask & KEEL_ATTR_ACL);
	if (attrs_replace_xattrs(wish))
		return str_compare(name, XATTR_LABEL) == 0;
	return !disowned || str_compare(name, XATTR_CAPABILITY) != 0;
}

static int apply_xattrs(struct draft *draft, const struct keel_attrs *wish, bool disowned,
			struct keel_error *err)
{
	CLEANUP(buf_free) struct buf set = buf_on(draft->xattrs.heap);
	struct keel_xattr xattr;

	for (size_t i = 0; wish->mask & KEEL_ATTR_XATTRS && i < wish->xattr_count; i++)
		TRY(add(&set, wish->xattrs[i].name, &wish->xattrs[i], err));
	if (!(wish->mask & KEEL_ATTR_MODE) && xattrs_find(buf_span(&set), XATTR_ACL_ACCESS, &xattr))
		draft->attrs.mode = (draft->attrs.mode & ~0777U) | acl_mode(xattr_value(&xattr));

	for (struct span rest = draft->attrs.xattrs; xattrs_next(&rest, &xattr);)
		if (xattr_stays(xattr.name, wish, disowned) &&
		    !xattrs_find(buf_span(&set), xattr.name, NULL))
			TRY(add(&set, xattr.name, &xattr, err));
	return draft_swap_xattrs(draft, &set, err);
}

int draft_apply(struct draft *draft, const struct keel_attrs *wish, struct keel_error *err)
{
	struct attrs *attrs = &draft->attrs;
	const struct attrs old = *attrs;
	bool disowned;

	TRY(check_wish(wish, err));
	if (wish->mask & KEEL_ATTR_UID)
		attrs->uid = wish->uid;
	if (wish->mask & KEEL_ATTR_GID)
		attrs->gid = wish->gid;
	if (wish->mask & KEEL_ATTR_MTIME)
		attrs->mtime = wish->mtime;

	disowned = draft->kind != KEEL_DIRECTORY && attrs_differences(attrs, &old) & ATTR_OWNER;
	if (wish->mask & KEEL_ATTR_MODE && draft->kind != KEEL_SYMLINK)
		attrs->mode = wish->mode;
	else if (disowned)
		attrs->mode &= attrs->mode & MODE_GROUP_EXECUTE ? ~(uint32_t)MODE_SET_ID
								: ~(uint32_t)MODE_SETUID;
	return apply_xattrs(draft, wish, disowned, err);
}

static bool may_change_id(struct tx_root *site, enum store_right right, uint32_t from, uint32_t to)
{
	return from == to || (STORE(site, may, right, to) && STORE(site, may, right, from));
}

static int admit_owner(struct draft *draft, struct keel_tx *tx, const struct attrs *from,
		       struct keel_error *err)
{
	struct attrs *attrs = &draft->attrs;
	bool uid_ok = may_change_id(&tx->site, STORE_MAY_OWN, from->uid, attrs->uid);
	bool gid_ok = may_change_id(&tx->site, STORE_MAY_GROUP, from->gid, attrs->gid);

	if (uid_ok && gid_ok)
		return KEEL_OK;
	if (!tx_has_flag(tx, KEEL_TX_SKIP_FORBIDDEN))
		return FAIL(err, KEEL_EPERM, "it takes privilege to give it the owner %u:%u",
			    attrs->uid, attrs->gid);
	attrs->uid = uid_ok ? attrs->uid : from->uid;
	attrs->gid = gid_ok ? attrs->gid : from->gid;
	if (draft->kind != KEEL_DIRECTORY)
		attrs->mode &= ~(uint32_t)MODE_SET_ID;
	tx_count_losses(tx, STORE_LOST_OWNER);
	return KEEL_OK;
}

/* The result has the draft's xattrs under the names that we may set, and `from` under the rest. */
static int admit_xattrs(struct draft *draft, struct keel_tx *tx, struct span from,
			struct keel_error *err)
{
	CLEANUP(buf_free) struct buf set = buf_on(tx->site.heap);
	const struct span sides[] = { draft->attrs.xattrs, from };
	const char *forbidden = NULL;
	struct keel_xattr xattr;

	for (size_t side = 0; side < ARRAY_LEN(sides); side++) {
		for (struct span rest = sides[side]; xattrs_next(&rest, &xattr);) {
			bool settable = STORE(&tx->site, may_set_xattr, draft->kind, xattr.name);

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
	return draft_swap_xattrs(draft, &set, err);
}

int draft_admit(struct draft *draft, struct keel_tx *tx, const struct attrs *from,
		struct keel_error *err)
{
	TRY(admit_owner(draft, tx, from, err));
	if (span_equal(draft->attrs.xattrs, from->xattrs))
		return KEEL_OK;
	return admit_xattrs(draft, tx, from->xattrs, err);
}

static bool new_entry_may_have(struct tx_root *site, uint32_t gid)
{
	return tx_root_lends(site, gid) || STORE(site, may, STORE_MAY_GROUP, gid);
}

int draft_admit_new(struct draft *draft, struct keel_tx *tx, struct node *parent,
		    struct keel_error *err)
{
	struct attrs from = { .uid = tx->site.store->uid, .gid = draft->attrs.gid };
	const struct inherited *inherited;

	if (new_entry_may_have(&tx->site, from.gid))
		return draft_admit(draft, tx, &from, err);

	TRY(load_inherited(&tx->view, parent, err));
	inherited = parent->folder->inherited;
	if (inherited->setgid && inherited->gid == from.gid &&
	    !tx_has_flag(tx, KEEL_TX_SKIP_FORBIDDEN))
		return FAIL(err, KEEL_EPERM,
			    "cannot get the group %u of its setgid directory, as we are not in it "
			    "and the root does not pass it on",
			    from.gid);
	from.gid = inherited->setgid && new_entry_may_have(&tx->site, inherited->gid)
			   ? inherited->gid
			   : tx->site.store->gid;
	return draft_admit(draft, tx, &from, err);
}
