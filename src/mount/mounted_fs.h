/*
 * mounted_fs.h - struct mounted_fs, the state of one FUSE mount, which all the request handlers
 * share.
 *
 * MOUNT-1  The images are locked, so every change comes through the kernel. Whatever the kernel
 *          caches therefore stays valid: names, absent names, attributes, listings, symlink targets
 *          and pages. The exception is names on a writable volume that ignores case, since the
 *          kernel does not know that a change to "a" is one to "A" too.
 * MOUNT-2  The kernel checks permissions, and holds its own locks on the inodes that a request
 *          changes. Handlers run in parallel and need no other locks.
 * MOUNT-3  A write has reached its server when it returns.
 */
#ifndef MOUNT_MOUNTED_FS_H
#define MOUNT_MOUNTED_FS_H

#define FUSE_USE_VERSION 312
#include <fuse_lowlevel.h>

#include "linux/sys/errno.h"
#include "linux/sys/fd.h"
#include "linux/sys/runtime.h"
#include "mount/inode.h"
#include "mount/options.h"
#include "mount/prefetch_cache.h"
#include "mount/save_layer.h"
#include "tree/walk.h"

#define DATA_NAME "data"
#define CACHE_SECONDS 1e9 /* MOUNT-1 */

struct mounted_fs {
	const struct mount_options *options;
	struct mount_options own_options; /* if defaults were added, `options` points here */
	uid_t uid; /* of the mounter, who owns what has no owner */
	gid_t gid;
	struct keel_image_options image_options; /* options->image, with `canceled` set to NULL */
	struct fuse_session *session;
	struct backend main, data;
	struct inode *root, *data_root; /* the second is NULL without a data volume */
	struct inode_table inodes;
	struct walk_limits limits; /* of one directory's entries, and of depth */
	uint64_t seed;
	struct prefetch_cache *prefetch;
	unsigned sequential_score; /* of readahead.c; under the inode table's lock */
	bool is_premounted; /* another program made the mount, with options of its own */
	bool no_open_support, no_opendir_support; /* the kernel can do without those requests */
	struct save save;
};

/*
 * Open the images of `fs->options`, to be mounted at `point`. Call mounted_fs_close() whatever the
 * result.
 */
MUST_CHECK int mounted_fs_open(struct mounted_fs *fs, const char *point, struct keel_error *err);

/* Make all that was written durable, save any layer, end the servers and unlock the images. */
MUST_CHECK int mounted_fs_close(struct mounted_fs *fs, bool was_mounted, struct keel_error *err);

static inline bool mounted_fs_is_writable(const struct mounted_fs *fs)
{
	return fs->main.writable || fs->data.writable;
}

/* How long the kernel may remember what a name leads to, or that it is absent (MOUNT-1). */
static inline double name_cache_seconds(const struct backend *backend)
{
	return backend->writable && fs_has(backend_traits(backend), FS_TRAIT_IGNORES_CASE)
		       ? 0
		       : CACHE_SECONDS;
}

static inline struct mounted_fs *fs_of(fuse_req_t req)
{
	return fuse_req_userdata(req);
}

static inline struct inode *inode_of(fuse_req_t req, fuse_ino_t ino)
{
	/* NOLINTNEXTLINE(performance-no-int-to-ptr) */
	return ino == FUSE_ROOT_ID ? fs_of(req)->root : (struct inode *)(uintptr_t)ino;
}

static inline bool is_data_mount_point(const struct mounted_fs *fs, const struct inode *dir,
				       struct span name)
{
	return fs->data_root && dir == fs->root && span_is(name, DATA_NAME);
}

static inline struct fs_call inode_call(const struct inode *inode, enum fs_op op)
{
	return (struct fs_call){ .request = { .op = op, .node = inode->node } };
}

static inline struct fs_call dentry_call(const struct inode *dir, enum fs_op op, const char *name)
{
	return (struct fs_call){ .request = {
					 .op = op, .node = dir->node, .name = span_str(name) } };
}

#endif
