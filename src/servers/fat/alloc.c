/*
 * alloc.c - allocates clusters from two bitmaps: of those in use now, and at the last commit. Files
 * take the lowest that are in neither (FAT-2), and the log's records the highest.
 */
#include "servers/fat/alloc.h"

#include "servers/fat/erase.h"
#include "servers/fat/table.h"
#include "servers/fat/undo.h"

/* In the log, this many sectors of zeros need no more than one sector with data. */
enum { ZERO_SECTORS_PER_SECTOR = 30 };
enum { WATCHED_SECTORS = 2 }; /* FSInfo, and one of new data */
enum { RESERVE_FOR_DIRS = 8 << 10, RESERVE_FOR_FAT = 24 << 10 };

void fat_alloc_forget_changes(struct volume *vol)
{
	vol->alloc.changed_from = UINT32_MAX;
	vol->alloc.changed_to = 0;
}

int fat_alloc_open(struct volume *vol)
{
	struct allocator *alloc = &vol->alloc;
	size_t words = bitmap_words(&vol->layout);
	uint32_t held_end = fat_disk_cluster_end(vol);

	alloc->committed = heap_alloc(vol->heap, words * sizeof(uint64_t));
	alloc->suspect = heap_array(vol->heap, words, sizeof(uint64_t));
	if (!alloc->committed || !alloc->suspect)
		return FAIL_MEMORY(vol->err);
	/* Clusters that do not exist, or that the image lacks, are never available. */
	for (uint32_t cluster = held_end; cluster < vol->layout.cluster_end; cluster++)
		bitmap_set(alloc->used, cluster);
	alloc->used[0] |= (1 << FIRST_CLUSTER) - 1;
	alloc->used[words - 1] |= UINT64_MAX << vol->layout.cluster_end % 64;
	mem_copy(alloc->committed, alloc->used, words * sizeof(uint64_t));
	alloc->unused_clusters = vol->live.free_entries - (vol->layout.cluster_end - held_end);
	vol->live.available_clusters = alloc->unused_clusters;
	alloc->lowest_available = FIRST_CLUSTER;
	fat_alloc_forget_changes(vol);
	return KEEL_OK;
}

void fat_alloc_close(struct volume *vol)
{
	heap_free(vol->heap, vol->alloc.used);
	heap_free(vol->heap, vol->alloc.committed);
	heap_free(vol->heap, vol->alloc.suspect);
	VEC_FREE(vol->heap, &vol->alloc.released);
	vol->alloc = (struct allocator){ 0 };
}

static uint64_t available_in_word(const struct allocator *alloc, uint32_t cluster)
{
	return ~(alloc->used[cluster / 64] | alloc->committed[cluster / 64]);
}

static bool is_available(const struct allocator *alloc, uint32_t cluster)
{
	return available_in_word(alloc, cluster) >> cluster % 64 & 1;
}

void fat_alloc_note_change(struct volume *vol, struct run run)
{
	struct allocator *alloc = &vol->alloc;

	for (uint32_t i = 0; i < run.count; i++)
		bitmap_set(alloc->suspect, run.first + i);
	alloc->changed_from = MIN(alloc->changed_from, run.first / 64);
	alloc->changed_to = MAX(alloc->changed_to, (run.first + run.count - 1) / 64 + 1);
}

/*
 * Removing a file zeroes the sectors of the FAT that it has to itself, which is cheap to log, and
 * changes one more at each end of each extent.
 */
static uint64_t reserve_bytes(const struct volume *vol)
{
	uint64_t copies = fat_table_copies(vol), all_bytes = copies * vol->layout.fat_bytes;
	uint64_t ends_bytes = copies * vol->live.most_extents * 2 * SECTOR_BYTES;

	return RESERVE_FOR_DIRS + all_bytes / ZERO_SECTORS_PER_SECTOR +
	       MIN(all_bytes, MAX(ends_bytes, RESERVE_FOR_FAT));
}

static uint64_t bytes_of(const struct volume *vol, uint64_t clusters)
{
	return clusters * vol->layout.cluster_bytes;
}

/* Whether a record of `needed_bytes` has a place: in these clusters, or on a spare device. */
static bool has_log_space(struct volume *vol, uint32_t clusters, uint64_t needed_bytes)
{
	return bytes_of(vol, clusters) >= needed_bytes ||
	       block_log_check_reserve(vol->log, bytes_of(vol, clusters), needed_bytes);
}

int fat_alloc_check(struct volume *vol, uint32_t count)
{
	uint32_t available = vol->live.available_clusters;

	if (count > available || !has_log_space(vol, available - count, reserve_bytes(vol)))
		return FAIL_PLAIN(vol->err, KEEL_ENOSPC);
	return KEEL_OK;
}

/* The log needs room for the file's part of each FAT, and for an index to that. */
uint64_t fat_writable_bytes(const struct volume *vol)
{
	uint64_t clusters =
		vol->deferred ? vol->live.available_clusters : vol->alloc.unused_clusters;
	uint64_t log_bytes = clusters * fat_table_copies(vol) * vol->layout.bits / 8;

	if (!block_log_may_use_spare(vol->log))
		clusters -=
			MIN(clusters, clusters_for(&vol->layout, reserve_bytes(vol) + log_bytes));
	return bytes_of(vol, clusters);
}

