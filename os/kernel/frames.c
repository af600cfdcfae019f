/*
 * frames.c - the allocator of physical page frames: first fit over a bitmap, in which a set bit
 * means that the frame is free.
 */
#include "kernel/memory.h"

#define FRAMES (MEMORY_MAX_BYTES / PAGE_BYTES)

static uint64_t free_bits[FRAMES / 64];
static size_t free_count;
static size_t lowest; /* no frame below this one is free */

static bool is_free(size_t frame)
{
	return free_bits[frame / 64] >> frame % 64 & 1;
}

static void mark(size_t first, size_t count, bool free)
{
	for (size_t frame = first; frame < first + count; frame++) {
		ASSERT(is_free(frame) != free);
		free_bits[frame / 64] ^= (uint64_t)1 << frame % 64;
	}
	free_count += free ? count : -count;
}

physical frames_alloc(size_t count)
{
	size_t run = 0, frame;

	while (lowest < FRAMES && !is_free(lowest))
		lowest++;
	for (frame = lowest; frame < FRAMES && run < count; frame++)
		run = is_free(frame) ? run + 1 : 0;
	if (run < count)
		return 0;
	frame -= count;
	mark(frame, count, false);
	mem_zero(direct(frame * PAGE_BYTES), count * PAGE_BYTES);
	return frame * PAGE_BYTES;
}

void frames_free(physical first, size_t count)
{
	mark(first / PAGE_BYTES, count, true);
	lowest = MIN(lowest, first / PAGE_BYTES);
}

size_t frames_left(void)
{
	return free_count;
}
