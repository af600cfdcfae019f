/*
 * lookup.c - opens and stats entries below the root without following a symlink or crossing a
 * mount, so that a concurrent rename cannot redirect the store outside its root.
 *
 * It uses openat2() with RESOLVE_BENEATH, RESOLVE_NO_SYMLINKS and RESOLVE_NO_XDEV, or else
 * openat(O_NOFOLLOW) on one component at a time. A struct pin holds an inode by an O_PATH
 * descriptor, so that its type and identity can be checked before it is opened for I/O.
 */
#include <fcntl.h>
#include <limits.h>
#include <linux/openat2.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/entry.h"
#include "linux/dirstore/internal.h"

/* Linux 7.2. Where the errno has another number, the flag goes unused. */
#ifndef OPENAT2_REGULAR
#define OPENAT2_REGULAR ((uint64_t)1 << 32)
#endif
#ifndef EFTYPE
#define EFTYPE 134
#endif

static int stat_entry(const struct dirstore *ds, int dir, const char *name, struct keel_stat *out,
		      struct keel_error *err)
{
	struct mount_identity mount;

	TRY(inode_stat(dir, name, ds->lock.use_mount_id, out, &mount, err));
	/* An overlay has no subvolumes: this is the device of the file's layer. */
	if (ds->fs.is_overlayfs && mount.id && mount.id == ds->lock.mount.id &&
	    !mount_equal(mount, ds->lock.mount))
		return FAIL(err, KEEL_EFILESYSTEM,
			    "this overlay's layers are on several filesystems, whose inode numbers "
			    "may clash; mount it with xino=on");
	if (!mount_equal(mount, ds->lock.mount) ||
	    (!mount.id && out->kind == KEEL_DIRECTORY && mount_differs(dir, name, ds->lock.fd)))
		out->flags |= KEEL_STAT_MOUNT;
	return KEEL_OK;
}

/* DIRSTORE-2. */
static int stat_on_root_mount(const struct dirstore *ds, int fd, struct keel_stat *out,
			      struct keel_error *err)
{
	TRY(stat_entry(ds, fd, NULL, out, err));
	return out->flags & KEEL_STAT_MOUNT ? FAIL_MOUNT(err) : KEEL_OK;
}

static uint64_t generation_of(const struct dirstore *ds, int dir, const char *name)
{
	return ds->fs.has_generations ? mount_generation(dir, name) : 0;
}

int dirstore_stat(struct store *store, struct store_dentry dentry, struct keel_stat *out,
		  struct keel_error *err)
{
	return stat_entry(dirstore_of(store), handle_fd(dentry.dir), dentry.name, out, err);
}

int dirstore_identify(struct store *store, struct store_dentry dentry, struct keel_stat *out,
		      struct keel_error *err)
{
	TRY(dirstore_stat(store, dentry, out, err));
	out->generation = generation_of(dirstore_of(store), handle_fd(dentry.dir), dentry.name);
	return KEEL_OK;
}

bool dirstore_get_birth(struct store *store, struct store_dentry dentry, struct keel_time *out)
{
	struct statx stat;

	if (statx(handle_fd(dentry.dir), dentry.name, AT_SYMLINK_NOFOLLOW, STATX_BTIME, &stat) <
		    0 ||
	    !(stat.stx_mask & STATX_BTIME))
		return false;
	*out = (struct keel_time){ stat.stx_btime.tv_sec, stat.stx_btime.tv_nsec };
	return true;
}

/* Move as much of `*path` to `piece` as one system call can safely resolve. */
static int take_piece(const struct dirstore *ds, struct span *path, char piece[PATH_MAX],
		      struct keel_error *err)
{
	size_t len = 0;

	do {
		struct span name = span_of(path->ptr, span_find(*path, '/')), passed;

		span_take(path, MIN(name.len + 1, path->len), &passed);
		if (!name_is_valid(name))
			return FAIL(err, KEEL_EINVAL, "the path has a component that is no name");
		mem_copy(piece + len, name.ptr, name.len);
		len += name.len;
		piece[len++] = '/';
	} while (ds->has_openat2 && path->len && len + KEEL_NAME_MAX < PATH_MAX);
	piece[len - 1] = 0;
	return KEEL_OK;
}

static int openat2_confined(int dir, const char *path, uint64_t flags)
{
	struct open_how how = {
		.flags = flags | O_CLOEXEC,
		.resolve = RESOLVE_BENEATH | RESOLVE_NO_SYMLINKS | RESOLVE_NO_XDEV,
	};

	return (int)syscall(SYS_openat2, dir, path, &how, sizeof(how));
}

/* A seccomp filter may answer with any errno, so only success counts. */
bool openat2_works(int dir)
{
	CLEANUP(fd_drop) int fd = openat2_confined(dir, ".", O_PATH | O_DIRECTORY);

	return fd >= 0;
}

