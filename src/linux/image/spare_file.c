/* spare_file.c - makes the spare file with O_TMPFILE, and names it with linkat(). */
#include "linux/image/spare_file.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/text.h"
#include "linux/sys/fd.h"

/* Write the spare file's name, and leave `dir` holding the directory of the image's own file. */
static bool locate(struct spare_owner image, struct stat *status, char dir[PATH_MAX],
		   struct spare_file *out)
{
	char *base, offset[24] = "";

	if (fstat(image.fd, status) < 0 || !S_ISREG(status->st_mode) || !realpath(image.path, dir))
		return false;
	base = strrchr(dir, '/') + 1;
	if (image.offset_bytes)
		text_format(offset, sizeof(offset), "-%ju", (uintmax_t)image.offset_bytes);
	if (text_format(out->name, sizeof(out->name), "%s.keel-log%s", base, offset) >= NAME_MAX)
		return false;
	*base = 0;
	return true;
}

/* In a shared directory, anyone could have put a file there, or a link to one of ours. */
static bool is_trusted(int fd, const struct stat *image)
{
	struct stat status;

	return fstat(fd, &status) == 0 && S_ISREG(status.st_mode) && status.st_nlink == 1 &&
	       (status.st_uid == image->st_uid || status.st_uid == geteuid());
}

static int open_named(int dir_fd, const char *name, bool writable, const struct stat *image)
{
	int flags = (writable ? O_RDWR : O_RDONLY) | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC;
	CLEANUP(fd_drop) int fd = openat(dir_fd, name, flags);

	/* Whoever named it may have died before that was durable. */
	if (fd < 0 || !is_trusted(fd, image) || (writable && fsync(dir_fd) < 0))
		return -1;
	return fd_take(&fd);
}

/* It holds parts of the image, so it is for the image's owner, or else only for us. */
static int open_unnamed(int dir_fd, const struct stat *image)
{
	int fd = openat(dir_fd, ".", O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);

	if (fd >= 0 && image->st_uid != geteuid())
		IGNORE(fchown(fd, image->st_uid, (gid_t)-1));
	return fd;
}

static void open_spare(struct spare_owner image, bool writable, bool may_create,
		       struct spare_file *out)
{
	CLEANUP(fd_drop) int dir_fd = -1;
	char dir[PATH_MAX];
	struct stat status;

	out->state = SPARE_NONE;
	if (!locate(image, &status, dir, out))
		return;
	dir_fd = open(dir, (writable ? O_RDONLY : O_PATH) | O_DIRECTORY | O_CLOEXEC);
	out->fd = open_named(dir_fd, out->name, writable, &status);
	if (out->fd >= 0)
		out->state = SPARE_NAMED;
	else if (may_create && (out->fd = open_unnamed(dir_fd, &status)) >= 0)
		out->state = SPARE_UNNAMED;
	if (out->state != SPARE_NONE)
		out->dir_fd = fd_take(&dir_fd);
}

void spare_file_find(struct spare_owner image, bool writable, struct spare_file *out)
{
	open_spare(image, writable, false, out);
}

void spare_file_prepare(struct spare_owner image, struct spare_file *out)
{
	open_spare(image, true, true, out);
}

void spare_file_in_memory(struct spare_file *out)
{
	*out = (struct spare_file){ .fd = memfd_create("keel-log", MFD_CLOEXEC), .dir_fd = -1 };
	out->state = out->fd < 0 ? SPARE_NONE : SPARE_NAMED;
}

bool spare_file_link(struct spare_file *spare)
{
	char path[32];

	text_format(path, sizeof(path), "/proc/self/fd/%d", spare->fd);
	if (spare->state != SPARE_UNNAMED ||
	    linkat(AT_FDCWD, path, spare->dir_fd, spare->name, AT_SYMLINK_FOLLOW) < 0)
		return false;
	spare->state = SPARE_NAMED;
	return fsync(spare->fd) == 0 && fsync(spare->dir_fd) == 0;
}

void spare_file_unlink(struct spare_file *spare)
{
	if (spare->state == SPARE_NAMED && spare->dir_fd >= 0)
		unlinkat(spare->dir_fd, spare->name, 0);
}

void spare_file_close(struct spare_file *spare)
{
	if (spare->state == SPARE_NONE)
		return;
	fd_drop(&spare->fd);
	fd_drop(&spare->dir_fd);
	spare->state = SPARE_NONE;
}
