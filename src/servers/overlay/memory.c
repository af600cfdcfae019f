/* memory.c - counting what the overlay holds against its two limits (OVERLAY-1, OVERLAY-2). */
#include "base/table.h"
#include "servers/overlay/state.h"

static int refuse(const struct overlay *ov, const struct pool *pool, struct keel_error *err)
{
	unsigned long long kib = pool->limit_bytes >> 10;

	if (pool == &ov->budget)
		return FAIL(err, KEEL_ENOSPC, "the overlay's %llu KiB are used up", kib);
	return FAIL(err, KEEL_ELIMIT, "the layers have more entries than %llu KiB can index", kib);
}

void *overlay_take(struct overlay *ov, struct pool *pool, size_t bytes, int *rc,
		   struct keel_error *err)
{
	void *ptr;

	if (bytes > pool->limit_bytes - pool->used_bytes) {
		*rc = refuse(ov, pool, err);
		return NULL;
	}
	ptr = heap_array(ov->heap, 1, bytes);
	*rc = ptr ? KEEL_OK : FAIL_MEMORY(err);
	pool->used_bytes += ptr ? bytes : 0;
	return ptr;
}

void overlay_give(struct overlay *ov, struct pool *pool, void *ptr, size_t bytes)
{
	if (ptr)
		pool->used_bytes -= bytes;
	heap_free(ov->heap, ptr);
}

uint64_t overlay_priority(struct overlay *ov)
{
	return hash_u64(ov->seed, ov->draws++);
}
