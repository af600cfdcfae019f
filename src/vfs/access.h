/*
 * access.h - the state of one VFS request while it runs: the user's capability, the mount that is
 * locked, and what goes in the audit record.
 *
 * Every entry point is access_begin(), its work, and access_end() whatever happened.
 */
#ifndef VFS_ACCESS_H
#define VFS_ACCESS_H

#include "vfs/capability.h"

struct access {
	struct vfs_user *user;
	struct capability *capability;
	struct vfs_mount *held; /* the mount whose lock we have, or NULL */
	char server[FS_NAME_BYTES]; /* of the last mount held */
	bool raced; /* A mount changed while it was unlocked, so the request must start again. */
};

/* `access` is ready for access_end() even after a failure. */
MUST_CHECK int access_begin(struct access *access, struct vfs_user *user, vfs_handle handle,
			    uint32_t kinds, struct keel_error *err);

/* Unlock the mount that is held, if any, and lock `mount`, which may be NULL. */
void access_lock_mount(struct access *access, struct vfs_mount *mount);

/* Lock the capability's mount, and give the node that the capability refers to. */
MUST_CHECK int access_enter(struct access *access, fs_node *out, struct keel_error *err);

/* Write one audit record (VFS-5). `path` may be NULL. */
void access_log(const struct access *access, const char *operation, const char *path,
		uint64_t offset, uint64_t bytes, int status);

/* Unlock the mount, and drop the reference to the capability. */
void access_release(struct access *access);

/* Log and release. Returns `rc`. */
int access_end(struct access *access, const char *operation, const char *path, int rc);

#endif
