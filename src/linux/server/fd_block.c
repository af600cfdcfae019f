/* fd_block.c - pread, pwrite and fdatasync, as blocks. */
#include "linux/server/fd_block.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "linux/sys/errno.h"

#define BLOCK_BYTES 512

/*
 * At most twice this much is ever waiting for the disk. So a flush has little left to
 * do, and on a slow disk is not taken for a server that has stalled.
 */
#define WRITEBACK_BYTES ((uint64_t)32 << 20)

static struct device *device_of(struct block_device *block)
{
	return CONTAINER_OF(block, struct device, block);
}

/* Where some blocks are in the descriptor, less whatever is past the end of the volume. */
static int locate(const struct device *device, uint64_t first, size_t count, off_t *at,
		  size_t *bytes, struct keel_error *err)
{
	const struct block_device *block = &device->block;
	uint64_t offset = first * BLOCK_BYTES;

	if (first > block->block_count || count > block->block_count - first)
		return FAIL(err, KEEL_EINVAL, "a block past the end of the image");
	*at = (off_t)(device->start_bytes + offset);
	*bytes = (size_t)MIN((uint64_t)count * BLOCK_BYTES, block->size_bytes - offset);
	return KEEL_OK;
}

static int device_read(struct block_device *block, uint64_t first, size_t count, void *data,
		       struct keel_error *err)
{
	struct device *device = device_of(block);
	size_t bytes, done = 0;
	off_t at;

	TRY(locate(device, first, count, &at, &bytes, err));
	while (done < bytes) {
		ssize_t got =
			pread(device->fd, (char *)data + done, bytes - done, at + (off_t)done);

		if (got < 0)
			return fail_errno(err, errno, "reading the image");
		if (got == 0)
			return FAIL(err, KEEL_ECORRUPT, "the image was truncated while in use");
		done += (size_t)got;
	}
	mem_zero((char *)data + bytes, count * BLOCK_BYTES - bytes);
	return KEEL_OK;
}

/* An image that is sparse, or on a copy-on-write or thin volume, takes space as it is written. */
static int fail_to_store(struct keel_error *err, int errnum, const char *what)
{
	if (errnum != ENOSPC && errnum != EDQUOT)
		return fail_errno(err, errnum, what);
	return FAIL(err, KEEL_ENOSPC, BLOCK_FULL_MESSAGE "%s",
		    errnum == EDQUOT ? ": the quota there is used up" : "");
}

static int check_flushed(const struct device *device, struct keel_error *err)
{
	return device->flush_errno ? fail_to_store(err, device->flush_errno, "flushing the image")
				   : KEEL_OK;
}

/* This makes nothing durable. It waits for the last writeback, and starts the next. */
static int write_back(struct device *device, struct keel_error *err)
{
	device->unstarted_bytes = 0;
	if (sync_file_range(device->fd, (off_t)device->start_bytes, (off_t)device->block.size_bytes,
			    SYNC_FILE_RANGE_WAIT_BEFORE | SYNC_FILE_RANGE_WRITE) < 0)
		device->flush_errno = errno;
	return check_flushed(device, err);
}

static int device_write(struct block_device *block, uint64_t first, size_t count, const void *data,
			struct keel_error *err)
{
	struct device *device = device_of(block);
	size_t bytes, done = 0;
	off_t at;

	if (block->read_only)
		return FAIL_PLAIN(err, KEEL_EROFS);
	TRY(check_flushed(device, err));
	TRY(locate(device, first, count, &at, &bytes, err));
	while (done < bytes) {
		ssize_t put = pwrite(device->fd, (const char *)data + done, bytes - done,
				     at + (off_t)done);

		if (put <= 0)
			return fail_to_store(err, put ? errno : EIO, "writing the image");
		done += (size_t)put;
	}
	device->unstarted_bytes += bytes;
	return device->unstarted_bytes < WRITEBACK_BYTES ? KEEL_OK : write_back(device, err);
}

/* Makes every write before it durable. */
static int device_flush(struct block_device *block, struct keel_error *err)
{
	struct device *device = device_of(block);

	device->unstarted_bytes = 0;
	if (!block->read_only && !device->flush_errno && fdatasync(device->fd) < 0)
		device->flush_errno = errno;
	return check_flushed(device, err);
}

static const struct block_ops device_ops = { device_read, device_write, device_flush };

void device_init(struct device *device, int fd, uint64_t start_bytes, uint64_t size_bytes,
		 bool read_only)
{
	*device = (struct device){
		.block = { .ops = &device_ops,
			   .block_bytes = BLOCK_BYTES,
			   .block_count = (size_bytes + BLOCK_BYTES - 1) / BLOCK_BYTES,
			   .size_bytes = size_bytes,
			   .read_only = read_only },
		.fd = fd,
		.start_bytes = start_bytes,
	};
}
