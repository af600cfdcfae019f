/*
 * init_attrs.h - the attributes that depend on which process made a FUSE request. A server stores
 * exactly the attributes that it is sent, so the mount has to work them out.
 */
#ifndef MOUNT_INIT_ATTRS_H
#define MOUNT_INIT_ATTRS_H

#include "mount/mounted_fs.h"

/*
 * Whether the requesting process may keep the setgid bit on an entry with this `stat`: it must be
 * root, or in the entry's group.
 */
bool caller_keeps_setgid(fuse_req_t req, const struct keel_stat *stat);

/*
 * `made` comes with the requested mode. Fill in all the attributes that Linux would give a new
 * entry of `dir`, from the requesting process's credentials and umask, and the directory's setgid
 * bit, default ACL and SELinux label. The result points into the buffer `xattrs`.
 */
MUST_CHECK int init_attrs(fuse_req_t req, struct inode *dir, struct fs_new_node *made,
			  struct buf *xattrs);

#endif
