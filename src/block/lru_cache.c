/*
 * lru_cache.c - an array of buffers, kept in order of last use and searched linearly.
 *
 * A reader alternates between a few blocks, so a search usually ends near the front. Even a full
 * search costs far less than decompressing a block.
 */
#include "block/lru_cache.h"

static struct lru_slot *move_to_front(struct lru_cache *cache, size_t rank)
{
	struct lru_slot *slot = cache->recent[rank];

	mem_move(cache->recent + 1, cache->recent, rank * sizeof(slot));
	return cache->recent[0] = slot;
}

struct lru_slot *lru_find(struct lru_cache *cache, struct lru_key key)
{
	for (size_t rank = 0; rank < cache->count; rank++) {
		const struct lru_slot *slot = cache->recent[rank];

		if (slot->key.at == key.at && slot->key.tag == key.tag && slot->filled)
			return move_to_front(cache, rank);
	}
	return NULL;
}

static struct lru_slot *take_oldest(struct lru_cache *cache)
{
	struct lru_slot *slot = cache->recent[--cache->count];

	cache->bytes -= slot->room;
	return slot;
}

/* Evict slots until one more fits. An evicted slot of the right size is used again. */
static struct lru_slot *make_slot(struct lru_cache *cache, size_t room)
{
	while (cache->count == cache->max_slots || room > cache->max_bytes - cache->bytes) {
		struct lru_slot *oldest = take_oldest(cache);

		if (oldest->room == room)
			return oldest;
		heap_free(cache->heap, oldest);
	}
	return heap_alloc(cache->heap, sizeof(struct lru_slot) + room);
}

struct lru_slot *lru_get(struct lru_cache *cache, struct lru_key key, size_t room)
{
	struct lru_slot *slot = lru_find(cache, key);

	if (slot)
		return slot;
	ASSERT(room <= cache->max_bytes);
	slot = make_slot(cache, room);
	if (!slot)
		return NULL;
	*slot = (struct lru_slot){ .key = key, .room = room };
	cache->bytes += room;
	cache->recent[cache->count++] = slot;
	return move_to_front(cache, cache->count - 1);
}

void lru_free(struct lru_cache *cache)
{
	while (cache->count)
		heap_free(cache->heap, take_oldest(cache));
}
