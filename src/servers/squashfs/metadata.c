/*
 * metadata.c - reads SquashFS's metadata tables, which are chains of compressed 8 KiB blocks:
 * either as a stream of bytes, or as an array of records.
 *
 * An array's index is plain 64-bit addresses. It shares the blocks' cache a page at
 * a time, so that mounting reads none of it (SQUASHFS-2).
 */
#include "servers/squashfs/volume.h"

enum { ADDRESS_BYTES = 8 };
enum { TAG_BLOCK, TAG_INDEX_PAGE };

struct sqfs_stream sqfs_stream_at(const char *table, uint64_t start_at, uint64_t end_at,
				  uint64_t ref)
{
	struct sqfs_stream stream = { .table = table, .end_at = end_at, .offset = ref & 0xffff };

	if (__builtin_add_overflow(start_at, ref >> 16, &stream.block_at))
		stream.block_at = end_at;
	return stream;
}

static int unpack_block(struct sqfs_volume *vol, const char *table, struct lru_slot *slot,
			struct keel_error *err)
{
	struct sqfs_extent extent = { .at = slot->key.at + SQFS_HEADER_BYTES };
	struct span header;

	TRY(sqfs_disk_view(vol, table, slot->key.at, SQFS_HEADER_BYTES, &header, err));
	extent.stored_bytes = load_le16(header.ptr) & (SQFS_HEADER_PLAIN - 1);
	extent.compressed = !(load_le16(header.ptr) & SQFS_HEADER_PLAIN);
	TRY(sqfs_disk_unpack(vol, table, extent, slot->data, SQFS_METADATA_BYTES, &slot->len, err));
	slot->stored_bytes = SQFS_HEADER_BYTES + extent.stored_bytes;
	slot->filled = true;
	return KEEL_OK;
}

static int current_block(struct sqfs_volume *vol, const struct sqfs_stream *stream,
			 struct lru_slot **out, struct keel_error *err)
{
	if (stream->block_at >= stream->end_at)
		return SQFS_DAMAGED(err, "a reference leads past the end of the %s", stream->table);
	*out = lru_get(&vol->metadata, (struct lru_key){ stream->block_at, TAG_BLOCK },
		       SQFS_METADATA_BYTES);
	if (!*out)
		return FAIL_MEMORY(err);
	if (!(*out)->filled)
		TRY(unpack_block(vol, stream->table, *out, err));
	if (stream->offset > (*out)->len)
		return SQFS_DAMAGED(err, "a reference leads outside the %s's block at byte %ju",
				    stream->table, (uintmax_t)stream->block_at);
	return KEEL_OK;
}

int sqfs_stream_read(struct sqfs_volume *vol, struct sqfs_stream *stream, void *to, size_t bytes,
		     struct keel_error *err)
{
	for (size_t done = 0, step; done < bytes; done += step) {
		struct lru_slot *block;

		TRY(current_block(vol, stream, &block, err));
		step = MIN(bytes - done, block->len - stream->offset);
		if (to)
			mem_copy((uint8_t *)to + done, block->data + stream->offset, step);
		stream->offset += (uint32_t)step;
		if (stream->offset == block->len) {
			stream->block_at += block->stored_bytes;
			stream->offset = 0;
		}
	}
	return KEEL_OK;
}

int sqfs_stream_u32(struct sqfs_volume *vol, struct sqfs_stream *stream, uint32_t *out,
		    struct keel_error *err)
{
	uint8_t raw[4];

	TRY(sqfs_stream_read(vol, stream, raw, sizeof(raw), err));
	*out = load_le32(raw);
	return KEEL_OK;
}

/* `index_at` was checked to be inside the image, so nothing here overflows. */
static int locate_block(struct sqfs_volume *vol, const struct sqfs_array *array, uint64_t block,
			uint64_t *at, struct keel_error *err)
{
	size_t offset = block * ADDRESS_BYTES % SQFS_METADATA_BYTES;
	uint64_t page_at = array->index_at + block * ADDRESS_BYTES - offset;
	struct lru_slot *page;
	struct span raw;

	if (page_at + offset + ADDRESS_BYTES > vol->super.used_bytes)
		return SQFS_DAMAGED(err, "the index of the %s goes past the end of the image",
				    array->table);
	page = lru_get(&vol->metadata, (struct lru_key){ page_at, TAG_INDEX_PAGE },
		       SQFS_METADATA_BYTES);
	if (!page)
		return FAIL_MEMORY(err);
	if (!page->filled) {
		page->len = (size_t)MIN(SQFS_METADATA_BYTES, vol->super.used_bytes - page_at);
		TRY(sqfs_disk_view(vol, array->table, page_at, page->len, &raw, err));
		mem_copy(page->data, raw.ptr, raw.len);
		page->filled = true;
	}
	*at = load_le64(page->data + offset);
	return KEEL_OK;
}

int sqfs_array_read(struct sqfs_volume *vol, const struct sqfs_array *array, uint32_t index,
		    void *record, struct keel_error *err)
{
	uint64_t position = (uint64_t)index * array->record_bytes;
	struct sqfs_stream stream = { .table = array->table,
				      .end_at = vol->super.used_bytes,
				      .offset = position % SQFS_METADATA_BYTES };

	if (index >= array->count)
		return SQFS_DAMAGED(err, "an inode wants entry %u of the %s, which has %u", index,
				    array->table, array->count);
	TRY(locate_block(vol, array, position / SQFS_METADATA_BYTES, &stream.block_at, err));
	return sqfs_stream_read(vol, &stream, record, array->record_bytes, err);
}
