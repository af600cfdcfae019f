/*
 * alloc.c - the block and inode allocators. Both are next fit.
 *
 * Files are placed one after another from a position that moves through the volume, so that a tree
 * is written and read back sequentially. Some things grow while other files are being written:
 * directories and other metadata, and a file whose next block was taken. After allocating for one
 * of these, the position skips a gap that it can grow into. The gap is not reserved, and is used
 * when the position wraps around.
 */
#include "servers/ext/alloc.h"

#include "servers/ext/bitmap.h"
#include "servers/ext/log.h"
#include "servers/ext/system_zones.h"

enum { GOOD_RUN_BLOCKS = 2048, METADATA_ROOM_BLOCKS = 128, FILE_ROOM_BLOCKS = 8192 };

struct request {
	uint64_t goal;
	uint32_t most; /* blocks */
	uint64_t room; /* to leave after them, if they cannot be at the goal */

	uint64_t first; /* the result */
	uint32_t count; /* 0 until there is one */
};

uint64_t ext_blocks_available(const struct volume *vol)
{
	uint64_t reusable = vol->live.free_blocks - vol->live.freed_blocks;

	return reusable - MIN(reusable, ext_log_reserved_blocks(vol));
}

uint64_t ext_blocks_free(const struct volume *vol)
{
	return vol->live.free_blocks - MIN(vol->live.free_blocks, ext_log_least_reserve(vol));
}

/* Take the first `least` or more free blocks that start at `from`, or up to `reach` after it. */
static int take_in_group(struct volume *vol, uint64_t from, uint32_t reach, uint32_t least,
			 struct request *request)
{
	CLEANUP(bitmap_put) struct bitmap bitmap = { 0 };
	uint32_t number = group_of_block(vol, from), at, end, limit;
	uint64_t base = group_first_block(vol, number);
	struct group group;

	TRY(ext_group_load(vol, number, &group));
	if (group.bitmaps[BLOCKS].free < least)
		return KEEL_OK;
	TRY(ext_bitmap_get(vol, &group, BLOCKS, &bitmap));
	end = (uint32_t)(from - base);
	limit = MIN(bitmap.bits, end + reach);
	do {
		at = ext_bitmap_seek(&bitmap, end, limit, true);
		if (at >= limit)
			return KEEL_OK;
		end = ext_bitmap_seek(&bitmap, at, MIN(bitmap.bits, at + request->most), false);
	} while (end - at < least);

	request->first = base + at;
	request->count = end - at;
	TRY(ext_zones_check(vol, request->first, request->count));
	TRY(ext_cache_check_absent(vol, request->first, request->count));
	return ext_bitmap_take(vol, &bitmap, at, request->count);
}

/* Search every group once. The first is searched twice, the second time from its start. */
static int take_anywhere(struct volume *vol, uint32_t least, struct request *request)
{
	uint64_t from = vol->hints.data_block;

	for (uint64_t i = 0; i <= vol->group_count && !request->count; i++) {
		if (from < vol->first_block || from >= vol->block_count)
			from = vol->first_block;
		TRY(take_in_group(vol, from, vol->blocks_per_group, least, request));
		from = group_first_block(vol, group_of_block(vol, from)) + vol->blocks_per_group;
	}
	return KEEL_OK;
}

/* Halve the run length until one is found, and remember not to look for longer ones again. */
static int take_longest(struct volume *vol, struct request *request)
{
	struct hints *hints = &vol->hints;
	uint32_t least = MIN(request->most, MIN(GOOD_RUN_BLOCKS, vol->blocks_per_group / 4));

	if (hints->run_blocks)
		least = (uint32_t)MIN(least, hints->run_blocks);
	for (; least; least /= 2) {
		TRY(take_anywhere(vol, least, request));
		if (request->count) {
			hints->data_block = request->first + request->count + request->room;
			return KEEL_OK;
		}
		hints->run_blocks = MAX(least / 2, 1);
	}
	return FAIL(vol->err, KEEL_ENOSPC, "the volume has no free block");
}

static int take(struct volume *vol, struct inode *inode, struct request *request)
{
	uint64_t *position = &vol->hints.data_block;

	request->most = (uint32_t)MIN(request->most, ext_blocks_available(vol));
	if (request->most && blocks_exist(vol, request->goal, 1))
		TRY(take_in_group(vol, request->goal, 1, 1, request));
	if (!request->count)
		TRY(take_longest(vol, request));
	else if (request->first <= *position && *position < request->first + request->count)
		*position = request->first + request->count;
	return ext_inode_charge(vol, inode, request->count);
}

int ext_alloc_data(struct volume *vol, struct inode *inode, uint64_t goal, struct run *run)
{
	struct request request = {
		.goal = goal,
		.most = (uint32_t)MIN(run->count, vol->blocks_per_group),
		.room = goal ? MIN(inode->sectors / (vol->block_bytes / 512), FILE_ROOM_BLOCKS) : 0,
	};

	TRY(take(vol, inode, &request));
	run->physical = request.first;
	run->count = request.count;
	return KEEL_OK;
}

