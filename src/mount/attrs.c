/*
 * attrs.c - the FUSE getattr and setattr handlers. One setattr becomes a batch of truncate,
 * set_atime and set_attrs requests to the server, followed by a stat for the reply.
 */
#include "base/entry.h"
#include "mount/handlers.h"
#include "mount/init_attrs.h"

static void on_getattr(fuse_req_t req, fuse_ino_t ino, struct fuse_file_info *info)
{
	struct inode *inode = inode_of(req, ino);
	struct fs_call call = inode_call(inode, FS_STAT);

	reply_attrs_after(req, inode, &call, 1);
}

/* Under -o uid= or gid=, an entry already shows the only id that it can be given. */
static int take_id(uint32_t id, uint32_t forced, uint32_t bit, struct attrs *attrs)
{
	if (forced == MOUNT_NO_ID)
		attrs->mask |= bit;
	return forced == MOUNT_NO_ID || forced == id ? KEEL_OK : KEEL_EPERM;
}

/*
 * On a write, a truncation or a chown, the kernel asks for a mode without the set-id bits. It
 * leaves out one case: setgid without group execution, where the caller is not in the group.
 */
static int drop_setgid(fuse_req_t req, struct inode *inode, int changes, struct attrs *attrs)
{
	bool only_times = changes & (FUSE_SET_ATTR_ATIME | FUSE_SET_ATTR_MTIME) &&
			  !(changes & FUSE_SET_ATTR_SIZE);
	struct fs_call call = inode_call(inode, FS_STAT);
	const struct keel_stat *stat = &call.entry.stat;

	if (only_times || inode->kind == KEEL_DIRECTORY || fuse_req_ctx(req)->uid == 0)
		return KEEL_OK;
	TRY(backend_call(inode->backend, &call));
	if (!(stat->mode & MODE_SETGID) || caller_keeps_setgid(req, stat))
		return KEEL_OK;
	if (!(attrs->mask & KEEL_ATTR_MODE))
		attrs->mode = stat->mode;
	attrs->mode &= ~(uint32_t)MODE_SETGID;
	attrs->mask |= KEEL_ATTR_MODE;
	return KEEL_OK;
}

static int take_attrs(fuse_req_t req, struct inode *inode, const struct stat *stat, int changes,
		      struct attrs *out)
{
	const struct mount_options *options = fs_of(req)->options;

	*out = (struct attrs){ .uid = stat->st_uid, .gid = stat->st_gid };
	/* As under the "quiet" option of Linux's vfat, so that cp -a and tar work. */
	if (fs_lacks_permissions(backend_traits(inode->backend)))
		return KEEL_OK;
	if (changes & FUSE_SET_ATTR_MODE) {
		out->mask |= KEEL_ATTR_MODE;
		out->mode = stat->st_mode & MODE_ALL;
	}
	if (changes & FUSE_SET_ATTR_UID)
		TRY(take_id(stat->st_uid, options->uid, KEEL_ATTR_UID, out));
	if (changes & FUSE_SET_ATTR_GID)
		TRY(take_id(stat->st_gid, options->gid, KEEL_ATTR_GID, out));
	return drop_setgid(req, inode, changes, out);
}

static struct keel_time from_timespec(struct timespec time)
{
	return (struct keel_time){ time.tv_sec, (uint32_t)time.tv_nsec };
}

static void on_setattr(fuse_req_t req, fuse_ino_t ino, struct stat *stat, int changes,
		       struct fuse_file_info *info)
{
	struct inode *inode = inode_of(req, ino);
	struct keel_time now = host_runtime.now(&host_runtime);
	struct fs_call calls[4];
	struct attrs attrs;
	size_t count = 0;
	int rc = take_attrs(req, inode, stat, changes, &attrs);

	if (rc < 0) {
		reply_status(req, rc);
		return;
	}
	if (changes & FUSE_SET_ATTR_SIZE) {
		calls[count] = inode_call(inode, FS_TRUNCATE);
		calls[count++].request.offset = (uint64_t)stat->st_size;
	}
	if (changes & FUSE_SET_ATTR_ATIME) {
		calls[count] = inode_call(inode, FS_SET_ATIME);
		calls[count++].request.time =
			changes & FUSE_SET_ATTR_ATIME_NOW ? now : from_timespec(stat->st_atim);
	}
	if (changes & FUSE_SET_ATTR_MTIME) {
		attrs.mask |= KEEL_ATTR_MTIME;
		attrs.mtime =
			changes & FUSE_SET_ATTR_MTIME_NOW ? now : from_timespec(stat->st_mtim);
	}
	if (attrs.mask || !count) {
		calls[count] = inode_call(inode, FS_SET_ATTRS);
		calls[count++].request.made.attrs = attrs;
	}
	calls[count++] = inode_call(inode, FS_STAT);
	reply_attrs_after(req, inode, calls, count);
}

void handle_attrs(struct fuse_lowlevel_ops *ops)
{
	ops->getattr = on_getattr;
	ops->setattr = on_setattr;
}
