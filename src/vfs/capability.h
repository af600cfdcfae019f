/*
 * capability.h - a capability: a user's rights to a mount, a directory tree or an open file
 * (VFS-1).
 */
#ifndef VFS_CAPABILITY_H
#define VFS_CAPABILITY_H

#include "vfs/mount.h"

enum capability_kind {
	CAPABILITY_MOUNT = 1 << 0, /* a Filesystem capability for a whole mount */
	CAPABILITY_SUBTREE = 1 << 1, /* one that is rooted at a directory */
	CAPABILITY_FILE = 1 << 2, /* a FileDescriptor capability */

	CAPABILITY_FILESYSTEM = CAPABILITY_MOUNT | CAPABILITY_SUBTREE,
	CAPABILITY_ANY = CAPABILITY_FILESYSTEM | CAPABILITY_FILE,
};

struct capability {
	enum capability_kind kind;
	uint32_t rights;
	struct vfs_mount *mount;
	/* Unused for a whole mount; otherwise valid while the mount has this `epoch`. */
	fs_node node;
	uint64_t epoch;
	bool pins; /* it sent FS_OPEN for `node`, and must send FS_CLOSE */
	struct capability *parent; /* the one that it came from, or NULL */

	uint64_t position; /* the file offset; guarded by the mount's lock */
	size_t references; /* this and `revoked` are guarded by the lock of the VFS */
	bool revoked;
};

struct slot {
	struct capability *capability; /* NULL if it is free */
	uint32_t generation;
	uint32_t next_free; /* as `first_free` */
};

struct vfs_user {
	struct vfs *vfs;
	uint64_t process;
	uint32_t max_handles;
	VEC(struct slot) slots;
	uint32_t first_free; /* an index plus one, or 0 */
};

/* Take a reference, if the handle is live and one of `kinds`. */
MUST_CHECK int capability_get(struct vfs_user *user, vfs_handle handle, uint32_t kinds,
			      struct capability **out, struct keel_error *err);

/* Drop a reference. No mount's lock may be held. Fails only if closing a node does. */
int capability_put(struct capability *capability, struct keel_error *err);

MUST_CHECK int capability_check_rights(const struct capability *capability, uint32_t rights,
				       struct keel_error *err);

/* Fail if the mount's server has been replaced since (VFS-4). The mount's lock is held. */
MUST_CHECK int capability_check_fresh(const struct capability *capability, struct keel_error *err);

/*
 * Give `user` a copy of `model`. A failure closes its node, if `pins` is set. No mount's lock may
 * be held.
 */
MUST_CHECK int capability_install(struct vfs_user *user, const struct capability *model,
				  vfs_handle *out, struct keel_error *err);

/* Take a handle out of its table, and hand its reference to the caller. */
MUST_CHECK int capability_remove(struct vfs_user *user, vfs_handle handle, struct capability **out,
				 struct keel_error *err);

#endif
