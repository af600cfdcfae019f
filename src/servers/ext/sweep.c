/*
 * sweep.c - goes through the inode tables, checking each block map against the bitmaps, and then
 * erases what the bitmaps have free.
 */
#include "servers/ext/sweep.h"

#include "block/byte_io.h"
#include "servers/ext/bitmap.h"
#include "servers/ext/dir.h"
#include "servers/ext/dir_scrub.h"
#include "servers/ext/disk.h"
#include "servers/ext/erase.h"
#include "servers/ext/handle.h"
#include "servers/ext/jbd2_commit.h"
#include "servers/ext/system_zones.h"

struct sweep {
	uint32_t inode; /* whose blocks are being checked */
	uint64_t blocks; /* of all inodes so far */
};

/* An uninitialized bitmap has only the system zones in use. */
static struct zone find_outside_zones(const struct volume *vol, struct zone range)
{
	size_t at = ext_zones_seek(vol, range.first);

	if (at < vol->zones.count && vol->zones.at[at].first <= range.first) {
		range.first = MIN(vol->zones.at[at].end, range.end);
		at++;
	}
	if (at < vol->zones.count)
		range.end = MIN(vol->zones.at[at].first, range.end);
	return range;
}

/* The first free run of `range` in its first group, or an empty run at the end of the search. */
static int find_free(struct volume *vol, struct zone range, struct zone *out)
{
	CLEANUP(bitmap_put) struct bitmap bitmap = { 0 };
	uint32_t number = group_of_block(vol, range.first), at, end;
	uint64_t base = group_first_block(vol, number);
	struct group group;

	range.end = MIN(range.end, base + group_blocks(vol, number));
	TRY(ext_group_load(vol, number, &group));
	if (group.bitmaps[BLOCKS].unwritten) {
		*out = find_outside_zones(vol, range);
		return KEEL_OK;
	}
	TRY(ext_bitmap_get(vol, &group, BLOCKS, &bitmap));
	end = (uint32_t)(range.end - base);
	at = ext_bitmap_seek(&bitmap, (uint32_t)(range.first - base), end, true);
	*out = (struct zone){ base + at, base + ext_bitmap_seek(&bitmap, at, end, false) };
	return KEEL_OK;
}

static int check_in_use(struct volume *vol, uint32_t inode, uint64_t first, uint64_t count)
{
	if (!blocks_exist(vol, first, count))
		return CORRUPT(vol, "inode %u has blocks outside the volume", inode);
	for (struct zone run = { .end = first }; run.end < first + count;) {
		TRY(find_free(vol, (struct zone){ run.end, first + count }, &run));
		if (run.first < run.end)
			return CORRUPT(vol, "block %ju of inode %u is marked free",
				       (uintmax_t)run.first, inode);
	}
	return KEEL_OK;
}

/* The count bounds the work where damage makes many inodes share one large map. */
static int check_run(struct volume *vol, void *context, uint64_t first, uint64_t count)
{
	struct sweep *sweep = context;

	sweep->blocks += count;
	if (sweep->blocks > vol->block_count)
		return CORRUPT(vol, "the inodes have more blocks than the volume");
	return check_in_use(vol, sweep->inode, first, count);
}

static int check_blocks(struct volume *vol, struct sweep *sweep, struct inode *inode)
{
	uint32_t table = load_le32(inode->map + DOUBLE_INDIRECT_AT);

	sweep->inode = inode->number;
	if (inode->xattr_block)
		TRY(check_in_use(vol, inode->number, inode->xattr_block, 1));
	/* All its other blocks are reserved for descriptors, and so in system zones. */
	if (inode->number == RESIZE_INODE)
		return table ? check_run(vol, sweep, table, 1) : KEEL_OK;
	/* The list of bad blocks is an inode of no kind, and a boot loader may be one. */
	if (!inode->kind || inode_has_blocks(inode))
		return map_of(inode)->visit(vol, inode, check_run, sweep);
	return KEEL_OK;
}

static int wipe_inode(struct volume *vol, uint32_t number)
{
	TRY(ext_handle_start(vol, 0));
	return ext_handle_stop(vol, ext_inode_wipe(vol, number));
}

/* How many inodes at the start of a group's table may be in use. The rest may hold anything. */
static uint32_t used_inodes(const struct volume *vol, const struct group *group)
{
	return group->bitmaps[INODES].unwritten ? 0 : vol->inodes_per_group - group->unused_inodes;
}

