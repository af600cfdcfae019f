/*
 * ring.h - a ring buffer that starts in memory and goes on in a temporary file. A byte's position
 * is the number of bytes that were appended before it. When it is full, the oldest are overwritten.
 */
#ifndef DISKS_INDEXED_RING_H
#define DISKS_INDEXED_RING_H

#include "base/error.h"
#include "proto/block.h"

/* The owner sets the first three fields, and zeroes `end`. */
struct ring {
	uint8_t *memory;
	size_t memory_bytes; /* not 0 */
	struct block_device *spool; /* may be NULL */
	uint64_t end; /* the position of the next byte */
};

MUST_CHECK int ring_append(struct ring *ring, struct span data, struct keel_error *err);

/* Whether the bytes from `position` to the end are still there. */
bool ring_holds(const struct ring *ring, uint64_t position);

MUST_CHECK int ring_read(const struct ring *ring, uint64_t position, uint8_t *out, size_t bytes,
			 struct keel_error *err);

#endif
