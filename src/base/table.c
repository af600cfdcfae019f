/* table.c - a hash table with open addressing and linear probing, at most three quarters full. */
#include "base/table.h"

#include "base/bytes.h"

uint64_t hash_u64(uint64_t seed, uint64_t value)
{
	uint64_t x = (seed ^ value) + 0x9e3779b97f4a7c15;

	x = (x ^ x >> 30) * 0xbf58476d1ce4e5b9;
	x = (x ^ x >> 27) * 0x94d049bb133111eb;
	return x ^ x >> 31;
}

uint64_t hash_bytes(uint64_t seed, struct span bytes)
{
	uint64_t hash = hash_u64(seed, bytes.len), tail = 0;
	struct span word;

	while (span_take(&bytes, 8, &word))
		hash = hash_u64(hash, load_le64(word.ptr));
	for (size_t i = 0; i < bytes.len; i++)
		tail = tail << 8 | bytes.ptr[i];
	return hash_u64(hash, tail);
}

void *table_find(const struct table *table, uint64_t hash, table_match_fn *match, const void *key)
{
	size_t mask = table->room - 1;

	if (!table->room)
		return NULL;
	for (size_t i = (uint32_t)hash & mask; table->items[i]; i = (i + 1) & mask)
		if (table->hashes[i] == (uint32_t)hash && match(table->items[i], key))
			return table->items[i];
	return NULL;
}

static void table_place(struct table *table, uint32_t hash, void *item)
{
	size_t mask = table->room - 1, i = hash & mask;

	while (table->items[i])
		i = (i + 1) & mask;
	table->items[i] = item;
	table->hashes[i] = hash;
	table->count++;
}

static bool table_grow(struct table *table, const struct heap *heap)
{
	struct table grown = { .room = table->room ? table->room * 2 : 32 };

	grown.items = heap_array(heap, grown.room, sizeof(void *) + sizeof(uint32_t));
	if (!grown.items)
		return false;
	grown.hashes = (uint32_t *)(grown.items + grown.room);
	for (size_t i = 0; i < table->room; i++)
		if (table->items[i])
			table_place(&grown, table->hashes[i], table->items[i]);
	table_free(table, heap);
	*table = grown;
	return true;
}

bool table_add(struct table *table, const struct heap *heap, uint64_t hash, void *item)
{
	if (table->count >= table->room / 4 * 3 && !table_grow(table, heap))
		return false;
	table_place(table, (uint32_t)hash, item);
	return true;
}

void table_free(struct table *table, const struct heap *heap)
{
	heap_free(heap, table->items);
	*table = (struct table){ 0 };
}
