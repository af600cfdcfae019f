/* mount_id.h - which mount and subvolume an entry is on. */
#ifndef LINUX_SYS_MOUNT_ID_H
#define LINUX_SYS_MOUNT_ID_H

#include <sys/stat.h>

#include "base/compiler.h"

/* Neither half is enough: a bind mount shares the device, and a btrfs subvolume the mount. */
struct mount {
	uint64_t id; /* as in /proc/self/mountinfo; 0 if unknown */
	uint32_t dev_major, dev_minor;
};

static inline bool mount_equal(struct mount a, struct mount b)
{
	return a.dev_major == b.dev_major && a.dev_minor == b.dev_minor && a.id == b.id;
}

/*
 * statx() of `name` in `dir`, or of `dir` if that is NULL, following nothing. Where that call
 * is blocked, only a directory has its attributes. -1 sets errno.
 */
int mount_stat(int dir, const char *name, bool use_mount_id, struct statx *stat, struct mount *out);

/* For where no ID is known: whether a directory is seen to be on another mount than `other`. */
bool mount_differs(int dir, const char *name, int other);

/* The entry's generation, from its NFS file handle. 0 if it has none. */
uint64_t mount_generation(int dir, const char *name);

#endif
