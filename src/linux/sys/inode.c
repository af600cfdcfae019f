/*
 * inode.c - wraps statx(), getdents64(), readlinkat(), pread(), lseek(SEEK_DATA) and faccessat(),
 * and converts their results to struct keel_stat and keel's statuses.
 */
#include "linux/sys/inode.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/entry.h"
#include "linux/sys/errno.h"
#include "linux/sys/fakeroot.h"
#include "linux/sys/fd.h"
#include "linux/sys/file_type.h"
#include "linux/sys/xattr.h"

#define LISTING_BYTES (16 << 10)

/* Since Linux 5.1, new calls have the same numbers everywhere, from one base. */
#define SYS_LISTXATTRAT (SYS_openat2 + 465 - 437)

/* What is listed as a regular file may be one of fakeroot's devices. */
static uint32_t kind_of_listed(const struct dirent64 *entry)
{
	if (entry->d_type == DT_REG && fakeroot_is_loaded())
		return 0;
	return kind_from_dirent_type(entry->d_type);
}

static struct keel_time time_of(struct statx_timestamp time)
{
	return (struct keel_time){ time.tv_sec, time.tv_nsec };
}

/* FAKEROOT-1, FAKEROOT-2. The entry is opened, so that both answers are about one inode. */
static int stat_under_fakeroot(int dir, const char *name, bool use_mount_id, struct statx *raw,
			       struct mount_identity *mount, bool *foreign)
{
	CLEANUP(fd_drop) int fd = name ? openat(dir, name, O_PATH | O_NOFOLLOW | O_CLOEXEC) : -1;
	int entry = name ? fd : dir;

	if (entry < 0 || mount_stat(entry, NULL, use_mount_id, raw, mount) < 0)
		return -1;
	*foreign = raw->stx_uid != real_euid();
	/* Another user's .keel must not appear to be owned by root. */
	return name && name_is_private(span_str(name)) ? 0 : fakeroot_overlay_stat(entry, raw);
}

int inode_stat(int dir, const char *name, bool use_mount_id, struct keel_stat *out,
	       struct mount_identity *mount, struct keel_error *err)
{
	struct statx raw;
	bool foreign = false;
	int result = fakeroot_is_loaded()
			     ? stat_under_fakeroot(dir, name, use_mount_id, &raw, mount, &foreign)
			     : mount_stat(dir, name, use_mount_id, &raw, mount);

	if (result < 0)
		return fail_errno(err, errno, NULL);
	*out = (struct keel_stat){
		.kind = kind_from_mode(raw.stx_mode),
		.mode = raw.stx_mode & MODE_ALL,
		.uid = raw.stx_uid,
		.gid = raw.stx_gid,
		.links = raw.stx_nlink,
		.dev_major = raw.stx_rdev_major,
		.dev_minor = raw.stx_rdev_minor,
		.flags = foreign ? KEEL_STAT_FOREIGN : 0,
		.inode = raw.stx_ino,
		.size_bytes = raw.stx_size,
		.allocated_bytes = raw.stx_blocks * 512,
		.atime = time_of(raw.stx_atime),
		.mtime = time_of(raw.stx_mtime),
		.ctime = time_of(raw.stx_ctime),
	};
	if (out->kind == KEEL_FILE && out->allocated_bytes < out->size_bytes)
		out->flags |= KEEL_STAT_SPARSE;
	if (raw.stx_attributes & STATX_ATTR_IMMUTABLE)
		out->flags |= KEEL_STAT_IMMUTABLE;
	if (raw.stx_attributes & STATX_ATTR_APPEND)
		out->flags |= KEEL_STAT_APPEND_ONLY;
	return KEEL_OK;
}

int inode_list(int dir, inode_list_fn *visit, void *context, struct keel_error *err)
{
	_Alignas(struct dirent64) char records[LISTING_BYTES];
	ssize_t bytes;

	if (lseek(dir, 0, SEEK_SET) < 0)
		return fail_errno(err, errno, NULL);
	while ((bytes = getdents64(dir, records, sizeof(records))) > 0) {
		for (ssize_t at = 0; at < bytes;) {
			const struct dirent64 *entry = (const void *)(records + at);

			if (strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0)
				TRY(visit(context, entry->d_name, kind_of_listed(entry)));
			at += entry->d_reclen;
		}
	}
	return bytes < 0 ? fail_errno(err, errno, NULL) : KEEL_OK;
}

int inode_readlink(int dir, const char *name, char target[KEEL_TARGET_MAX + 1],
		   struct keel_error *err)
{
	ssize_t len = readlinkat(dir, name, target, KEEL_TARGET_MAX + 1);

	if (len < 0 && errno == EINVAL)
		return FAIL(err, KEEL_EFILETYPE, "is not a symlink");
	if (len < 0)
		return fail_errno(err, errno, NULL);
	if (len > KEEL_TARGET_MAX)
		return FAIL(err, KEEL_ENAMETOOLONG, "its target is over %d bytes", KEEL_TARGET_MAX);
	target[len] = 0;
	return KEEL_OK;
}

int inode_xattrs(int dir, const char *name, struct buf *out, int *unread, struct keel_error *err)
{
	const struct xattr_target target = { -1, .dir = dir, .name = name };

	/* Most entries have none, and this says so for much less than a path in /proc costs. */
	if (!fakeroot_is_loaded() &&
	    syscall(SYS_LISTXATTRAT, dir, name, AT_SYMLINK_NOFOLLOW, NULL, (size_t)0) == 0)
		return KEEL_OK;
	return xattr_read_all(&target, out, unread, err);
}

int inode_read(int fd, uint64_t offset, void *data, size_t bytes, size_t *got,
	       struct keel_error *err)
{
	/* No file reaches past INT64_MAX, and pread() refuses a range that does. */
	bytes = (size_t)MIN(bytes, INT64_MAX - MIN(offset, INT64_MAX));
	for (*got = 0; *got < bytes;) {
		ssize_t part = TEMP_FAILURE_RETRY(
			pread(fd, (char *)data + *got, bytes - *got, (off_t)(offset + *got)));

		if (part <= 0)
			return part < 0 ? fail_errno(err, errno, NULL) : KEEL_OK;
		*got += (size_t)part;
	}
	return KEEL_OK;
}

bool inode_has_holes(int fd)
{
	struct stat st;
	off_t here, hole;

	if (fstat(fd, &st) < 0 || !S_ISREG(st.st_mode) || st.st_blocks * S_BLKSIZE >= st.st_size)
		return false;
	here = lseek(fd, 0, SEEK_CUR);
	hole = lseek(fd, 0, SEEK_HOLE);
	lseek(fd, here, SEEK_SET);
	return hole >= 0 && hole < st.st_size;
}

int inode_next_data(int fd, uint64_t offset, uint64_t *start, uint64_t *end, struct keel_error *err)
{
	off_t data = lseek(fd, (off_t)MIN(offset, INT64_MAX), SEEK_DATA);
	off_t hole = data < 0 ? data : lseek(fd, data, SEEK_HOLE);

	*start = *end = offset;
	if (hole < 0)
		return errno == ENXIO ? KEEL_OK : fail_errno(err, errno, NULL);
	*start = (uint64_t)data;
	*end = (uint64_t)hole;
	return KEEL_OK;
}

bool may_write_in(int dir, const char *name)
{
	if (faccessat(dir, name, W_OK | X_OK, AT_EACCESS | AT_SYMLINK_NOFOLLOW) == 0)
		return true;
	/* That was faccessat2(), from which glibc falls back only after ENOSYS. */
	return errno == EPERM && syscall(SYS_faccessat, dir, name, W_OK | X_OK) == 0;
}
