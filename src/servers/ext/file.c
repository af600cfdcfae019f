/*
 * file.c - reads, writes and truncates files and symlinks. Data moves directly between the caller's
 * buffer and the disk, one run of blocks at a time, and is not cached.
 *
 * EXTFILE-1  Every byte of a new block is written before the commit that maps it.
 * EXTFILE-2  The bytes between a file's end and the end of its block are zeroed when it shrinks, as
 *            Linux expects, and again when it grows over them, since a crash or a failed handle can
 *            leave appended bytes there.
 */
#include "servers/ext/file.h"

#include "servers/ext/alloc.h"
#include "servers/ext/block_map.h"
#include "servers/ext/disk.h"
#include "servers/ext/erase.h"
#include "servers/ext/handle.h"
#include "servers/ext/jbd2_commit.h"
#include "servers/ext/orphan.h"
#include "servers/ext/super.h"
#include "servers/ext/system_zones.h"
#include "servers/ext/xattr.h"

enum { RANGE_RUNS = 65536 }; /* a range of data with more runs is reported in parts */

static int read_inline(struct volume *vol, struct inode *inode, uint64_t offset, uint8_t *data,
		       size_t bytes)
{
	CLEANUP(buf_free) struct buf held = buf_on(vol->heap);
	size_t have;

	TRY(ext_inline_data(vol, inode, &held));
	have = offset < held.len ? MIN(bytes, held.len - (size_t)offset) : 0;
	if (have)
		mem_copy(data, held.ptr + offset, have);
	mem_zero(data + have, bytes - have);
	return KEEL_OK;
}

int ext_file_read(struct volume *vol, struct inode *inode, uint64_t offset, uint8_t *data,
		  size_t bytes)
{
	uint64_t unit = vol->block_bytes;
	struct run run;

	TRY(ext_inode_check_unencrypted(vol, inode));
	if (inode->flags & INODE_INLINE)
		return read_inline(vol, inode, offset, data, bytes);
	for (size_t step; bytes; offset += step, data += step, bytes -= step) {
		uint64_t skip = offset % unit;

		TRY(map_find(vol, inode, offset / unit, divide_up(skip + bytes, unit), &run));
		step = (size_t)MIN(bytes, run.count * unit - skip);
		if (run_has_data(&run))
			TRY(ext_disk_read(vol, run.physical * unit + skip, data, step));
		else
			mem_zero(data, step);
	}
	return KEEL_OK;
}

/* Move `*at` past runs that have data, or that have none, but past no more than `most`. */
static int skip_runs(struct volume *vol, struct inode *inode, bool data, uint64_t *most,
		     uint64_t *at)
{
	uint64_t blocks = inode_blocks(vol, inode);
	struct run run;

	for (; *at < blocks && *most; *at += run.count, --*most) {
		TRY(map_find(vol, inode, *at, blocks - *at, &run));
		if (run_has_data(&run) != data)
			break;
	}
	return KEEL_OK;
}

int ext_file_next_data(struct volume *vol, struct inode *inode, uint64_t offset, uint64_t *start,
		       uint64_t *end)
{
	/* Each run without data ends at, or is, a block that no other has. */
	uint64_t most = 3 * vol->block_count, at = offset / vol->block_bytes;

	TRY(ext_inode_check_unencrypted(vol, inode));
	*start = MIN(offset, inode->size_bytes);
	*end = inode->size_bytes;
	if (*start == *end || inode->flags & INODE_INLINE)
		return KEEL_OK;
	TRY(skip_runs(vol, inode, false, &most, &at));
	if (!most)
		return CORRUPT(vol, "inode %u has more holes than the volume has blocks",
			       inode->number);
	*start = MIN(MAX(offset, at * vol->block_bytes), *end);
	most = RANGE_RUNS;
	TRY(skip_runs(vol, inode, true, &most, &at));
	*end = MIN(at * vol->block_bytes, *end);
	return KEEL_OK;
}

