/*
 * file.c - reads regular files, and finds their holes.
 *
 * A file is a run of blocks, and perhaps a tail that shares a fragment block with the tails of
 * others. Its inode lists only the blocks' stored sizes, so finding one means adding up all those
 * before it; the `block_maps` cache keeps such sums for a large file. A block that is wanted whole
 * is unpacked straight into the caller's buffer.
 */
#include "servers/squashfs/volume.h"

enum { SIZE_PLAIN = 1 << 24 }; /* in a stored size: not compressed */
enum { MAP_CHECKPOINTS = 256, MIN_STRIDE_BLOCKS = 32 };

/* A place in a file's list of blocks. */
struct block_pos {
	uint64_t block, block_at;
	struct sqfs_stream list;
};

struct block_map {
	struct block_pos last; /* where the latest seek ended */
	size_t checkpoint_count;
	struct block_pos
		checkpoints[MAP_CHECKPOINTS]; /* evenly spaced, as far as seeks have gone */
};

static int decode_extent(const struct sqfs_volume *vol, uint64_t at, uint32_t size,
			 struct sqfs_extent *out, struct keel_error *err)
{
	*out = (struct sqfs_extent){ at, size & ~(uint32_t)SIZE_PLAIN, !(size & SIZE_PLAIN) };
	if (out->stored_bytes > vol->super.block_bytes)
		return SQFS_DAMAGED(err, "the block at byte %ju has the impossible size %u",
				    (uintmax_t)at, out->stored_bytes);
	if (out->stored_bytes && at >= vol->super.used_bytes)
		return SQFS_DAMAGED(err, "a block starts at byte %ju, past the end of the image",
				    (uintmax_t)at);
	return KEEL_OK;
}

static int next_block(struct sqfs_volume *vol, struct block_pos *pos, struct sqfs_extent *out,
		      struct keel_error *err)
{
	uint32_t size;

	TRY(sqfs_stream_u32(vol, &pos->list, &size, err));
	TRY(decode_extent(vol, pos->block_at, size, out, err));
	pos->block++;
	pos->block_at += out->stored_bytes;
	return KEEL_OK;
}

static int advance(struct sqfs_volume *vol, struct block_pos *pos, uint64_t block,
		   struct keel_error *err)
{
	struct sqfs_extent passed;

	while (pos->block < block)
		TRY(next_block(vol, pos, &passed, err));
	return KEEL_OK;
}

static int seek_by_map(struct sqfs_volume *vol, struct block_map *map, uint64_t stride_blocks,
		       uint64_t block, struct block_pos *out, struct keel_error *err)
{
	size_t checkpoint = (size_t)(block / stride_blocks);

	*out = map->checkpoints[MIN(checkpoint, map->checkpoint_count - 1)];
	if (map->last.block > out->block && map->last.block <= block)
		*out = map->last;
	while (map->checkpoint_count <= checkpoint) {
		TRY(advance(vol, out, map->checkpoint_count * stride_blocks, err));
		map->checkpoints[map->checkpoint_count++] = *out;
	}
	TRY(advance(vol, out, block, err));
	map->last = *out;
	return KEEL_OK;
}

/* `block` is one of the file's. */
static int seek(struct sqfs_volume *vol, const struct sqfs_inode *inode, uint64_t block,
		struct block_pos *out, struct keel_error *err)
{
	uint64_t stride_blocks =
		MAX(MIN_STRIDE_BLOCKS, inode->file.block_count / MAP_CHECKPOINTS + 1);
	struct block_map *map;
	struct lru_slot *slot;

	*out = (struct block_pos){ .block_at = inode->file.blocks_at, .list = inode->body };
	if (block < MIN_STRIDE_BLOCKS)
		return advance(vol, out, block, err);

	slot = lru_get(&vol->block_maps, (struct lru_key){ .at = inode->node }, sizeof(*map));
	if (!slot)
		return FAIL_MEMORY(err);
	map = (void *)slot->data;
	if (!slot->filled) {
		map->last = map->checkpoints[0] = *out;
		map->checkpoint_count = 1;
		slot->filled = true;
	}
	return seek_by_map(vol, map, stride_blocks, block, out, err);
}

static struct lru_key key_of(struct sqfs_extent extent)
{
	return (struct lru_key){ extent.at, extent.stored_bytes << 1 | extent.compressed };
}

/* `*out` lasts until the next call. */
static int unpack_cached(struct sqfs_volume *vol, const char *what, struct sqfs_extent extent,
			 struct span *out, struct keel_error *err)
{
	struct lru_slot *slot = lru_get(&vol->data, key_of(extent), vol->super.block_bytes);

	if (!slot)
		return FAIL_MEMORY(err);
	if (!slot->filled)
		TRY(sqfs_disk_unpack(vol, what, extent, slot->data, vol->super.block_bytes,
				     &slot->len, err));
	slot->filled = true;
	*out = span_of(slot->data, slot->len);
	return KEEL_OK;
}

/* Read `bytes` from `skip` onward in a block that must hold `block_bytes`. */
static int read_block(struct sqfs_volume *vol, struct sqfs_extent extent, size_t block_bytes,
		      size_t skip, uint8_t *to, size_t bytes, struct keel_error *err)
{
	struct span block = { 0 };

	if (!extent.stored_bytes) {
		mem_zero(to, bytes);
		return KEEL_OK;
	}
	if (bytes == block_bytes && block_compression_can_share(vol->compression->method) &&
	    !lru_find(&vol->data, key_of(extent)))
		TRY(sqfs_disk_unpack(vol, "data block", extent, to, bytes, &block.len, err));
	else
		TRY(unpack_cached(vol, "data block", extent, &block, err));

	if (block.len != block_bytes)
		return SQFS_DAMAGED(err, "the data block at byte %ju holds %zu bytes, not %zu",
				    (uintmax_t)extent.at, block.len, block_bytes);
	if (block.ptr)
		mem_copy(to, block.ptr + skip, bytes);
	return KEEL_OK;
}

