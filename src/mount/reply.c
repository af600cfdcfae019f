/* reply.c - keel's statuses and attributes in the kernel's terms. */
#include "mount/reply.h"

#include <errno.h>
#include <sys/sysmacros.h>

#include "base/xattrs.h"
#include "linux/sys/file_type.h"
#include "mount/tree_limits.h"

enum { SECTOR_BYTES = 512, BEST_IO_BYTES = 128 << 10 };

static struct timespec time_shown(struct keel_time time)
{
	return (struct timespec){ time.sec, time.nsec };
}

/* Two volumes share one device number, so they take turns at the inode numbers. */
struct stat stat_shown(const struct fs *fs, const struct volume *volume,
		       const struct keel_stat *stat)
{
	const struct mount_options *options = fs->options;

	return (struct stat){
		.st_ino = fs->data_root ? stat->inode << 1 | (volume == &fs->data) : stat->inode,
		.st_mode = kind_to_mode(stat->kind) | stat->mode,
		.st_nlink = stat->links,
		.st_uid = options->uid == MOUNT_NO_ID ? stat->uid : options->uid,
		.st_gid = options->gid == MOUNT_NO_ID ? stat->gid : options->gid,
		.st_rdev = makedev(stat->dev_major, stat->dev_minor),
		.st_size = (off_t)stat->size_bytes,
		.st_blksize = BEST_IO_BYTES,
		.st_blocks = (blkcnt_t)((stat->allocated_bytes + SECTOR_BYTES - 1) / SECTOR_BYTES),
		.st_atim = time_shown(stat->atime),
		.st_mtim = time_shown(stat->mtime),
		.st_ctim = time_shown(stat->ctime),
	};
}

struct fuse_entry_param entry_shown(const struct fs *fs, const struct inode *inode,
				    const struct keel_stat *stat)
{
	return (struct fuse_entry_param){ .ino = (uintptr_t)inode,
					  .attr = stat_shown(fs, inode->volume, stat),
					  .attr_timeout = CACHE_SECONDS,
					  .entry_timeout = CACHE_SECONDS };
}

void reply_limited(fuse_req_t req, int rc, int limit_errno)
{
	int errnum = rc == KEEL_ELIMIT ? limit_errno : status_to_errno(rc);

	fuse_reply_err(req, errnum);
}

void reply_status(fuse_req_t req, int rc)
{
	reply_limited(req, rc, ENOSPC);
}

void reply_entry(fuse_req_t req, struct volume *volume, struct inode *dir,
		 const struct fs_call *call)
{
	const struct fs_entry *entry = &call->entry;
	struct fs *fs = fs_of(req);
	struct inode *inode =
		inode_remember(&fs->inodes, volume, dir, &(struct fs_item){ .entry = *entry });
	struct fuse_entry_param shown;
	int rc;

	if (!inode) {
		reply_status(req, KEEL_ENOMEM);
		return;
	}
	if (call->request.op == FS_CREATE)
		inode->has_default_label =
			xattrs_find(call->request.made.attrs.xattrs, XATTR_LABEL, NULL);
	shown = entry_shown(fs, inode, &entry->stat);
	rc = shape_check_place(fs, dir, call->request.name, inode);
	if (rc < 0)
		reply_status(req, rc);
	if (rc < 0 || fuse_reply_entry(req, &shown) < 0)
		inode_forget(&fs->inodes, inode, 1);
}

void reply_attrs_after(fuse_req_t req, struct inode *inode, struct fs_call *calls, size_t count)
{
	int rc = volume_run(inode->volume, calls, count);
	struct stat shown;

	if (rc < 0) {
		reply_limited(req, rc, EFBIG);
		return;
	}
	shown = stat_shown(fs_of(req), inode->volume, &calls[count - 1].entry.stat);
	fuse_reply_attr(req, &shown, CACHE_SECONDS);
}
