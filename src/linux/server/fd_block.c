/*
 * fd_block.c - block reads, writes and flushes with pread(), pwrite() and fdatasync(). During a
 * long write, sync_file_range() keeps the amount of dirty data bounded.
 */
#include "linux/server/fd_block.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "block/byte_io.h"
#include "linux/sys/errno.h"

/*
 * At most twice this much is ever waiting for the disk. So a flush has little left to
 * do, and on a slow disk is not taken for a server that has stalled.
 */
#define WRITEBACK_BYTES ((uint64_t)32 << 20)

static int fd_block_read(struct block_device *device, uint64_t at, size_t bytes, void *data,
			 struct keel_error *err)
{
	TRY(block_check_range(device->size_bytes, at, bytes, err));
	for (size_t done = 0; done < bytes;) {
		ssize_t got = pread(fd_block_of(device)->fd, (char *)data + done, bytes - done,
				    (off_t)(at + done));

		if (got < 0)
			return fail_errno(err, errno, "reading the image");
		if (got == 0)
			return FAIL(err, KEEL_ECORRUPT, "the image was truncated while in use");
		done += (size_t)got;
	}
	return KEEL_OK;
}

/* An image that is sparse, or on a copy-on-write or thin volume, takes space as it is written. */
static int fail_to_store(struct keel_error *err, int errnum, const char *what)
{
	if (errnum != ENOSPC && errnum != EDQUOT)
		return fail_errno(err, errnum, what);
	return FAIL_REASON(err, KEEL_ENOSPC, KEEL_REASON_HOST_DISK_FULL,
			   "no space left on the host disk that holds the image%s",
			   errnum == EDQUOT ? ": the quota there is used up" : "");
}

static int check_flushed(const struct fd_block *file, struct keel_error *err)
{
	return file->flush_errno ? fail_to_store(err, file->flush_errno, "flushing the image")
				 : KEEL_OK;
}

/* This makes nothing durable. It waits for the last writeback, and starts the next. */
static int write_back(struct fd_block *file, struct keel_error *err)
{
	file->unstarted_bytes = 0;
	if (sync_file_range(file->fd, 0, (off_t)file->device.size_bytes,
			    SYNC_FILE_RANGE_WAIT_BEFORE | SYNC_FILE_RANGE_WRITE) < 0)
		file->flush_errno = errno;
	return check_flushed(file, err);
}

static int fd_block_write(struct block_device *device, uint64_t at, size_t bytes, const void *data,
			  struct keel_error *err)
{
	struct fd_block *file = fd_block_of(device);

	if (device->read_only)
		return FAIL_PLAIN(err, KEEL_EROFS);
	TRY(check_flushed(file, err));
	TRY(block_check_range(block_writable_bytes(device), at, bytes, err));
	for (size_t done = 0; done < bytes;) {
		ssize_t put = pwrite(file->fd, (const char *)data + done, bytes - done,
				     (off_t)(at + done));

		if (put <= 0)
			return fail_to_store(err, put ? errno : EIO, "writing the image");
		done += (size_t)put;
		device->size_bytes = device->block_count = MAX(device->size_bytes, at + done);
	}
	file->unstarted_bytes += bytes;
	return file->unstarted_bytes < WRITEBACK_BYTES ? KEEL_OK : write_back(file, err);
}

/* Makes every write before it durable. */
static int fd_block_flush(struct block_device *device, struct keel_error *err)
{
	struct fd_block *file = fd_block_of(device);

	file->unstarted_bytes = 0;
	if (!device->read_only && !file->flush_errno && fdatasync(file->fd) < 0)
		file->flush_errno = errno;
	return check_flushed(file, err);
}

/* Where lseek() cannot find holes, as on a block device, the rest is data. */
static int fd_block_next_data(struct block_device *device, uint64_t at, uint64_t *start,
			      uint64_t *end, struct keel_error *err)
{
	int fd = fd_block_of(device)->fd;
	off_t data = lseek(fd, (off_t)at, SEEK_DATA), hole;

	*end = device->size_bytes;
	if (data < 0) {
		*start = errno == ENXIO ? *end : at;
		return KEEL_OK;
	}
	hole = lseek(fd, data, SEEK_HOLE);
	*start = (uint64_t)data;
	if (hole > data && (uint64_t)hole > at)
		*end = (uint64_t)hole;
	return KEEL_OK;
}

static const struct block_ops fd_block_ops = {
	.read = fd_block_read,
	.write = fd_block_write,
	.flush = fd_block_flush,
	.next_data = fd_block_next_data,
};

void fd_block_init(struct fd_block *file, int fd, uint64_t size_bytes, bool read_only)
{
	*file = (struct fd_block){
		.device = { .ops = &fd_block_ops,
			    .block_bytes = 1,
			    .block_count = size_bytes,
			    .size_bytes = size_bytes,
			    .read_only = read_only },
		.fd = fd,
	};
}

bool is_fd_block(const struct block_device *device)
{
	return device->ops == &fd_block_ops;
}