int ext_alloc_metadata(struct volume *vol, struct inode *inode, const struct block_kind *kind,
		       bool shared, struct block **out)
{
	struct request request = { .most = 1, .room = METADATA_ROOM_BLOCKS };
	struct block_id id;

	/*
	 * If the hint has reached the data position, the gap is used up and the next file would go
	 * there.
	 */
	if (vol->hints.metadata_block != vol->hints.data_block)
		request.goal = vol->hints.metadata_block;
	TRY(take(vol, inode, &request));
	vol->hints.metadata_block = request.first + 1;
	id = inode_block_id(inode, kind, request.first);
	if (shared)
		id.owner = 0;
	return ext_block_new(vol, id, out);
}

int ext_free_blocks(struct volume *vol, struct inode *inode, uint64_t first, uint64_t count)
{
	CLEANUP(bitmap_put) struct bitmap bitmap = { 0 };
	uint64_t *lowest = &vol->hints.lowest_freed_block;
	struct group group;

	TRY(ext_zones_check(vol, first, count));
	TRY(ext_inode_charge(vol, inode, -(int64_t)count));
	TRY(ext_cache_forget(vol, first, count));
	*lowest = *lowest ? MIN(*lowest, first) : first;
	for (uint32_t step; count; first += step, count -= step) {
		uint32_t number = group_of_block(vol, first);
		uint32_t at = (uint32_t)(first - group_first_block(vol, number));

		step = (uint32_t)MIN(count, vol->blocks_per_group - at);
		TRY(ext_group_load(vol, number, &group));
		TRY(ext_bitmap_get(vol, &group, BLOCKS, &bitmap));
		TRY(ext_bitmap_release(vol, &bitmap, at, step));
	}
	return KEEL_OK;
}

/* Reusing freed blocks first keeps a sparse image file from growing with dead data. */
void ext_alloc_committed(struct volume *vol)
{
	struct hints *hints = &vol->hints;

	if (hints->lowest_freed_block) {
		hints->data_block = MIN(hints->data_block, hints->lowest_freed_block);
		hints->run_blocks = hints->lowest_freed_block = 0;
	}
	vol->live.freed_blocks = 0;
}

static int take_inode(struct volume *vol, struct group *group, bool directory, uint32_t *number,
		      bool *never_used)
{
	CLEANUP(bitmap_put) struct bitmap bitmap = { 0 };
	uint32_t at;

	/* e2fsck wants a block bitmap in every group that has an inode. */
	if (group->bitmaps[BLOCKS].unwritten) {
		TRY(ext_bitmap_get(vol, group, BLOCKS, &bitmap));
		*group = bitmap.group;
	}
	if (group->bitmaps[INODES].unwritten)
		group->unused_inodes = vol->inodes_per_group;
	TRY(ext_bitmap_get(vol, group, INODES, &bitmap));
	at = ext_bitmap_seek(&bitmap, 0, bitmap.bits, true);
	*number = group->number * vol->inodes_per_group + at + 1;
	if (at == bitmap.bits || *number < vol->first_inode)
		return CORRUPT(vol, "the inode bitmap of group %u frees a reserved inode",
			       group->number);

	*never_used = at >= bitmap.bits - group->unused_inodes;
	if (*never_used && ext_bitmap_seek(&bitmap, at, bitmap.bits, false) < bitmap.bits)
		return CORRUPT(vol, "group %u has inodes in the unused part of its table",
			       group->number);
	if (*never_used)
		bitmap.group.unused_inodes = bitmap.bits - at - 1;
	bitmap.group.directories += directory;
	return ext_bitmap_take(vol, &bitmap, at, 1);
}

int ext_alloc_inode(struct volume *vol, bool directory, uint32_t *number, bool *never_used)
{
	uint32_t *at = &vol->hints.inode_group;
	struct group group;

	for (uint32_t i = 0; vol->live.free_inodes && i < vol->group_count; i++) {
		TRY(ext_group_load(vol, *at, &group));
		if (group.bitmaps[INODES].free)
			return take_inode(vol, &group, directory, number, never_used);
		*at = (*at + 1) % vol->group_count;
	}
	return FAIL(vol->err, KEEL_ENOSPC, "the volume has no free inode");
}

int ext_free_inode(struct volume *vol, const struct inode *inode)
{
	CLEANUP(bitmap_put) struct bitmap bitmap = { 0 };
	struct group group;

	TRY(ext_group_load(vol, (inode->number - 1) / vol->inodes_per_group, &group));
	TRY(ext_bitmap_get(vol, &group, INODES, &bitmap));
	if (inode->kind == KEEL_DIRECTORY && bitmap.group.directories-- == 0)
		return CORRUPT(vol, "group %u counts too few directories", group.number);
	return ext_bitmap_release(vol, &bitmap, (inode->number - 1) % vol->inodes_per_group, 1);
}
