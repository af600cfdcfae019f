/* wrapped_disk.c - opens a zip's stored member, or compressed blocks cached in the spool. */
#include "linux/server/wrapped_disk.h"

#include <errno.h>
#include <unistd.h>

#include "disks/indexed/indexed.h"
#include "linux/sys/errno.h"

static int read_spool(struct block_device *device, uint64_t at, size_t bytes, void *data,
		      struct keel_error *err)
{
	ssize_t got = pread(HELPER_SPOOL_FD, data, bytes, (off_t)at);

	if (got != (ssize_t)bytes)
		return fail_errno(err, got < 0 ? errno : EIO, "reading a temporary file");
	return KEEL_OK;
}

/* A short write to a regular file means that its filesystem is full. */
static int write_spool(struct block_device *device, uint64_t at, size_t bytes, const void *data,
		       struct keel_error *err)
{
	ssize_t put = pwrite(HELPER_SPOOL_FD, data, bytes, (off_t)at);

	if (put != (ssize_t)bytes)
		return fail_errno(err, put < 0 ? errno : ENOSPC, "writing a temporary file");
	return KEEL_OK;
}

static int open_indexed(struct wrapped_disk *self, const struct runtime *rt, uint64_t spool_bytes,
			struct block_device *file, struct keel_error *err)
{
	static const struct block_ops ops = { .read = read_spool, .write = write_spool };

	self->spool =
		(struct block_device){ &ops, 1, spool_bytes, spool_bytes, .read_only = false };
	if (!self->indexed)
		TRY(indexed_disk_open(rt, file, &self->spool, &self->indexed, err));
	if (!self->indexed)
		return FAIL(err, KEEL_ECONFLICT, "the image changed while it was being read");
	self->device = &self->indexed->device;
	return KEEL_OK;
}

int wrapped_disk_open(struct wrapped_disk *self, const struct runtime *rt,
		      const struct helper_grant *grant, struct block_device *file,
		      struct keel_error *err)
{
	const struct helper_wrapping *wrapping = &grant->wrapping;

	if (wrapping->is_indexed)
		return open_indexed(self, rt, wrapping->spool_bytes, file, err);
	block_range_init(&self->member, file, wrapping->member_offset, wrapping->member_bytes);
	self->device = wrapping->member_offset ? &self->member.device : file;
	return KEEL_OK;
}
