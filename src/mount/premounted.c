/*
 * premounted.c - checks with fstat() and poll() that a descriptor is a mounted /dev/fuse, and reads
 * the mount's device number from /proc/self/fdinfo.
 */
#include "mount/premounted.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "base/text.h"
#include "linux/sys/errno.h"
#include "linux/sys/proc_lines.h"

#define PREFIX "/dev/fd/"

enum { FUSE_DEVICE_MAJOR = 10, FUSE_DEVICE_MINOR = 229, KERNEL_MINOR_BITS = 20 };

int premounted_descriptor(const char *point)
{
	struct stat status;
	unsigned long long fd;
	char *end;

	if (!span_starts_with(span_str(point), PREFIX))
		return -1;
	point += strlen(PREFIX);
	fd = strtoull(point, &end, 10);
	if (!isdigit((unsigned char)*point) || *end || fd > INT_MAX)
		return -1;
	return fstat((int)fd, &status) == 0 && S_ISDIR(status.st_mode) ? -1 : (int)fd;
}

int premounted_take(int *fd, char point[PATH_MAX], struct keel_error *err)
{
	struct pollfd connection = { .fd = *fd };
	struct stat status;

	if (fstat(*fd, &status) < 0 || !S_ISCHR(status.st_mode) ||
	    status.st_rdev != makedev(FUSE_DEVICE_MAJOR, FUSE_DEVICE_MINOR))
		return FAIL(err, KEEL_EREFUSED, "is not an open descriptor of /dev/fuse");
	if (poll(&connection, 1, 0) > 0) {
		int rc = FAIL_REASON(err, KEEL_EREFUSED, KEEL_REASON_MOUNT_NOT_ATTACHED,
				     "has no mount");

		return error_reason_value(err, rc, (uint64_t)*fd);
	}
	*fd = fcntl(connection.fd, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
	if (*fd < 0)
		return fail_errno(err, errno, "cannot copy the descriptor");
	if (connection.fd > STDERR_FILENO)
		close(connection.fd);
	text_format(point, PATH_MAX, PREFIX "%d", *fd);
	return KEEL_OK;
}

bool premounted_device(int fd, dev_t *out)
{
	char path[64];
	uint64_t number;

	text_format(path, sizeof(path), "/proc/self/fdinfo/%d", fd);
	if (!proc_lines_find_number(path, "fuse_connection:", 10, &number))
		return false;
	*out = makedev((unsigned)(number >> KERNEL_MINOR_BITS),
		       (unsigned)(number & ((1U << KERNEL_MINOR_BITS) - 1)));
	return true;
}
