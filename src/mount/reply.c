/*
 * reply.c - converts keel's statuses to errno values and struct keel_stat to struct stat, and sends
 * the FUSE replies. A reply that names an inode also counts a reference to it (INODE-1).
 */
#include "mount/reply.h"

#include <errno.h>
#include <sys/sysmacros.h>

#include "base/xattrs.h"
#include "linux/sys/file_type.h"
#include "mount/tree_limits.h"

enum { SECTOR_BYTES = 512, BEST_IO_BYTES = 128 << 10 };

static struct timespec to_timespec(struct keel_time time)
{
	return (struct timespec){ time.sec, time.nsec };
}

/* Two volumes share one device number, so they take turns at the inode numbers. */
struct stat to_fuse_stat(const struct mounted_fs *fs, const struct backend *backend,
			 const struct keel_stat *stat)
{
	const struct mount_options *options = fs->options;
	const bool has_owner = !fs_lacks_permissions(backend_traits(backend));
	const uid_t uid = has_owner ? stat->uid : fs->uid;
	const gid_t gid = has_owner ? stat->gid : fs->gid;

	return (struct stat){
		.st_ino = fs->data_root ? stat->inode << 1 | (backend == &fs->data) : stat->inode,
		.st_mode = kind_to_mode(stat->kind) | stat->mode,
		.st_nlink = stat->links,
		.st_uid = options->uid == MOUNT_NO_ID ? uid : options->uid,
		.st_gid = options->gid == MOUNT_NO_ID ? gid : options->gid,
		.st_rdev = makedev(stat->dev_major, stat->dev_minor),
		.st_size = (off_t)stat->size_bytes,
		.st_blksize = BEST_IO_BYTES,
		.st_blocks = (blkcnt_t)((stat->allocated_bytes + SECTOR_BYTES - 1) / SECTOR_BYTES),
		.st_atim = to_timespec(stat->atime),
		.st_mtim = to_timespec(stat->mtime),
		.st_ctim = to_timespec(stat->ctime),
	};
}

struct fuse_entry_param to_fuse_entry(const struct mounted_fs *fs, const struct inode *inode,
				      const struct keel_stat *stat)
{
	return (struct fuse_entry_param){ .ino = (uintptr_t)inode,
					  .attr = to_fuse_stat(fs, inode->backend, stat),
					  .attr_timeout = CACHE_SECONDS,
					  .entry_timeout = name_cache_seconds(inode->backend) };
}

void reply_with_limit_errno(fuse_req_t req, int rc, int limit_errno)
{
	int errnum = rc == KEEL_ELIMIT ? limit_errno : status_to_errno(rc);

	fuse_reply_err(req, errnum);
}

void reply_status(fuse_req_t req, int rc)
{
	reply_with_limit_errno(req, rc, ENOSPC);
}

void reply_entry(fuse_req_t req, struct backend *backend, struct inode *dir,
		 const struct fs_call *call)
{
	const struct fs_entry *entry = &call->entry;
	struct mounted_fs *fs = fs_of(req);
	struct inode *inode =
		inode_remember(&fs->inodes, backend, dir, &(struct fs_item){ .entry = *entry });
	struct fuse_entry_param shown;
	int rc;

	if (!inode) {
		reply_status(req, KEEL_ENOMEM);
		return;
	}
	if (call->request.op == FS_CREATE)
		inode->has_default_label =
			xattrs_find(call->request.made.attrs.xattrs, XATTR_LABEL, NULL);
	shown = to_fuse_entry(fs, inode, &entry->stat);
	rc = tree_limits_check_lookup(fs, dir, call->request.name, inode);
	if (rc < 0)
		reply_status(req, rc);
	if (rc < 0 || fuse_reply_entry(req, &shown) < 0)
		inode_forget(&fs->inodes, inode, 1);
}

void reply_attrs_after(fuse_req_t req, struct inode *inode, struct fs_call *calls, size_t count)
{
	int rc = backend_run(inode->backend, calls, count);
	struct stat shown;

	if (rc < 0) {
		reply_with_limit_errno(req, rc, EFBIG);
		return;
	}
	shown = to_fuse_stat(fs_of(req), inode->backend, &calls[count - 1].entry.stat);
	fuse_reply_attr(req, &shown, CACHE_SECONDS);
}
