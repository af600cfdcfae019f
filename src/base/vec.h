/* vec.h - VEC(type), a growable array of any type. All zeros is an empty one. */
#ifndef BASE_VEC_H
#define BASE_VEC_H

#include "base/heap.h"

#define VEC(type)                   \
	struct {                    \
		type *at;           \
		size_t count, room; \
	}

/* Make room for `more` items. False when out of memory, with nothing changed. */
#define VEC_RESERVE(heap, vec, more)             \
	((more) <= (vec)->room - (vec)->count || \
	 vec_grow(heap, &(vec)->at, &(vec)->room, (vec)->count, more, sizeof(*(vec)->at)))

#define VEC_PUSH(heap, vec, ...) \
	(VEC_RESERVE(heap, vec, 1) && ((vec)->at[(vec)->count++] = (__VA_ARGS__), true))

#define VEC_FREE(heap, vec) \
	(heap_free(heap, (vec)->at), (vec)->at = NULL, (vec)->count = (vec)->room = 0)

/* `array` is the address of a pointer to any type. */
MUST_CHECK bool vec_grow(const struct heap *heap, void *array, size_t *room, size_t count,
			 size_t more, size_t item_bytes);

#endif
