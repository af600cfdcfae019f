/*
 * block.h - the block seam: all that a filesystem server knows of its disk.
 *
 * Block 0 is the start of the filesystem, wherever that is on the disk. An image
 * file need not end on a block: the rest of its last block reads as zeros, and
 * `size_bytes` says where it really ends.
 */
#ifndef PROTO_BLOCK_H
#define PROTO_BLOCK_H

#include <keel/error.h>

#include "base/compiler.h"

/* The sizes of block that a filesystem can be mounted on. */
#define BLOCK_MIN_BYTES 512U
#define BLOCK_MAX_BYTES 4096U

struct block_device;

/* A range outside the device is KEEL_EINVAL, and a write to a read-only one KEEL_EROFS. */
struct block_ops {
	int (*read)(struct block_device *device, uint64_t first, size_t count, void *data,
		    struct keel_error *err);
	int (*write)(struct block_device *device, uint64_t first, size_t count, const void *data,
		     struct keel_error *err);
	int (*flush)(struct block_device *device, struct keel_error *err);
	/*
	 * Optional, and in bytes: call it through block_next_data() (block/byte_io.h). `at` is
	 * inside the device. From there to `*start` it reads as zeros, and from there to `*end` it
	 * may hold data. `*end` is above `at`. The run may be empty, or stop before the next hole.
	 */
	int (*next_data)(struct block_device *device, uint64_t at, uint64_t *start, uint64_t *end,
			 struct keel_error *err);
	/*
	 * Optional, and in bytes: call it through block_zero() (block/byte_io.h). As a write of
	 * zeros, but it frees the storage if it can. The range is inside the device, and not empty.
	 */
	int (*zero)(struct block_device *device, uint64_t at, uint64_t bytes,
		    struct keel_error *err);
	/*
	 * Optional. Cut off the end of a file that can grow again (`max_bytes`), if the host allows
	 * it. Otherwise `size_bytes` stays as it is. Like a write, it is durable with the next
	 * flush.
	 */
	void (*truncate)(struct block_device *device, uint64_t size_bytes);
};

/* Room outside a volume, for the log of one that is full (block/log/log.h). */
struct block_spare {
	struct block_device *device; /* NULL until the host has provided one */
	/* Optional. Have the host set `device`, if it can. Only while serving a request. */
	void (*request)(struct block_spare *spare);
	bool is_assured; /* every user would have it, so reproducible results may rely on it */
};

struct block_device {
	const struct block_ops *ops;
	/*
	 * A power of two. Only the parent of a struct block_range (block/range.h) may have blocks
	 * smaller than BLOCK_MIN_BYTES.
	 */
	uint32_t block_bytes;
	uint64_t block_count;
	uint64_t size_bytes;
	bool read_only;
	bool keeps_removed; /* the user prefers speed to erasing what is removed */
	/*
	 * If this is above `size_bytes`, the device is a file that a write past its end makes
	 * larger, up to this size. Any gap reads as zeros. Only a disk format uses that.
	 */
	uint64_t max_bytes;
	struct block_spare *spare; /* NULL if the host can provide none */
};

#endif
