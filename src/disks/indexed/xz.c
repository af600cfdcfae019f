/*
 * xz.c - reads the indexes of an xz file and decodes single blocks, with liblzma.
 *
 * A file is a row of streams, each followed by any number of zeros in fours. A stream is a header,
 * blocks, an index of their sizes, and a footer that gives the size of the index. So the streams
 * are found from the last to the first. lzma_file_info_decoder() does that too, but takes time that
 * grows with the square of their number.
 */
#include <lzma.h>

#include "block/byte_io.h"
#include "disks/indexed/format.h"

#define XZ_MAGIC "\3757zXZ" /* with its NUL */

enum {
	MAX_STREAMS = 1 << 16,
	MAX_PADDING_BYTES = 16 << 20, /* in all */
	MAX_INDEX_BYTES = 16 << 20,
	MAX_INDEX_MEMORY_BYTES = 32 << 20,
	PADDING_UNIT_BYTES = 4,
};

/* liblzma promises that `count` is 1. */
static void *alloc_for_lzma(void *heap, size_t count, size_t bytes)
{
	return heap_alloc(heap, count * bytes);
}

static void free_for_lzma(void *heap, void *ptr)
{
	heap_free(heap, ptr);
}

static lzma_allocator allocator_on(const struct heap *heap)
{
	return (lzma_allocator){ alloc_for_lzma, free_for_lzma, (void *)heap };
}

static int check(lzma_ret status, const char *cause, struct keel_error *err)
{
	switch (status) {
	case LZMA_OK:
	case LZMA_STREAM_END:
		return KEEL_OK;
	case LZMA_MEM_ERROR:
		return FAIL_MEMORY(err);
	case LZMA_MEMLIMIT_ERROR:
		return FAIL_PLAIN(err, KEEL_ELIMIT);
	case LZMA_OPTIONS_ERROR:
		return FAIL(err, KEEL_EFORMAT, "the xz data has an unknown filter or option");
	default:
		return FAIL(err, KEEL_ECORRUPT, "damaged xz data: %s", cause);
	}
}

static int check_index(lzma_ret status, struct keel_error *err)
{
	return check(status, "invalid index", err);
}

/* Goes through a file from its end. */
struct index_reader {
	const struct heap *heap;
	lzma_allocator allocator;
	struct block_device *file;
	struct block_index *index; /* in reverse order, until all blocks have been added */
	uint64_t end; /* of what is yet to be read */
	uint64_t padding_bytes;
};

static int skip_padding(struct index_reader *reader, struct keel_error *err)
{
	uint8_t tail[1024];
	size_t bytes, kept = 0;

	while (!kept && reader->end) {
		kept = bytes = (size_t)MIN(sizeof(tail), reader->end);
		TRY(block_read_bytes(reader->file, reader->end - bytes, tail, bytes, err));
		while (kept >= PADDING_UNIT_BYTES &&
		       span_is_zeros(span_of(tail + kept - PADDING_UNIT_BYTES, PADDING_UNIT_BYTES)))
			kept -= PADDING_UNIT_BYTES;
		reader->end -= bytes - kept;
		reader->padding_bytes += bytes - kept;
		if (reader->padding_bytes > MAX_PADDING_BYTES)
			return FAIL_PLAIN(err, KEEL_ELIMIT);
	}
	return KEEL_OK;
}

/* Move the end back by `bytes`. */
static int step_back(struct index_reader *reader, uint64_t bytes, struct keel_error *err)
{
	if (bytes > reader->end)
		return check_index(LZMA_DATA_ERROR, err);
	reader->end -= bytes;
	return KEEL_OK;
}

static int read_back(struct index_reader *reader, uint8_t *out, size_t bytes,
		     struct keel_error *err)
{
	TRY(step_back(reader, bytes, err));
	return block_read_bytes(reader->file, reader->end, out, bytes, err);
}

static int read_footer(struct index_reader *reader, lzma_stream_flags *out, struct keel_error *err)
{
	uint8_t footer[LZMA_STREAM_HEADER_SIZE];
	lzma_ret status;

	TRY(read_back(reader, footer, sizeof(footer), err));
	status = lzma_stream_footer_decode(out, footer);
	if (status == LZMA_FORMAT_ERROR)
		return FAIL_REASON(err, KEEL_ECORRUPT, KEEL_REASON_SCAN,
				   "truncated xz data, or other bytes follow it");
	TRY(check_index(status, err));
	if (!lzma_check_is_supported(out->check))
		return FAIL_PLAIN(err, KEEL_EFORMAT);
	return out->backward_size > MAX_INDEX_BYTES ? FAIL_PLAIN(err, KEEL_ELIMIT) : KEEL_OK;
}

/* `*out` may be set even on failure. */
static int read_records(struct index_reader *reader, size_t bytes, lzma_index **out,
			struct keel_error *err)
{
	uint8_t *stored = heap_alloc(reader->heap, bytes);
	uint64_t memory_bytes = MAX_INDEX_MEMORY_BYTES;
	size_t used = 0;
	int rc = stored ? read_back(reader, stored, bytes, err) : FAIL_MEMORY(err);

	if (rc == KEEL_OK)
		rc = check_index(lzma_index_buffer_decode(out, &memory_bytes, &reader->allocator,
							  stored, &used, bytes),
				 err);
	heap_free(reader->heap, stored);
	return rc == KEEL_OK && used != bytes ? check_index(LZMA_DATA_ERROR, err) : rc;
}

static void reverse_from(struct block_index *index, size_t first)
{
	for (size_t end = index->blocks.count; first + 1 < end; first++, end--) {
		struct indexed_block block = index->blocks.at[first];

		index->blocks.at[first] = index->blocks.at[end - 1];
		index->blocks.at[end - 1] = block;
	}
}

