/* simg_runtime.h - a runtime for opening sparse images, with a metered heap and a clock to set. */
#ifndef TESTS_UNIT_DISKS_SIMG_RUNTIME_H
#define TESTS_UNIT_DISKS_SIMG_RUNTIME_H

#include "support/counting_heap.h"

/* With this step, opening runs out of time before its first chunk. */
#define SLOW_TICK_MS 1000000

static struct meter meter;
static uint64_t tick_ms; /* the clock moves on by this much whenever it is read */

static inline void *resize_metered(const struct heap *heap, void *ptr, size_t bytes)
{
	return meter_resize(&meter, ptr, bytes);
}

static inline uint64_t read_clock(const struct runtime *rt)
{
	static uint64_t now_ms;

	return now_ms += tick_ms;
}

static const struct runtime runtime = { .heap.resize = resize_metered, .monotonic_ms = read_clock };

#endif
