/*
 * byte_io.h - reads and writes of a block device at any byte offset.
 *
 * The whole blocks in the middle of a range go to the device in one call, with no copy. A
 * partial block at either end goes through a buffer. So a device with one-byte blocks, such as
 * a file, always gets exactly one call.
 */
#ifndef BLOCK_BYTE_IO_H
#define BLOCK_BYTE_IO_H

#include "base/error.h"
#include "proto/block.h"

/* KEEL_EINVAL unless `count` units from `first` lie within the `total` that a device has. */
static inline int block_check_range(uint64_t total, uint64_t first, uint64_t count,
				    struct keel_error *err)
{
	if (first > total || count > total - first)
		return FAIL(err, KEEL_EINVAL, "a block past the end of the image");
	return KEEL_OK;
}

/* Whatever lies past the end of the device reads as zeros. */
MUST_CHECK int block_read_bytes(struct block_device *device, uint64_t at, void *data, size_t bytes,
				struct keel_error *err);

/* The device's size, or the size to which it may grow. */
static inline uint64_t block_writable_bytes(const struct block_device *device)
{
	return MAX(device->size_bytes, device->max_bytes);
}

/* A partial block is read, changed and written back. Past block_writable_bytes() is KEEL_EINVAL. */
MUST_CHECK int block_write_bytes(struct block_device *device, uint64_t at, struct span data,
				 struct keel_error *err);

/*
 * Make a range read as zeros, and leave its old bytes nowhere on the device. Like a write, it is
 * durable with the next flush. Whatever lies past the end of the device is zeros already.
 */
MUST_CHECK int block_zero(struct block_device *device, uint64_t at, uint64_t bytes,
			  struct keel_error *err);

/*
 * The first run of bytes from `at` up to `limit` that may be other than zeros. If there is none,
 * both its ends are `limit`. A device that cannot tell is all data.
 */
MUST_CHECK int block_next_data(struct block_device *device, uint64_t at, uint64_t limit,
			       uint64_t *start, uint64_t *end, struct keel_error *err);

#endif
