/*
 * memory_limits.c - allocates memory against the overlay's two quotas: one for its index of the
 * layers (OVERLAY-1), and one for changes (OVERLAY-2).
 */
#include "base/table.h"
#include "servers/overlay/state.h"

static int refuse(const struct overlay *ov, const struct quota *quota, struct keel_error *err)
{
	unsigned long long kib = quota->limit_bytes >> 10;

	if (quota == &ov->budget)
		return FAIL(err, KEEL_ENOSPC, "the overlay's %llu KiB are used up", kib);
	return FAIL(err, KEEL_ELIMIT, "the layers have more entries than %llu KiB can index", kib);
}

void *overlay_alloc(struct overlay *ov, struct quota *quota, size_t bytes, int *rc,
		    struct keel_error *err)
{
	void *ptr;

	if (bytes > quota->limit_bytes - quota->used_bytes) {
		*rc = refuse(ov, quota, err);
		return NULL;
	}
	ptr = heap_array(ov->heap, 1, bytes);
	*rc = ptr ? KEEL_OK : FAIL_MEMORY(err);
	quota->used_bytes += ptr ? bytes : 0;
	return ptr;
}

void overlay_free(struct overlay *ov, struct quota *quota, void *ptr, size_t bytes)
{
	if (ptr)
		quota->used_bytes -= bytes;
	heap_free(ov->heap, ptr);
}

uint64_t overlay_priority(struct overlay *ov)
{
	return hash_u64(ov->seed, ov->random_count++);
}
