/*
 * fd.c - closes a descriptor without disturbing errno, so that a cleanup handler cannot hide the
 * failure that its function is returning.
 */
#include "linux/sys/fd.h"

#include <errno.h>
#include <unistd.h>

void fd_drop(int *fd)
{
	int saved = errno;

	if (*fd >= 0)
		close(fd_take(fd));
	errno = saved;
}