/* So a stale descriptor cannot hide a file, whose blocks would then go unchecked. */
static int check_entry(struct volume *vol, void *context, const struct entry *entry)
{
	uint32_t index = entry->inode - 1;
	struct group group;

	if (entry->inode > vol->inode_count)
		return CORRUPT(vol, "a directory names inode %u, which no file can have",
			       entry->inode);
	TRY(ext_group_load(vol, index / vol->inodes_per_group, &group));
	if (index % vol->inodes_per_group >= used_inodes(vol, &group))
		return CORRUPT(vol, "inode %u has a name, but is marked free", entry->inode);
	return KEEL_OK;
}

static int sweep_inode(struct volume *vol, struct sweep *sweep, uint32_t number, bool is_allocated)
{
	struct inode inode;
	bool is_blank;

	TRY(ext_inode_load_unchecked(vol, number, &inode, &is_blank));
	if (is_blank)
		return KEEL_OK;
	if (!is_allocated && !inode.links && number >= vol->first_inode)
		return wipe_inode(vol, number);
	TRY(check_blocks(vol, sweep, &inode));
	if (inode.kind != KEEL_DIRECTORY || !inode.links)
		return KEEL_OK;
	TRY(ext_dir_visit(vol, &inode, 0, UINT64_MAX, check_entry, NULL));
	return ext_dir_scrub(vol, number);
}

/* e2fsck may have deleted an orphan since the crash, and counted it among the unused. */
static int sweep_unused_inode(struct volume *vol, uint32_t number)
{
	struct inode inode;
	bool is_blank;

	TRY(ext_inode_load_unchecked(vol, number, &inode, &is_blank));
	return inode.kind && !inode.links && inode.deleted ? wipe_inode(vol, number) : KEEL_OK;
}

/* The inodes from index `from` up to `to` in a group's table. */
static int sweep_inodes(struct volume *vol, struct sweep *sweep, const struct group *group,
			uint32_t from, uint32_t to)
{
	CLEANUP(bitmap_put) struct bitmap bitmap = { 0 };
	uint32_t first = group->number * vol->inodes_per_group + 1, used = used_inodes(vol, group);

	if (from < MIN(to, used))
		TRY(ext_bitmap_get(vol, group, INODES, &bitmap));
	for (uint32_t at = from; at < MIN(to, used); at++)
		TRY(sweep_inode(vol, sweep, first + at,
				ext_bitmap_seek(&bitmap, at, at + 1, false) == at));
	for (uint32_t at = MAX(from, used); at < to; at++)
		TRY(sweep_unused_inode(vol, first + at));
	return KEEL_OK;
}

/* A hole in the image has only blank inodes, so it is not read. */
static int sweep_inode_table(struct volume *vol, struct sweep *sweep, uint32_t number)
{
	uint64_t table, unit = vol->inode_bytes, start, end;
	struct group group;

	TRY(ext_group_load(vol, number, &group));
	table = group.inode_table * vol->block_bytes;
	for (uint32_t at = 0; at < vol->inodes_per_group;) {
		TRY(block_next_data(vol->disk->bare, table + at * unit,
				    table + vol->inodes_per_group * unit, &start, &end, vol->err));
		at = (uint32_t)divide_up(end - table, unit);
		TRY(sweep_inodes(vol, sweep, &group, (uint32_t)((start - table) / unit), at));
	}
	return KEEL_OK;
}

static int erase_free_blocks(struct volume *vol)
{
	struct eraser eraser = { 0 };

	for (struct zone run = { .end = vol->first_block }; run.end < vol->block_count;) {
		TRY(find_free(vol, (struct zone){ run.end, vol->block_count }, &run));
		if (run.first == run.end)
			continue;
		TRY(ext_zones_check(vol, run.first, run.end - run.first));
		TRY(ext_eraser_add(vol, &eraser, run.first, run.end));
	}
	return ext_eraser_finish(vol, &eraser);
}

static int sweep_volume(struct volume *vol)
{
	struct sweep sweep = { 0 };

	TRY(ext_journal_start(vol));
	for (uint32_t number = 0; number < vol->group_count; number++)
		TRY(sweep_inode_table(vol, &sweep, number));
	return erase_free_blocks(vol);
}

int ext_sweep(struct volume *vol)
{
	int rc = sweep_volume(vol);

	if (rc == KEEL_ECORRUPT)
		error_append(vol->err,
			     "; force a check with e2fsck, so that keel can erase what an "
			     "interrupted write left");
	return rc;
}
