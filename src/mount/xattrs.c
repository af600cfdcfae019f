/*
 * xattrs.c - the FUSE getxattr, listxattr, setxattr and removexattr handlers, which also carry
 * POSIX ACLs.
 *
 * A server reads and writes an inode's xattrs only as a whole set, so a change loads the set, edits
 * it and stores it again.
 */
#include <errno.h>
#include <string.h>
#include <sys/xattr.h>

#include "base/acl.h"
#include "base/entry.h"
#include "mount/handlers.h"
#include "mount/init_attrs.h"

static bool is_supported(const char *name)
{
	struct span text = span_str(name);

	return xattr_is_acl(name) || span_starts_with(text, "user.") ||
	       span_starts_with(text, "trusted.") || span_starts_with(text, "security.");
}

/* The kernel asks before each write and each first permission check, and most files have none. */
static int load(struct inode *inode, struct buf *set)
{
	struct fs_call call = inode_call(inode, FS_GET_XATTRS);

	call.out = set;
	return inode->has_xattrs ? backend_call(inode->backend, &call) : KEEL_OK;
}

/* A `room` of 0 asks for the size. */
static void reply_sized(fuse_req_t req, struct span bytes, size_t room)
{
	if (!room)
		fuse_reply_xattr(req, bytes.len);
	else if (bytes.len > room)
		fuse_reply_err(req, ERANGE);
	else
		fuse_reply_buf(req, (const char *)bytes.ptr, bytes.len);
}

static void on_getxattr(fuse_req_t req, fuse_ino_t ino, const char *name, size_t room)
{
	CLEANUP(buf_free) struct buf set = buf_on(HOST_HEAP);
	int rc = is_supported(name) ? load(inode_of(req, ino), &set) : KEEL_ENOTSUP;
	struct keel_xattr xattr;

	if (rc < 0)
		reply_status(req, rc);
	else if (xattrs_find(buf_span(&set), name, &xattr))
		reply_sized(req, xattr_value(&xattr), room);
	else
		fuse_reply_err(req, ENODATA);
}

static void on_listxattr(fuse_req_t req, fuse_ino_t ino, size_t room)
{
	CLEANUP(buf_free) struct buf set = buf_on(HOST_HEAP);
	CLEANUP(buf_free) struct buf names = buf_on(HOST_HEAP);
	int rc = load(inode_of(req, ino), &set);
	struct keel_xattr xattr;

	for (struct span rest = buf_span(&set); xattrs_next(&rest, &xattr);)
		if (is_supported(xattr.name) &&
		    (fuse_req_ctx(req)->uid == 0 ||
		     !span_starts_with(span_str(xattr.name), "trusted.")))
			buf_put(&names, span_of(xattr.name, strlen(xattr.name) + 1));
	if (rc < 0 || names.failed)
		reply_status(req, rc < 0 ? rc : KEEL_ENOMEM);
	else
		reply_sized(req, buf_span(&names), room);
}

/* An access ACL sets the mode, as chmod would. */
static int follow_acl(fuse_req_t req, struct inode *inode, struct span acl, struct attrs *attrs)
{
	struct fs_call call = inode_call(inode, FS_STAT);
	const struct keel_stat *stat = &call.entry.stat;

	TRY(backend_call(inode->backend, &call));
	attrs->mask |= KEEL_ATTR_MODE;
	attrs->mode = (stat->mode & ~0777U) | acl_mode(acl);
	if (stat->mode & MODE_SETGID && !caller_keeps_setgid(req, stat))
		attrs->mode &= ~(uint32_t)MODE_SETGID;
	return KEEL_OK;
}

/* Store `old` with `name` set to `value`, or without it if that is NULL. */
static int store(fuse_req_t req, struct inode *inode, struct span old, const char *name,
		 const struct span *value)
{
	CLEANUP(buf_free) struct buf set = buf_on(HOST_HEAP);
	struct fs_call call = inode_call(inode, FS_SET_ATTRS);
	struct attrs *attrs = &call.request.made.attrs;
	struct keel_xattr xattr;

	if (value && strcmp(name, XATTR_ACL_ACCESS) == 0) {
		TRY(follow_acl(req, inode, *value, attrs));
		value = acl_is_extended(*value) ? value : NULL;
	}
	while (xattrs_next(&old, &xattr))
		if (strcmp(xattr.name, name) != 0)
			TRY(xattrs_add(&set, span_str(xattr.name), xattr_value(&xattr), NULL));
	if (value)
		TRY(xattrs_add(&set, span_str(name), *value, NULL));
	TRY(xattrs_sort(&set, NULL));
	attrs->mask |= KEEL_ATTR_XATTRS;
	attrs->xattrs = buf_span(&set);
	inode->has_xattrs = true;
	if (strcmp(name, XATTR_LABEL) == 0)
		inode->has_default_label = false;
	return backend_call(inode->backend, &call);
}

static void change(fuse_req_t req, fuse_ino_t ino, const char *name, const struct span *value,
		   int flags)
{
	CLEANUP(buf_free) struct buf old = buf_on(HOST_HEAP);
	struct inode *inode = inode_of(req, ino);
	bool can_store =
		is_supported(name) && !fs_lacks_permissions(backend_traits(inode->backend));
	int rc = can_store ? load(inode, &old) : KEEL_ENOTSUP;
	bool exists = xattrs_find(buf_span(&old), name, NULL);

	if (rc < 0)
		reply_status(req, rc);
	else if (flags & (exists ? XATTR_CREATE : XATTR_REPLACE))
		fuse_reply_err(req, exists ? EEXIST : ENODATA);
	else
		reply_status(req, store(req, inode, buf_span(&old), name, value));
}

static void on_setxattr(fuse_req_t req, fuse_ino_t ino, const char *name, const char *value,
			size_t bytes, int flags)
{
	change(req, ino, name, &(struct span){ (const uint8_t *)value, bytes }, flags);
}

/* Removing an ACL that is not there succeeds. */
static void on_removexattr(fuse_req_t req, fuse_ino_t ino, const char *name)
{
	change(req, ino, name, NULL, xattr_is_acl(name) ? 0 : XATTR_REPLACE);
}

void handle_xattrs(struct fuse_lowlevel_ops *ops)
{
	ops->getxattr = on_getxattr;
	ops->listxattr = on_listxattr;
	ops->setxattr = on_setxattr;
	ops->removexattr = on_removexattr;
}
