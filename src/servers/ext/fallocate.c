/*
 * fallocate.c - fallocate(2): preallocation, zeroing a range and punching holes. A range is
 * processed one run of blocks at a time, each in its own handle, so that it can span commits.
 *
 * FALLOCATE-1  A reserved block is in an unwritten extent, so it never shows what the disk held.
 * FALLOCATE-2  Space is reserved before any data is zeroed, so a lack of space loses no data.
 * FALLOCATE-3  The size changes last.
 *
 * As on Linux, a file without extents can only have holes punched in it.
 */
#include "servers/ext/fallocate.h"

#include "servers/ext/alloc.h"
#include "servers/ext/block_map.h"
#include "servers/ext/disk.h"
#include "servers/ext/file.h"
#include "servers/ext/handle.h"

/* Deal with a run or a hole. Where it does only the start of one, it lowers the count. */
typedef int run_fn(struct volume *vol, struct inode *inode, struct run *run);

static int reserve_run(struct volume *vol, struct inode *inode, struct run *run)
{
	if (run->physical)
		return KEEL_OK;
	run->count = MIN(run->count, MAP_ADD_BLOCKS);
	run->unwritten = true; /* FALLOCATE-1 */
	TRY(ext_file_fill_hole(vol, inode, run));
	return map_of(inode)->add(vol, inode, *run);
}

static int punch_run(struct volume *vol, struct inode *inode, struct run *run)
{
	if (!run->physical)
		return KEEL_OK;
	run->count = MIN(run->count, MAP_ADD_BLOCKS);
	TRY(ext_file_check_overwritable(vol, run));
	return map_of(inode)->punch(vol, inode, *run);
}

static int zero_run(struct volume *vol, struct inode *inode, struct run *run)
{
	uint64_t unit = vol->block_bytes;
	/* Marking it unwritten splits an extent, for which the tree may need blocks. */
	bool may_split = ext_blocks_available(vol) >= OPERATION_BLOCKS;

	if (!run_has_data(run))
		return KEEL_OK;
	run->count = MIN(run->count, MAP_ADD_BLOCKS);
	/* An unwritten extent only hides the old data. */
	if (vol->erases || !may_split) {
		run->count = ext_handle_limit_overwrite(vol, run->count);
		TRY(ext_file_zero(vol, inode, run->logical * unit,
				  (run->logical + run->count) * unit));
	}
	if (!may_split)
		return KEEL_OK;
	run->unwritten = vol->has_new_unwritten = true;
	return map_of(inode)->add(vol, inode, *run);
}

static int step(struct volume *vol, fs_node node, run_fn *apply, uint64_t *at, uint64_t end)
{
	struct inode inode;
	struct run run;

	TRY(ext_inode_get(vol, node, &inode));
	TRY(map_find(vol, &inode, *at, end - *at, &run));
	TRY(apply(vol, &inode, &run));
	*at += run.count;
	inode_touch(vol, &inode);
	return ext_inode_store(vol, &inode);
}

static int each_run(struct volume *vol, fs_node node, run_fn *apply, uint64_t first, uint64_t end)
{
	for (uint64_t at = first; at < end;) {
		uint64_t wanted = apply == reserve_run ? MIN(end - at, MAP_ADD_BLOCKS) : 0;

		TRY(ext_handle_start(vol, wanted + OPERATION_BLOCKS));
		TRY(ext_handle_stop(vol, step(vol, node, apply, &at, end)));
	}
	return KEEL_OK;
}

/* Refuse a range that cannot fit, rather than fill the volume with the start of it. */
static int check_room(struct volume *vol, struct inode *inode, uint64_t first, uint64_t end)
{
	uint64_t missing = 0, mapped = 0;
	struct run run;

	for (uint64_t at = first; at < end; at += run.count) {
		TRY(map_find(vol, inode, at, end - at, &run));
		*(run.physical ? &mapped : &missing) += run.count;
		if (mapped > vol->block_count)
			return CORRUPT(vol, "inode %u has more blocks than the volume",
				       inode->number);
	}
	if (missing > ext_blocks_free(vol))
		return FAIL(vol->err, KEEL_ENOSPC,
			    "that needs %ju blocks, and the volume has %ju free",
			    (uintmax_t)missing, (uintmax_t)ext_blocks_free(vol));
	return KEEL_OK;
}

