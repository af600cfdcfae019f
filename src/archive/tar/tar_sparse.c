/*
 * tar_sparse.c - has libarchive read a sparse member's map, and checks it against the data's size.
 *
 * The map is in the header block and blocks that follow it (type 'S'), in pax records (forms 0.0
 * and 0.1), or in lines of text before the data (1.0).
 */
#include "archive/tar/tar_sparse.h"

#include "archive/tar/framing.h"
#include "archive/tar/tar_block.h"
#include "linux/sys/runtime.h"

/* An extent takes about 100 bytes of memory while it is being read. */
enum { MAX_EXTENTS = 600000, MAX_MAP_BYTES = 16 << 20 };

static int fail_map(struct keel_error *err)
{
	return FAIL(err, KEEL_ECORRUPT, "a sparse file's map does not match its data");
}

static int fail_too_many(struct keel_error *err)
{
	return FAIL(err, KEEL_ELIMIT, "a sparse file has more than %d extents", MAX_EXTENTS);
}

/* The first line of form 1.0. */
static int check_extent_count(struct stream *stream, struct keel_error *err)
{
	struct span line;
	uint64_t count;

	TRY(stream_peek(stream, TAR_BLOCK_BYTES, &line, err));
	if (line.len < TAR_BLOCK_BYTES)
		return FAIL_TRUNCATED(err);
	line.len = TAR_BLOCK_BYTES;
	if (!take_decimal(&line, UINT64_MAX, &count) || !take_prefix(&line, "\n"))
		return fail_map(err);
	return count > MAX_EXTENTS ? fail_too_many(err) : KEEL_OK;
}

static int add_extent(struct sparse_map *map, struct extent extent, struct keel_error *err)
{
	if (!extent.bytes)
		return KEEL_OK;
	if (map->extents.count == MAX_EXTENTS)
		return fail_too_many(err);
	return VEC_PUSH(HOST_HEAP, &map->extents, extent) ? KEEL_OK : FAIL_MEMORY(err);
}

/* libarchive silently drops an extent that is out of order or range, which the total shows. */
static int copy_map(struct archive_entry *entry, uint64_t stored_bytes, struct sparse_map *map,
		    struct keel_error *err)
{
	la_int64_t offset, bytes;
	uint64_t total = 0;

	map->file_bytes = (uint64_t)archive_entry_size(entry);
	map->extents.count = 0;
	/* This frees a map that has no holes, and leaves the iterator pointing into it. */
	if (!archive_entry_sparse_reset(entry)) {
		if (stored_bytes && stored_bytes != map->file_bytes)
			return fail_map(err);
		return add_extent(map, (struct extent){ 0, stored_bytes }, err);
	}
	while (archive_entry_sparse_next(entry, &offset, &bytes) == ARCHIVE_OK) {
		TRY(add_extent(map, (struct extent){ (uint64_t)offset, (uint64_t)bytes }, err));
		total += (uint64_t)bytes;
	}
	return total == stored_bytes ? KEEL_OK : fail_map(err);
}

int sparse_decode(struct header *header, struct span block, struct span records,
		  const struct pax *pax, struct stream *stream, uint64_t *stored_bytes,
		  struct sparse_map *map, struct keel_error *err)
{
	CLEANUP(buf_free) struct buf headers = buf_on(HOST_HEAP);
	struct header_input input = { ARCHIVE_FORMAT_TAR, block, stream, MAX_MAP_BYTES };
	const uint64_t start = stream->consumed_bytes;

	if (pax->is_sparse) {
		pax_put_sparse_header(records, &headers);
		buf_put(&headers, block);
		if (headers.failed)
			return FAIL_MEMORY(err);
		input.start = buf_span(&headers);
	}
	if (pax->has_map_in_data)
		TRY(check_extent_count(stream, err));
	TRY(header_decode(header, &input, err));
	if (pax->has_map_in_data) {
		if (stream->consumed_bytes - start > *stored_bytes)
			return fail_map(err);
		*stored_bytes -= stream->consumed_bytes - start;
	}
	return copy_map(header->entry, *stored_bytes, map, err);
}
