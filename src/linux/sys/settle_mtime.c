/*
 * settle_mtime.c - closes two gaps in which a write() changes data but not the timestamps that a
 * reader has just taken: a second write within one tick of the kernel's coarse clock, and a write
 * that has set the times and is still copying.
 */
#include "linux/sys/settle_mtime.h"

#include <poll.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

enum { NS_PER_SECOND = 1000000000, LONGEST_TICK_NS = 10000000 };

/* Before Linux 6.13, all changes within one tick of this clock get the same time. */
static bool is_this_tick(struct timespec changed)
{
	struct timespec now;
	int64_t ahead_ns;

	clock_gettime(CLOCK_REALTIME_COARSE, &now);
	if (changed.tv_sec < now.tv_sec || changed.tv_sec > now.tv_sec + 1)
		return false;
	ahead_ns = (changed.tv_sec - now.tv_sec) * NS_PER_SECOND + changed.tv_nsec - now.tv_nsec;
	return ahead_ns >= 0 && ahead_ns <= LONGEST_TICK_NS;
}

void settle_mtime(int fd)
{
	struct stat status;

	if (fstat(fd, &status) < 0)
		return;
	while (is_this_tick(status.st_ctim))
		poll(NULL, 0, 1);
	/*
	 * write() sets the times first, and then copies under the inode's lock. On ext4, btrfs
	 * and tmpfs read() does not take that lock, but a search for data does.
	 */
	if (lseek(fd, 0, SEEK_DATA) > 0)
		lseek(fd, 0, SEEK_SET);
}
