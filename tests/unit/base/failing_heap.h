/*
 * failing_heap.h - a struct heap that allows a given number of allocations and fails the rest. It
 * also counts the live ones, to find leaks.
 */
#ifndef TESTS_BASE_FAILING_HEAP_H
#define TESTS_BASE_FAILING_HEAP_H

#include <stdlib.h>

#include "base/heap.h"

struct failing_heap {
	struct heap heap;
	size_t allowed, live;
};

static inline void *failing_heap_resize(const struct heap *heap, void *ptr, size_t bytes)
{
	struct failing_heap *self = CONTAINER_OF(heap, struct failing_heap, heap);

	if (!bytes) {
		self->live--;
		free(ptr);
		return NULL;
	}
	if (!self->allowed)
		return NULL;
	self->allowed--;
	self->live += !ptr;
	return realloc(ptr, bytes);
}

static inline struct failing_heap failing_heap_after(size_t allowed)
{
	return (struct failing_heap){ .heap = { failing_heap_resize }, .allowed = allowed };
}

#endif
