/* failing_heap.h - a heap that fails once its ration of allocations is used up. */
#ifndef TESTS_BASE_FAILING_HEAP_H
#define TESTS_BASE_FAILING_HEAP_H

#include <stdlib.h>

#include "base/heap.h"

struct rationed {
	struct heap heap;
	size_t ration, live;
};

static inline void *rationed_resize(const struct heap *heap, void *ptr, size_t bytes)
{
	struct rationed *self = CONTAINER_OF(heap, struct rationed, heap);

	if (!bytes) {
		self->live--;
		free(ptr);
		return NULL;
	}
	if (!self->ration)
		return NULL;
	self->ration--;
	self->live += !ptr;
	return realloc(ptr, bytes);
}

static inline struct rationed rationed_to(size_t ration)
{
	return (struct rationed){ .heap = { rationed_resize }, .ration = ration };
}

#endif
