/*
 * replace.h - keeps a file's owner and SELinux label when an editor replaces the file.
 *
 * Editors write a new file, copy the old one's attributes to it, and give it the old name. They
 * cannot copy an owner that the uid= or gid= option hides, and they copy an SELinux label only on a
 * host that enforces labels. So the mount does both for them.
 */
#ifndef MOUNT_REPLACE_H
#define MOUNT_REPLACE_H

#include "mount/mounted_fs.h"

/* Perform `rename`, an FS_RENAME from `from` to `to` that is no exchange. */
MUST_CHECK int replace_by_rename(fuse_req_t req, struct inode *from, struct inode *to,
				 struct fs_call *rename);

/*
 * Call before creating `name` in `dir`. If the requesting thread has just renamed that name to a
 * backup, such as "name~", copy the old file's hidden owner into `attrs`.
 */
void replace_by_creation(fuse_req_t req, const struct inode *dir, struct span name,
			 struct attrs *attrs);

#endif
