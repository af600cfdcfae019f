/*
 * plain_map.c - finds the extents of files that are not compressed.
 *
 * A flat file is one run of blocks, of which the last may follow the inode instead. A chunked file
 * is cut into equal chunks, and a table after the inode has the first block of each. Chunks may be
 * shared between files, or be holes.
 */
#include "servers/erofs/volume.h"

enum {
	CHUNK_LOG = 0x1f, /* of its number of blocks */
	CHUNK_INDEXES = 0x20, /* each entry starts with four more bytes, which name a device */
	CHUNK_KNOWN = CHUNK_LOG | CHUNK_INDEXES,
};

/* Any later ones count as data, so that one entry cannot hold up a listing for long. */
#define MAX_COUNTED_CHUNKS ((uint64_t)1 << 24)

struct chunk_table {
	uint64_t at;
	uint32_t entry_bytes, chunk_log;
};

static struct chunk_table chunk_table_of(const struct erofs_volume *vol,
					 const struct erofs_inode *inode)
{
	uint32_t entry_bytes = inode->data & CHUNK_INDEXES ? 8 : 4;

	return (struct chunk_table){ erofs_align(inode->body_at, entry_bytes), entry_bytes,
				     vol->super.block_log + (inode->data & CHUNK_LOG) };
}

static int check_chunks(const struct erofs_volume *vol, const struct erofs_inode *inode,
			struct keel_error *err)
{
	struct chunk_table table = chunk_table_of(vol, inode);
	uint64_t count = erofs_units(inode->stat.size_bytes, table.chunk_log);
	uint32_t format = inode->data & UINT16_MAX;

	if (format & ~(uint32_t)CHUNK_KNOWN)
		return EROFS_UNSUPPORTED(err, "the unknown chunk format 0x%x", format);
	return erofs_check_range(vol, "table of chunks", table.at, count * table.entry_bytes, err);
}

static int chunk_extent(struct erofs_volume *vol, const struct erofs_inode *inode, uint64_t offset,
			struct erofs_extent *out, struct keel_error *err)
{
	struct chunk_table table = chunk_table_of(vol, inode);
	uint64_t chunk = offset >> table.chunk_log;
	uint64_t entry_end = table.at + (chunk + 1) * table.entry_bytes;
	uint8_t raw[4];

	TRY(erofs_metadata_read(vol, "table of chunks", entry_end - sizeof(raw), raw, sizeof(raw),
				err));
	*out = (struct erofs_extent){
		.kind = load_le32(raw) == EROFS_NO_BLOCK ? EROFS_EXTENT_HOLE : EROFS_EXTENT_PLAIN,
		.start = chunk << table.chunk_log,
		.end = MIN((chunk + 1) << table.chunk_log, inode->stat.size_bytes),
		.at = erofs_block_at(vol, load_le32(raw)),
	};
	return KEEL_OK;
}

/* Of a flat file that is not empty. It is the file's size if there is no inline tail. */
static uint64_t tail_start(const struct erofs_volume *vol, const struct erofs_inode *inode)
{
	if (inode->layout == EROFS_FLAT)
		return inode->stat.size_bytes;
	return erofs_block_at(vol, (inode->stat.size_bytes - 1) >> vol->super.block_log);
}

static bool is_one_hole(const struct erofs_inode *inode)
{
	return inode->layout == EROFS_FLAT && inode->data == EROFS_NO_BLOCK;
}

static int check_flat(const struct erofs_volume *vol, const struct erofs_inode *inode,
		      struct keel_error *err)
{
	uint64_t in_blocks = tail_start(vol, inode), in_tail = inode->stat.size_bytes - in_blocks;

	if (inode->body_at % vol->super.block_bytes + in_tail > vol->super.block_bytes)
		return EROFS_DAMAGED(err, "the inline data at byte %ju leaves its block",
				     (uintmax_t)inode->body_at);
	if (!in_blocks || is_one_hole(inode))
		return KEEL_OK;
	return erofs_check_range(vol, "data", erofs_block_at(vol, inode->data), in_blocks, err);
}

static struct erofs_extent flat_extent(const struct erofs_volume *vol,
				       const struct erofs_inode *inode, uint64_t offset)
{
	uint64_t in_blocks = tail_start(vol, inode);

	if (offset >= in_blocks)
		return (struct erofs_extent){ EROFS_EXTENT_PLAIN, in_blocks, inode->stat.size_bytes,
					      inode->body_at, .is_inline = true };
	return (struct erofs_extent){ is_one_hole(inode) ? EROFS_EXTENT_HOLE : EROFS_EXTENT_PLAIN,
				      .end = in_blocks, .at = erofs_block_at(vol, inode->data) };
}

int erofs_plain_check(const struct erofs_volume *vol, const struct erofs_inode *inode,
		      struct keel_error *err)
{
	return inode->layout == EROFS_CHUNKED ? check_chunks(vol, inode, err)
					      : check_flat(vol, inode, err);
}

int erofs_plain_extent(struct erofs_volume *vol, const struct erofs_inode *inode, uint64_t offset,
		       struct erofs_extent *out, struct keel_error *err)
{
	if (inode->layout == EROFS_CHUNKED)
		return chunk_extent(vol, inode, offset, out, err);
	*out = flat_extent(vol, inode, offset);
	return KEEL_OK;
}

int erofs_plain_hole_bytes(struct erofs_volume *vol, const struct erofs_inode *inode, uint64_t *out,
			   struct keel_error *err)
{
	struct chunk_table table = chunk_table_of(vol, inode);
	struct erofs_extent last; /* as a chunk, it may be short */
	uint64_t holes;

	TRY(erofs_plain_extent(vol, inode, inode->stat.size_bytes - 1, &last, err));
	*out = last.kind == EROFS_EXTENT_HOLE ? last.end - last.start : 0;
	if (inode->layout != EROFS_CHUNKED)
		return KEEL_OK;
	TRY(erofs_count_holes(vol, table.at, MIN(last.start >> table.chunk_log, MAX_COUNTED_CHUNKS),
			      table.entry_bytes, &holes, err));
	*out += holes << table.chunk_log;
	return KEEL_OK;
}
