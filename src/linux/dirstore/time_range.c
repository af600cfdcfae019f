/* time_range.c - no system call gives a filesystem's range of times, so it goes by the type. */
#include "linux/dirstore/time_range.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/statfs.h>

/* What even FAT holds, in any time zone: 2 January 1980 to 2038. The engine tries the rest. */
static const struct store_times unknown = { 315619200, INT32_MAX, 0 };

/* An inode with room for a birth time also has room for nanoseconds and for years past 2038. */
static struct store_times ext_times(int fd)
{
	struct statx stat;

	if (statx(fd, "", AT_EMPTY_PATH, STATX_BTIME | STATX_CTIME, &stat) < 0)
		return unknown;
	if (stat.stx_mask & STATX_BTIME)
		return STORE_TIMES_EXT4;
	return stat.stx_ctime.tv_nsec ? unknown : STORE_TIMES_32;
}

/* See ioctl_xfs_fsgeometry(2). Its header comes with xfsprogs, and not with Linux. */
static struct store_times xfs_times(int fd)
{
	enum { FLAG_BIGTIME = 1 << 21 };
	const int64_t last_bigtime_sec = 16299260424; /* in 2486 */
	struct {
		uint32_t before[23], flags, after[40];
	} geometry;

	if (ioctl(fd, _IOR('X', 126, geometry), &geometry) < 0)
		return unknown;
	return (struct store_times){ INT32_MIN,
				     geometry.flags & FLAG_BIGTIME ? last_bigtime_sec : INT32_MAX,
				     1 };
}

struct store_times filesystem_times(int fd)
{
	struct statfs usage;

	if (fstatfs(fd, &usage) < 0)
		return unknown;
	switch ((uint32_t)usage.f_type) {
	case EXT4_SUPER_MAGIC:
		return ext_times(fd);
	case XFS_SUPER_MAGIC:
		return xfs_times(fd);
	case BTRFS_SUPER_MAGIC:
	case TMPFS_MAGIC:
		return STORE_TIMES_ANY;
	default:
		return unknown;
	}
}
