/*
 * qemu_lock.c - takes part in QEMU's locking of images, which ignores flock().
 *
 * QEMU numbers the permissions on an image. It holds a shared OFD lock on byte 100 + N for each
 * that it uses, and on byte 200 + N for each that it denies to others. It takes its own locks
 * first and then looks for others, and so do we: of two programs that race, at least one gives up.
 */
#include "linux/image/qemu_lock.h"

#include <fcntl.h>

enum { USED_AT = 100, DENIED_AT = 200, PERMISSIONS = 4 /* read, write, rewrite and resize */ };

/* On a filesystem that has no such locks these calls fail, and QEMU has none there either. */
static void hold(int fd, off_t at)
{
	struct flock lock = { .l_type = F_RDLCK, .l_start = at, .l_len = PERMISSIONS };

	fcntl(fd, F_OFD_SETLK, &lock);
}

/* A lock on the whole file is not QEMU's. On a network filesystem, it may be our own flock(). */
static bool is_held_by_another(int fd, off_t at)
{
	struct flock lock = { .l_type = F_WRLCK, .l_start = at, .l_len = PERMISSIONS };

	return fcntl(fd, F_OFD_GETLK, &lock) == 0 && lock.l_type != F_UNLCK && lock.l_len != 0;
}

int qemu_lock_for_writing(int fd, struct keel_error *err)
{
	hold(fd, USED_AT);
	hold(fd, DENIED_AT);
	if (is_held_by_another(fd, USED_AT) || is_held_by_another(fd, DENIED_AT))
		return FAIL(err, KEEL_EBUSY,
			    "is in use by QEMU; stop the virtual machine or tool that has it open");
	return KEEL_OK;
}
