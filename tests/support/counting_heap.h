/*
 * counting_heap.h - wraps the host's heap to count allocations and peak bytes, and to fail the Nth
 * allocation.
 */
#ifndef TESTS_SUPPORT_COUNTING_HEAP_H
#define TESTS_SUPPORT_COUNTING_HEAP_H

#include <malloc.h>

#include "linux/sys/runtime.h"

struct meter {
	size_t allocations, fail_allocation; /* counted from 1 */
	size_t live_bytes, peak_bytes;
};

static inline void *meter_resize(struct meter *meter, void *ptr, size_t bytes)
{
	if (bytes && ++meter->allocations == meter->fail_allocation)
		return NULL;
	meter->live_bytes -= malloc_usable_size(ptr);
	ptr = HOST_HEAP->resize(HOST_HEAP, ptr, bytes);
	meter->live_bytes += malloc_usable_size(ptr);
	meter->peak_bytes = MAX(meter->peak_bytes, meter->live_bytes);
	return ptr;
}

#endif
