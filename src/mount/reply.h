/* reply.h - keel's statuses and attributes in the kernel's terms. */
#ifndef MOUNT_REPLY_H
#define MOUNT_REPLY_H

#include "mount/fs.h"

/* An entry of `volume` as the mount shows it. */
struct stat stat_shown(const struct fs *fs, const struct volume *volume,
		       const struct keel_stat *stat);

/* For a reply that names `inode`. */
struct fuse_entry_param entry_shown(const struct fs *fs, const struct inode *inode,
				    const struct keel_stat *stat);

/* KEEL_ELIMIT becomes `limit_errno`, since each operation has its own word for that. */
void reply_limited(fuse_req_t req, int rc, int limit_errno);
void reply_status(fuse_req_t req, int rc);

/* Name the entry of `volume` that `call` found or made in `dir`. */
void reply_entry(fuse_req_t req, struct volume *volume, struct inode *dir,
		 const struct fs_call *call);

/* Make the calls, of which the last is an FS_STAT of `inode`, and reply with its result. */
void reply_attrs_after(fuse_req_t req, struct inode *inode, struct fs_call *calls, size_t count);

#endif
