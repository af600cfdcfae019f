/*
 * fd_block.c - block reads, writes and flushes with pread(), pwrite() and fdatasync(). During a
 * long write, sync_file_range() keeps the amount of dirty data bounded.
 *
 * Zeros take no room, whether they come through zero() or in a write: a hole stays one, and data is
 * punched out with fallocate(). Where that fails, it is overwritten.
 */
#include "linux/server/fd_block.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "base/zero_runs.h"
#include "block/byte_io.h"
#include "linux/sys/errno.h"

/*
 * At most twice this much is ever waiting for the disk. So a flush has little left to
 * do, and on a slow disk is not taken for a server that has stalled.
 */
#define WRITEBACK_BYTES ((uint64_t)32 << 20)

/* The smallest hole on the usual filesystems. One with larger blocks zeroes a part of a block. */
#define HOST_BLOCK_BYTES 4096U

#define OVERWRITE_BYTES (64U << 10)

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

static int write_data(struct fd_block *file, uint64_t at, struct span data, struct keel_error *err)
{
	struct block_device *device = &file->device;

	if (at < file->hole_end)
		file->hole_start = MAX(file->hole_start, at + data.len);
	for (size_t done = 0; done < data.len;) {
		ssize_t put =
			pwrite(file->fd, data.ptr + done, data.len - done, (off_t)(at + done));

		if (put <= 0)
			return fail_to_store(err, put ? errno : EIO, "writing the image");
		done += (size_t)put;
		device->size_bytes = device->block_count = MAX(device->size_bytes, at + done);
	}
	file->unstarted_bytes += data.len;
	return file->unstarted_bytes < WRITEBACK_BYTES ? KEEL_OK : write_back(file, err);
}

/* Where the hole at `at` ends, or `at` if there is data. Writes in order need one lseek(). */
static uint64_t skip_hole(struct fd_block *file, uint64_t at)
{
	off_t data;

	if (at >= file->hole_start && at < file->hole_end)
		return file->hole_end;
	data = lseek(file->fd, (off_t)at, SEEK_DATA);
	file->hole_start = at;
	file->hole_end = data >= 0 ? (uint64_t)data : errno == ENXIO ? UINT64_MAX : at;
	return MAX(file->hole_end, at);
}

/*
 * At most OVERWRITE_BYTES. It reads first, since a system that cannot report holes may still have
 * them, as NFS 3 does.
 */
static int overwrite_some(struct fd_block *file, uint64_t at, size_t bytes, struct keel_error *err)
{
	uint8_t buffer[OVERWRITE_BYTES];
	struct zero_run run;

	TRY(fd_block_read(&file->device, at, bytes, buffer, err));
	for (size_t done = 0; done < bytes; done += run.bytes) {
		run = first_zero_run(at + done, span_of(buffer + done, bytes - done),
				     HOST_BLOCK_BYTES);
		if (run.is_zeros)
			continue;
		mem_zero(buffer + done, run.bytes);
		TRY(write_data(file, at + done, span_of(buffer + done, run.bytes), err));
	}
	return KEEL_OK;
}

static int overwrite(struct fd_block *file, uint64_t at, uint64_t end, struct keel_error *err)
{
	while (at < end) {
		size_t bytes = MIN(end - at, OVERWRITE_BYTES - at % OVERWRITE_BYTES);

		TRY(overwrite_some(file, at, bytes, err));
		at = at + bytes < end ? skip_hole(file, at + bytes) : end;
	}
	return KEEL_OK;
}

/*
 * On a block device this succeeds only if the device promises zeros: it is not a mere discard. It
 * can also fail for lack of space, since a hole may split an extent.
 */
static bool punch(struct fd_block *file, uint64_t at, uint64_t end)
{
	if (fallocate(file->fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, (off_t)at,
		      (off_t)(end - at)) == 0)
		return true;
	if (errno == EIO) /* it writes dirty pages back, so a write may have been lost */
		file->flush_errno = errno;
	file->cannot_punch = errno != ENOSPC && errno != EDQUOT;
	return false;
}

