/*
 * arena.c - a bump allocator. It takes chunks from the heap, each larger than the last, up to a
 * limit of 1 MiB.
 */
#include "base/arena.h"

enum { CHUNK_MIN_BYTES = 2048, CHUNK_MAX_BYTES = 1 << 20 };

struct arena_chunk {
	struct arena_chunk *next;
	uint64_t data[];
};

static bool arena_grow(struct arena *arena, size_t need_bytes)
{
	size_t bytes = MIN(CHUNK_MIN_BYTES + arena->total_bytes, CHUNK_MAX_BYTES);
	struct arena_chunk *chunk;

	bytes = MAX(bytes, need_bytes);
	chunk = heap_alloc(arena->heap, sizeof(*chunk) + bytes);
	if (!chunk)
		return false;
	chunk->next = arena->chunks;
	arena->chunks = chunk;
	arena->next = (uint8_t *)chunk->data;
	arena->left_bytes = bytes;
	arena->total_bytes += bytes;
	return true;
}

void *arena_alloc(struct arena *arena, size_t bytes)
{
	void *ptr;

	if (bytes > SIZE_MAX / 2)
		return NULL;
	bytes = bytes ? (bytes + 7) & ~(size_t)7 : 8;
	if (bytes > arena->left_bytes && !arena_grow(arena, bytes))
		return NULL;
	ptr = arena->next;
	arena->next += bytes;
	arena->left_bytes -= bytes;
	mem_zero(ptr, bytes);
	return ptr;
}

char *arena_copy(struct arena *arena, struct span bytes)
{
	char *copy = arena_alloc(arena, bytes.len + 1);

	if (copy)
		mem_copy(copy, bytes.ptr, bytes.len);
	return copy;
}

void arena_free(struct arena *arena)
{
	while (arena->chunks) {
		struct arena_chunk *chunk = arena->chunks;

		arena->chunks = chunk->next;
		heap_free(arena->heap, chunk);
	}
	*arena = arena_on(arena->heap);
}
