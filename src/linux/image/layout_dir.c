/* layout_dir.c - checks the path that keel-archive asks for, and opens it with open_beneath(). */
#include "linux/image/layout_dir.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include "linux/sys/errno.h"
#include "linux/sys/fd.h"
#include "linux/sys/open_beneath.h"

/* "blobs/ALGORITHM/HEX" */
static bool is_blob_path(const char *path)
{
	size_t digits;

	if (!span_starts_with(span_str(path), "blobs/"))
		return false;
	path += strlen("blobs/");
	path += strspn(path, "abcdefghijklmnopqrstuvwxyz0123456789");
	if (*path++ != '/')
		return false;
	digits = strspn(path, "0123456789abcdef");
	return digits && !path[digits];
}

/* LAYOUT-1 */
int layout_dir_open(int dir, const char *path, int *out, uint64_t *size_bytes,
		    struct keel_error *err)
{
	CLEANUP(fd_drop) int fd = -1;
	struct stat status;

	*out = -1;
	if (strcmp(path, LAYOUT_MARKER) != 0 && strcmp(path, "index.json") != 0 &&
	    !is_blob_path(path))
		return KEEL_OK;
	fd = open_beneath(dir, path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
	if (fd < 0 && (errno == ENOENT || errno == ENOTDIR))
		return KEEL_OK;
	if (fd < 0 && errno == EXDEV)
		return FAIL(err, KEEL_ECORRUPT, "%s is behind a symlink that leaves the directory",
			    path);
	if (fd < 0 || fstat(fd, &status) < 0)
		return fail_errno(err, errno, path);
	if (!S_ISREG(status.st_mode))
		return FAIL(err, KEEL_ECORRUPT, "%s is not a regular file", path);
	*size_bytes = (uint64_t)status.st_size;
	*out = fd_take(&fd);
	return KEEL_OK;
}
