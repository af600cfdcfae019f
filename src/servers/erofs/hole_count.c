/*
 * hole_count.c - counts the holes in a table of chunks.
 *
 * No inode stores the count, and every listing needs it. Many names can lead to one long table, and
 * a hostile image's tables can overlap. So the counts are remembered by regions of the image, and
 * only the two ends of a table are ever read again.
 */
#include "servers/erofs/volume.h"

#define REGION_BYTES ((uint64_t)32 << 10)

struct region {
	uint64_t key; /* its address plus the size of an entry */
	uint64_t holes;
};

/* An entry ends with its block number. */
static int scan(struct erofs_volume *vol, uint64_t at, uint64_t end_at, uint32_t entry_bytes,
		uint64_t *holes, struct keel_error *err)
{
	uint8_t raw[1024];

	for (size_t bytes; at < end_at; at += bytes) {
		bytes = (size_t)MIN(end_at - at, sizeof(raw));
		TRY(erofs_metadata_read(vol, "table of chunks", at, raw, bytes, err));
		for (size_t end = entry_bytes; end <= bytes; end += entry_bytes)
			*holes += load_le32(raw + end - sizeof(uint32_t)) == EROFS_NO_BLOCK;
	}
	return KEEL_OK;
}

static bool has_key(const void *region, const void *key)
{
	return ((const struct region *)region)->key == *(const uint64_t *)key;
}

static int scan_region(struct erofs_volume *vol, uint64_t at, uint32_t entry_bytes, uint64_t *holes,
		       struct keel_error *err)
{
	struct region fresh = { .key = at + entry_bytes };
	uint64_t hash = hash_u64(vol->seed, fresh.key);
	struct region *region = table_find(&vol->regions, hash, has_key, &fresh.key);

	if (!region) {
		TRY(scan(vol, at, at + REGION_BYTES, entry_bytes, &fresh.holes, err));
		region = HEAP_NEW(vol->heap, struct region);
		if (!region || !table_add(&vol->regions, vol->heap, hash, region)) {
			heap_free(vol->heap, region);
			return FAIL_MEMORY(err);
		}
		*region = fresh;
	}
	*holes += region->holes;
	return KEEL_OK;
}

int erofs_count_holes(struct erofs_volume *vol, uint64_t at, uint64_t count, uint32_t entry_bytes,
		      uint64_t *out, struct keel_error *err)
{
	uint64_t end_at = at + count * entry_bytes;
	uint64_t region_at = MIN(erofs_align(at, REGION_BYTES), end_at);

	*out = 0;
	TRY(scan(vol, at, region_at, entry_bytes, out, err));
	for (; end_at - region_at >= REGION_BYTES; region_at += REGION_BYTES)
		TRY(scan_region(vol, region_at, entry_bytes, out, err));
	return scan(vol, region_at, end_at, entry_bytes, out, err);
}

void erofs_forget_holes(struct erofs_volume *vol)
{
	for (size_t i = 0; i < vol->regions.room; i++)
		heap_free(vol->heap, vol->regions.items[i]);
	table_free(&vol->regions, vol->heap);
}
