/*
 * absent_root.c - store operations for a dry run whose root does not exist yet. A dry run may not
 * mkdir() it, so these present an empty directory with the owner, group and mode that mkdir() would
 * give it. It has no descriptor, and every other operation fails with KEEL_EBADF.
 */
#include <sys/stat.h>

#include "base/entry.h"
#include "linux/dirstore/internal.h"

static int find_nothing(struct store_dentry dentry, struct keel_error *err)
{
	return dentry.name ? FAIL_PLAIN(err, KEEL_ENOENT) : KEEL_OK;
}

static int absent_stat(struct store *store, struct store_dentry dentry, struct keel_stat *out,
		       struct keel_error *err)
{
	const struct store_dentry nearest = { dirstore_of(store)->lock.fd, NULL };
	struct keel_stat parent;

	TRY(find_nothing(dentry, err));
	TRY(dirstore_stat(store, nearest, &parent, err));
	*out = (struct keel_stat){
		.kind = KEEL_DIRECTORY,
		.mode = (ACCESSPERMS & ~store->umask) | (parent.mode & MODE_SETGID),
		.uid = store->uid,
		.gid = parent.mode & MODE_SETGID ? parent.gid : store->gid,
		.links = 2,
		.flags = KEEL_STAT_NO_XATTRS,
		.inode = parent.inode,
	};
	out->atime = out->mtime = out->ctime = host_runtime.now(&host_runtime);
	return KEEL_OK;
}

static int absent_open_dir(struct store *store, store_handle dir, const char *path,
			   store_handle *out, struct keel_stat *stat, struct keel_error *err)
{
	return FAIL_PLAIN(err, KEEL_ENOENT);
}

static int absent_list(struct store *store, store_handle dir, store_list_fn *visit, void *context,
		       struct keel_error *err)
{
	return KEEL_OK;
}

static int absent_get_xattrs(struct store *store, struct store_dentry dentry, struct buf *out,
			     struct keel_error *err)
{
	return find_nothing(dentry, err);
}

static int absent_check_writable(struct store *store, struct store_dentry dentry,
				 struct keel_error *err)
{
	return find_nothing(dentry, err);
}

void dirstore_use_absent_root(struct dirstore *ds)
{
	ds->store.root = -1; /* every other operation gives KEEL_EBADF */
	ds->ops.stat = ds->ops.identify = absent_stat;
	ds->ops.open_dir = absent_open_dir;
	ds->ops.list = absent_list;
	ds->ops.get_xattrs = absent_get_xattrs;
	ds->ops.check_writable = absent_check_writable;
}
