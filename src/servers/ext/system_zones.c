/*
 * system_zones.c - builds and searches the system zones: a sorted array of block ranges, computed
 * from the group descriptors and the journal's block map.
 */
#include "servers/ext/system_zones.h"

#include "base/sort.h"
#include "servers/ext/group.h"
#include "servers/ext/jbd2_format.h"

static int by_end(const void *a, const void *b)
{
	const struct zone *x = a, *y = b;

	return COMPARE(x->end, y->end);
}

static int add(struct volume *vol, uint64_t first, uint64_t count)
{
	if (first >= vol->block_count || count > vol->block_count - first)
		return CORRUPT(vol, "the metadata at block %ju lies outside the volume",
			       (uintmax_t)first);
	if (count && !VEC_PUSH(vol->heap, &vol->zones, (struct zone){ first, first + count }))
		return FAIL_MEMORY(vol->err);
	return KEEL_OK;
}

static int add_group(struct volume *vol, uint32_t number)
{
	struct group group;

	TRY(ext_group_load(vol, number, &group));
	TRY(add(vol, group_first_block(vol, number), ext_group_header_blocks(vol, number)));
	TRY(add(vol, group.bitmaps[BLOCKS].block, 1));
	TRY(add(vol, group.bitmaps[INODES].block, 1));
	return add(vol, group.inode_table, inode_table_blocks(vol));
}

static int merge(struct volume *vol)
{
	struct zone *zones = vol->zones.at;
	size_t kept = 1;

	sort(zones, vol->zones.count, sizeof(*zones), by_end);
	for (size_t i = 1; i < vol->zones.count; i++) {
		struct zone *last = &zones[kept - 1];

		if (zones[i].first < last->end)
			return CORRUPT(vol, "two kinds of metadata overlap at block %ju",
				       (uintmax_t)(last->end - 1));
		if (zones[i].first == last->end)
			last->end = zones[i].end;
		else
			zones[kept++] = zones[i];
	}
	vol->zones.count = kept;
	return KEEL_OK;
}

int ext_zones_build(struct volume *vol)
{
	const struct journal *journal = vol->journal;

	TRY(add(vol, 0, vol->first_block));
	for (uint32_t number = 0; number < vol->group_count; number++)
		TRY(add_group(vol, number));
	for (size_t i = 0; journal && i < journal->runs.count; i++)
		TRY(add(vol, journal->runs.at[i].physical, journal->runs.at[i].count));
	return merge(vol);
}

size_t ext_zones_seek(const struct volume *vol, uint64_t block)
{
	struct zone key = { .end = block + 1 };

	return sort_seek(vol->zones.at, vol->zones.count, sizeof(key), by_end, &key);
}

int ext_zones_check(struct volume *vol, uint64_t first, uint64_t count)
{
	size_t at = ext_zones_seek(vol, first);

	if (!blocks_exist(vol, first, count))
		return CORRUPT(vol, "block %ju lies outside the volume", (uintmax_t)first);
	if (at < vol->zones.count && vol->zones.at[at].first < first + count)
		return CORRUPT(vol, "block %ju holds metadata, but is also free or in a file",
			       (uintmax_t)MAX(first, vol->zones.at[at].first));
	return KEEL_OK;
}