int ext_file_readlink(struct volume *vol, struct inode *inode, struct buf *out)
{
	size_t bytes = (size_t)inode->size_bytes;
	uint8_t *target;

	TRY(ext_inode_check_unencrypted(vol, inode));
	if (!inode->size_bytes || inode->size_bytes > KEEL_TARGET_MAX)
		return CORRUPT(vol, "symlink inode %u has a target of %ju bytes", inode->number,
			       (uintmax_t)inode->size_bytes);
	target = buf_extend(out, bytes);
	if (!target)
		return FAIL_MEMORY(vol->err);
	if (bytes < INODE_MAP_BYTES)
		mem_copy(target, inode->map, bytes);
	else
		TRY(ext_file_read(vol, inode, 0, target, bytes));
	if (span_find(span_of(target, bytes), 0) < bytes)
		return CORRUPT(vol, "symlink inode %u has a NUL in its target", inode->number);
	return KEEL_OK;
}

void ext_file_init_map(const struct volume *vol, struct inode *inode)
{
	if (HAS_INCOMPAT(vol, EXTENTS))
		ext_extent_init(inode);
}

int ext_file_check_size_limit(struct volume *vol, const struct inode *inode, uint64_t offset,
			      uint64_t bytes)
{
	uint64_t most = map_of(inode)->max_blocks(vol) * vol->block_bytes;

	/* Linux leaves room in a 32-bit count of sectors for a file with no holes. */
	if (!HAS_RO_COMPAT(vol, HUGE_FILE))
		most = MIN(most, (uint64_t)2040 << 30);
	if (offset > most || bytes > most - offset)
		return FAIL(vol->err, KEEL_ELIMIT,
			    "a file on this volume can have at most %ju bytes", (uintmax_t)most);
	return KEEL_OK;
}

static int set_size(struct volume *vol, struct inode *inode, uint64_t size_bytes)
{
	if (size_bytes > INT32_MAX && !HAS_RO_COMPAT(vol, LARGE_FILE))
		TRY(ext_super_enable(vol, &vol->live.ro_compat, RO_COMPAT_LARGE_FILE,
				     "a file of 2 GiB"));
	inode->size_bytes = size_bytes;
	return KEEL_OK;
}

int ext_file_check_overwritable(struct volume *vol, const struct run *run)
{
	TRY(ext_zones_check(vol, run->physical, run->count));
	return ext_cache_check_absent(vol, run->physical, run->count);
}

enum write_kind ext_file_write_kind(const struct volume *vol, const struct run *run)
{
	return !run->physical || (run->unwritten && !vol->has_new_unwritten) ? WRITE_NEW
									     : WRITE_OVER;
}

int ext_file_put(struct volume *vol, uint64_t at, const uint8_t *data, size_t bytes,
		 enum write_kind kind)
{
	if (!bytes)
		return KEEL_OK;
	if (kind == WRITE_OVER)
		TRY(ext_handle_check_overwrite(
			vol, divide_up(at % vol->block_bytes + bytes, vol->block_bytes)));
	TRY(ext_journal_start(vol));
	return data ? ext_disk_write(vol, at, span_of(data, bytes), kind)
		    : ext_disk_zero(vol, at, bytes, kind);
}

int ext_file_zero(struct volume *vol, struct inode *inode, uint64_t offset, uint64_t end)
{
	uint64_t unit = vol->block_bytes;
	struct run run;

	for (uint64_t step; offset < end; offset += step) {
		uint64_t skip = offset % unit;

		TRY(map_find(vol, inode, offset / unit, divide_up(end, unit) - offset / unit,
			     &run));
		step = MIN(end - offset, run.count * unit - skip);
		if (!run_has_data(&run))
			continue;
		TRY(ext_file_check_overwritable(vol, &run));
		TRY(ext_file_put(vol, run.physical * unit + skip, NULL, (size_t)step, WRITE_OVER));
	}
	return KEEL_OK;
}

/* EXTFILE-2 */
static int zero_tail(struct volume *vol, struct inode *inode)
{
	return ext_file_zero(vol, inode, inode->size_bytes,
			     inode_blocks(vol, inode) * vol->block_bytes);
}

int ext_file_fill_hole(struct volume *vol, struct inode *inode, struct run *run)
{
	struct run before = { 0 };

	if (run->logical)
		TRY(map_find(vol, inode, run->logical - 1, 1, &before));
	return ext_alloc_data(vol, inode, before.physical ? before.physical + 1 : 0, run);
}

