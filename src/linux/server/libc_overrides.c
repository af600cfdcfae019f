/*
 * libc_overrides.c - replaces three functions of the C library in keel-server, for libblkid, which
 * can only probe a descriptor.
 *
 * glibc's fstat() makes a system call that also takes a path, and a seccomp filter cannot see
 * whether the path is empty. Allowing it would let a server examine any file. This one needs only
 * lseek(), and reports every image as a regular file, which also keeps libblkid out of sysfs.
 *
 * While libblkid probes a decoded disk, read() and lseek() show it that in place of the file.
 */
#undef _FORTIFY_SOURCE /* it would define read() too */

#include <errno.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "linux/image/helper_protocol.h"
#include "linux/server/blkid.h"

#define EXPORTED __attribute__((visibility("default")))

/* Some of the functions have two names, and libraries differ in which they use. */
EXPORTED int image_fstat(int fd, struct stat *out) __asm__("fstat");
EXPORTED int image_fstat64(int fd, struct stat *out) __asm__("fstat64");

/* Elsewhere, an offset does not fit a system call's argument, and decoded disks are not probed. */
#ifdef __LP64__
EXPORTED ssize_t image_read(int fd, void *data, size_t bytes) __asm__("read");
EXPORTED off_t image_lseek(int fd, off_t offset, int whence) __asm__("lseek");
EXPORTED off_t image_lseek64(int fd, off_t offset, int whence) __asm__("lseek64");

ssize_t image_read(int fd, void *data, size_t bytes)
{
	if (fd == HELPER_IMAGE_FD && libblkid_sees_device())
		return libblkid_read(data, bytes);
	return syscall(SYS_read, fd, data, bytes);
}

off_t image_lseek(int fd, off_t offset, int whence)
{
	if (fd == HELPER_IMAGE_FD && libblkid_sees_device())
		return libblkid_seek(offset, whence);
	return syscall(SYS_lseek, fd, offset, whence);
}

off_t image_lseek64(int fd, off_t offset, int whence)
{
	return image_lseek(fd, offset, whence);
}
#else
#define image_lseek lseek
#endif

int image_fstat(int fd, struct stat *out)
{
	if (fd != HELPER_IMAGE_FD) {
		errno = EBADF;
		return -1;
	}
	*out = (struct stat){ .st_mode = S_IFREG, .st_size = image_lseek(fd, 0, SEEK_END) };
	return out->st_size < 0 ? -1 : 0;
}

int image_fstat64(int fd, struct stat *out)
{
	return image_fstat(fd, out);
}
