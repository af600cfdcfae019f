/* host.h - the runtime seam over libc, and errno in keel's terms. */
#ifndef LINUX_SYS_HOST_H
#define LINUX_SYS_HOST_H

#include "base/error.h"
#include "base/runtime.h"

extern const struct runtime host_runtime;

#define HOST_HEAP (&host_runtime.heap)

/* Always negative. */
int status_from_errno(int errnum);

/* 0 for KEEL_OK, and EIO for a status that has no namesake. */
int status_to_errno(int status);

/* Fill `err` with "what: the system's words", or only those if `what` is NULL. */
void error_set_errno(struct keel_error *err, int errnum, const char *what);

/* The same, returning the status. */
static inline int fail_errno(struct keel_error *err, int errnum, const char *what)
{
	int status = status_from_errno(errnum);

	ASSERT(status < 0);
	error_set_errno(err, errnum, what);
	return status;
}

/* Whether this is how an old kernel, or a container's seccomp filter, turns down a newer call. */
bool errno_may_be_filtered(int errnum);

/* Whether we may add and remove entries in the directory `name` of `dir`. If not, sets errno. */
bool may_write_in(int dir, const char *name);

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
