/*
 * runtime.c - implements base/runtime.h with the kernel's heap, clock, random numbers and locks, so
 * that portable code can run in ring 0.
 */
#include "kernel/runtime.h"

#include "common/allocator.h"
#include "kernel/drivers/clock.h"
#include "kernel/scheduler.h"

static void *grow(size_t bytes)
{
	static uint64_t end = KERNEL_HEAP;

	if (!space_alloc(kernel_space, end, pages_for(bytes), PAGE_DATA))
		return NULL;
	end += bytes;
	return (void *)(end - bytes);
}

static void *resize(const struct heap *heap, void *ptr, size_t bytes)
{
	static struct allocator allocator = { .grow = grow };

	return allocator_resize(&allocator, ptr, bytes);
}

static struct keel_time now(const struct runtime *rt)
{
	uint64_t ns = clock_since_1970_ns();

	return (struct keel_time){ (int64_t)(ns / NS_PER_SECOND), (uint32_t)(ns % NS_PER_SECOND) };
}

static uint64_t monotonic_ms(const struct runtime *rt)
{
	return clock_ms();
}

static uint64_t random_word(const struct runtime *rt)
{
	return cpu_random();
}

static struct lock *lock_new(const struct runtime *rt)
{
	return HEAP_NEW(HEAP, struct lock);
}

static void lock_free(const struct runtime *rt, struct lock *lock)
{
	heap_free(HEAP, lock);
}

static void take(const struct runtime *rt, struct lock *lock)
{
	lock_take(lock);
}

static void release(const struct runtime *rt, struct lock *lock)
{
	lock_release(lock);
}

const struct runtime kernel_runtime = {
	.heap = { resize },
	.now = now,
	.monotonic_ms = monotonic_ms,
	.random = random_word,
	.lock_new = lock_new,
	.lock_free = lock_free,
	.lock = take,
	.unlock = release,
};