static int reserve(struct volume *vol, struct inode *inode, uint64_t offset, uint64_t end)
{
	uint64_t first_block = offset / vol->block_bytes;
	uint64_t end_block = divide_up(end, vol->block_bytes);

	if (!(inode->flags & INODE_EXTENTS))
		return FAIL(vol->err, KEEL_ENOTSUP, "a file without extents cannot reserve space");
	TRY(ext_file_check_size_limit(vol, inode, offset, end - offset));
	TRY(check_room(vol, inode, first_block, end_block));
	return each_run(vol, inode->number, reserve_run, first_block, end_block);
}

/* The whole blocks of a range. Past the end of the file, the rest of a block counts as in it. */
static struct run whole_blocks(const struct volume *vol, const struct inode *inode, uint64_t offset,
			       uint64_t end)
{
	uint64_t unit = vol->block_bytes, first = divide_up(offset, unit), last = end / unit;

	if (end >= inode->size_bytes)
		last = MAX(last, inode_blocks(vol, inode));
	last = MIN(last, map_of(inode)->max_blocks(vol));
	return (struct run){ .logical = first, .count = last > first ? last - first : 0 };
}

/* Zero the parts of blocks at the two ends of a range. */
static int zero_edges(struct volume *vol, struct inode *inode, uint64_t offset, uint64_t end)
{
	uint64_t unit = vol->block_bytes, head_end = divide_up(offset, unit) * unit;

	end = MIN(end, inode->size_bytes);
	TRY(ext_file_zero(vol, inode, offset, MIN(head_end, end)));
	return ext_file_zero(vol, inode, MAX(head_end, end - end % unit), end);
}

static int finish(struct volume *vol, fs_node node, enum fs_fallocate how, uint64_t offset,
		  uint64_t end)
{
	struct inode inode;

	TRY(ext_inode_get(vol, node, &inode));
	if (how == FS_FALLOCATE_PUNCH && inode.flags & INODE_EXTENTS)
		TRY(ext_extent_repack(vol, &inode, MIN(offset / vol->block_bytes, UINT32_MAX)));
	if (fs_fallocate_zeroes(how))
		TRY(zero_edges(vol, &inode, offset, end));
	if (fs_fallocate_grows(how) && end > inode.size_bytes) /* FALLOCATE-3 */
		return ext_file_truncate(vol, &inode, end);
	inode_touch(vol, &inode);
	return ext_inode_store(vol, &inode);
}

static int load_file(struct volume *vol, fs_node node, enum fs_fallocate how, struct inode *out)
{
	TRY(ext_inode_get(vol, node, out));
	TRY(kind_check_file(out->kind, vol->err));
	return ext_inode_check_mutable(vol, out, !fs_fallocate_zeroes(how));
}

int ext_fallocate(struct volume *vol, fs_node node, enum fs_fallocate how, uint64_t offset,
		  uint64_t end)
{
	bool punches = how == FS_FALLOCATE_PUNCH;
	struct inode inode;
	struct run whole;

	TRY(ext_handle_start(vol, 0));
	TRY(ext_handle_stop(vol, load_file(vol, node, how, &inode)));
	whole = whole_blocks(vol, &inode, offset, end);
	if (!punches) /* FALLOCATE-2 */
		TRY(reserve(vol, &inode, offset, end));
	if (fs_fallocate_zeroes(how))
		TRY(each_run(vol, node, punches ? punch_run : zero_run, whole.logical,
			     whole.logical + whole.count));
	TRY(ext_handle_start(vol, 0));
	return ext_handle_stop(vol, finish(vol, node, how, offset, end));
}

static int initialize(struct volume *vol, fs_node node, uint64_t offset)
{
	uint64_t unit = vol->block_bytes;
	struct run extent = { 0 };
	struct inode inode;

	TRY(ext_inode_get(vol, node, &inode));
	if (inode.flags & INODE_EXTENTS)
		TRY(ext_extent_at(vol, &inode, offset / unit, &extent));
	/* To e2fsck, a written block past the end of a file is damage. */
	if (!extent.unwritten || extent.logical + extent.count > inode_blocks(vol, &inode))
		return KEEL_ENOSPC;
	TRY(ext_file_check_overwritable(vol, &extent));
	TRY(ext_file_put(vol, extent.physical * unit, NULL, (size_t)(extent.count * unit),
			 ext_file_write_kind(vol, &extent)));
	extent.unwritten = false;
	TRY(map_of(&inode)->add(vol, &inode, extent));
	return ext_inode_store(vol, &inode);
}

int ext_initialize_extent(struct volume *vol, fs_node node, uint64_t offset)
{
	TRY(ext_handle_start(vol, 0));
	return ext_handle_stop(vol, initialize(vol, node, offset));
}