/* Whether a hole may take in this part of a host block. If it cannot be read, it may not. */
static bool can_join_hole(struct fd_block *file, uint64_t at, uint64_t end)
{
	uint8_t part[HOST_BLOCK_BYTES];

	return at >= file->write_start && end <= MIN(file->write_end, file->device.size_bytes) &&
	       fd_block_read(&file->device, at, end - at, part, NULL) == KEEL_OK &&
	       span_is_zeros(span_of(part, end - at));
}

/* A host block that the range covers in part is punched too, if the rest of it is zeros. */
static int punch_or_overwrite(struct fd_block *file, uint64_t at, uint64_t end,
			      struct keel_error *err)
{
	uint64_t hole_start = at - at % HOST_BLOCK_BYTES, hole_end = end + -end % HOST_BLOCK_BYTES;

	if (!can_join_hole(file, hole_start, at))
		hole_start += HOST_BLOCK_BYTES;
	if (!can_join_hole(file, end, hole_end))
		hole_end -= HOST_BLOCK_BYTES;
	if (hole_start >= hole_end)
		return overwrite(file, at, end, err);
	/* A block device forgets its dirty pages even if it then fails, so all of it is checked. */
	if (!punch(file, hole_start, hole_end))
		TRY(overwrite(file, hole_start, hole_end, err));
	TRY(overwrite(file, at, hole_start, err));
	TRY(overwrite(file, hole_end, end, err));
	return check_flushed(file, err);
}

static int fd_block_zero(struct block_device *device, uint64_t at, uint64_t bytes,
			 struct keel_error *err)
{
	struct fd_block *file = fd_block_of(device);
	uint64_t end = MIN(at + bytes, device->size_bytes);

	TRY(check_flushed(file, err));
	if (at < end)
		at = skip_hole(file, at);
	if (at >= end)
		return KEEL_OK;
	if (file->cannot_punch || device->keeps_removed)
		return overwrite(file, at, end, err);
	return punch_or_overwrite(file, at, end, err);
}

/*
 * One block of zeros amid the data of a write is simply written, if it has its room already. A
 * punch can take milliseconds, and a journal has such blocks in most transactions.
 */
static bool is_worth_a_hole(struct fd_block *file, uint64_t at, size_t bytes, bool is_amid_data)
{
	return !is_amid_data || bytes > HOST_BLOCK_BYTES || skip_hole(file, at) > at;
}

static int fd_block_write(struct block_device *device, uint64_t at, size_t bytes, const void *data,
			  struct keel_error *err)
{
	struct fd_block *file = fd_block_of(device);
	struct span rest = span_of(data, bytes);

	if (device->read_only)
		return FAIL_PLAIN(err, KEEL_EROFS);
	TRY(check_flushed(file, err));
	TRY(block_check_range(block_writable_bytes(device), at, bytes, err));
	for (struct zero_run run; rest.len; at += run.bytes, rest = span_after(rest, run.bytes)) {
		run = first_zero_run(at, rest, HOST_BLOCK_BYTES);
		if (run.is_zeros &&
		    is_worth_a_hole(file, at, run.bytes, rest.len < bytes && run.bytes < rest.len))
			TRY(fd_block_zero(device, at, run.bytes, err));
		else
			TRY(write_data(file, at, span_of(rest.ptr, run.bytes), err));
	}
	/* Zeros at the end of a write must still make the file longer. */
	if (bytes && at > device->size_bytes)
		return write_data(file, at - 1, span_of("", 1), err);
	return KEEL_OK;
}

static void fd_block_truncate(struct block_device *device, uint64_t size_bytes)
{
	struct fd_block *file = fd_block_of(device);

	if (!file->may_truncate)
		return;
	if (ftruncate(file->fd, (off_t)size_bytes) == 0)
		device->size_bytes = device->block_count = size_bytes;
	else if (errno == EIO) /* as in punch() */
		file->flush_errno = errno;
}

/* Makes every write before it durable. */
static int fd_block_flush(struct block_device *device, struct keel_error *err)
{
	struct fd_block *file = fd_block_of(device);

	if (file->skips_flushes)
		return check_flushed(file, err);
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
	.zero = fd_block_zero,
	.truncate = fd_block_truncate,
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
		.write_end = UINT64_MAX,
	};
}

bool is_fd_block(const struct block_device *device)
{
	return device->ops == &fd_block_ops;
}