int fat_check_log_room(struct volume *vol, uint64_t more_sectors)
{
	const struct counters *live = &vol->live;
	uint64_t sectors = live->logged_sectors + more_sectors + WATCHED_SECTORS;
	uint64_t copied =
		sectors - live->zero_sectors +
		(live->zero_sectors + ZERO_SECTORS_PER_SECTOR - 1) / ZERO_SECTORS_PER_SECTOR;

	if (block_log_pending_bytes(vol->log) + sectors * SECTOR_BYTES > LOG_MAX_PENDING_BYTES)
		return FAIL(
			vol->err, KEEL_ELIMIT,
			"the change overwrites more than %u MiB of the volume; make it in parts",
			(unsigned)(LOG_MAX_PENDING_BYTES >> 20));
	if (has_log_space(vol, live->available_clusters,
			  block_log_space_needed(vol->log, copied * SECTOR_BYTES)))
		return KEEL_OK;
	vol->log_was_full = true;
	return FAIL(vol->err, KEEL_ENOSPC,
		    "the volume has too little free space to log the change");
}

int fat_alloc_lowest(struct volume *vol, uint32_t *out)
{
	struct allocator *alloc = &vol->alloc;
	uint32_t cluster = alloc->lowest_available;

	while (!is_available(alloc, cluster))
		cluster = available_in_word(alloc, cluster) ? cluster + 1 : (cluster | 63) + 1;
	TRY(UNDO_SAVE(vol, alloc->lowest_available));
	*out = alloc->lowest_available = cluster;
	return KEEL_OK;
}

int fat_alloc_take(struct volume *vol, uint32_t goal, uint32_t count, struct run *out)
{
	struct allocator *alloc = &vol->alloc;
	struct run run = { goal, 1 };

	if (!is_available(alloc, goal))
		TRY(fat_alloc_lowest(vol, &run.first));
	while (run.count < count && is_available(alloc, run.first + run.count))
		run.count++;
	TRY(fat_erase_before_reuse(vol, run));
	TRY(UNDO_SAVE_ITEMS(vol, alloc->used, run.first / 64,
			    (run.first % 64 + run.count + 63) / 64));
	TRY(UNDO_SAVE(vol, alloc->unused_clusters));
	for (uint32_t i = 0; i < run.count; i++)
		bitmap_set(alloc->used, run.first + i);
	fat_alloc_note_change(vol, run);
	alloc->unused_clusters -= run.count;
	vol->live.available_clusters -= run.count;
	*out = run;
	return KEEL_OK;
}

int fat_alloc_release(struct volume *vol, struct run run)
{
	vol->alloc.released.count = vol->live.released_count;
	if (!VEC_PUSH(vol->heap, &vol->alloc.released, run))
		return FAIL_MEMORY(vol->err);
	vol->live.released_count++;
	return KEEL_OK;
}

void fat_alloc_settle(struct volume *vol)
{
	struct allocator *alloc = &vol->alloc;

	while (vol->live.released_count) {
		struct run run = alloc->released.at[--vol->live.released_count];

		for (uint32_t cluster = run.first; cluster < run.first + run.count; cluster++) {
			alloc->used[cluster / 64] &= ~((uint64_t)1 << cluster % 64);
			if (!is_available(alloc, cluster))
				continue;
			vol->live.available_clusters++;
			alloc->lowest_available = MIN(alloc->lowest_available, cluster);
		}
		fat_alloc_note_change(vol, run);
		alloc->unused_clusters += run.count;
	}
}

uint32_t fat_alloc_lowest_fresh(const struct volume *vol)
{
	const struct allocator *alloc = &vol->alloc;

	for (uint32_t word = alloc->changed_from; word < alloc->changed_to; word++) {
		uint64_t fresh = alloc->used[word] & ~alloc->committed[word];

		if (fresh)
			return word * 64 + (uint32_t)__builtin_ctzll(fresh);
	}
	return 0;
}

void fat_alloc_committed(struct volume *vol)
{
	struct allocator *alloc = &vol->alloc;

	for (uint32_t word = alloc->changed_from; word < alloc->changed_to; word++) {
		if (alloc->committed[word] & ~alloc->used[word])
			alloc->lowest_available = MIN(alloc->lowest_available, MAX(word * 64, 1U));
		alloc->committed[word] = alloc->used[word];
	}
	vol->live.available_clusters = alloc->unused_clusters;
}

int fat_find_free(struct log_volume *volume, uint64_t end, struct log_extent *out,
		  struct keel_error *err)
{
	enum { MAX_RUN_BYTES = 4 << 20 };
	const struct volume *vol = CONTAINER_OF(volume, struct volume, log_volume);
	const struct layout *layout = &vol->layout;
	uint32_t last, first;

	*out = (struct log_extent){ 0 };
	end = MIN(end, cluster_at(layout, layout->cluster_end));
	if (end <= layout->data_at)
		return KEEL_OK;
	last = clusters_for(layout, end - layout->data_at) + FIRST_CLUSTER - 1;
	while (last && !is_available(&vol->alloc, last))
		last = available_in_word(&vol->alloc, last) || last < 64 ? last - 1
									 : (last & ~63U) - 1;
	if (!last)
		return KEEL_OK;
	for (first = last; is_available(&vol->alloc, first - 1); first--)
		if ((uint64_t)(last - first) * layout->cluster_bytes >= MAX_RUN_BYTES)
			break;
	out->at = cluster_at(layout, first);
	out->bytes = MIN(end, cluster_at(layout, last + 1)) - out->at;
	return KEEL_OK;
}
