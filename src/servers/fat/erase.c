/* erase.c - finds runs of clusters to erase in the allocator's bitmaps, and zeroes them. */
#include "servers/fat/erase.h"

#include "block/byte_io.h"
#include "servers/fat/alloc.h"

int fat_erase_run(struct volume *vol, struct run run)
{
	int rc;

	if (!vol->erases)
		return KEEL_OK;
	rc = block_zero(vol->device, cluster_at(&vol->layout, run.first),
			(uint64_t)run.count * vol->layout.cluster_bytes, vol->err);
	if (rc < 0)
		error_keep_first(&vol->aborted, rc, vol->err); /* LOG-5 */
	return rc;
}

static bool is_due(const struct allocator *alloc, uint32_t cluster)
{
	return bitmap_has(alloc->suspect, cluster) && !bitmap_has(alloc->committed, cluster);
}

static int erase_due(struct volume *vol, uint32_t from, uint32_t end)
{
	for (struct run run = { from, 0 }; run.first < end; run.first += run.count + 1) {
		run.count = 0;
		while (run.first + run.count < end && is_due(&vol->alloc, run.first + run.count))
			run.count++;
		if (run.count)
			TRY(fat_erase_run(vol, run));
	}
	return KEEL_OK;
}

int fat_erase_before_reuse(struct volume *vol, struct run run)
{
	return erase_due(vol, run.first, run.first + run.count);
}

int fat_erase_suspects(struct volume *vol)
{
	struct allocator *alloc = &vol->alloc;
	uint32_t from = alloc->changed_from, to = alloc->changed_to;

	if (from >= to)
		return KEEL_OK;
	TRY(erase_due(vol, from * 64, MIN(to * 64, vol->layout.cluster_end)));
	mem_zero(alloc->suspect + from, (size_t)(to - from) * sizeof(uint64_t));
	fat_alloc_forget_changes(vol);
	return KEEL_OK;
}

int fat_erase_free_space(struct volume *vol)
{
	fat_alloc_note_change(vol, (struct run){ 0, vol->layout.cluster_end });
	return fat_erase_suspects(vol);
}
