/*
 * errno.h - converts between errno values and keel's statuses, and fills a struct keel_error after
 * a failed system call.
 */
#ifndef LINUX_SYS_ERRNO_H
#define LINUX_SYS_ERRNO_H

#include "base/error.h"

/* The result is always negative. */
int status_from_errno(int errnum);

/* 0 for KEEL_OK, and EIO for a status that has no matching errno. */
int status_to_errno(int status);

/* Fill `err` with "what: strerror(errnum)", or only the second part if `what` is NULL. */
void error_set_errno(struct keel_error *err, int errnum, const char *what);

/* The same, returning the status. */
static inline int fail_errno(struct keel_error *err, int errnum, const char *what)
{
	int status = status_from_errno(errnum);

	ASSERT(status < 0);
	error_set_errno(err, errnum, what);
	return status;
}

/* Whether this is how an old kernel, or a container's seccomp filter, rejects a newer call. */
bool errno_may_be_filtered(int errnum);

#endif
