/* path.h - resolves a path, without leaving the root of a capability (VFS-2). */
#ifndef VFS_PATH_H
#define VFS_PATH_H

#include "vfs/access.h"

enum path_goal {
	PATH_FOLLOW, /* the entry, and what it points to if it is a symlink */
	PATH_NOFOLLOW, /* the entry itself */
	PATH_FOLLOW_OR_NEW, /* as those two, but if the last name is missing, its parent */
	PATH_NOFOLLOW_OR_NEW,
	PATH_PARENT, /* the parent, and the last name, which is not looked up */
};

/* A node that was reached. It can be trusted while its mount has the same version. */
struct path_step {
	struct vfs_mount *mount;
	uint64_t version;
	fs_node node;
	uint32_t kind;
};

struct path_end {
	struct path_step step; /* the entry; or, if there is a name, the directory for it */
	size_t name_bytes;
	uint8_t name[KEEL_NAME_MAX];
	bool slash; /* the path had a slash after the name */
};

static inline struct span path_end_name(const struct path_end *end)
{
	return span_of(end->name, end->name_bytes);
}

/* On success, the mount where the path ends is left locked. */
MUST_CHECK int path_resolve(struct access *access, const char *path, enum path_goal goal,
			    struct path_end *out, struct keel_error *err);

/*
 * Lock the mount of an earlier step again. If its version has changed, set `access->raced` and fail
 * with KEEL_EBUSY.
 */
MUST_CHECK int path_return(struct access *access, const struct path_step *step,
			   struct keel_error *err);

/* After an attempt: whether it lost a race, and may be made again. `*tries` starts at 0. */
bool path_retry(struct access *access, unsigned *tries);

#endif
