/*
 * vfs.h - the virtual filesystem layer, which stands between users and filesystem servers. It keeps
 * the mount table, checks capabilities, resolves paths and writes the audit log. A user is one
 * client of the VFS, such as a process in the microkernel; it has nothing to do with uids.
 *
 * VFS-1  A user reaches a server only through a capability in its own table. Rights can be narrowed
 *        and never widened, and revoking a capability revokes all that came from it.
 * VFS-2  No path leaves the root of the capability that it is resolved under: ".." stops there, and
 *        an absolute symlink starts there.
 * VFS-3  A node number can be guessed, so only a capability for a whole mount may name nodes.
 * VFS-4  Requests to a server that has failed get an error that names it. Once it is replaced,
 *        handles into it are stale, except those for the whole mount. No other mount notices.
 * VFS-5  Every request of a user, allowed or refused, is one record in the audit log.
 *
 * Every function is safe from several threads, except that nothing is used while it is
 * being freed. A failure names no path. The model is in docs/security.md.
 */
#ifndef VFS_VFS_H
#define VFS_VFS_H

#include <keel/image.h>

#include "base/runtime.h"
#include "proto/client.h"

#define VFS_MAX_DERIVATIONS 16 /* the longest chain of capabilities made from one another */

struct vfs;
struct vfs_mount;
struct vfs_user;

/* A capability, as its user knows it. Never 0, and never valid again once closed. */
typedef uint64_t vfs_handle;

enum vfs_right {
	VFS_READ = FS_RIGHT_READ,
	VFS_WRITE = FS_RIGHT_WRITE,
	VFS_CROSS = 1 << 2, /* follow a path into the mounts below; else KEEL_EXDEV */
};

enum vfs_flags {
	VFS_NOFOLLOW = 1 << 0, /* do not follow a symlink in the last component */
	/* The rest are for vfs_open(). */
	VFS_CREATE = 1 << 1,
	VFS_EXCLUSIVE = 1 << 2,
	VFS_TRUNCATE = 1 << 3,
	VFS_AS_ROOT = 1 << 4, /* give a Filesystem capability, rooted at this directory */
};

/* Functions for the host, which need no capability. */

/* `audit` may be NULL. Returns NULL when out of memory. */
struct vfs *vfs_new(const struct runtime *rt, keel_audit_fn *audit, void *context);

/* Free its users first. Sends nothing to any server. Accepts NULL. */
void vfs_free(struct vfs *vfs);

/* Add a mount with no server yet. Without VFS_WRITE, writes get KEEL_EROFS. */
MUST_CHECK int vfs_mount_new(struct vfs *vfs, uint32_t rights, struct vfs_mount **out,
			     struct keel_error *err);

/*
 * Give a mount its server, or a new one (VFS-4). Whatever the result, `server` is borrowed
 * until the next vfs_mount_serve(), vfs_unmount() or vfs_free().
 */
MUST_CHECK int vfs_mount_serve(struct vfs_mount *mount, struct fs_client *server,
			       struct keel_error *err);

/* The node of its root directory, as its server names it. */
fs_node vfs_mount_root(struct vfs_mount *mount);

/* Whether its server has died, stalled or broken the protocol. */
bool vfs_mount_has_failed(struct vfs_mount *mount);

/* Have the server flush and end, and take the mount out of every path, whatever the result. */
MUST_CHECK int vfs_unmount(struct vfs_mount *mount, struct keel_error *err);

/*
 * Make `path`, under a user's capability, lead to the root of `mount`. It names a directory;
 * but in the root of a mount it may be any name, and that mount's server is not asked.
 */
MUST_CHECK int vfs_bind(struct vfs_user *user, vfs_handle root, const char *path,
			struct vfs_mount *mount, struct keel_error *err);

/* A user holds nothing at first. `process` is for the audit log. NULL when out of memory. */
struct vfs_user *vfs_user_new(struct vfs *vfs, uint64_t process, uint32_t max_handles);

/* Closes all that it holds. Accepts NULL. */
void vfs_user_free(struct vfs_user *user);

/* A Filesystem capability for the whole of `mount`. */
MUST_CHECK int vfs_grant(struct vfs_user *user, struct vfs_mount *mount, uint32_t rights,
			 vfs_handle *out, struct keel_error *err);

/*
 * Functions for users. A handle that is made up, closed, stale or of the wrong kind is KEEL_EBADF;
 * one that is revoked or lacks a right is KEEL_EACCES.
 */

/* Give `to`, which may be `user`, the same capability with these rights. */
MUST_CHECK int vfs_share(struct vfs_user *user, vfs_handle handle, uint32_t rights,
			 struct vfs_user *to, vfs_handle *out, struct keel_error *err);
MUST_CHECK int vfs_revoke(struct vfs_user *user, vfs_handle handle, struct keel_error *err);

/* The handle is gone whatever the result. Capabilities that were made from it stay valid. */
MUST_CHECK int vfs_close(struct vfs_user *user, vfs_handle handle, struct keel_error *err);

struct vfs_opening {
	uint32_t rights; /* enum vfs_right; creating and truncating need VFS_WRITE */
	uint32_t flags; /* enum vfs_flags */
	struct attrs attrs; /* of a file that is created */
};

/* A FileDescriptor capability for an entry of any kind. It stays valid after an unlink. */
MUST_CHECK int vfs_open(struct vfs_user *user, vfs_handle root, const char *path,
			const struct vfs_opening *opening, vfs_handle *out, struct keel_error *err);

/* The same, by node (VFS-3). */
MUST_CHECK int vfs_open_node(struct vfs_user *user, vfs_handle root, fs_node node, uint32_t rights,
			     vfs_handle *out, struct keel_error *err);

/*
 * Read or write any number of bytes at the descriptor's offset, which advances by `*done` even on
 * failure.
 */
MUST_CHECK int vfs_read(struct vfs_user *user, vfs_handle file, void *data, size_t bytes,
			size_t *done, struct keel_error *err);
MUST_CHECK int vfs_write(struct vfs_user *user, vfs_handle file, const void *data, size_t bytes,
			 size_t *done, struct keel_error *err);

/* Make a request that carries no name, about what a descriptor has open. */
MUST_CHECK int vfs_call(struct vfs_user *user, vfs_handle file, struct fs_call *call,
			struct keel_error *err);

/*
 * Make a request about `path`, which supplies its node and any name. FS_RENAME moves `path`
 * to `other`, and FS_LINK makes `path` a name of `other`; otherwise `other` is NULL.
 */
MUST_CHECK int vfs_call_at(struct vfs_user *user, vfs_handle root, const char *path,
			   const char *other, uint32_t flags, struct fs_call *call,
			   struct keel_error *err);

/*
 * Make requests by node (VFS-3), as fs_client_run() does. They stay in the one mount. If any is not
 * permitted, none is made. FS_ROOT, FS_OPEN, FS_CLOSE and FS_UNMOUNT are never permitted.
 */
MUST_CHECK int vfs_submit(struct vfs_user *user, vfs_handle root, struct fs_call *calls,
			  size_t count, enum fs_run how, size_t *done, struct keel_error *err);

#endif
