/*
 * fd.h - ownership of file descriptors: closing one when its variable leaves scope, or handing it
 * on.
 */
#ifndef LINUX_SYS_FD_H
#define LINUX_SYS_FD_H

#include "base/compiler.h"

/* For CLEANUP(). Closes `*fd` unless it is negative, keeps errno, and leaves -1. */
void fd_drop(int *fd);

/* Move a descriptor out of a CLEANUP(fd_drop) variable. */
static inline int fd_take(int *fd)
{
	int taken = *fd;

	*fd = -1;
	return taken;
}

#endif
