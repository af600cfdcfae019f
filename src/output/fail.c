/* fail.c - formats a message into a struct keel_error, and maps an errno to a status. */
#include "output/fail.h"

#include <ctype.h>
#include <errno.h>
#include <stdio.h>
#include <string.h>

void fail_va(struct keel_error *err, int status, const char *path, const char *format, va_list args)
{
	size_t len = strlen(path), kept_bytes = MIN(len, sizeof(err->path) - 1);

	if (!err)
		return;
	*err = (struct keel_error){ .code = status };
	memcpy(err->path, path + len - kept_bytes, kept_bytes);
	if (kept_bytes < len)
		memset(err->path, '.', strlen("..."));
	vsnprintf(err->message, sizeof(err->message), format, args);
}

int fail(struct keel_error *err, int status, const char *path, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	fail_va(err, status, path, format, args);
	va_end(args);
	return status;
}

/* The kinds that the library gives to these causes. Each has the exit code 1. */
static int status_for(int errnum)
{
	static const struct {
		int errnum, status;
	} statuses[] = {
		{ ENOENT, KEEL_ENOENT },
		{ EACCES, KEEL_EACCES },
		{ EPERM, KEEL_EPERM },
		{ ENOTDIR, KEEL_ENOTDIR },
		{ EISDIR, KEEL_EISDIR },
		{ ELOOP, KEEL_ELOOP },
		{ EROFS, KEEL_EROFS },
		{ ENOSPC, KEEL_ENOSPC },
		{ EDQUOT, KEEL_ENOSPC },
		{ ENOMEM, KEEL_ENOMEM },
		{ EBUSY, KEEL_EBUSY },
		{ EFBIG, KEEL_ELIMIT },
		{ EMFILE, KEEL_ELIMIT },
		{ ENFILE, KEEL_ELIMIT },
		{ ENAMETOOLONG, KEEL_ENAMETOOLONG },
	};

	for (size_t i = 0; i < ARRAY_LEN(statuses); i++)
		if (statuses[i].errnum == errnum)
			return statuses[i].status;
	return KEEL_EIO;
}

int fail_system(struct keel_error *err, int errnum, const char *path, const char *what)
{
	char storage[128];
	const char *cause = strerror_r(errnum, storage, sizeof(storage));

	return fail(err, status_for(errnum), path, "%s: %c%s", what, tolower(cause[0]), cause + 1);
}
