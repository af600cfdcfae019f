/*
 * file.c - opens an image with open() and locks it with flock(), without reading any of it.
 *
 * Before a write it also checks that the kernel does not have the image mounted: a block device
 * with O_EXCL, and a file by looking through /sys/block for a loop device that it backs.
 */
#include "linux/image/file.h"

#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <limits.h>
#include <string.h>
#include <sys/file.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/entry.h"
#include "base/text.h"
#include "linux/image/layout_dir.h"
#include "linux/image/qemu_lock.h"
#include "linux/sys/errno.h"
#include "linux/sys/fd.h"
#include "linux/sys/inode.h"
#include "linux/sys/lock_retry.h"
#include "linux/sys/proc_lines.h"
#include "linux/sys/settle_mtime.h"

#define SYS_BLOCK "/sys/block/"

/* Opening a FIFO must not wait for a writer, since that wait could not be canceled. */
enum { OPEN_FLAGS = O_CLOEXEC | O_NOCTTY | O_NONBLOCK };

static struct keel_time mtime_of(const struct stat *status)
{
	return (struct keel_time){ status->st_mtim.tv_sec, (uint32_t)status->st_mtim.tv_nsec };
}

/* Standard input is read on from where it is, as other programs would. */
static int find_kind(int fd, const struct stat *status, bool is_stdin, bool writable,
		     enum image_kind *out, struct keel_error *err)
{
	bool is_disk = S_ISREG(status->st_mode) || S_ISBLK(status->st_mode);

	if (S_ISDIR(status->st_mode)) {
		*out = IMAGE_DIRECTORY;
		return !writable && faccessat(fd, LAYOUT_MARKER, F_OK, 0) == 0
			       ? KEEL_OK
			       : FAIL(err, KEEL_EISDIR, "is a directory, not an image");
	}
	*out = is_disk && !(is_stdin && lseek(fd, 0, SEEK_CUR)) ? IMAGE_SEEKABLE : IMAGE_PIPE;
	if (is_stdin && isatty(fd))
		return FAIL(err, KEEL_EINVAL, "standard input is a terminal, not an archive");
	if (is_disk || (!writable && (is_stdin || S_ISFIFO(status->st_mode))))
		return KEEL_OK;
	return FAIL(err, KEEL_EFILETYPE, "an image must be a regular file or a block device");
}

/* The command puts an O_PATH descriptor in the place of a closed one. */
static bool can_be_read(int fd)
{
	int flags = fcntl(fd, F_GETFL);

	return flags >= 0 && !(flags & O_PATH) && (flags & O_ACCMODE) != O_WRONLY;
}

static int open_path(const char *path, bool is_stdin, bool writable)
{
	if (is_stdin)
		return fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0);
	/* Without O_CREAT, O_EXCL fails on a mounted block device, and is ignored for a file. */
	return open(path, (writable ? O_RDWR | O_EXCL : O_RDONLY) | OPEN_FLAGS);
}

static int take_lock(int fd, const char *path, bool writable,
		     const struct keel_image_options *options, struct keel_error *err)
{
	struct lock_retry retry = LOCK_RETRY_OF(options);
	int rc = KEEL_OK;

	while (rc == KEEL_OK && flock(fd, (writable ? LOCK_EX : LOCK_SH) | LOCK_NB) < 0) {
		if (errno != EWOULDBLOCK)
			return fail_errno(err, errno, "cannot lock the image");
		rc = lock_retry_wait(&retry, path, err);
	}
	if (rc == KEEL_EBUSY)
		return FAIL(err, rc, "another process is %s the image",
			    writable ? "using" : "writing to");
	return rc;
}

/* `attribute` is a loop device's backing_file. An idle device can be opened exclusively. */
static int check_loop(const char *attribute, const struct stat *image, struct keel_error *err)
{
	CLEANUP(proc_lines_close) struct proc_lines lines = proc_lines_open(attribute);
	const char *backing = proc_lines_next(&lines), *name = attribute + strlen(SYS_BLOCK);
	CLEANUP(fd_drop) int fd = -1;
	char device[NAME_MAX];

	if (!backing || !path_leads_to(backing, image))
		return KEEL_OK;
	text_format(device, sizeof(device), "/dev/%.*s", (int)strcspn(name, "/"), name);
	fd = open(device, O_RDONLY | O_EXCL | OPEN_FLAGS);
	if (fd >= 0 || errno == ENXIO)
		return KEEL_OK;
	return FAIL(err, KEEL_EBUSY, "is in use through %s; unmount and detach that first", device);
}

/* The kernel takes no lock on the file behind a loop device. */
static int check_not_looped(const struct stat *image, struct keel_error *err)
{
	CLEANUP(globfree) glob_t found = { 0 };

	if (glob(SYS_BLOCK "loop*/loop/backing_file", GLOB_NOSORT, NULL, &found) == GLOB_NOSPACE)
		return FAIL_MEMORY(err);
	for (size_t i = 0; i < found.gl_pathc; i++)
		TRY(check_loop(found.gl_pathv[i], image, err));
	return KEEL_OK;
}

int image_file_open(const char *path, bool writable, const struct keel_image_options *options,
		    struct image_file *out, struct keel_error *err)
{
	bool is_stdin = !writable && strcmp(path, "-") == 0;
	CLEANUP(fd_drop) int fd = open_path(path, is_stdin, writable);
	enum image_kind kind;
	struct stat status;
	off_t size;

