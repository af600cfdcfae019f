/*
 * fstat.c - replaces fstat() in keel-server, for libblkid.
 *
 * glibc's fstat() makes a system call that also takes a path, and a seccomp filter cannot see
 * whether the path is empty. Allowing it would let a server examine any file. This one needs only
 * lseek(), and reports every image as a regular file, which also keeps libblkid out of sysfs.
 */
#include <errno.h>
#include <sys/stat.h>
#include <unistd.h>

#include "linux/image/helper_protocol.h"

#define EXPORTED __attribute__((visibility("default")))

/* The same function has two names, and libraries differ in which they use. */
EXPORTED int image_fstat(int fd, struct stat *out) __asm__("fstat");
EXPORTED int image_fstat64(int fd, struct stat *out) __asm__("fstat64");

int image_fstat(int fd, struct stat *out)
{
	if (fd != HELPER_IMAGE_FD) {
		errno = EBADF;
		return -1;
	}
	*out = (struct stat){ .st_mode = S_IFREG, .st_size = lseek(fd, 0, SEEK_END) };
	return out->st_size < 0 ? -1 : 0;
}

int image_fstat64(int fd, struct stat *out)
{
	return image_fstat(fd, out);
}
