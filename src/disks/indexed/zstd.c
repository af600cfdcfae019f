/*
 * zstd.c - reads the seek table of zstd's seekable format and decodes single frames, with libzstd.
 *
 * The table is a skippable frame at the end of the file. Each entry has a frame's compressed and
 * decompressed sizes, and perhaps its checksum. A file whose table is in any doubt is left to be
 * read as a stream, which needs none.
 */
#define ZSTD_STATIC_LINKING_ONLY /* for a decoder in our own memory */

#include <zstd.h>
#include <zstd_errors.h>

#include "base/bytes.h"
#include "block/byte_io.h"
#include "disks/indexed/format.h"

#define TABLE_FRAME_MAGIC 0x184d2a5eU
#define TABLE_FOOTER_MAGIC 0x8f92eab1U

enum {
	TABLE_HEADER_BYTES = 8,
	TABLE_FOOTER_BYTES = 9,
	TABLE_HAS_CHECKSUMS = 0x80, /* bits of the footer's descriptor */
	TABLE_RESERVED = 0x7c,
	ENTRY_SIZES_BYTES = 8,
	CHECKSUM_BYTES = 4,

	FRAME_DESCRIPTOR_AT = 4,
	FRAME_HAS_CHECKSUM = 0x04, /* a bit of that descriptor */
	MAX_WINDOW_LOG = 29,
};

#define FAIL_NO_TABLE(err) FAIL_PLAIN(err, KEEL_EFORMAT)

struct seek_table {
	uint64_t at; /* in the file, where the frames end */
	size_t count, entry_bytes;
	const uint8_t *entries;
};

static int find_table(struct block_device *file, struct seek_table *out, struct keel_error *err)
{
	uint8_t header[TABLE_HEADER_BYTES], footer[TABLE_FOOTER_BYTES];
	uint64_t frame_bytes;

	if (file->size_bytes < sizeof(header) + sizeof(footer))
		return FAIL_NO_TABLE(err);
	TRY(block_read_bytes(file, file->size_bytes - sizeof(footer), footer, sizeof(footer), err));
	if (load_le32(footer + 5) != TABLE_FOOTER_MAGIC || footer[4] & TABLE_RESERVED)
		return FAIL_NO_TABLE(err);
	out->count = load_le32(footer);
	out->entry_bytes = ENTRY_SIZES_BYTES;
	if (footer[4] & TABLE_HAS_CHECKSUMS)
		out->entry_bytes += CHECKSUM_BYTES;
	frame_bytes = (uint64_t)out->count * out->entry_bytes + sizeof(footer);
	if (out->count > INDEXED_MAX_BLOCKS || frame_bytes > file->size_bytes - sizeof(header))
		return FAIL_NO_TABLE(err);
	out->at = file->size_bytes - frame_bytes - sizeof(header);
	TRY(block_read_bytes(file, out->at, header, sizeof(header), err));
	if (load_le32(header) != TABLE_FRAME_MAGIC || load_le32(header + 4) != frame_bytes)
		return FAIL_NO_TABLE(err);
	return KEEL_OK;
}

static uint32_t decompressed_bytes(const struct seek_table *table, size_t number)
{
	return load_le32(table->entries + number * table->entry_bytes + 4);
}

/*
 * The table has no checksum, and one wrong size in it would shift all the later frames on the disk
 * although each of them is whole. So a size counts only if a neighbour has the same, or if the
 * frame's own header states it. The last frame shifts no other, and is checked when it is decoded.
 */
static int confirm_size(struct block_device *file, const struct seek_table *table, size_t number,
			const struct indexed_block *frame, struct keel_error *err)
{
	uint8_t header[ZSTD_FRAMEHEADERSIZE_MAX];

	if (frame->bytes &&
	    (number + 1 == table->count || decompressed_bytes(table, number + 1) == frame->bytes ||
	     (number && decompressed_bytes(table, number - 1) == frame->bytes)))
		return KEEL_OK;
	TRY(block_read_bytes(file, frame->stored_at, header, sizeof(header), err));
	if (ZSTD_getFrameContentSize(header, sizeof(header)) != frame->bytes)
		return FAIL_NO_TABLE(err);
	return KEEL_OK;
}

static int add_frames(const struct heap *heap, struct block_device *file,
		      const struct seek_table *table, struct block_index *index,
		      struct keel_error *err)
{
	struct cursor entries = { .rest = span_of(table->entries,
						  table->count * table->entry_bytes) };
	uint64_t at = 0;

	index->has_checksums = table->entry_bytes > ENTRY_SIZES_BYTES;
	for (size_t i = 0; i < table->count; i++) {
		struct indexed_block frame = { .stored_at = at };

		frame.stored_bytes = cursor_u32(&entries);
		frame.bytes = cursor_u32(&entries);
		frame.check = index->has_checksums ? cursor_u32(&entries) : 0;
		at += frame.stored_bytes;
		if (at > table->at || frame.bytes > INDEXED_MAX_BLOCK_BYTES)
			return FAIL_NO_TABLE(err);
		TRY(confirm_size(file, table, i, &frame, err));
		if (frame.bytes)
			TRY(block_index_add(index, heap, frame, err));
	}
	return at == table->at ? KEEL_OK : FAIL_NO_TABLE(err);
}

