/*
 * arena.h - an arena: allocates many small objects, and frees them all at once. Objects never move.
 */
#ifndef BASE_ARENA_H
#define BASE_ARENA_H

#include "base/heap.h"

struct arena {
	const struct heap *heap;
	struct arena_chunk *chunks;
	uint8_t *next;
	size_t left_bytes, total_bytes;
};

static inline struct arena arena_on(const struct heap *heap)
{
	return (struct arena){ .heap = heap };
}

/* Zeroed and 8-byte aligned, or NULL. */
void *arena_alloc(struct arena *arena, size_t bytes);

#define ARENA_NEW(arena, type) ((type *)arena_alloc(arena, sizeof(type)))

/* A copy with a NUL after it, or NULL. */
char *arena_copy(struct arena *arena, struct span bytes);

void arena_free(struct arena *arena);

#endif
