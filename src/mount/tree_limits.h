/*
 * tree_limits.h - keeps the tree of a damaged or hostile image finite, so that a program such as
 * find(1) comes to an end.
 *
 * The kernel only stops a directory from being its own ancestor. It follows each name of a
 * directory that has two, and lists a directory for as long as it is given entries.
 */
#ifndef MOUNT_TREE_LIMITS_H
#define MOUNT_TREE_LIMITS_H

#include "mount/mounted_fs.h"

/*
 * Call when `inode` has been found as `name` in `dir`. KEEL_EIO if it is a directory that already
 * has another name, or is deeper than the limit.
 */
MUST_CHECK int tree_limits_check_dentry(const struct mounted_fs *fs, const struct inode *dir,
					struct span name, struct inode *inode);
/* The same for a name that was looked up, which may be in another case or an alias. */
MUST_CHECK int tree_limits_check_lookup(const struct mounted_fs *fs, const struct inode *dir,
					struct span name, struct inode *inode);

/* `dir` is being listed from its start. */
void tree_limits_rewind(struct inode *dir);

/* An entry with the cursor `next` is about to be listed. KEEL_EIO if it is one too many. */
MUST_CHECK int tree_limits_count_entry(const struct mounted_fs *fs, struct inode *dir,
				       uint64_t next);

#endif
