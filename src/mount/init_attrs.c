/* init_attrs.c - a new entry's owner, mode, ACL and SELinux label, chosen as Linux chooses them. */
#include "mount/init_attrs.h"

#include <stdlib.h>

#include "base/acl.h"
#include "base/entry.h"

enum { MODE_PERMISSIONS = 0777 };

static bool is_in_group(fuse_req_t req, gid_t gid)
{
	int room = fuse_req_getgroups(req, 0, NULL), count;
	gid_t *groups = room > 0 ? calloc((size_t)room, sizeof(*groups)) : NULL;
	bool found = false;

	count = groups ? fuse_req_getgroups(req, room, groups) : 0;
	for (int i = 0; i < MIN(count, room); i++)
		found |= groups[i] == gid;
	free(groups);
	return found;
}

bool caller_keeps_setgid(fuse_req_t req, const struct keel_stat *stat)
{
	const struct fuse_ctx *caller = fuse_req_ctx(req);
	uint32_t forced = fs_of(req)->request->gid;
	gid_t gid = forced == MOUNT_NO_ID ? stat->gid : forced;

	return caller->uid == 0 || caller->gid == gid || is_in_group(req, gid);
}

/* Under -o uid= or gid=, that id stands for root in the image. */
static uint32_t id_stored(uint32_t id, uint32_t forced)
{
	return id == forced ? 0 : id;
}

static void inherit_group(fuse_req_t req, const struct keel_stat *dir, struct fs_new_node *made)
{
	const uint32_t runs_as_group = MODE_SETGID | MODE_GROUP_EXECUTE;
	struct attrs *attrs = &made->attrs;

	attrs->gid = dir->gid;
	if (made->kind == KEEL_DIRECTORY)
		attrs->mode |= MODE_SETGID;
	else if ((attrs->mode & runs_as_group) == runs_as_group && !caller_keeps_setgid(req, dir))
		attrs->mode &= ~(uint32_t)MODE_SETGID;
}

static int inherit_acl(struct span acl, struct fs_new_node *made, struct buf *xattrs)
{
	struct attrs *attrs = &made->attrs;

	attrs->mode &= acl_mode(acl) | ~(uint32_t)MODE_PERMISSIONS;
	if (acl_is_extended(acl))
		TRY(xattrs_add(xattrs, span_str(XATTR_ACL_ACCESS), acl, NULL));
	if (made->kind == KEEL_DIRECTORY)
		TRY(xattrs_add(xattrs, span_str(XATTR_ACL_DEFAULT), acl, NULL));
	acl_follow_mode(xattrs, attrs->mode);
	return KEEL_OK;
}

static int inherit_mode(fuse_req_t req, struct span dir_xattrs, struct fs_new_node *made,
			struct buf *xattrs)
{
	struct keel_xattr acl;

	made->attrs.mask |= KEEL_ATTR_MODE;
	if (xattrs_find(dir_xattrs, XATTR_ACL_DEFAULT, &acl))
		return inherit_acl(xattr_value(&acl), made, xattrs);
	made->attrs.mode &= ~fuse_req_ctx(req)->umask;
	return KEEL_OK;
}

int caller_endow(fuse_req_t req, struct inode *dir, struct fs_new_node *made, struct buf *xattrs)
{
	CLEANUP(buf_free) struct buf inherited = buf_on(HOST_HEAP);
	struct fs_call calls[] = { call_about(dir, FS_STAT), call_about(dir, FS_GET_XATTRS) };
	const struct mount_request *request = fs_of(req)->request;
	const struct fuse_ctx *caller = fuse_req_ctx(req);
	struct attrs *attrs = &made->attrs;
	struct keel_xattr label;

	calls[1].out = &inherited;
	TRY(volume_run(dir->volume, calls, dir->has_xattrs ? 2 : 1));
	attrs->mask = ATTR_OWNER;
	attrs->uid = id_stored(caller->uid, request->uid);
	attrs->gid = id_stored(caller->gid, request->gid);
	if (calls[0].entry.stat.mode & MODE_SETGID)
		inherit_group(req, &calls[0].entry.stat, made);
	/* The label goes first, since its name sorts before those of the ACLs. */
	if (xattrs_find(buf_span(&inherited), XATTR_LABEL, &label))
		TRY(xattrs_add(xattrs, span_str(XATTR_LABEL), xattr_value(&label), NULL));
	if (made->kind != KEEL_SYMLINK)
		TRY(inherit_mode(req, buf_span(&inherited), made, xattrs));
	attrs->xattrs = buf_span(xattrs);
	attrs->mask |= xattrs->len ? KEEL_ATTR_XATTRS : 0;
	return KEEL_OK;
}
