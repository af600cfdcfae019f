/*
 * allocator.h - the heap allocator of the kernel and of every program. It manages one contiguous
 * address range, which grows at its end as with sbrk(2).
 */
#ifndef COMMON_ALLOCATOR_H
#define COMMON_ALLOCATOR_H

#include "base/heap.h"

#define ALLOCATOR_BINS 128

/* To make an empty one, set `grow` and zero the rest. */
struct allocator {
	/* Extend the range by whole pages, and return its old end; or NULL. */
	void *(*grow)(size_t bytes);
	struct chunk *last;
	struct chunk *bins[ALLOCATOR_BINS];
};

/* Allocate, resize or free a block, with the contract of resize() in base/heap.h. */
void *allocator_resize(struct allocator *allocator, void *ptr, size_t bytes);

#endif
