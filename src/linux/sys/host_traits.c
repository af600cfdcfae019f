/*
 * host_traits.c - the traits of the host's filesystems.
 *
 * No system call reports a filesystem's range of times or its own directories, so they go by
 * the type that fstatfs() gives. Every flag that a filesystem can lack is taken to be set:
 * on the host, the system call that needs it fails and says so.
 */
#include "linux/sys/host_traits.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/statfs.h>

#include "base/text.h"

#define EXT_OWN_DIR "lost+found"

/* What even FAT holds, in any time zone: 2 January 1980 to 2038. The engine tries the rest. */
static const struct fs_times unknown = { 315619200, INT32_MAX, 0 };

/* An inode with room for a birth time also has room for nanoseconds and for years past 2038. */
static void describe_ext(int fd, struct fs_traits *traits)
{
	enum { ROOT_INODE = 2 };
	struct statx stat;

	if (statx(fd, "", AT_EMPTY_PATH, STATX_INO | STATX_BTIME | STATX_CTIME, &stat) < 0)
		return;
	if (stat.stx_mask & STATX_BTIME)
		traits->times = FS_TIMES_34;
	else if (!stat.stx_ctime.tv_nsec)
		traits->times = FS_TIMES_32;
	if (stat.stx_ino == ROOT_INODE)
		text_format(traits->own_dir, sizeof(traits->own_dir), EXT_OWN_DIR);
}

/* See ioctl_xfs_fsgeometry(2). Its header comes with xfsprogs, and not with Linux. */
static struct fs_times xfs_times(int fd)
{
	enum { FLAG_BIGTIME = 1 << 21 };
	const int64_t last_bigtime_sec = 16299260424; /* in 2486 */
	struct {
		uint32_t before[23], flags, after[40];
	} geometry;

	if (ioctl(fd, _IOR('X', 126, geometry), &geometry) < 0)
		return unknown;
	return (struct fs_times){ INT32_MIN,
				  geometry.flags & FLAG_BIGTIME ? last_bigtime_sec : INT32_MAX, 1 };
}

struct fs_traits host_traits(int fd)
{
	struct fs_traits traits = { .flags = FS_TRAIT_WRITABLE | FS_TRAITS_POSIX,
				    .times = unknown };
	struct statfs usage;

	if (fd < 0 || fstatfs(fd, &usage) < 0)
		return traits;
	switch ((uint32_t)usage.f_type) {
	case EXT4_SUPER_MAGIC:
		describe_ext(fd, &traits);
		break;
	case XFS_SUPER_MAGIC:
		traits.times = xfs_times(fd);
		break;
	case BTRFS_SUPER_MAGIC:
	case TMPFS_MAGIC:
		traits.times = FS_TIMES_ANY;
		break;
	}
	return traits;
}

bool host_is_own_dir_name(const char *name)
{
	return strcmp(name, EXT_OWN_DIR) == 0;
}
