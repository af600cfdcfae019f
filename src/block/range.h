/*
 * range.h - a block device that is a range of another one, such as a partition of a disk.
 *
 * The range may start and end at any byte. The parent may be any device, another range too.
 *
 * RANGE-1  No read returns, and no write changes, a byte of the parent outside the range. Where
 *          an end of the range is inside a block of the parent, a write there rewrites the rest
 *          of that block with what it held.
 * RANGE-2  A call that is aligned to the parent's blocks is one call to the parent, with no copy.
 */
#ifndef BLOCK_RANGE_H
#define BLOCK_RANGE_H

#include "proto/block.h"

struct block_range {
	struct block_device device;
	struct block_device *parent;
	uint64_t start_bytes;
};

/*
 * Borrows `parent`, and cuts the range to fit inside it. The blocks are as large as the
 * parent's, and at least BLOCK_MIN_BYTES, so any filesystem can be mounted on the result.
 */
void block_range_init(struct block_range *range, struct block_device *parent, uint64_t start_bytes,
		      uint64_t size_bytes);

#endif
