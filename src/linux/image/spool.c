/* spool.c - makes the spool with O_TMPFILE, and keeps count of the room that it takes. */
#include "linux/image/spool.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "base/text.h"
#include "linux/sys/errno.h"

/* Enough for the small files that make a release look like a container image until its end. */
#define IN_MEMORY_BYTES ((uint64_t)16 << 20)

/* SPOOL-1. Where the filesystem lacks O_TMPFILE, the file has a name only while it is empty. */
static int create_in(const char *directory)
{
	int fd = open(directory, O_TMPFILE | O_RDWR | O_EXCL | O_CLOEXEC, 0600);
	char path[PATH_MAX];

	if (fd >= 0 || errno != EOPNOTSUPP)
		return fd;
	text_format(path, sizeof(path), "%s/keel-spool-XXXXXX", directory);
	fd = mkostemp(path, O_CLOEXEC);
	if (fd >= 0)
		unlink(path);
	return fd;
}

/* A filesystem without a fixed size reports no blocks. */
static uint64_t usable_bytes(int fd)
{
	struct statvfs space;

	if (fstatvfs(fd, &space) < 0 || !space.f_blocks)
		return UINT64_MAX;
	return (uint64_t)space.f_bavail * space.f_frsize / 10 * 9;
}

int spool_open(uint64_t limit_bytes, struct spool *out, struct keel_error *err)
{
	/* /tmp is often in memory. */
	const char *const directories[] = { secure_getenv("TMPDIR"), "/var/tmp", "/tmp" };

	*out = (struct spool){ .fd = -1, .limit_bytes = limit_bytes };
	for (size_t i = 0; i < ARRAY_LEN(directories); i++) {
		out->fd = directories[i] ? create_in(directories[i]) : -1;
		if (out->fd >= 0) {
			out->directory = directories[i];
			out->free_bytes = usable_bytes(out->fd);
			return KEEL_OK;
		}
	}
	out->fd = memfd_create("keel-spool", MFD_CLOEXEC);
	out->free_bytes = IN_MEMORY_BYTES;
	return out->fd < 0 ? fail_errno(err, errno, "cannot make a temporary file") : KEEL_OK;
}

static int fail_for_space(const struct spool *spool, struct keel_error *err)
{
	if (!spool->directory)
		return FAIL(err, KEEL_ENOSPC,
			    "needs a temporary file, and neither /var/tmp nor /tmp can be written; "
			    "set TMPDIR to a directory that can");
	return FAIL(err, KEEL_ENOSPC,
		    "not enough space in %s for a temporary copy of its data; "
		    "set TMPDIR to a directory with more",
		    spool->directory);
}

/* SPOOL-2 */
int spool_reserve(struct spool *spool, uint64_t bytes, struct keel_error *err)
{
	if (bytes > spool->limit_bytes - spool->reserved_bytes)
		return FAIL_REASON(err, KEEL_ELIMIT, KEEL_REASON_MAX_SPOOL,
				   "needs more than %ju bytes in a temporary file",
				   (uintmax_t)spool->limit_bytes);
	if (bytes > spool->free_bytes - spool->reserved_bytes)
		return fail_for_space(spool, err);
	spool->reserved_bytes += bytes;
	return KEEL_OK;
}

static int fail_to_write(const struct spool *spool, int errnum, struct keel_error *err)
{
	if (spool->output_name)
		return error_at(err, fail_errno(err, errnum, "cannot write it"),
				spool->output_name);
	if (errnum == ENOSPC || errnum == EDQUOT)
		return fail_for_space(spool, err);
	return fail_errno(err, errnum, "writing a temporary file");
}

int spool_write(const struct spool *spool, uint64_t offset, struct span data,
		struct keel_error *err)
{
	for (size_t done = 0; done < data.len;) {
		ssize_t part = TEMP_FAILURE_RETRY(pwrite(spool->fd, data.ptr + done,
							 data.len - done, (off_t)(offset + done)));

		if (part <= 0)
			return fail_to_write(spool, part ? errno : ENOSPC, err);
		done += (size_t)part;
	}
	return KEEL_OK;
}

int spool_extend(const struct spool *spool, uint64_t bytes, struct keel_error *err)
{
	return ftruncate(spool->fd, (off_t)bytes) < 0 ? fail_to_write(spool, errno, err) : KEEL_OK;
}

uint64_t spool_room(const struct spool *spool)
{
	struct rlimit file_size = { RLIM_INFINITY, RLIM_INFINITY };

	getrlimit(RLIMIT_FSIZE, &file_size);
	return MIN(MIN(spool->limit_bytes, spool->free_bytes), MIN(file_size.rlim_cur, INT64_MAX));
}