/* Before Linux 5.14, openat2() drops a flag in the upper half, and opens whatever is there. */
bool openat2_has_regular_flag(int dir)
{
	CLEANUP(fd_drop) int fd = openat2_confined(dir, ".", O_RDONLY | OPENAT2_REGULAR);

	return fd < 0 && errno == EFTYPE;
}

int open_regular(const struct dirstore *ds, struct store_dentry dentry, int access)
{
	if (!ds->has_regular_open)
		return -1;
	return openat2_confined(handle_fd(dentry.dir), dentry.name,
				(unsigned)access | O_NOATIME | OPENAT2_REGULAR);
}

static int open_piece(const struct dirstore *ds, int dir, const char *piece, int access)
{
	if (ds->has_openat2)
		return openat2_confined(dir, piece, (unsigned)access | O_DIRECTORY);
	return openat(dir, piece, access | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
}

int dirstore_open_dir(struct store *store, store_handle dir, const char *path, store_handle *out,
		      struct keel_stat *stat, struct keel_error *err)
{
	const struct dirstore *ds = dirstore_of(store);
	CLEANUP(fd_drop) int fd = -1;
	struct span rest = span_str(path);
	char piece[PATH_MAX];
	bool is_opath;

	do {
		int from = fd < 0 ? handle_fd(dir) : fd, next = -1;

		TRY(take_piece(ds, &rest, piece, err));
		if (!rest.len)
			next = open_piece(ds, from, piece, O_RDONLY);
		is_opath = rest.len || (next < 0 && errno == EACCES);
		if (is_opath)
			next = open_piece(ds, from, piece, O_PATH);
		fd_drop(&fd);
		fd = next;
		if (fd < 0)
			return errno == EXDEV ? FAIL_MOUNT(err) : fail_errno(err, errno, NULL);
		TRY(stat_on_root_mount(ds, fd, stat, err));
	} while (rest.len);

	stat->generation = generation_of(ds, fd, NULL);
	*out = fd_take(&fd) | (is_opath ? HANDLE_OPATH : 0);
	return KEEL_OK;
}

int pin_take(struct dirstore *ds, struct store_dentry dentry, struct pin *pin,
	     struct keel_error *err)
{
	pin->dentry = dentry;
	pin->fd = handle_fd(dentry.dir);
	pin->is_opath = dentry.name || dentry.dir & HANDLE_OPATH;
	pin->owned = dentry.name != NULL;
	if (dentry.name)
		pin->fd = openat(pin->fd, dentry.name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
	TRY(check_call(pin->fd, err));
	return stat_on_root_mount(ds, pin->fd, &pin->stat, err);
}

/* Without /proc the name is looked up again, and may by now lead to another inode. */
static int reopen_by_name(struct dirstore *ds, struct store_dentry dentry, int flags,
			  const struct pin *pin, int *fd, struct keel_error *err)
{
	struct keel_stat stat;

	*fd = openat(handle_fd(dentry.dir), dentry.name ? dentry.name : ".",
		     flags | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY);
	TRY(check_call(*fd, err));
	TRY(stat_on_root_mount(ds, *fd, &stat, err));
	return stat.inode == pin->stat.inode ? KEEL_OK : FAIL_PLAIN(err, KEEL_ECONFLICT);
}

int pin_open(struct dirstore *ds, struct store_dentry dentry, int access, struct pin *pin,
	     struct keel_error *err)
{
	/* Only the owner may pass O_NOATIME, and fakeroot shows every file as ours. */
	bool is_ours = pin->stat.uid == ds->store.uid && !ds->store.fakeroot;
	int flags = access | O_CLOEXEC | (is_ours ? O_NOATIME : 0);
	CLEANUP(fd_drop) int fd = -1;
	struct proc_path path;

	ASSERT(pin_can_open(pin));
	if (ds->has_proc) {
		fd = open(proc_path(&path, pin->fd, NULL), flags);
		TRY(check_call(fd, err));
	} else {
		TRY(reopen_by_name(ds, dentry, flags, pin, &fd, err));
	}
	pin_drop(pin);
	pin->fd = fd_take(&fd);
	pin->is_opath = false;
	pin->owned = true;
	return KEEL_OK;
}

void pin_drop(struct pin *pin)
{
	if (pin->owned)
		fd_drop(&pin->fd);
}

int pin_check_identity(struct dirstore *ds, const struct pin *pin, struct identity id,
		       struct keel_error *err)
{
	struct identity found = { pin->stat.inode, 0 };

	if (id.generation)
		found.generation = generation_of(ds, pin->fd, NULL);
	return identity_equal(found, id) ? KEEL_OK : FAIL_PLAIN(err, KEEL_ECONFLICT);
}