/* Go back to the start of the stream, and add its blocks. */
static int add_blocks(struct index_reader *reader, const lzma_index *records,
		      const lzma_stream_flags *footer, struct keel_error *err)
{
	const size_t first = reader->index->blocks.count;
	uint8_t stored[LZMA_STREAM_HEADER_SIZE];
	lzma_stream_flags header;
	lzma_index_iter iter;

	TRY(step_back(reader, lzma_index_total_size(records), err));
	TRY(read_back(reader, stored, sizeof(stored), err));
	TRY(check_index(lzma_stream_header_decode(&header, stored), err));
	TRY(check_index(lzma_stream_flags_compare(&header, footer), err));
	lzma_index_iter_init(&iter, records);
	while (!lzma_index_iter_next(&iter, LZMA_INDEX_ITER_NONEMPTY_BLOCK)) {
		const struct indexed_block block = {
			.stored_at = reader->end + iter.block.compressed_stream_offset,
			.stored_bytes = iter.block.total_size,
			.bytes = (uint32_t)iter.block.uncompressed_size,
			.check = footer->check,
		};

		if (iter.block.uncompressed_size > INDEXED_MAX_BLOCK_BYTES)
			return FAIL_PLAIN(err, KEEL_ELIMIT);
		TRY(block_index_add(reader->index, reader->heap, block, err));
	}
	reverse_from(reader->index, first);
	return KEEL_OK;
}

static int read_stream(struct index_reader *reader, struct keel_error *err)
{
	lzma_index *records = NULL;
	lzma_stream_flags footer;
	int rc;

	TRY(skip_padding(reader, err));
	TRY(read_footer(reader, &footer, err));
	rc = read_records(reader, (size_t)footer.backward_size, &records, err);
	if (rc == KEEL_OK)
		rc = add_blocks(reader, records, &footer, err);
	lzma_index_end(records, &reader->allocator);
	return rc;
}

static int read_index(const struct heap *heap, struct block_device *file, struct block_index *index,
		      struct keel_error *err)
{
	struct index_reader reader = { heap, allocator_on(heap), file, index,
				       .end = file->size_bytes };
	uint8_t magic[sizeof(XZ_MAGIC)];

	TRY(block_read_bytes(file, 0, magic, sizeof(magic), err));
	if (mem_compare(magic, XZ_MAGIC, sizeof(magic)) != 0)
		return FAIL_PLAIN(err, KEEL_EFORMAT);
	for (unsigned count = 0; reader.end; count++) {
		if (count == MAX_STREAMS)
			return FAIL_PLAIN(err, KEEL_ELIMIT);
		TRY(read_stream(&reader, err));
	}
	reverse_from(index, 0);
	return KEEL_OK;
}

struct xz_decoder {
	lzma_allocator allocator;
	lzma_stream stream;
	lzma_block header; /* liblzma uses it until the block ends */
	lzma_filter filters[LZMA_FILTERS_MAX + 1];
};

/* No match reaches back beyond the start of its block, whatever dictionary the header asks for. */
static void limit_dictionary(lzma_filter *filter, uint32_t block_bytes)
{
	for (; filter->id != LZMA_VLI_UNKNOWN; filter++) {
		lzma_options_lzma *options = filter->options;

		if (filter->id == LZMA_FILTER_LZMA2)
			options->dict_size =
				MIN(options->dict_size, MAX(block_bytes, LZMA_DICT_SIZE_MIN));
	}
}

/* Starting a decoder on a used stream keeps its memory. */
static int begin(void *decoder, const struct heap *heap, const struct block_index *index,
		 const struct indexed_block *block, struct span *in, struct keel_error *err)
{
	static const char cause[] = "invalid header of a block";
	struct xz_decoder *self = decoder;
	struct span stored;
	lzma_ret status;

	if (!in->len || !in->ptr[0] ||
	    !span_take(in, lzma_block_header_size_decode(in->ptr[0]), &stored))
		return check(LZMA_DATA_ERROR, cause, err);
	self->allocator = allocator_on(heap);
	self->stream.allocator = &self->allocator;
	self->header = (lzma_block){ .header_size = (uint32_t)stored.len,
				     .check = (lzma_check)block->check,
				     .filters = self->filters };
	TRY(check(lzma_block_header_decode(&self->header, &self->allocator, stored.ptr), cause,
		  err));
	limit_dictionary(self->filters, block->bytes);
	status = lzma_block_decoder(&self->stream, &self->header);
	for (lzma_filter *filter = self->filters; filter->id != LZMA_VLI_UNKNOWN; filter++)
		heap_free(heap, filter->options);
	return check(status, cause, err);
}

static int decode(void *decoder, struct decoding *step, struct keel_error *err)
{
	lzma_stream *stream = &((struct xz_decoder *)decoder)->stream;
	lzma_ret status;

	stream->next_in = step->in.ptr;
	stream->avail_in = step->in.len;
	stream->next_out = step->out + step->out_bytes;
	stream->avail_out = step->out_room - step->out_bytes;
	status = lzma_code(stream, LZMA_RUN);
	step->in = span_after(step->in, step->in.len - stream->avail_in);
	step->out_bytes = step->out_room - stream->avail_out;
	step->has_ended = status == LZMA_STREAM_END;
	return check(status, "invalid block or wrong checksum", err);
}

static void release(void *decoder)
{
	lzma_end(&((struct xz_decoder *)decoder)->stream);
}

const struct indexed_format indexed_xz = {
	.name = "xz",
	.read_index = read_index,
	.decoder_bytes = sizeof(struct xz_decoder),
	.begin = begin,
	.decode = decode,
	.release = release,
};
