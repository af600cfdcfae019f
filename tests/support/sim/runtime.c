/*
 * runtime.c - the simulator's struct runtime: a heap that counts and fails allocations, a logical
 * clock, seeded random numbers, and locks that detect misuse.
 */
#include <stdlib.h>

#include "support/sim/internal.h"

#define EPOCH_SEC 1800000000
#define CLOCK_RANGE_SEC 100000000

struct lock {
	bool held;
};

static void *plain_resize(const struct heap *heap, void *ptr, size_t bytes)
{
	if (!bytes) {
		free(ptr);
		return NULL;
	}
	ptr = realloc(ptr, bytes);
	if (!ptr)
		abort();
	return ptr;
}

const struct heap sim_heap = { plain_resize };

uint64_t sim_random(uint64_t *state)
{
	*state += 0x9e3779b97f4a7c15;
	return hash_u64(*state, 0);
}

static struct sim *sim_of_runtime(const struct runtime *rt)
{
	return CONTAINER_OF(rt, struct sim, rt);
}

static void *counted_resize(const struct heap *heap, void *ptr, size_t bytes)
{
	struct sim *sim = CONTAINER_OF(heap, struct sim, rt.heap);
	uint64_t first = sim->fault.allocation;

	sim->allocations += bytes != 0;
	if (bytes && first &&
	    (sim->fault.for_good ? sim->allocations >= first : sim->allocations == first)) {
		sim->faults++;
		return NULL;
	}
	sim->live_blocks += (size_t)(bytes != 0) - (ptr != NULL);
	return plain_resize(heap, ptr, bytes);
}

struct keel_time sim_time(const struct sim *sim, uint32_t time)
{
	struct keel_time out = { EPOCH_SEC + (time & ~TICK), 0 };
	int64_t parts[2];

	if (time & TICK)
		return out;
	mem_copy(parts, disk_bytes(&sim->disk, time).ptr, sizeof(parts));
	return (struct keel_time){ parts[0], (uint32_t)parts[1] };
}

/* Each time has one value, so that putting an old time back gives the old state. */
uint32_t sim_time_value(const struct sim *sim, struct keel_time time)
{
	const int64_t parts[] = { time.sec, time.nsec };

	if (!time.nsec && time.sec >= EPOCH_SEC && time.sec - EPOCH_SEC < CLOCK_RANGE_SEC)
		return (uint32_t)(time.sec - EPOCH_SEC) | TICK;
	return disk_intern(&sim->disk, span_of(parts, sizeof(parts)));
}

static struct keel_time now(const struct runtime *rt)
{
	const struct sim *sim = sim_of_runtime(rt);

	return sim_time(sim, sim->disk.clock);
}

static uint64_t monotonic_ms(const struct runtime *rt)
{
	return sim_of_runtime(rt)->calls;
}

static uint64_t next_random(const struct runtime *rt)
{
	return sim_random(&sim_of_runtime(rt)->random);
}

static struct lock *lock_new(const struct runtime *rt)
{
	return HEAP_NEW(&rt->heap, struct lock);
}

static void lock_free(const struct runtime *rt, struct lock *lock)
{
	if (lock->held)
		sim_misuse(sim_of_runtime(rt), "a lock was freed while held");
	heap_free(&rt->heap, lock);
}

static void lock_take(const struct runtime *rt, struct lock *lock)
{
	if (lock->held)
		sim_misuse(sim_of_runtime(rt), "a lock was taken twice");
	lock->held = true;
}

static void lock_release(const struct runtime *rt, struct lock *lock)
{
	if (!lock->held)
		sim_misuse(sim_of_runtime(rt), "a lock was released twice");
	lock->held = false;
}

const struct runtime sim_runtime = {
	.heap = { counted_resize },
	.now = now,
	.monotonic_ms = monotonic_ms,
	.random = next_random,
	.lock_new = lock_new,
	.lock_free = lock_free,
	.lock = lock_take,
	.unlock = lock_release,
};
