/*
 * mount_id.h - identifies the mount and btrfs subvolume that an entry is on, because rename()
 * cannot cross either. Also reads an inode's generation, which tells it from an earlier inode with
 * the same number.
 */
#ifndef LINUX_SYS_MOUNT_ID_H
#define LINUX_SYS_MOUNT_ID_H

#include <sys/stat.h>

#include "base/compiler.h"

/* Both are needed: bind mounts share a device number, and btrfs subvolumes share a mount ID. */
struct mount_identity {
	uint64_t id; /* as in /proc/self/mountinfo; 0 if unknown */
	uint32_t dev_major, dev_minor;
};

static inline bool mount_equal(struct mount_identity a, struct mount_identity b)
{
	return a.dev_major == b.dev_major && a.dev_minor == b.dev_minor && a.id == b.id;
}

/*
 * statx() of `name` in `dir`, or of `dir` if that is NULL, following nothing. Where that call
 * is blocked, stx_attributes is filled only for a directory. -1 sets errno.
 */
int mount_stat(int dir, const char *name, bool use_mount_id, struct statx *stat,
	       struct mount_identity *out);

/* Fallback without mount IDs: true if the directory is provably on another mount than `other`. */
bool mount_differs(int dir, const char *name, int other);

/* The entry's generation, from its NFS file handle. 0 if it has none. */
uint64_t mount_generation(int dir, const char *name);

#endif
