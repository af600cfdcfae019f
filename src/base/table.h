/*
 * table.h - a hash table of pointers, with no removal, and its hash functions. All zeros is an
 * empty table.
 *
 * Where the keys are untrusted, hash them with a random seed.
 */
#ifndef BASE_TABLE_H
#define BASE_TABLE_H

#include "base/heap.h"

struct table {
	void **items;
	uint32_t *hashes;
	size_t count, room;
};

typedef bool table_match_fn(const void *item, const void *key);

uint64_t hash_u64(uint64_t seed, uint64_t value);
uint64_t hash_bytes(uint64_t seed, struct span bytes);

void *table_find(const struct table *table, uint64_t hash, table_match_fn *match, const void *key);

/* False when out of memory, with nothing changed. `item` is not NULL. */
MUST_CHECK bool table_add(struct table *table, const struct heap *heap, uint64_t hash, void *item);

void table_free(struct table *table, const struct heap *heap);

#endif
