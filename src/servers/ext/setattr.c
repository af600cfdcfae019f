/*
 * setattr.c - sets an inode's owner, mode, mtime and xattrs. As on Linux, the access ACL and the
 * mode bits are kept consistent.
 */
#include "servers/ext/namei.h"

#include "base/acl.h"
#include "base/entry.h"
#include "base/xattrs.h"
#include "servers/ext/xattr.h"

static int set_xattrs(struct volume *vol, struct inode *inode, struct span set)
{
	if (!xattrs_are_valid(set))
		return FAIL(vol->err, KEEL_EINVAL, "the set of xattrs is malformed");
	TRY(acl_update_mode(set, inode->kind, &inode->mode, vol->err));
	return ext_xattrs_set(vol, inode, set);
}

static int set_mode(struct volume *vol, struct inode *inode, uint32_t mode)
{
	CLEANUP(buf_free) struct buf set = buf_on(vol->heap);
	bool same = ((inode->mode ^ mode) & 0777) == 0;

	inode->mode = mode & MODE_ALL;
	if (same)
		return KEEL_OK;
	TRY(ext_xattrs_get(vol, inode, &set));
	if (!xattrs_find(buf_span(&set), XATTR_ACL_ACCESS, NULL))
		return KEEL_OK;
	acl_chmod(&set, mode);
	return ext_xattrs_set(vol, inode, buf_span(&set));
}

int ext_attrs_apply(struct volume *vol, struct inode *inode, const struct attrs *attrs)
{
	if (attrs->mask & KEEL_ATTR_UID)
		inode->uid = attrs->uid;
	if (attrs->mask & KEEL_ATTR_GID)
		inode->gid = attrs->gid;
	if (attrs->mask & KEEL_ATTR_XATTRS)
		TRY(set_xattrs(vol, inode, attrs->xattrs));
	if (attrs->mask & KEEL_ATTR_MODE)
		TRY(set_mode(vol, inode, attrs->mode));
	if (attrs->mask & KEEL_ATTR_MTIME) {
		if (!time_is_valid(attrs->mtime))
			return FAIL(vol->err, KEEL_EINVAL, "the time has too many nanoseconds");
		inode->mtime = attrs->mtime;
	}
	inode->ctime = vol->rt->now(vol->rt);
	return KEEL_OK;
}
