/*
 * foreign_attrs.c - finds owners, modes and xattrs that someone else set during a transaction.
 *
 * A value counts as ours if it is the record's old one, its new one, or one that set_attrs() passes
 * through between the two. A rollback must not overwrite any other.
 */
#include "base/acl.h"
#include "base/entry.h"
#include "tx/execute/foreign_changes.h"

/* Half-way through a change, the owner may have more access, and set-id bits may be gone. */
static bool mode_is_ours(const struct record *record, const struct keel_stat *stat)
{
	uint32_t extra =
		stat->kind == KEEL_DIRECTORY ? MODE_OWNER_ALL : MODE_OWNER_READ | MODE_OWNER_WRITE;
	const uint32_t modes[] = { record->before.mode, record->after.mode };

	if (stat->mode & ~(modes[0] | modes[1] | 0777))
		return false;
	for (size_t i = 0; i < ARRAY_LEN(modes); i++)
		if (((modes[i] | (stat->mode & extra)) & 0777) == (stat->mode & 0777))
			return true;
	return false;
}

/* An ACL is rewritten by chmod, and a capability is dropped by chown. */
static bool xattrs_are_ours(const struct record *record, struct span now)
{
	struct span before = record->before.xattrs, after = record->after.xattrs;
	struct keel_xattr xattr;

	for (struct span rest = now; xattrs_next(&rest, &xattr);)
		if (!xattr_is_acl(xattr.name) && !xattrs_hold(before, &xattr) &&
		    !xattrs_hold(after, &xattr))
			return false;
	for (struct span rest = before; xattrs_next(&rest, &xattr);)
		if (xattrs_find(after, xattr.name, NULL) && !xattrs_find(now, xattr.name, NULL) &&
		    str_compare(xattr.name, XATTR_CAPABILITY) != 0)
			return false;
	return true;
}

static bool has_acl(const struct record *record)
{
	return xattrs_find(record->before.xattrs, XATTR_ACL_ACCESS, NULL) ||
	       xattrs_find(record->after.xattrs, XATTR_ACL_ACCESS, NULL);
}

/*
 * Whether the record's owners and xattrs were fakeroot's, which are lost with its session. Without
 * fakeroot, an ordinary user's entry cannot have been another's both before and after.
 */
static bool was_faked(const struct store *store, const struct record *record,
		      const struct keel_stat *stat)
{
	if (store->fakeroot)
		return store->privileged || store_owns(store, stat);
	return store->uid && !store->privileged && store_owns(store, stat) &&
	       record->before.uid != store->uid && record->after.uid != store->uid;
}

/* Times are not compared: a filesystem may round them, and any write changes them. */
static int find_foreign_attrs(struct executor *exec, const struct record *record, uint32_t *out,
			      bool *faked, struct keel_error *err)
{
	CLEANUP(buf_free) struct buf xattrs = buf_on(exec->root->heap);
	const struct attrs *before = &record->before, *after = &record->after;
	struct store_dentry dentry;
	struct keel_stat stat;
	uint32_t mask = 0;
	int rc;

	TRY(executor_store_dentry(exec, record->entry, &dentry, err));
	TRY(STORE(exec->root, stat, dentry, &stat, err));
	*faked = was_faked(exec->root->store, record, &stat);
	if (*faked) {
		/* Only fakeroot can put them back. */
		*out = exec->root->store->fakeroot ? 0 : ATTR_OWNER | KEEL_ATTR_XATTRS;
		return KEEL_OK;
	}
	if (stat.uid != before->uid && stat.uid != after->uid)
		mask |= KEEL_ATTR_UID;
	if (stat.gid != before->gid && stat.gid != after->gid)
		mask |= KEEL_ATTR_GID;
	/* Putting an ACL back would set the mode too. */
	if (after->mask & KEEL_ATTR_MODE && !mode_is_ours(record, &stat))
		mask |= KEEL_ATTR_MODE | (has_acl(record) ? KEEL_ATTR_XATTRS : 0);
	*out = mask & after->mask;
	/* It has been given away, so none of its attributes is ours to set. */
	if (mask & KEEL_ATTR_UID && !exec->root->store->privileged &&
	    !store_owns(exec->root->store, &stat))
		*out = after->mask;
	if (!(after->mask & KEEL_ATTR_XATTRS))
		return KEEL_OK;

	/* The new mode may be one that hides them from us. */
	rc = STORE(exec->root, get_xattrs, dentry, &xattrs, err);
	if (rc == KEEL_OK && !xattrs_are_ours(record, buf_span(&xattrs)))
		*out |= KEEL_ATTR_XATTRS;
	return rc == KEEL_EACCES ? KEEL_OK : rc;
}

static int check_record(struct executor *exec, const struct record *record, struct keel_error *err)
{
	const struct attrs *before = &record->before;
	uint32_t foreign;
	bool faked;

	TRY(find_foreign_attrs(exec, record, &foreign, &faked, err));
	exec->entries[record->entry].foreign_attrs = (uint8_t)foreign;
	exec->entries[record->entry].differs_outside_fakeroot = faked && foreign;
	if (!foreign || faked || exec->forced)
		return KEEL_OK;
	if (foreign == KEEL_ATTR_XATTRS)
		return FAIL(err, KEEL_ERECOVER,
			    "someone else changed its xattrs during the transaction");
	return FAIL(err, KEEL_ERECOVER,
		    "someone else changed its owner or mode during the transaction, "
		    "from %u:%u and %03o",
		    before->uid, before->gid, before->mode);
}

int foreign_check_attrs(struct executor *exec, struct keel_error *err)
{
	for (size_t i = 0; i < exec->plan->records.count; i++) {
		const struct record *record = &exec->plan->records.at[i];

		if (record_needs_restoring(exec, record))
			TRY(executor_error_path(exec, record->entry,
						check_record(exec, record, err), err));
	}
	return KEEL_OK;
}
