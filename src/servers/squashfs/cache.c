/*
 * cache.c - an array of buffers, kept in order of last use and searched linearly.
 *
 * A reader alternates between a few blocks, so a search usually ends near the front. Even a full
 * search costs far less than decompressing a block.
 */
#include "servers/squashfs/cache.h"

static struct sqfs_slot *move_to_front(struct sqfs_cache *cache, size_t rank)
{
	struct sqfs_slot *slot = cache->recent[rank];

	mem_move(cache->recent + 1, cache->recent, rank * sizeof(slot));
	return cache->recent[0] = slot;
}

struct sqfs_slot *sqfs_cache_find(struct sqfs_cache *cache, struct sqfs_key key)
{
	for (size_t rank = 0; rank < cache->count; rank++) {
		const struct sqfs_slot *slot = cache->recent[rank];

		if (slot->key.at == key.at && slot->key.tag == key.tag && slot->filled)
			return move_to_front(cache, rank);
	}
	return NULL;
}

struct sqfs_slot *sqfs_cache_get(struct sqfs_cache *cache, struct sqfs_key key)
{
	struct sqfs_slot *slot = sqfs_cache_find(cache, key);

	if (slot)
		return slot;
	if (cache->count < cache->limit) {
		slot = heap_alloc(cache->heap, sizeof(*slot) + cache->slot_bytes);
		if (!slot)
			return NULL;
		cache->recent[cache->count++] = slot;
	}
	slot = move_to_front(cache, cache->count - 1);
	*slot = (struct sqfs_slot){ .key = key };
	return slot;
}

void sqfs_cache_free(struct sqfs_cache *cache)
{
	while (cache->count)
		heap_free(cache->heap, cache->recent[--cache->count]);
}