static int read_index(const struct heap *heap, struct block_device *file, struct block_index *index,
		      struct keel_error *err)
{
	struct seek_table table;
	uint8_t *entries;
	int rc;

	TRY(find_table(file, &table, err));
	table.entries = entries = heap_alloc(heap, table.count * table.entry_bytes);
	if (!entries)
		return FAIL_MEMORY(err);
	rc = block_read_bytes(file, table.at + TABLE_HEADER_BYTES, entries,
			      table.count * table.entry_bytes, err);
	if (rc == KEEL_OK)
		rc = add_frames(heap, file, &table, index, err);
	heap_free(heap, entries);
	return rc;
}

/*
 * The table's checksum is the same one that a frame may end with. If the frame has none, libzstd is
 * told that it has, and is given the table's after it.
 */
struct zstd_decoder {
	ZSTD_DCtx *context;
	uint8_t start[FRAME_DESCRIPTOR_AT + 1], checksum[CHECKSUM_BYTES];
	struct span before, after; /* what libzstd has yet to take of those two */
};

static int check(size_t status, struct keel_error *err)
{
	switch (ZSTD_getErrorCode(status)) {
	case ZSTD_error_no_error:
		return KEEL_OK;
	case ZSTD_error_memory_allocation:
		return FAIL_MEMORY(err);
	case ZSTD_error_frameParameter_windowTooLarge:
		return FAIL(err, KEEL_ELIMIT,
			    "the zstd data needs a window above the limit of %d MiB",
			    1 << (MAX_WINDOW_LOG - 20));
	case ZSTD_error_dictionary_wrong:
		return FAIL(err, KEEL_EFORMAT, "the zstd data needs a separate dictionary");
	case ZSTD_error_checksum_wrong:
		return FAIL(err, KEEL_ECORRUPT, "damaged zstd data: wrong checksum");
	default:
		return FAIL(err, KEEL_ECORRUPT, "damaged zstd data: invalid frame");
	}
}

static void *alloc_for_zstd(void *heap, size_t bytes)
{
	return heap_alloc(heap, bytes);
}

static void free_for_zstd(void *heap, void *ptr)
{
	heap_free(heap, ptr);
}

static int reset_context(struct zstd_decoder *self, const struct heap *heap, struct keel_error *err)
{
	const ZSTD_customMem memory = { alloc_for_zstd, free_for_zstd, (void *)heap };

	if (!self->context)
		self->context = ZSTD_createDCtx_advanced(memory);
	if (!self->context)
		return FAIL_MEMORY(err);
	TRY(check(ZSTD_DCtx_reset(self->context, ZSTD_reset_session_only), err));
	return check(ZSTD_DCtx_setParameter(self->context, ZSTD_d_windowLogMax, MAX_WINDOW_LOG),
		     err);
}

static int begin(void *decoder, const struct heap *heap, const struct block_index *index,
		 const struct indexed_block *frame, struct span *in, struct keel_error *err)
{
	struct zstd_decoder *self = decoder;
	struct span start;

	if (!span_take(in, sizeof(self->start), &start) || load_le32(start.ptr) != ZSTD_MAGICNUMBER)
		return FAIL(err, KEEL_ECORRUPT, "damaged zstd data: invalid frame");
	mem_copy(self->start, start.ptr, start.len);
	self->before = span_of(self->start, sizeof(self->start));
	self->after = (struct span){ 0 };
	if (index->has_checksums && !(self->start[FRAME_DESCRIPTOR_AT] & FRAME_HAS_CHECKSUM)) {
		self->start[FRAME_DESCRIPTOR_AT] |= FRAME_HAS_CHECKSUM;
		store_le32(self->checksum, frame->check);
		self->after = span_of(self->checksum, sizeof(self->checksum));
	}
	return reset_context(self, heap, err);
}

static int feed(struct zstd_decoder *self, struct span *in, struct decoding *step,
		struct keel_error *err)
{
	ZSTD_outBuffer to = { step->out, step->out_room, step->out_bytes };
	ZSTD_inBuffer from = { in->ptr ? in->ptr : self->start, in->len, 0 };
	size_t status = ZSTD_decompressStream(self->context, &to, &from);

	*in = span_after(*in, from.pos);
	step->out_bytes = to.pos;
	step->has_ended = status == 0;
	return check(status, err);
}

static int decode(void *decoder, struct decoding *step, struct keel_error *err)
{
	struct zstd_decoder *self = decoder;

	if (self->before.len)
		TRY(feed(self, &self->before, step, err));
	TRY(feed(self, &step->in, step, err));
	if (self->after.len && step->is_last_input && !step->in.len && !step->has_ended)
		TRY(feed(self, &self->after, step, err));
	return KEEL_OK;
}

static void release(void *decoder)
{
	ZSTD_freeDCtx(((struct zstd_decoder *)decoder)->context);
}

const struct indexed_format indexed_zstd = {
	.name = "zstd",
	.read_index = read_index,
	.decoder_bytes = sizeof(struct zstd_decoder),
	.begin = begin,
	.decode = decode,
	.release = release,
};
