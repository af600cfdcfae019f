/* absent_root.c - the root of a dry run that would have to be created: empty, and without a handle.
 */
#include <sys/stat.h>

#include "base/entry.h"
#include "linux/dirstore/internal.h"

static int find_nothing(struct store_dentry dentry, struct keel_error *err)
{
	return dentry.name ? FAIL_PLAIN(err, KEEL_ENOENT) : KEEL_OK;
}

static int missing_stat(struct store *store, struct store_dentry dentry, struct keel_stat *out,
			struct keel_error *err)
{
	const struct store_dentry nearest = { directory_of(store)->claim.fd, NULL };
	struct keel_stat parent;

	TRY(find_nothing(dentry, err));
	TRY(directory_stat(store, nearest, &parent, err));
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

static int missing_open_dir(struct store *store, store_handle dir, const char *path,
			    store_handle *out, struct keel_stat *stat, struct keel_error *err)
{
	return FAIL_PLAIN(err, KEEL_ENOENT);
}

static int missing_list(struct store *store, store_handle dir, store_list_fn *visit, void *context,
			struct keel_error *err)
{
	return KEEL_OK;
}

static int missing_get_xattrs(struct store *store, struct store_dentry dentry, struct buf *out,
			      struct keel_error *err)
{
	return find_nothing(dentry, err);
}

static int missing_check_writable(struct store *store, struct store_dentry dentry,
				  struct keel_error *err)
{
	return find_nothing(dentry, err);
}

void directory_pretend(struct directory *ds)
{
	ds->store.root = -1; /* every other operation gives KEEL_EBADF */
	ds->ops.stat = ds->ops.identify = missing_stat;
	ds->ops.open_dir = missing_open_dir;
	ds->ops.list = missing_list;
	ds->ops.get_xattrs = missing_get_xattrs;
	ds->ops.check_writable = missing_check_writable;
}