/* EXTFILE-1: zeros fill the blocks that `data` covers only in part. */
static int put_fresh(struct volume *vol, uint64_t at, struct span data, enum write_kind kind)
{
	size_t unit = vol->block_bytes, head = (size_t)(at % unit),
	       tail = -(head + data.len) % unit;

	TRY(ext_file_put(vol, at - head, NULL, head, kind));
	TRY(ext_file_put(vol, at, data.ptr, data.len, kind));
	TRY(ext_file_put(vol, at + data.len, NULL, tail, kind));
	ext_new_data_note(vol, (struct new_data){ at - head, head + data.len + tail, kind });
	return KEEL_OK;
}

/* The last `appended` bytes lie past the file's old end. */
static int put_over(struct volume *vol, uint64_t at, struct span data, uint64_t appended)
{
	TRY(ext_file_put(vol, at, data.ptr, data.len, WRITE_OVER));
	if (appended)
		ext_new_data_note(
			vol, (struct new_data){ at + data.len - appended, appended, WRITE_OVER });
	return KEEL_OK;
}

int ext_file_write_some(struct volume *vol, struct inode *inode, uint64_t offset, struct span *data)
{
	size_t unit = vol->block_bytes, skip = (size_t)(offset % unit);
	struct span piece = { 0 };
	enum write_kind kind;
	struct run run;
	uint64_t at, old_bytes = inode->size_bytes;
	bool fresh;

	TRY(ext_new_data_reserve(vol));
	TRY(map_find(vol, inode, offset / unit,
		     MIN(divide_up(skip + data->len, unit), MAP_ADD_BLOCKS), &run));
	fresh = !run_has_data(&run);
	kind = ext_file_write_kind(vol, &run);
	if (kind == WRITE_OVER)
		run.count = ext_handle_limit_overwrite(vol, run.count);
	TRY(run.physical ? ext_file_check_overwritable(vol, &run)
			 : ext_file_fill_hole(vol, inode, &run));
	run.unwritten = false;
	if (fresh)
		TRY(map_of(inode)->add(vol, inode, run));
	span_take(data, MIN(data->len, (size_t)run.count * unit - skip), &piece);
	if (offset > inode->size_bytes)
		TRY(zero_tail(vol, inode));
	TRY(set_size(vol, inode, MAX(inode->size_bytes, offset + piece.len)));

	at = run.physical * unit + skip;
	return fresh ? put_fresh(vol, at, piece, kind)
		     : put_over(vol, at, piece, MIN(piece.len, inode->size_bytes - old_bytes));
}

int ext_file_set_target(struct volume *vol, struct inode *inode, struct span target)
{
	size_t most = MIN(vol->block_bytes - 1, KEEL_TARGET_MAX);

	if (!target.len || span_find(target, 0) < target.len)
		return FAIL(vol->err, KEEL_EINVAL,
			    "a symlink's target is empty or has a NUL in it");
	if (target.len > most)
		return FAIL(vol->err, KEEL_ENAMETOOLONG,
			    "a symlink's target on this volume can have at most %zu bytes", most);
	if (target.len < INODE_MAP_BYTES) {
		mem_copy(inode->map, target.ptr, target.len);
		return set_size(vol, inode, target.len);
	}
	ext_file_init_map(vol, inode);
	return ext_file_write_some(vol, inode, 0, &target);
}

int ext_file_truncate(struct volume *vol, struct inode *inode, uint64_t size_bytes)
{
	uint64_t old_bytes = inode->size_bytes;

	TRY(ext_file_check_size_limit(vol, inode, size_bytes, 0));
	if (size_bytes > old_bytes)
		TRY(zero_tail(vol, inode));
	TRY(set_size(vol, inode, size_bytes));
	inode_touch(vol, inode);
	if (size_bytes > old_bytes)
		return ext_inode_store(vol, inode);
	/* As on Linux, this frees what was reserved past the end even if the size is the same. */
	TRY(ext_orphan_process(vol, inode, !inode->links));
	/* Last, since it cannot be undone. */
	return size_bytes < old_bytes ? zero_tail(vol, inode) : KEEL_OK;
}
