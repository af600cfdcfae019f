/*
 * project_id.c - reads and sets the project IDs that XFS, ext4 and F2FS use for project quotas,
 * with FS_IOC_FSGETXATTR, FS_IOC_FSSETXATTR, file_getattr() and file_setattr().
 *
 * Any entry can be renamed out of a directory with FS_XFLAG_PROJINHERIT, but renaming one in fails
 * with EXDEV unless it has the directory's project. Such a directory can still hold entries of
 * other projects: a nested project, or a symlink that xfs_quota passed over. So that a rollback can
 * put one back, the entry borrows the directory's ID for the length of one rename.
 */
#include <fcntl.h>
#include <linux/fs.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/entry.h"
#include "linux/dirstore/internal.h"

/* Linux 6.17. Unlike the ioctls, they reach what cannot be opened; a symlink only on XFS. */
#define SYS_FILE_GETATTR (SYS_openat2 + 468 - 437)
#define SYS_FILE_SETATTR (SYS_openat2 + 469 - 437)

/* The kernel's struct file_attr. */
struct inode_attr {
	uint64_t xflags;
	uint32_t extsize, nextents, projid, cowextsize;
};

/* PROC_USER_INIT_INO. Only in that user namespace can a project be changed. */
#define INITIAL_USER_NAMESPACE 0xeffffffdU

bool projects_can_be_set(void)
{
	struct stat namespace;

	return stat("/proc/self/ns/user", &namespace) < 0 ||
	       namespace.st_ino == INITIAL_USER_NAMESPACE;
}

static bool get_by_name(int dir, const char *name, int flags, struct inode_attr *out)
{
	return syscall(SYS_FILE_GETATTR, dir, name, out, sizeof(*out), flags) == 0;
}

bool dir_get_project(store_handle dir, uint32_t *project)
{
	struct inode_attr attr;
	struct fsxattr open;

	if (dir & HANDLE_OPATH) {
		if (!get_by_name(handle_fd(dir), ".", 0, &attr))
			return false;
		open = (struct fsxattr){ (uint32_t)attr.xflags, .fsx_projid = attr.projid };
	} else if (ioctl(handle_fd(dir), FS_IOC_FSGETXATTR, &open) < 0) {
		return false;
	}
	if (!(open.fsx_xflags & FS_XFLAG_PROJINHERIT))
		return false;
	*project = open.fsx_projid;
	return true;
}

int dir_set_project(int dir, const uint32_t *project, struct keel_error *err)
{
	struct fsxattr attr;

	TRY(check_call(ioctl(dir, FS_IOC_FSGETXATTR, &attr), err));
	attr.fsx_xflags &= ~(uint32_t)FS_XFLAG_PROJINHERIT;
	if (project) {
		attr.fsx_xflags |= FS_XFLAG_PROJINHERIT;
		attr.fsx_projid = *project;
	}
	if (ioctl(dir, FS_IOC_FSSETXATTR, &attr) < 0)
		return fail_errno(err, errno, "cannot be given its directory's project ID");
	return KEEL_OK;
}

int dirstore_drop_project(struct store *store, store_handle dir, struct keel_error *err)
{
	return dir_set_project(handle_fd(dir), NULL, err);
}

/* Pin an entry, and open it if it can be opened. */
static bool pin_for_project(struct dirstore *ds, struct store_dentry dentry, struct pin *pin)
{
	if (pin_take(ds, dentry, pin, NULL) < 0)
		return false;
	if (pin_can_open(pin))
		IGNORE(pin_open(ds, dentry, O_RDONLY, pin, NULL));
	return true;
}

/* Put the pinned entry in the project `*project`, which receives the one that it was in. */
static bool swap_project(const struct pin *pin, uint32_t *project)
{
	const uint32_t wanted = *project;
	struct inode_attr attr;
	struct proc_path path;
	struct fsxattr open;

	if (!pin->is_opath) {
		if (ioctl(pin->fd, FS_IOC_FSGETXATTR, &open) < 0)
			return false;
		*project = open.fsx_projid;
		open.fsx_projid = wanted;
		return *project != wanted && ioctl(pin->fd, FS_IOC_FSSETXATTR, &open) == 0;
	}
	if (!get_by_name(AT_FDCWD, proc_path(&path, pin->fd, NULL), 0, &attr))
		return false;
	*project = attr.projid;
	attr.projid = wanted;
	return *project != wanted &&
	       syscall(SYS_FILE_SETATTR, AT_FDCWD, path.text, &attr, sizeof(attr), 0) == 0;
}

/* XFS takes the set-id bits from an inode whose project changes, as a write would. */
static bool may_borrow(const struct dirstore *ds, const struct keel_stat *stat)
{
	return ds->store.sets_projects && (ds->store.privileged || store_owns(&ds->store, stat)) &&
	       (!(stat->mode & MODE_SET_ID) || (ds->store.privileged && ds->creds.keeps_setgid));
}

bool dirstore_get_project(struct store *store, struct store_dentry dentry,
			  const struct keel_stat *stat, struct store_project *out)
{
	struct dirstore *ds = dirstore_of(store);
	CLEANUP(pin_drop) struct pin pin = PIN_NONE;
	struct inode_attr attr;
	struct fsxattr open;

	/* A lower entry shows a project that it loses when it is copied up. */
	if (ds->fs.is_overlayfs)
		return false;
	/* Without /proc, we may be in a user namespace for all that we know. */
	out->enters_any_project = ds->has_proc && may_borrow(ds, stat);
	if (get_by_name(handle_fd(dentry.dir), dentry.name, AT_SYMLINK_NOFOLLOW, &attr)) {
		out->id = attr.projid;
		return true;
	}
	if (!pin_for_project(ds, dentry, &pin) || pin.is_opath ||
	    ioctl(pin.fd, FS_IOC_FSGETXATTR, &open) < 0)
		return false;
	out->id = open.fsx_projid;
	return true;
}

/* An entry that has, for now, the project of a directory. */
struct borrowed_project {
	struct pin pin;
	uint32_t own_project;
	bool taken;
};

static void project_borrow(struct dirstore *ds, struct store_dentry entry, store_handle dir,
			   struct borrowed_project *borrowed)
{
	borrowed->taken = dir_get_project(dir, &borrowed->own_project) &&
			  pin_for_project(ds, entry, &borrowed->pin) &&
			  may_borrow(ds, &borrowed->pin.stat) &&
			  swap_project(&borrowed->pin, &borrowed->own_project);
}

/* Should this fail, the entry stays in the project of its directory, as a new one would be. */
static void project_restore(struct borrowed_project *borrowed)
{
	if (borrowed->taken)
		swap_project(&borrowed->pin, &borrowed->own_project);
	pin_drop(&borrowed->pin);
}

int rename_across_projects(struct dirstore *ds, struct store_dentry from, struct store_dentry to,
			   unsigned flags)
{
	CLEANUP(project_restore) struct borrowed_project forward = { .pin = PIN_NONE };
	CLEANUP(project_restore) struct borrowed_project back = { .pin = PIN_NONE };

	if (ds->fs.is_overlayfs)
		return EXDEV;
	project_borrow(ds, from, to.dir, &forward);
	if (flags & RENAME_EXCHANGE)
		project_borrow(ds, to, from.dir, &back);
	if (!forward.taken && !back.taken)
		return EXDEV;
	return renameat2(handle_fd(from.dir), from.name, handle_fd(to.dir), to.name, flags) < 0
		       ? errno
		       : 0;
}
