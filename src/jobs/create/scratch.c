/* scratch.c - makes the file with memfd_create(), and finds its data with SEEK_DATA. */
#include "jobs/create/scratch.h"

#include <errno.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/text.h"
#include "linux/sys/errno.h"
#include "linux/sys/inode.h"

enum { PAGE_BYTES = 4096 };

int scratch_open(uint64_t size_bytes, int *out, struct keel_error *err)
{
	char path[32];

	*out = memfd_create("keel-create", MFD_CLOEXEC);
	if (*out < 0 || ftruncate(*out, (off_t)size_bytes) < 0)
		return fail_errno(err, errno, "cannot make a file in memory");
	scratch_path(*out, path, sizeof(path));
	if (access(path, F_OK) < 0)
		return FAIL(err, KEEL_ENOTSUP, "creating an image needs /proc to be mounted");
	return KEEL_OK;
}

static int write_all(int fd, uint64_t at, struct span data, struct keel_error *err)
{
	while (data.len) {
		ssize_t put = pwrite(fd, data.ptr, data.len, (off_t)at);

		if (put <= 0)
			return fail_errno(err, put ? errno : ENOSPC, "cannot write it");
		at += (size_t)put;
		data = span_after(data, (size_t)put);
	}
	return KEEL_OK;
}

int scratch_copy(int fd, int image_fd, uint64_t offset_bytes, struct keel_error *err)
{
	uint8_t page[PAGE_BYTES];
	uint64_t at, end = 0;
	size_t got;

	for (;;) {
		TRY(inode_next_data(fd, end, &at, &end, err));
		if (at == end)
			return KEEL_OK;
		for (; at < end; at += sizeof(page)) {
			TRY(inode_read(fd, at, page, sizeof(page), &got, err));
			if (!span_is_zeros(span_of(page, got)))
				TRY(write_all(image_fd, offset_bytes + at, span_of(page, got),
					      err));
		}
	}
}

void scratch_path(int fd, char *out, size_t room)
{
	text_format(out, room, "/proc/self/fd/%d", fd);
}
