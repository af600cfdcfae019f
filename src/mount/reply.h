/* reply.h - the FUSE replies that several handlers share: a status, an entry, and attributes. */
#ifndef MOUNT_REPLY_H
#define MOUNT_REPLY_H

#include "mount/mounted_fs.h"

/* An entry of `backend` as the mount shows it. */
struct stat to_fuse_stat(const struct mounted_fs *fs, const struct backend *backend,
			 const struct keel_stat *stat);

/* The argument of fuse_reply_entry() for `inode`. */
struct fuse_entry_param to_fuse_entry(const struct mounted_fs *fs, const struct inode *inode,
				      const struct keel_stat *stat);

/*
 * Reply with the errno for `rc`. KEEL_ELIMIT becomes `limit_errno`, because the right errno for a
 * limit depends on the operation.
 */
void reply_with_limit_errno(fuse_req_t req, int rc, int limit_errno);
void reply_status(fuse_req_t req, int rc);

/* Reply with the entry of `backend` that `call` found or created in `dir`. */
void reply_entry(fuse_req_t req, struct backend *backend, struct inode *dir,
		 const struct fs_call *call);

/* Make the calls, of which the last is an FS_STAT of `inode`, and reply with its result. */
void reply_attrs_after(fuse_req_t req, struct inode *inode, struct fs_call *calls, size_t count);

#endif
