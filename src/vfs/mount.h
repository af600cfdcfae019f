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
	struct lock *lock; /* over the rest, and over calls to the server */
	struct fs_client *server; /* NULL if it has none */
	fs_node root;
	uint64_t epoch; /* changes with the server */
	uint64_t version; /* changes whenever a node may have been freed or moved */
};

/* A name that leads to another mount. */
struct binding {
	struct vfs_mount *parent, *child;
	bool in_root; /* otherwise `dir` holds it, for as long as `epoch` lasts */
	fs_node dir;
	uint64_t epoch;
	size_t name_bytes;
	uint8_t name[KEEL_NAME_MAX];
};

struct vfs {
	const struct runtime *rt;
	struct lock *lock; /* over these tables and all capabilities; never held across a call */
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

/* Both of those, for one request. */
MUST_CHECK int mount_call(struct vfs_mount *mount, struct fs_call *call, struct keel_error *err);

#endif
