/*
 * namei.c - the FUSE mknod, mkdir, symlink, link, unlink, rmdir and rename handlers.
 *
 * There is no create handler, so the kernel makes regular files with mknod too. Before an inode
 * loses its last name, it is pinned (INODE-2).
 */
#include <errno.h>
#include <stdio.h>
#include <sys/sysmacros.h>

#include "base/entry.h"
#include "linux/sys/file_type.h"
#include "mount/handlers.h"
#include "mount/init_attrs.h"
#include "mount/replace.h"

static void make(fuse_req_t req, fuse_ino_t parent, const char *name, struct fs_new_node made)
{
	CLEANUP(buf_free) struct buf xattrs = buf_on(HOST_HEAP);
	struct inode *dir = inode_of(req, parent);
	struct fs_call call = dentry_call(dir, FS_CREATE, name);
	int rc = fs_check_kind(backend_traits(dir->backend), made.kind, NULL) < 0
			 ? KEEL_EPERM /* as Linux says */
			 : init_attrs(req, dir, &made, &xattrs);

	replace_by_creation(req, dir, call.request.name, &made.attrs);
	call.request.made = made;
	if (rc == KEEL_OK)
		rc = backend_call(dir->backend, &call);
	if (rc < 0)
		reply_with_limit_errno(req, rc,
				       made.kind == KEEL_DIRECTORY ? EMLINK
				       : made.kind == KEEL_SYMLINK ? ENAMETOOLONG
								   : ENOSPC);
	else
		reply_entry(req, dir->backend, dir, &call);
}

static void on_mknod(fuse_req_t req, fuse_ino_t parent, const char *name, mode_t mode, dev_t device)
{
	make(req, parent, name,
	     (struct fs_new_node){ kind_from_mode(mode), major(device), minor(device),
				   .attrs.mode = mode & MODE_ALL });
}

static void on_mkdir(fuse_req_t req, fuse_ino_t parent, const char *name, mode_t mode)
{
	make(req, parent, name,
	     (struct fs_new_node){ KEEL_DIRECTORY, .attrs.mode = mode & MODE_ALL });
}

static void on_symlink(fuse_req_t req, const char *target, fuse_ino_t parent, const char *name)
{
	make(req, parent, name, (struct fs_new_node){ KEEL_SYMLINK, .target = span_str(target) });
}

static void on_link(fuse_req_t req, fuse_ino_t ino, fuse_ino_t parent, const char *name)
{
	struct inode *inode = inode_of(req, ino), *dir = inode_of(req, parent);
	struct fs_call calls[] = { dentry_call(dir, FS_LINK, name), inode_call(inode, FS_STAT) };
	int rc = KEEL_EXDEV;

	calls[0].request.other = inode->node;
	if (inode->backend == dir->backend)
		rc = fs_has(backend_traits(dir->backend), FS_TRAIT_HARD_LINKS)
			     ? backend_run(dir->backend, calls, ARRAY_LEN(calls))
			     : KEEL_EPERM;
	if (rc < 0)
		reply_with_limit_errno(req, rc, EMLINK);
	else
		reply_entry(req, dir->backend, dir, &calls[1]);
}

/* INODE-2: whatever has this name is about to lose it. */
static int pin_if_last(struct mounted_fs *fs, struct inode *dir, const char *name)
{
	struct fs_call call = dentry_call(dir, FS_LOOKUP, name);
	const struct keel_stat *stat = &call.entry.stat;
	int rc = backend_call(dir->backend, &call);
	struct inode *inode;
	vfs_handle pin = 0;

	if (rc < 0)
		return rc == KEEL_ENOENT ? KEEL_OK : rc;
	/* In a stack, the count may include names that a higher layer hides. */
	if (stat->links > 1 && stat->kind != KEEL_DIRECTORY && dir->backend->layers.count < 2)
		return KEEL_OK;
	inode = inode_hold(&fs->inodes, dir->backend, call.entry.node);
	if (!inode)
		return KEEL_OK;
	if (!inode->pin) {
		rc = backend_pin(dir->backend, inode->node, &pin);
		inode->pin = pin;
	}
	inode_forget(&fs->inodes, inode, 1);
	return rc;
}

static int remove_name(struct mounted_fs *fs, struct inode *dir, const char *name, enum fs_op op)
{
	struct fs_call call = dentry_call(dir, op, name);

	if (is_data_mount_point(fs, dir, call.request.name))
		return KEEL_EBUSY;
	TRY(pin_if_last(fs, dir, name));
	return backend_call(dir->backend, &call);
}

static void on_unlink(fuse_req_t req, fuse_ino_t parent, const char *name)
{
	reply_status(req, remove_name(fs_of(req), inode_of(req, parent), name, FS_UNLINK));
}

static void on_rmdir(fuse_req_t req, fuse_ino_t parent, const char *name)
{
	reply_status(req, remove_name(fs_of(req), inode_of(req, parent), name, FS_RMDIR));
}

/* What now has this name has come from another directory. It matters only to ".." in listings. */
static void update_parent(struct mounted_fs *fs, struct inode *dir, const char *name)
{
	struct fs_call call = dentry_call(dir, FS_LOOKUP, name);
	struct inode *inode = NULL;

	if (backend_call(dir->backend, &call) == KEEL_OK)
		inode = inode_hold(&fs->inodes, dir->backend, call.entry.node);
	if (inode) {
		inode->parent_number = dir->number;
		inode_forget(&fs->inodes, inode, 1);
	}
}

static int move(fuse_req_t req, struct inode *from, const char *name, struct inode *to,
		const char *new_name, unsigned flags)
{
	struct fs_call call = dentry_call(from, FS_RENAME, name);
	struct fs_request *request = &call.request;
	struct mounted_fs *fs = fs_of(req);

	request->other = to->node;
	request->other_name = span_str(new_name);
	request->how = flags == RENAME_EXCHANGE	   ? FS_RENAME_EXCHANGE
		       : flags == RENAME_NOREPLACE ? FS_RENAME_NOREPLACE
						   : FS_RENAME_REPLACE;
	if (flags && request->how == FS_RENAME_REPLACE)
		return KEEL_EINVAL;
	if (from->backend != to->backend)
		return KEEL_EXDEV;
	if (is_data_mount_point(fs, from, request->name) ||
	    is_data_mount_point(fs, to, request->other_name))
		return KEEL_EBUSY;
	if (!flags)
		TRY(pin_if_last(fs, to, new_name));
	from->backend->has_renames = true;
	TRY(flags == RENAME_EXCHANGE ? backend_call(from->backend, &call)
				     : replace_by_rename(req, from, to, &call));
	if (from != to)
		update_parent(fs, to, new_name);
	if (from != to && flags == RENAME_EXCHANGE)
		update_parent(fs, from, name);
	return KEEL_OK;
}

static void on_rename(fuse_req_t req, fuse_ino_t from, const char *name, fuse_ino_t to,
		      const char *new_name, unsigned flags)
{
	int rc = move(req, inode_of(req, from), name, inode_of(req, to), new_name, flags);

	reply_with_limit_errno(req, rc, EMLINK);
}

void handle_names(struct fuse_lowlevel_ops *ops)
{
	ops->mknod = on_mknod;
	ops->mkdir = on_mkdir;
	ops->symlink = on_symlink;
	ops->link = on_link;
	ops->unlink = on_unlink;
	ops->rmdir = on_rmdir;
	ops->rename = on_rename;
}
