/*
 * xattrs.c - reads an entry's extended attributes, replaces them with a given set by removing and
 * setting only those that differ, and predicts which ones this process may set.
 */
#include "base/xattrs.h"

#include <linux/magic.h>
#include <string.h>
#include <sys/statfs.h>
#include <sys/xattr.h>

#include "base/acl.h"
#include "base/entry.h"
#include "linux/dirstore/internal.h"
#include "linux/sys/fakeroot.h"

static int pin_read_xattrs(const struct pin *pin, struct buf *out, struct keel_error *err)
{
	const struct xattr_target target = pin_xattr_target(pin);

	return xattr_read_all(&target, out, NULL, err);
}

int dirstore_get_xattrs(struct store *store, struct store_dentry dentry, struct buf *out,
			struct keel_error *err)
{
	struct dirstore *ds = dirstore_of(store);
	CLEANUP(pin_drop) struct pin pin = PIN_NONE;

	if (dentry.name && ds->has_proc)
		return inode_xattrs(handle_fd(dentry.dir), dentry.name, out, NULL, err);
	TRY(pin_for_attrs(ds, dentry, &pin, err));
	return pin_read_xattrs(&pin, out, err);
}

/*
 * ext4 and btrfs answer ENOSPC, as for a full disk, when one inode's room for xattrs is used up.
 * tmpfs and XFS have no such limit.
 */
static bool disk_has_room(const struct xattr_target *target)
{
	enum { AMPLE_BYTES = 1 << 20 };
	struct statfs usage;

	return fstatfs(target->fd, &usage) == 0 &&
	       usage.f_bavail * (uint64_t)usage.f_frsize >= AMPLE_BYTES &&
	       usage.f_type != TMPFS_MAGIC && usage.f_type != XFS_SUPER_MAGIC;
}

static bool means_too_large(const struct xattr_target *target, int errnum)
{
	return errnum == E2BIG || errnum == ERANGE || (errnum == ENOSPC && disk_has_room(target));
}

/* Set `name`, or remove it if `value` is NULL. */
static int change(const struct xattr_target *target, const char *name,
		  const struct keel_xattr *value, uint32_t *lost, struct keel_error *err)
{
	const struct span bytes = value ? xattr_value(value) : span_of(NULL, 0);
	ssize_t result = xattr_change(target, name, value ? &bytes : NULL);
	const int errnum = errno;

	if (result == 0 || (!value && errnum == ENODATA))
		return KEEL_OK;

	if (errnum == ENOENT)
		return FAIL_WITHOUT_PROC(err, "the xattr ", name);
	if (value && means_too_large(target, errnum))
		return FAIL(err, KEEL_ELIMIT,
			    "the xattr %s, of %zu bytes, is too large: it does not fit in the room "
			    "that %s has for one entry's xattrs",
			    name, bytes.len, fakeroot_is_loaded() ? "fakeroot" : "this filesystem");
	/* EINVAL is an ACL, capability or label that means nothing on this system. */
	if (!lost || (errnum != EPERM && errnum != EACCES && errnum != ENOTSUP && errnum != EINVAL))
		return fail_xattr(err, errnum, value ? "set" : "remove", name);
	*lost |= STORE_LOST_XATTR;
	return KEEL_OK;
}

/*
 * Values that shrink are set before those that grow, or a rollback could lack the room that its
 * commit had. An access ACL goes last if it takes away the permission to write the others.
 */
enum pass { PASS_SHRINKING, PASS_GROWING, PASS_LAST, PASS_COUNT };

static enum pass pass_of(const struct keel_xattr *xattr, struct span had)
{
	const struct span value = xattr_value(xattr);
	struct keel_xattr old;
	bool shrinks = xattrs_find(had, xattr->name, &old) && value.len < xattr_value(&old).len;

	if (strcmp(xattr->name, XATTR_ACL_ACCESS) == 0 &&
	    !(shrinks && acl_mode(value) & MODE_OWNER_WRITE))
		return PASS_LAST;
	return shrinks ? PASS_SHRINKING : PASS_GROWING;
}

int pin_set_xattrs(const struct pin *pin, struct span set, bool fresh, uint32_t *lost,
		   struct keel_error *err)
{
	CLEANUP(buf_free) struct buf had = buf_on(HOST_HEAP);
	const struct xattr_target target = pin_xattr_target(pin);
	struct keel_xattr xattr;

	if (!fresh)
		TRY(pin_read_xattrs(pin, &had, err));
	for (struct span rest = buf_span(&had); xattrs_next(&rest, &xattr);) {
		uint32_t kept = 0; /* SELinux leaves no inode without a label */

		if (!xattrs_find(set, xattr.name, NULL))
			TRY(change(&target, xattr.name, NULL,
				   strcmp(xattr.name, XATTR_LABEL) == 0 ? &kept : lost, err));
	}

	for (enum pass pass = 0; pass < PASS_COUNT; pass++)
		for (struct span rest = set; xattrs_next(&rest, &xattr);)
			if (pass_of(&xattr, buf_span(&had)) == pass &&
			    !xattrs_hold(buf_span(&had), &xattr))
				TRY(change(&target, xattr.name, &xattr, lost, err));
	return KEEL_OK;
}

int pin_remove_acls(const struct pin *pin, struct keel_error *err)
{
	const struct xattr_target target = pin_xattr_target(pin);

	if (pin->stat.kind == KEEL_DIRECTORY)
		TRY(change(&target, XATTR_ACL_DEFAULT, NULL, NULL, err));
	return change(&target, XATTR_ACL_ACCESS, NULL, NULL, err);
}

bool handle_has_default_acl(store_handle dir)
{
	const struct xattr_target target = { handle_fd(dir), dir & HANDLE_OPATH,
					     .dir = handle_fd(dir) };

	return xattr_query(&target, XATTR_ACL_DEFAULT, NULL, 0) > 0;
}

/* The rules are those of xattr(7) and capabilities(7). */
static bool is_allowed(const struct dirstore *ds, uint32_t kind, const char *name)
{
	if (span_starts_with(span_str(name), "user."))
		return kind == KEEL_FILE || kind == KEEL_DIRECTORY;
	if (strcmp(name, XATTR_ACL_DEFAULT) == 0)
		return kind == KEEL_DIRECTORY;
	if (span_starts_with(span_str(name), "system."))
		return kind != KEEL_SYMLINK;
	if (strcmp(name, XATTR_CAPABILITY) == 0)
		return ds->creds.sets_capabilities;
	/* Where the root has a label, a policy decides, and lets owners relabel as a rule. */
	if (strcmp(name, XATTR_LABEL) == 0 && fgetxattr(ds->lock.fd, name, NULL, 0) > 0)
		return true;
	if (span_starts_with(span_str(name), "security.") ||
	    span_starts_with(span_str(name), "trusted."))
		return ds->creds.has_sys_admin;
	return true;
}

/* Asking the root for an xattr shows whether the filesystem keeps that kind at all. */
bool dirstore_may_set_xattr(struct store *store, uint32_t kind, const char *name)
{
	const struct dirstore *ds = dirstore_of(store);

	return is_allowed(ds, kind, name) &&
	       (fgetxattr(ds->lock.fd, name, NULL, 0) >= 0 || errno != ENOTSUP);
}
