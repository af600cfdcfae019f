/*
 * write_queue.h - a block device that merges consecutive writes to another. The host's page cache
 * takes one large write much faster than many small ones.
 *
 * Writes reach the parent in their order, at the latest with the next flush, and reads see them. So
 * any call may fail for an earlier write. All later ones then do too.
 */
#ifndef BLOCK_WRITE_QUEUE_H
#define BLOCK_WRITE_QUEUE_H

#include "base/error.h"
#include "base/heap.h"
#include "proto/block.h"

struct write_queue {
	struct block_device device;
	struct block_device *parent;
	uint8_t *buffer;
	uint64_t first; /* the blocks that are in `buffer` */
	size_t count;
	struct keel_error failure;
};

/* Borrows `parent`. */
MUST_CHECK int write_queue_open(struct write_queue *queue, const struct heap *heap,
				struct block_device *parent, struct keel_error *err);

/* Pass on what is queued, without a flush. */
MUST_CHECK int write_queue_drain(struct write_queue *queue, struct keel_error *err);

/* Drops what has not been flushed. A queue of all zeros is fine. */
void write_queue_close(struct write_queue *queue, const struct heap *heap);

#endif
