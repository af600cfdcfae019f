/*
 * prefetch_cache.h - file data that is fetched from the servers before the kernel asks for it.
 *
 * Threads fetch ranges in parallel, with many small ones in one call. Only data that never changes
 * is cached, so nothing needs invalidating. A range that fails or is evicted is simply absent, and
 * the caller reads it in the usual way.
 */
#ifndef MOUNT_PREFETCH_CACHE_H
#define MOUNT_PREFETCH_CACHE_H

#include "mount/backend.h"

/*
 * The size of the largest range. No image has a larger block, so two ranges that are aligned to
 * this never share a block.
 */
#define PREFETCH_RANGE_BYTES ((size_t)1 << 20)

struct prefetch_cache;

/* Some bytes of a file in an image. */
struct file_range {
	struct image *image;
	fs_node node;
	uint64_t offset;
	size_t bytes;
};

/* For the images of `backend`. NULL when out of memory. */
struct prefetch_cache *prefetch_cache_new(struct backend *backend, size_t threads);

/* Accepts NULL. */
void prefetch_cache_free(struct prefetch_cache *cache);

void prefetch_cache_queue(struct prefetch_cache *cache, const struct file_range *ranges,
			  size_t count);

/*
 * Copy as much of the start of `wanted` as is cached or already queued, waiting for it if need be.
 * Returns the number of bytes.
 */
size_t prefetch_cache_take(struct prefetch_cache *cache, struct file_range wanted, uint8_t *into);

#endif
