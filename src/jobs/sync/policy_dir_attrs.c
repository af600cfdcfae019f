/*
 * policy_dir_attrs.c - refuses a merge that would widen the permissions of an existing directory,
 * change its owner, or drop its sticky or setgid bit.
 *
 * In a tree of files to add, the directories are mostly there to hold the files, with whatever mode
 * and owner a checkout gave them. Copied onto a root filesystem, those would ruin /tmp and /root.
 */
#include "base/acl.h"
#include "base/entry.h"
#include "jobs/sync/policy.h"
#include "tx/stage/setattr.h"

/* The ACL of that name, or else `otherwise`. */
static struct span acl_or(const struct attrs *attrs, const char *name, struct span otherwise)
{
	struct keel_xattr acl;

	return xattrs_find(attrs->xattrs, name, &acl) ? xattr_value(&acl) : otherwise;
}

static int check_permissions(const struct attrs *from, const struct attrs *to,
			     struct keel_error *err)
{
	uint8_t old_storage[ACL_MINIMAL_BYTES], new_storage[ACL_MINIMAL_BYTES];
	struct span old = acl_or(from, XATTR_ACL_ACCESS, acl_of_mode(from->mode, old_storage));
	struct span new = acl_or(to, XATTR_ACL_ACCESS, acl_of_mode(to->mode, new_storage));
	struct keel_xattr inherited;

	if (to->mode & ~from->mode & ~(uint32_t)MODE_STICKY)
		return FAIL(err, KEEL_EREFUSED,
			    "this directory would have its mode widened from %o to %o", from->mode,
			    to->mode);
	if (acl_widens(old, new))
		return FAIL(err, KEEL_EREFUSED,
			    "this directory would have its permissions widened by a new ACL");
	/* A first default ACL is judged against who may use the directory itself. */
	if (xattrs_find(to->xattrs, XATTR_ACL_DEFAULT, &inherited) &&
	    acl_widens(acl_or(from, XATTR_ACL_DEFAULT, old), xattr_value(&inherited)))
		return FAIL(
			err, KEEL_EREFUSED,
			"this directory would have its permissions widened by a new default ACL");
	return KEEL_OK;
}

static int check_change(const struct attrs *from, const struct attrs *to, struct keel_error *err)
{
	uint32_t lost = from->mode & ~to->mode;

	if (from->uid != to->uid || from->gid != to->gid)
		return FAIL(err, KEEL_EREFUSED,
			    "this directory would have its owner changed from %u:%u to %u:%u",
			    from->uid, from->gid, to->uid, to->gid);
	/* The setgid bit decides which group owns whatever is made there from now on. */
	if (lost & (MODE_STICKY | MODE_SETGID))
		return FAIL(err, KEEL_EREFUSED,
			    "this directory would lose its %s bit, from mode %o to %o",
			    lost & MODE_STICKY ? "sticky" : "setgid", from->mode, to->mode);
	return check_permissions(from, to, err);
}

int policy_check_dir_attrs(const struct sync *sync, const struct item *dir, const char *path,
			   const struct keel_attrs *want, struct keel_error *err)
{
	CLEANUP(new_attrs_free) struct new_attrs from = new_attrs_on(HOST_HEAP);
	CLEANUP(new_attrs_free) struct new_attrs to = new_attrs_on(HOST_HEAP);
	bool is_new;

	if (sync_replaces_freely(sync) || item_is_new_root(sync, dir))
		return KEEL_OK;
	/* What counts is what would really change, and not what we lack the privilege for. */
	TRY(setattr_preview(sync->tx, path, want, &from, &to, &is_new, err));
	if (is_new || check_change(&from.attrs, &to.attrs, err) == KEEL_OK)
		return KEEL_OK;
	error_set_reason(err, KEEL_REASON_WEAKENS_DIRECTORY);
	return error_at(err, KEEL_EREFUSED, path);
}
