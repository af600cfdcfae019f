/*
 * mount_id.c - gets an entry's mount ID from statx(), and its inode generation from
 * name_to_handle_at().
 *
 * Where statx() is blocked, it falls back to fstatat(). Where statx() gives no mount ID, it falls
 * back to name_to_handle_at() and then to /proc/thread-self/fdinfo.
 */
#include "linux/sys/mount_id.h"

#include <errno.h>
#include <fcntl.h>
#include <keel/types.h>
#include <linux/fs.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "base/crc32c.h"
#include "base/text.h"
#include "linux/sys/errno.h"
#include "linux/sys/fakeroot.h"
#include "linux/sys/fd.h"
#include "linux/sys/proc_lines.h"

/* From the kernel's exportfs.h: an inode number, then a 32-bit generation. */
enum { FILEID_INO32_GEN = 1, FILEID_INO64_GEN = 0x81 };

union file_handle_storage {
	struct file_handle handle;
	uint8_t room[sizeof(struct file_handle) + MAX_HANDLE_SZ];
};

static bool get_handle(int dir, const char *name, union file_handle_storage *out, int *mount_id)
{
	out->handle.handle_bytes = MAX_HANDLE_SZ;
	return name_to_handle_at(dir, name ? name : "", &out->handle, mount_id,
				 name ? 0 : AT_EMPTY_PATH) == 0;
}

/* Before Linux 5.8, a mount's ID comes with a file handle or, failing that, from /proc. */
static int find_mount_id(int dir, const char *name, uint64_t *id)
{
	CLEANUP(fd_drop) int fd = -1;
	union file_handle_storage storage;
	char path[64];
	int mount_id;

	if (get_handle(dir, name, &storage, &mount_id)) {
		*id = (uint64_t)mount_id;
		return 0;
	}
	if (name && (fd = openat(dir, name, O_PATH | O_NOFOLLOW | O_CLOEXEC)) < 0)
		return -1;
	text_format(path, sizeof(path), "/proc/thread-self/fdinfo/%d", name ? fd : dir);
	proc_lines_find_number(path, "mnt_id:", 10, id);
	return 0;
}

/* A step into an append-only directory could not be undone, so that flag must not be missed. */
static uint64_t directory_attributes(int dir, const char *name)
{
	CLEANUP(fd_drop)
	int fd = openat(dir, name ? name : ".", O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
	int flags = 0;

	if (fd < 0 || ioctl(fd, FS_IOC_GETFLAGS, &flags) < 0)
		return 0;
	return (flags & FS_IMMUTABLE_FL ? STATX_ATTR_IMMUTABLE : 0U) |
	       (flags & FS_APPEND_FL ? STATX_ATTR_APPEND : 0U);
}

static struct statx_timestamp timestamp_of(struct timespec time)
{
	return (struct statx_timestamp){ .tv_sec = time.tv_sec, .tv_nsec = (uint32_t)time.tv_nsec };
}

/* glibc has a similar fallback, but it leaves out stx_attributes and runs only after ENOSYS. */
static int stat_without_statx(int dir, const char *name, int flags, struct statx *out)
{
	struct stat stat;

	if (real_fstatat(dir, name ? name : "", &stat, flags) < 0)
		return -1;
	*out = (struct statx){
		.stx_mask = STATX_BASIC_STATS,
		.stx_attributes = S_ISDIR(stat.st_mode) ? directory_attributes(dir, name) : 0,
		.stx_nlink = (uint32_t)stat.st_nlink,
		.stx_uid = stat.st_uid,
		.stx_gid = stat.st_gid,
		.stx_mode = (uint16_t)stat.st_mode,
		.stx_ino = stat.st_ino,
		.stx_size = (uint64_t)stat.st_size,
		.stx_blocks = (uint64_t)stat.st_blocks,
		.stx_atime = timestamp_of(stat.st_atim),
		.stx_ctime = timestamp_of(stat.st_ctim),
		.stx_mtime = timestamp_of(stat.st_mtim),
		.stx_rdev_major = major(stat.st_rdev),
		.stx_rdev_minor = minor(stat.st_rdev),
		.stx_dev_major = major(stat.st_dev),
		.stx_dev_minor = minor(stat.st_dev),
	};
	return 0;
}

int mount_stat(int dir, const char *name, bool use_mount_id, struct statx *stat,
	       struct mount_identity *out)
{
	const unsigned wanted = STATX_BASIC_STATS | STATX_MNT_ID;
	int flags = AT_SYMLINK_NOFOLLOW | AT_NO_AUTOMOUNT | (name ? 0 : AT_EMPTY_PATH);

	if (syscall(SYS_statx, dir, name ? name : "", flags, wanted, stat) < 0 &&
	    (!errno_may_be_filtered(errno) || stat_without_statx(dir, name, flags, stat) < 0))
		return -1;
	*out = (struct mount_identity){ 0, stat->stx_dev_major, stat->stx_dev_minor };
	if (!use_mount_id || !(stat->stx_mask & STATX_MNT_ID))
		return find_mount_id(dir, name, &out->id);
	out->id = stat->stx_mnt_id;
	return 0;
}

/* Renaming "." always fails, but Linux checks for EXDEV first, so this is a harmless probe. */
bool mount_differs(int dir, const char *name, int other)
{
	char path[KEEL_NAME_MAX + sizeof("/.")];

	text_format(path, sizeof(path), "%s/.", name ? name : ".");
	return renameat(dir, path, other, ".") < 0 && errno == EXDEV;
}

/*
 * Journals hold this value, so it never changes. Where the handle's layout is known, it
 * is the inode's own generation: an ext volume then has one identity whoever reads it,
 * and an XFS one under any mount options. A CRC tells any two of the others apart.
 */
uint64_t mount_generation(int dir, const char *name)
{
	union file_handle_storage storage;
	const struct file_handle *handle = &storage.handle;
	uint32_t generation;
	int mount_id;

	if (!get_handle(dir, name, &storage, &mount_id))
		return 0;
	if ((handle->handle_type == FILEID_INO32_GEN && handle->handle_bytes == 8) ||
	    (handle->handle_type == FILEID_INO64_GEN && handle->handle_bytes == 12)) {
		mem_copy(&generation, handle->f_handle + handle->handle_bytes - sizeof(generation),
			 sizeof(generation));
		return generation;
	}
	return (uint64_t)1 << 32 | crc32c(0, span_of(handle->f_handle, handle->handle_bytes));
}
