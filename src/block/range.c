/* range.c - checks each request against the range, adds its offset, and calls the parent. */
#include "block/range.h"

#include "block/byte_io.h"

static struct block_range *range_of(struct block_device *device)
{
	return CONTAINER_OF(device, struct block_range, device);
}

/* RANGE-1. Where some blocks are in the parent, less whatever is past the end of the range. */
static int locate(const struct block_range *range, uint64_t first, size_t count, uint64_t *at,
		  size_t *bytes, struct keel_error *err)
{
	const struct block_device *device = &range->device;
	uint64_t offset = MIN(first * device->block_bytes, device->size_bytes);

	TRY(block_check_range(device->block_count, first, count, err));
	*at = range->start_bytes + offset;
	*bytes = (size_t)MIN((uint64_t)count * device->block_bytes, device->size_bytes - offset);
	return KEEL_OK;
}

static int range_read(struct block_device *device, uint64_t first, size_t count, void *data,
		      struct keel_error *err)
{
	struct block_range *range = range_of(device);
	size_t bytes;
	uint64_t at;

	TRY(locate(range, first, count, &at, &bytes, err));
	TRY(block_read_bytes(range->parent, at, data, bytes, err));
	mem_zero((uint8_t *)data + bytes, count * device->block_bytes - bytes);
	return KEEL_OK;
}

static int range_write(struct block_device *device, uint64_t first, size_t count, const void *data,
		       struct keel_error *err)
{
	struct block_range *range = range_of(device);
	size_t bytes;
	uint64_t at;

	if (device->read_only)
		return FAIL_PLAIN(err, KEEL_EROFS);
	TRY(locate(range, first, count, &at, &bytes, err));
	return block_write_bytes(range->parent, at, span_of(data, bytes), err);
}

static int range_flush(struct block_device *device, struct keel_error *err)
{
	struct block_device *parent = range_of(device)->parent;

	return parent->ops->flush(parent, err);
}

static int range_next_data(struct block_device *device, uint64_t at, uint64_t *start, uint64_t *end,
			   struct keel_error *err)
{
	struct block_range *range = range_of(device);

	TRY(block_next_data(range->parent, range->start_bytes + at,
			    range->start_bytes + device->size_bytes, start, end, err));
	*start -= range->start_bytes;
	*end -= range->start_bytes;
	return KEEL_OK;
}

static int range_zero(struct block_device *device, uint64_t at, uint64_t bytes,
		      struct keel_error *err)
{
	struct block_range *range = range_of(device);

	return block_zero(range->parent, range->start_bytes + at, bytes, err);
}

static const struct block_ops range_ops = {
	.read = range_read,
	.write = range_write,
	.flush = range_flush,
	.next_data = range_next_data,
	.zero = range_zero,
};

void block_range_init(struct block_range *range, struct block_device *parent, uint64_t start_bytes,
		      uint64_t size_bytes)
{
	uint32_t block_bytes = MAX(parent->block_bytes, BLOCK_MIN_BYTES);
	uint64_t start = MIN(start_bytes, parent->size_bytes);
	uint64_t size = MIN(size_bytes, parent->size_bytes - start);

	*range = (struct block_range){
		.device = { .ops = &range_ops,
			    .block_bytes = block_bytes,
			    .block_count = size / block_bytes + (size % block_bytes != 0),
			    .size_bytes = size,
			    .read_only = parent->read_only,
			    .keeps_removed = parent->keeps_removed },
		.parent = parent,
		.start_bytes = start,
	};
}
