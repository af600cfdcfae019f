/*
 * init_attrs.c - chooses a new entry's owner, mode, ACL and SELinux label as Linux would, from the
 * credentials and umask in the FUSE request and the attributes of the parent directory.
 */
#include "mount/init_attrs.h"

#include <stdlib.h>

#include "base/acl.h"
#include "base/entry.h"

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
	uint32_t forced = fs_of(req)->options->gid;
	gid_t gid = forced == MOUNT_NO_ID ? stat->gid : forced;

	return caller->uid == 0 || caller->gid == gid || is_in_group(req, gid);
}

/* Under -o uid= or gid=, that id stands for root in the image. */
static uint32_t id_stored(uint32_t id, uint32_t forced)
{
	return id == forced ? 0 : id;
}

/* A file that runs as the group of its setgid directory may be made only by a member of it. */
static void strip_setgid(fuse_req_t req, const struct keel_stat *dir, struct fs_new_node *made)
{
	const uint32_t runs_as_group = MODE_SETGID | MODE_GROUP_EXECUTE;

	if (dir->mode & MODE_SETGID && made->kind != KEEL_DIRECTORY &&
	    (made->attrs.mode & runs_as_group) == runs_as_group && !caller_keeps_setgid(req, dir))
		made->attrs.mode &= ~(uint32_t)MODE_SETGID;
}

int init_attrs(fuse_req_t req, struct inode *dir, struct fs_new_node *made, struct buf *xattrs)
{
	CLEANUP(buf_free) struct buf dir_xattrs = buf_on(HOST_HEAP);
	struct fs_call calls[] = { inode_call(dir, FS_STAT), inode_call(dir, FS_GET_XATTRS) };
	const struct mount_options *options = fs_of(req)->options;
	const struct fuse_ctx *caller = fuse_req_ctx(req);
	struct attrs *attrs = &made->attrs;
	const struct keel_stat *stat = &calls[0].entry.stat;
	struct inherited inherited;
	struct keel_xattr label;

	calls[1].out = &dir_xattrs;
	TRY(backend_run(dir->backend, calls, dir->has_xattrs ? 2 : 1));
	inherited =
		(struct inherited){ stat->mode & MODE_SETGID, stat->gid, buf_span(&dir_xattrs) };
	attrs->mask = ATTR_OWNER | (made->kind == KEEL_SYMLINK ? 0U : KEEL_ATTR_MODE);
	attrs->uid = id_stored(caller->uid, options->uid);
	attrs->gid = id_stored(caller->gid, options->gid);
	strip_setgid(req, stat, made);
	/* The label goes first, since its name sorts before those of the ACLs. */
	if (xattrs_find(inherited.xattrs, XATTR_LABEL, &label))
		TRY(xattrs_add(xattrs, span_str(XATTR_LABEL), xattr_value(&label), NULL));
	TRY(acl_inherit(&inherited, made->kind, caller->umask, attrs, xattrs, NULL));
	attrs->xattrs = buf_span(xattrs);
	attrs->mask |= xattrs->len ? KEEL_ATTR_XATTRS : 0;
	return KEEL_OK;
}
