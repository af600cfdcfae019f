/* cache.h - a small LRU cache of decompressed blocks, all of one size. */
#ifndef SERVERS_SQUASHFS_CACHE_H
#define SERVERS_SQUASHFS_CACHE_H

#include "base/heap.h"

#define SQFS_CACHE_SLOTS 128

struct sqfs_key {
	uint64_t at;
	uint32_t tag; /* tells apart the ways of reading one address */
};

struct sqfs_slot {
	struct sqfs_key key;
	bool filled; /* set by the caller of sqfs_cache_get(), once the contents are good */
	uint32_t stored_bytes;
	size_t len;
	_Alignas(uint64_t) uint8_t data[];
};

/* Slots are allocated as they are needed. One lasts until the next sqfs_cache_get(). */
struct sqfs_cache {
	const struct heap *heap;
	size_t slot_bytes, limit, count;
	struct sqfs_slot *recent[SQFS_CACHE_SLOTS]; /* the latest first */
};

static inline struct sqfs_cache sqfs_cache_on(const struct heap *heap, size_t slot_bytes,
					      size_t limit)
{
	ASSERT(limit >= 1 && limit <= SQFS_CACHE_SLOTS);
	return (struct sqfs_cache){ .heap = heap, .slot_bytes = slot_bytes, .limit = limit };
}

/* The filled slot with this key, or NULL. */
struct sqfs_slot *sqfs_cache_find(struct sqfs_cache *cache, struct sqfs_key key);

/* The same, or else a slot that is not yet filled. NULL when out of memory. */
struct sqfs_slot *sqfs_cache_get(struct sqfs_cache *cache, struct sqfs_key key);

void sqfs_cache_free(struct sqfs_cache *cache);

#endif
