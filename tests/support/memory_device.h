/*
 * memory_device.h - block devices for tests of stacking: one over an array, and one that
 * transforms another, as a compressed or encrypted disk would.
 */
#ifndef TESTS_SUPPORT_MEMORY_DEVICE_H
#define TESTS_SUPPORT_MEMORY_DEVICE_H

#include "base/error.h"
#include "proto/block.h"
#include "support/unit.h"

struct memory_device {
	struct block_device device;
	uint8_t *bytes;
	size_t calls, flushes;
	size_t failing_call; /* the read or write that fails, counted from 1 */
};

static inline int memory_locate(struct block_device *device, uint64_t first, size_t count,
				uint8_t **out, struct keel_error *err)
{
	struct memory_device *memory = CONTAINER_OF(device, struct memory_device, device);

	assert_true(first <= device->block_count && count <= device->block_count - first);
	*out = memory->bytes + first * device->block_bytes;
	return ++memory->calls == memory->failing_call ? FAIL_PLAIN(err, KEEL_EIO) : KEEL_OK;
}

static inline int memory_read(struct block_device *device, uint64_t first, size_t count, void *data,
			      struct keel_error *err)
{
	uint8_t *at;

	TRY(memory_locate(device, first, count, &at, err));
	mem_copy(data, at, count * device->block_bytes);
	return KEEL_OK;
}

static inline int memory_write(struct block_device *device, uint64_t first, size_t count,
			       const void *data, struct keel_error *err)
{
	uint8_t *at;

	TRY(memory_locate(device, first, count, &at, err));
	mem_copy(at, data, count * device->block_bytes);
	return KEEL_OK;
}

static inline int memory_flush(struct block_device *device, struct keel_error *err)
{
	CONTAINER_OF(device, struct memory_device, device)->flushes++;
	return KEEL_OK;
}

/* `size_bytes` is a multiple of `block_bytes`. */
static inline struct memory_device memory_device_on(uint8_t *bytes, size_t size_bytes,
						    uint32_t block_bytes)
{
	static const struct block_ops ops = {
		.read = memory_read,
		.write = memory_write,
		.flush = memory_flush,
	};

	return (struct memory_device){ { &ops, block_bytes, size_bytes / block_bytes,
					 .size_bytes = size_bytes },
				       .bytes = bytes };
}

/* It is read-only, and shows its parent with every bit inverted. */
struct inverted_device {
	struct block_device device;
	struct block_device *parent;
};

static inline void invert(uint8_t *bytes, size_t count)
{
	for (size_t i = 0; i < count; i++)
		bytes[i] = (uint8_t)~bytes[i];
}

static inline int inverted_read(struct block_device *device, uint64_t first, size_t count,
				void *data, struct keel_error *err)
{
	struct block_device *parent = CONTAINER_OF(device, struct inverted_device, device)->parent;

	TRY(parent->ops->read(parent, first, count, data, err));
	invert(data, count * device->block_bytes);
	return KEEL_OK;
}

static inline struct inverted_device inverted_device_on(struct block_device *parent)
{
	static const struct block_ops ops = { .read = inverted_read };
	struct inverted_device inverted = { *parent, parent };

	inverted.device.ops = &ops;
	inverted.device.read_only = true;
	return inverted;
}

#endif
