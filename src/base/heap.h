/* heap.h - the allocator interface. Portable code has no malloc(), and is given a struct heap. */
#ifndef BASE_HEAP_H
#define BASE_HEAP_H

#include "base/span.h"

struct heap {
	/* As realloc(), aligned for any type. Zero bytes frees, and returns NULL. */
	void *(*resize)(const struct heap *heap, void *ptr, size_t bytes);
};

/* Uninitialized memory, or NULL. */
static inline void *heap_alloc(const struct heap *heap, size_t bytes)
{
	return heap->resize(heap, NULL, bytes ? bytes : 1);
}

/* A zeroed array, or NULL. */
static inline void *heap_array(const struct heap *heap, size_t count, size_t item_bytes)
{
	size_t bytes;
	void *ptr;

	if (__builtin_mul_overflow(count, item_bytes, &bytes))
		return NULL;
	ptr = heap_alloc(heap, bytes);
	if (ptr)
		mem_zero(ptr, bytes);
	return ptr;
}

#define HEAP_NEW(heap, type) ((type *)heap_array(heap, 1, sizeof(type)))

static inline void heap_free(const struct heap *heap, void *ptr)
{
	if (ptr)
		heap->resize(heap, ptr, 0);
}

#endif
