/*
 * tree_limits.h - keeping a mount's tree finite, so that a program that walks it comes to an end.
 *
 * The kernel stops a directory from being its own ancestor, and no more. It follows one that
 * has two names each time, and lists one for as long as it is given entries.
 */
#ifndef MOUNT_TREE_LIMITS_H
#define MOUNT_TREE_LIMITS_H

#include "mount/fs.h"

/* `inode` has been found as `name` in `dir`. KEEL_EIO for a directory that cannot be there. */
MUST_CHECK int shape_check_place(const struct fs *fs, const struct inode *dir, struct span name,
				 struct inode *inode);

/* `dir` is being listed from its start. */
void shape_rewind(struct inode *dir);

/* An entry with the cursor `next` is about to be listed. KEEL_EIO if it is one too many. */
MUST_CHECK int shape_count_entry(const struct fs *fs, struct inode *dir, uint64_t next);

#endif
