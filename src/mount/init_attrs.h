/*
 * init_attrs.h - the attributes that depend on which process made a FUSE request. A server stores
 * exactly the attributes that it is sent, so the mount has to work them out.
 */
#ifndef MOUNT_INIT_ATTRS_H
#define MOUNT_INIT_ATTRS_H

#include "mount/mounted_fs.h"

/* Whether the caller may leave an entry like `stat` setgid: it is root, or in the group. */
bool caller_keeps_setgid(fuse_req_t req, const struct keel_stat *stat);

/*
 * Turn the mode in `made` into all the attributes that Linux gives a new entry of `dir`: by the
 * caller, its umask, and the directory's setgid bit, default ACL and SELinux label. They borrow
 * from `xattrs`.
 */
MUST_CHECK int init_attrs(fuse_req_t req, struct inode *dir, struct fs_new_node *made,
			  struct buf *xattrs);

#endif
