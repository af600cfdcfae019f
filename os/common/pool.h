/* pool.h - the heap of the kernel and of every program, over a range that grows at its end. */
#ifndef COMMON_POOL_H
#define COMMON_POOL_H

#include "base/heap.h"

#define POOL_BINS 128

/* All zeros but for `grow` is an empty one. */
struct pool {
	/* Extend the range by whole pages, and return its old end; or NULL. */
	void *(*grow)(size_t bytes);
	struct chunk *last;
	struct chunk *bins[POOL_BINS];
};

/* As the resize() of a struct heap. */
void *pool_resize(struct pool *pool, void *ptr, size_t bytes);

#endif
