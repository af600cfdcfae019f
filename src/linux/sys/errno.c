/*
 * errno.c - the table that pairs errno values with statuses. An errno that is not in it becomes
 * KEEL_EIO, and the error keeps the exact value in `os_error`.
 */
#include "linux/sys/errno.h"

#include <errno.h>
#include <string.h>

#include "base/entry.h"

/* Where several rows have one status, status_to_errno() returns the errno of the first. */
static const struct {
	int errnum, status;
} statuses[] = {
	{ ENOMEM, KEEL_ENOMEM },   { EINVAL, KEEL_EINVAL },
	{ ENOENT, KEEL_ENOENT },   { EEXIST, KEEL_EEXIST },
	{ ENOTDIR, KEEL_ENOTDIR }, { EISDIR, KEEL_EISDIR },
	{ EACCES, KEEL_EACCES },   { ENOTEMPTY, KEEL_ENOTEMPTY },
	{ EPERM, KEEL_EPERM },	   { EROFS, KEEL_EROFS },
	{ ENOSPC, KEEL_ENOSPC },   { EDQUOT, KEEL_ENOSPC },
	{ EXDEV, KEEL_EXDEV },	   { ELOOP, KEEL_ELOOP },
	{ EBADF, KEEL_EBADF },	   { ENAMETOOLONG, KEEL_ENAMETOOLONG },
	{ EBUSY, KEEL_EBUSY },	   { ENOTSUP, KEEL_ENOTSUP },
	{ ENOSYS, KEEL_ENOTSUP },  { EFBIG, KEEL_ELIMIT },
	{ EMLINK, KEEL_ELIMIT },   { EMFILE, KEEL_ELIMIT },
	{ ENFILE, KEEL_ELIMIT },
};

int status_to_errno(int status)
{
	for (size_t i = 0; i < ARRAY_LEN(statuses); i++)
		if (statuses[i].status == status)
			return statuses[i].errnum;
	return status < 0 ? EIO : 0;
}

int status_from_errno(int errnum)
{
	for (size_t i = 0; i < ARRAY_LEN(statuses); i++)
		if (statuses[i].errnum == errnum)
			return statuses[i].status;
	return KEEL_EIO;
}

void error_set_errno(struct keel_error *err, int errnum, const char *what)
{
	char storage[128];

	if (!err)
		return;
	error_set(err, status_from_errno(errnum), "%s",
		  strerror_r(errnum, storage, sizeof(storage)));
	err->message[0] = (char)ascii_lower((uint8_t)err->message[0]);
	err->os_error = errnum;
	if (what)
		error_prefix(err, "%s", what);
}

bool errno_may_be_filtered(int errnum)
{
	return errnum == ENOSYS || errnum == EPERM;
}
