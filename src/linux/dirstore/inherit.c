/*
 * inherit.c - reads what a directory passes on to new entries (struct store_domain: its project ID,
 * fscrypt policy and inode flags), and makes a temporary parent directory that passes on the same.
 *
 * An entry inherits these only when it is created, and staged entries are created in the workspace.
 * So an entry that is staged for such a directory is created in the temporary parent, and then
 * renamed out of it.
 */
#include <fcntl.h>
#include <linux/fs.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/entry.h"
#include "base/text.h"
#include "linux/dirstore/internal.h"

/* Not compression, which btrfs also keeps as an xattr: the engine decides an entry's xattrs. */
#define INHERITED_FLAGS \
	(FS_NOCOW_FL | FS_NODUMP_FL | FS_NOATIME_FL | FS_SYNC_FL | FS_DIRSYNC_FL | FS_CASEFOLD_FL)

static uint32_t get_flags(int dir)
{
	uint32_t flags = 0;

	return ioctl(dir, FS_IOC_GETFLAGS, &flags) < 0 ? 0 : flags;
}

static int set_inherited_flags(int dir, uint32_t wanted, struct keel_error *err)
{
	uint32_t had = get_flags(dir), flags = (had & ~(uint32_t)INHERITED_FLAGS) | wanted;

	/* btrfs allows no compression where it does not copy on write. */
	if (wanted & FS_NOCOW_FL)
		flags &= ~(uint32_t)(FS_COMPR_FL | FS_NOCOMP_FL);
	if (flags != had && ioctl(dir, FS_IOC_SETFLAGS, &flags) < 0)
		return fail_errno(err, errno, "cannot be given its directory's inode flags");
	return KEEL_OK;
}

/*
 * A lower directory of an overlay shows the project of its own layer. The one that counts is
 * that of its copy in the upper layer, which the first change to its entries would make anyway.
 */
static int get_upper_project(struct dirstore *ds, store_handle dir, struct store_domain *out,
			     struct keel_error *err)
{
	uint32_t of_root = 0;
	bool root_has_one = dir_get_project(ds->store.root, &of_root);

	if (root_has_one == out->has_project && of_root == out->project)
		return KEEL_OK;
	/* A no-op chown() forces the copy-up. It must reach Linux, even under fakeroot. */
	TRY(check_call(syscall(SYS_fchownat, handle_fd(dir), "", -1, -1, AT_EMPTY_PATH), err));
	out->project = 0;
	out->has_project = dir_get_project(dir, &out->project);
	return KEEL_OK;
}

int dirstore_get_domain(struct store *store, store_handle dir, struct store_domain *out,
			struct keel_error *err)
{
	struct dirstore *ds = dirstore_of(store);

	/* A root that is yet to be made would inherit from the nearest directory. */
	if (ds->lock.missing)
		dir = ds->lock.fd | (ds->lock.dirs.at[0].is_opath ? HANDLE_OPATH : 0);
	*out = (struct store_domain){ 0 };
	out->has_project = dir_get_project(dir, &out->project);
	if (ds->fs.is_overlayfs)
		return get_upper_project(ds, dir, out, err);
	if (ds->fs.guarantee != KEEL_GUARANTEE_UNTESTED)
		out->inode_flags = get_flags(handle_fd(dir)) & INHERITED_FLAGS;
	return dir_get_policy(ds, dir, out, err);
}

int temp_parent_make(const struct dirstore *ds, int parent, const struct store_domain *domain,
		     struct temp_parent *out, struct keel_error *err)
{
	text_format(out->name, sizeof(out->name), PRIVATE_NAME "-%016jx",
		    (uintmax_t)host_runtime.random(&host_runtime));
	TRY(check_call(mkdirat(parent, out->name, S_IRWXU), err));
	out->parent = parent;
	if (ds->store.umask & S_IRWXU)
		TRY(check_call(fchmodat(parent, out->name, S_IRWXU, 0), err));
	out->fd = openat(parent, out->name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
	TRY(check_call(out->fd, err));
	if (!ds->fs.is_overlayfs)
		TRY(set_inherited_flags(out->fd, domain->inode_flags, err));
	if (domain->has_project)
		TRY(dir_set_project(out->fd, &domain->project, err));
	return domain->encrypted ? dir_set_policy(out->fd, domain, err) : KEEL_OK;
}

/* If a failure has left something in it, it goes with the workspace. */
void temp_parent_remove(struct temp_parent *dir)
{
	fd_drop(&dir->fd);
	if (dir->parent >= 0)
		unlinkat(dir->parent, dir->name, AT_REMOVEDIR);
}
