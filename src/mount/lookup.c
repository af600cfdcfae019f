/*
 * lookup.c - the FUSE lookup, forget, readlink and statfs handlers. A name that does not exist is
 * answered with a negative entry, which the kernel may cache.
 */
#include "mount/handlers.h"

static void on_lookup(fuse_req_t req, fuse_ino_t parent, const char *name)
{
	struct mounted_fs *fs = fs_of(req);
	struct inode *dir = inode_of(req, parent);
	struct fs_call call = dentry_call(dir, FS_LOOKUP, name);
	struct backend *backend = dir->backend;
	int rc = KEEL_ENAMETOOLONG;

	if (is_data_mount_point(fs, dir, call.request.name)) {
		backend = &fs->data;
		call = inode_call(fs->data_root, FS_STAT);
	}
	if (call.request.name.len <= KEEL_NAME_MAX)
		rc = backend_call(backend, &call);
	if (rc == KEEL_ENOENT)
		fuse_reply_entry(req, &(struct fuse_entry_param){
					      .entry_timeout = name_cache_seconds(backend) });
	else if (rc < 0)
		reply_status(req, rc);
	else
		reply_entry(req, backend, dir, &call);
}

static void on_forget(fuse_req_t req, fuse_ino_t ino, uint64_t lookups)
{
	if (ino != FUSE_ROOT_ID)
		inode_forget(&fs_of(req)->inodes, inode_of(req, ino), lookups);
	fuse_reply_none(req);
}

static void on_readlink(fuse_req_t req, fuse_ino_t ino)
{
	CLEANUP(buf_free) struct buf fetched = buf_on(HOST_HEAP);
	struct inode *inode = inode_of(req, ino);
	struct fs_call call = inode_call(inode, FS_READLINK);
	const char *target = inode->target;
	int rc = KEEL_OK;

	if (!target) {
		call.out = &fetched;
		rc = backend_call(inode->backend, &call);
		target = buf_str(&fetched);
	}
	if (rc < 0 || !target)
		reply_status(req, rc < 0 ? rc : KEEL_ENOMEM);
	else
		fuse_reply_readlink(req, target);
}

static void on_statfs(fuse_req_t req, fuse_ino_t ino)
{
	struct inode *inode = inode_of(req, ino);
	struct fs_call call = inode_call(inode, FS_STATFS);
	const struct fs_usage *usage = &call.usage;
	int rc = backend_call(inode->backend, &call);

	if (rc < 0) {
		reply_status(req, rc);
		return;
	}
	fuse_reply_statfs(req, &(struct statvfs){
				       .f_bsize = usage->block_bytes,
				       .f_frsize = usage->block_bytes,
				       .f_blocks = usage->total_bytes / usage->block_bytes,
				       .f_bfree = usage->free_bytes / usage->block_bytes,
				       .f_bavail = usage->free_bytes / usage->block_bytes,
				       .f_files = usage->total_inodes,
				       .f_ffree = usage->free_inodes,
				       .f_namemax = KEEL_NAME_MAX,
			       });
}

void handle_lookups(struct fuse_lowlevel_ops *ops)
{
	ops->lookup = on_lookup;
	ops->forget = on_forget;
	ops->readlink = on_readlink;
	ops->statfs = on_statfs;
}
