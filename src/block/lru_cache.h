/* lru_cache.h - a small cache of blocks that a reader has loaded or decompressed. */
#ifndef BLOCK_LRU_CACHE_H
#define BLOCK_LRU_CACHE_H

#include "base/heap.h"

#define LRU_MAX_SLOTS 128

struct lru_key {
	uint64_t at;
	uint64_t tag; /* tells apart the ways of reading one address */
};

struct lru_slot {
	struct lru_key key;
	bool filled; /* set by the caller of lru_get(), once the contents are good */
	uint32_t stored_bytes; /* this and `len` are the caller's too */
	size_t len, room;
	_Alignas(uint64_t) uint8_t data[];
};

/* Slots are allocated as they are needed. One lasts until the next lru_get(). */
struct lru_cache {
	const struct heap *heap;
	size_t max_slots, max_bytes, count, bytes;
	struct lru_slot *recent[LRU_MAX_SLOTS]; /* the latest first */
};

static inline struct lru_cache lru_on(const struct heap *heap, size_t max_slots, size_t max_bytes)
{
	ASSERT(max_slots >= 1 && max_slots <= LRU_MAX_SLOTS);
	return (struct lru_cache){ .heap = heap, .max_slots = max_slots, .max_bytes = max_bytes };
}

/* The filled slot with this key, or NULL. */
struct lru_slot *lru_find(struct lru_cache *cache, struct lru_key key);

/*
 * The same, or else a slot of `room` bytes that is not yet filled. `room` is at most the cache's
 * `max_bytes`. NULL when out of memory.
 */
struct lru_slot *lru_get(struct lru_cache *cache, struct lru_key key, size_t room);

void lru_free(struct lru_cache *cache);

#endif
