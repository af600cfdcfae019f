/*
 * mount.h - the mount table and its locks.
 *
 * A mount's lock is held from the first lookup of a path to the request that uses its
 * result, so nobody can free and reuse a node in between. A thread holds one mount at a
 * time, and takes the locks of the VFS only after it.
 */
#ifndef VFS_MOUNT_H
#define VFS_MOUNT_H

#include "base/vec.h"
#include "vfs/vfs.h"

/* It lasts as long as the VFS. */
struct vfs_mount {
	struct vfs *vfs;
	uint32_t rights;
	struct lock *lock; /* guards the fields below, and calls to the server */
	struct fs_client *server; /* NULL if it has none */
	fs_node root;
	uint64_t epoch; /* changes with the server */
	uint64_t version; /* changes whenever a node may have been freed or moved */
};

/* A mount point: a name in `parent` that leads to the root of `child`. */
struct binding {
	struct vfs_mount *parent, *child;
	/*
	 * The name is in the root of `parent`. Otherwise it is in `dir`, and is valid while
	 * `parent` has this `epoch`.
	 */
	bool in_root;
	fs_node dir;
	uint64_t epoch;
	size_t name_bytes;
	uint8_t name[KEEL_NAME_MAX];
};

struct vfs {
	const struct runtime *rt;
	struct lock *lock; /* guards these tables and all capabilities; not held across a call */
	VEC(struct vfs_mount *) mounts;
	VEC(struct binding) bindings;

	struct lock *audit_lock;
	keel_audit_fn *audit;
	void *audit_context;
	uint64_t audit_count;
};

static inline void vfs_lock(struct vfs *vfs)
{
	vfs->rt->lock(vfs->rt, vfs->lock);
}

static inline void vfs_unlock(struct vfs *vfs)
{
	vfs->rt->unlock(vfs->rt, vfs->lock);
}

static inline void mount_lock(struct vfs_mount *mount)
{
	mount->vfs->rt->lock(mount->vfs->rt, mount->lock);
}

static inline void mount_unlock(struct vfs_mount *mount)
{
	mount->vfs->rt->unlock(mount->vfs->rt, mount->lock);
}

/* The rest are called with the mount's lock held. */

/* The mount that a name leads to, or NULL. */
struct vfs_mount *mount_below(struct vfs_mount *mount, fs_node dir, struct span name);

MUST_CHECK int mount_bind(struct vfs_mount *mount, fs_node dir, struct span name,
			  struct vfs_mount *child, struct keel_error *err);

/* Whether the mount itself allows a valid request, whoever makes it. */
MUST_CHECK int mount_permits(struct vfs_mount *mount, const struct fs_request *request,
			     struct keel_error *err);

MUST_CHECK int mount_run(struct vfs_mount *mount, struct fs_call *calls, size_t count,
			 enum fs_run how, size_t *done, struct keel_error *err);

/* mount_permits() and then mount_run(), for one request. */
MUST_CHECK int mount_call(struct vfs_mount *mount, struct fs_call *call, struct keel_error *err);

#endif
