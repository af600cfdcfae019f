/* metered_runtime.h - a runtime that has only a heap, which `meter` counts and can make fail. */
#ifndef TESTS_DISKS_INDEXED_METERED_RUNTIME_H
#define TESTS_DISKS_INDEXED_METERED_RUNTIME_H

#include "support/counting_heap.h"

static struct meter meter;

static inline void *metered_resize(const struct heap *heap, void *ptr, size_t bytes)
{
	return meter_resize(&meter, ptr, bytes);
}

static const struct runtime runtime = { .heap = { metered_resize } };

#endif