	if (is_stdin && !can_be_read(STDIN_FILENO))
		return FAIL(err, KEEL_EBADF, "standard input is not open for reading");
	if (fd < 0 && errno == EBUSY)
		return FAIL(err, KEEL_EBUSY, "the device is mounted or in use; unmount it first");
	if (fd < 0 || fstat(fd, &status) < 0)
		return fail_errno(err, errno, NULL);
	TRY(find_kind(fd, &status, is_stdin, writable, &kind, err));
	if (kind != IMAGE_SEEKABLE) {
		*out = (struct image_file){ fd_take(&fd), .kind = kind };
		return KEEL_OK;
	}
	TRY(take_lock(fd, path, writable, options, err));
	if (writable)
		TRY(check_not_looped(&status, err));
	size = lseek(fd, 0, SEEK_END);
	if (size < 0 || fstat(fd, &status) < 0)
		return fail_errno(err, errno, NULL);
	if (!writable)
		settle_mtime(fd);
	*out = (struct image_file){ fd_take(&fd), kind, (uint64_t)size, mtime_of(&status),
				    .written = writable };
	return KEEL_OK;
}

/* Opening for writing would make overlayfs copy the file. But only that can lock one on NFS. */
static int open_to_lock(const char *path)
{
	CLEANUP(fd_drop) int fd = open(path, O_RDONLY | OPEN_FLAGS);

	if (fd >= 0 && flock(fd, LOCK_EX | LOCK_NB) < 0 && errno == EBADF)
		return open(path, O_RDWR | OPEN_FLAGS);
	return fd_take(&fd);
}

int image_file_lock_to_replace(const char *path, const struct keel_image_options *options, int *out,
			       struct keel_error *err)
{
	struct stat status;

	*out = -1;
	/* Whoever held the lock may have replaced the file. */
	while (stat(path, &status) == 0) {
		CLEANUP(fd_drop) int fd = open_to_lock(path);

		if (fd >= 0) {
			TRY(take_lock(fd, path, true, options, err));
			TRY(qemu_lock_for_writing(fd, err));
		}
		TRY(check_not_looped(&status, err));
		if (path_leads_to(path, &status)) {
			*out = fd_take(&fd);
			break;
		}
	}
	return KEEL_OK;
}

/*
 * This compares size and mtime, and not ctime: renaming another image over this one changes that,
 * and does no harm.
 */
int image_file_check_unchanged(const struct image_file *file, int rc, struct keel_error *err)
{
	struct stat now;

	if (file->written || file->kind != IMAGE_SEEKABLE || file->fd < 0 /* an overlay */)
		return rc;
	if (fstat(file->fd, &now) < 0)
		return fail_errno(err, errno, NULL);
	if (!S_ISREG(now.st_mode) ||
	    ((uint64_t)now.st_size == file->size_bytes && time_equal(mtime_of(&now), file->mtime)))
		return rc;
	return FAIL(err, KEEL_ECONFLICT, "the image changed while it was being read");
}

/* The smallest clusters need a 32nd as much in tables. The largest waste a few at each end. */
uint64_t image_file_max_bytes(const struct image_file *file, uint64_t volume_bytes)
{
	const uint64_t slack_bytes = (uint64_t)32 << 20;
	uint64_t data_bytes = add_saturating(file->size_bytes, volume_bytes);
	uint64_t total_bytes = add_saturating(data_bytes, data_bytes / 16 + slack_bytes);
	struct stat status;

	if (fstat(file->fd, &status) < 0 || !S_ISREG(status.st_mode))
		return file->size_bytes;
	return MIN(total_bytes, (uint64_t)INT64_MAX);
}

bool image_file_is_device(const struct image_file *file)
{
	struct stat status;

	return fstat(file->fd, &status) == 0 && S_ISBLK(status.st_mode);
}

int image_file_measure(struct image_file *file, struct keel_error *err)
{
	off_t size = lseek(file->fd, 0, SEEK_END);

	if (size < 0)
		return fail_errno(err, errno, "measuring the image");
	file->size_bytes = (uint64_t)size;
	return KEEL_OK;
}

/* Linux refuses to seek past the largest file that a filesystem can hold. */
int image_file_check_can_grow(const struct image_file *file, uint64_t size_bytes,
			      struct keel_error *err)
{
	struct rlimit limit;

	if (image_file_is_device(file))
		return size_bytes <= file->size_bytes
			       ? KEEL_OK
			       : FAIL(err, KEEL_ENOSPC,
				      "the device has %ju bytes, and would need %ju",
				      (uintmax_t)file->size_bytes, (uintmax_t)size_bytes);
	if (getrlimit(RLIMIT_FSIZE, &limit) == 0 && size_bytes > limit.rlim_cur)
		return FAIL(err, KEEL_ENOSPC,
			    "the file would have %ju bytes, and `ulimit -f` allows only %ju",
			    (uintmax_t)size_bytes, (uintmax_t)limit.rlim_cur);
	if (size_bytes > INT64_MAX || lseek(file->fd, (off_t)size_bytes, SEEK_SET) < 0)
		return FAIL(err, KEEL_ENOSPC, "the host's filesystem holds no file of %ju bytes",
			    (uintmax_t)size_bytes);
	return KEEL_OK;
}

int image_file_reopen(const struct image_file *file, const char *path, int *out,
		      struct keel_error *err)
{
	CLEANUP(fd_drop) int fd = open(path, O_RDONLY | OPEN_FLAGS);
	struct stat locked, opened;

	if (fd < 0 || fstat(fd, &opened) < 0 || fstat(file->fd, &locked) < 0)
		return fail_errno(err, errno, NULL);
	if (!inode_is_same(&locked, &opened))
		return FAIL(err, KEEL_ECONFLICT, "was replaced while it was being opened");
	*out = fd_take(&fd);
	return KEEL_OK;
}

void image_file_close(struct image_file *file)
{
	fd_drop(&file->fd);
	if (file->compressed.wrapping.is_indexed)
		fd_drop(&file->compressed.spool_fd);
}