static int read_blocks(struct sqfs_volume *vol, const struct sqfs_inode *inode, uint64_t offset,
		       uint8_t *to, size_t bytes, struct keel_error *err)
{
	struct block_pos pos;

	TRY(seek(vol, inode, offset >> vol->super.block_log, &pos, err));
	while (bytes) {
		uint64_t start = pos.block << vol->super.block_log;
		size_t block_bytes =
			(size_t)MIN(vol->super.block_bytes, inode->stat.size_bytes - start);
		size_t skip = (size_t)(offset - start), step = MIN(bytes, block_bytes - skip);
		struct sqfs_extent extent;

		TRY(next_block(vol, &pos, &extent, err));
		TRY(read_block(vol, extent, block_bytes, skip, to, step, err));
		offset += step;
		to += step;
		bytes -= step;
	}
	return KEEL_OK;
}

static int find_fragment(struct sqfs_volume *vol, const struct sqfs_inode *inode,
			 struct sqfs_extent *out, struct keel_error *err)
{
	uint8_t raw[16];

	TRY(sqfs_array_read(vol, &vol->super.fragments, inode->file.fragment, raw, err));
	return decode_extent(vol, load_le64(raw), load_le32(raw + 8), out, err);
}

static int read_tail(struct sqfs_volume *vol, const struct sqfs_inode *inode, size_t skip,
		     uint8_t *to, size_t bytes, struct keel_error *err)
{
	size_t tail_bytes = inode->stat.size_bytes % vol->super.block_bytes;
	struct span fragment, others, tail;
	struct sqfs_extent extent;

	TRY(find_fragment(vol, inode, &extent, err));
	TRY(unpack_cached(vol, "fragment", extent, &fragment, err));
	if (!span_take(&fragment, inode->file.tail_offset, &others) ||
	    !span_take(&fragment, tail_bytes, &tail))
		return SQFS_DAMAGED(err, "a file goes past the end of the fragment at byte %ju",
				    (uintmax_t)extent.at);
	mem_copy(to, tail.ptr + skip, bytes);
	return KEEL_OK;
}

/*
 * A file with a tail sorts by its fragment, even if it has blocks too, which were
 * written shortly before that. So the files of one fragment are neighbours, with the
 * duplicates from far parts of the tree among them, and it is unpacked only once.
 * Damage is left for a read to report, so that such an image can still be listed.
 */
uint64_t sqfs_file_order(struct sqfs_volume *vol, const struct sqfs_inode *inode)
{
	struct sqfs_extent fragment;

	if (inode->file.fragment != SQFS_NO_INDEX &&
	    find_fragment(vol, inode, &fragment, NULL) == KEEL_OK)
		return fragment.at;
	return inode->file.blocks_at;
}

static int load_file(struct sqfs_volume *vol, fs_node node, struct sqfs_inode *out,
		     struct keel_error *err)
{
	TRY(sqfs_inode_load(vol, node, out, err));
	return kind_check_file(out->stat.kind, err);
}

int sqfs_read(struct filesystem *fs, fs_node node, uint64_t offset, void *data, size_t bytes,
	      size_t *got, struct keel_error *err)
{
	struct sqfs_volume *vol = sqfs_volume_of(fs);
	struct sqfs_inode inode;
	uint64_t tail_start;
	size_t in_blocks;

	*got = 0;
	TRY(load_file(vol, node, &inode, err));
	if (offset >= inode.stat.size_bytes)
		return KEEL_OK;
	bytes = (size_t)MIN(bytes, inode.stat.size_bytes - offset);
	tail_start = inode.file.block_count << vol->super.block_log;
	in_blocks = offset < tail_start ? (size_t)MIN(bytes, tail_start - offset) : 0;

	if (in_blocks)
		TRY(read_blocks(vol, &inode, offset, data, in_blocks, err));
	if (in_blocks < bytes)
		TRY(read_tail(vol, &inode, (size_t)(offset + in_blocks - tail_start),
			      (uint8_t *)data + in_blocks, bytes - in_blocks, err));
	*got = bytes;
	return KEEL_OK;
}

/* Move `*offset` to the next hole, or the next data. A tail is data; the end is both. */
static int skip_to(struct sqfs_volume *vol, const struct sqfs_inode *inode, bool hole,
		   uint64_t *offset, struct keel_error *err)
{
	uint64_t block = *offset >> vol->super.block_log;
	struct sqfs_extent extent;
	struct block_pos pos;

	if (block < inode->file.block_count)
		TRY(seek(vol, inode, block, &pos, err));
	for (; block < inode->file.block_count; block++) {
		TRY(next_block(vol, &pos, &extent, err));
		if (hole == !extent.stored_bytes)
			return KEEL_OK;
		*offset = MIN(pos.block << vol->super.block_log, inode->stat.size_bytes);
	}
	if (hole)
		*offset = inode->stat.size_bytes;
	return KEEL_OK;
}

int sqfs_next_data(struct filesystem *fs, fs_node node, uint64_t offset, uint64_t *start,
		   uint64_t *end, struct keel_error *err)
{
	struct sqfs_volume *vol = sqfs_volume_of(fs);
	struct sqfs_inode inode;

	TRY(load_file(vol, node, &inode, err));
	*start = offset;
	*end = MAX(offset, inode.stat.size_bytes);
	if (*start == *end || !(inode.stat.flags & KEEL_STAT_SPARSE))
		return KEEL_OK;
	TRY(skip_to(vol, &inode, false, start, err));
	*end = *start;
	return skip_to(vol, &inode, true, end, err);
}
