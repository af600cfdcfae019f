/*
 * tar.c - walks a tar from header to header: gathers those that extend the next member, hands on
 * each member, and tells the end marker from a cut.
 */
#include "archive/tar/tar.h"

#include <inttypes.h>

#include "archive/tar/framing.h"
#include "archive/tar/readers.h"
#include "archive/tar/tar_member.h"
#include "linux/sys/runtime.h"

enum { MAX_EXTENSION_BYTES = 1 << 20 };

struct tar {
	struct stream *stream;
	uint64_t start; /* the stream's `consumed_bytes` at the archive's first byte */
	struct member_sink *sink;

	struct buf long_name, long_link, records, global_records;
	struct pax global;
	struct tar_headers headers;
	struct tar_member current;
};

static void tar_free(struct tar *tar)
{
	buf_free(&tar->long_name);
	buf_free(&tar->long_link);
	buf_free(&tar->records);
	buf_free(&tar->global_records);
	tar_member_free(&tar->current);
}

static uint64_t offset_of(const struct tar *tar)
{
	return tar->stream->consumed_bytes - tar->start;
}

/* Read the data of the extension header that was just read, into `storage` unless that is NULL. */
static int read_extension(struct tar *tar, struct buf *storage, struct span *out,
			  struct keel_error *err)
{
	uint64_t bytes, padding;

	TRY(tar_block_size(tar->headers.block, &bytes, err));
	if (storage && bytes > MAX_EXTENSION_BYTES)
		return FAIL(err, KEEL_ELIMIT, "an extended header passes the limit of %d MiB",
			    MAX_EXTENSION_BYTES >> 20);
	padding = padding_after(bytes, TAR_BLOCK_BYTES);
	TRY(count_header_bytes(tar->sink, TAR_BLOCK_BYTES + bytes + padding, err));
	if (!storage)
		return skip_exactly(tar->stream, bytes + padding, err);
	buf_reset(storage);
	TRY(read_exactly(tar->stream, (size_t)bytes, storage, err));
	*out = bytes ? buf_span(storage) : span_str("");
	return skip_exactly(tar->stream, padding, err);
}

static int read_long_name(struct tar *tar, struct buf *storage, struct span *out,
			  struct keel_error *err)
{
	TRY(read_extension(tar, storage, out, err));
	*out = before_nul(*out);
	return KEEL_OK;
}

/* Take in the block that was just read, unless it is a member's. Of two alike, the later wins. */
static int take_extension(struct tar *tar, bool *is_member, struct keel_error *err)
{
	struct tar_headers *headers = &tar->headers;
	struct span records;

	switch (headers->block[TAR_TYPE_AT]) {
	case TAR_GNU_LONG_NAME:
		return read_long_name(tar, &tar->long_name, &headers->long_name, err);
	case TAR_GNU_LONG_LINK:
		return read_long_name(tar, &tar->long_link, &headers->long_link, err);
	case TAR_PAX:
	case TAR_SOLARIS_PAX:
		return read_extension(tar, &tar->records, &headers->records, err);
	case TAR_PAX_GLOBAL:
		TRY(read_extension(tar, &tar->global_records, &records, err));
		return pax_parse_global(records, &tar->global, err);
	case TAR_GNU_VOLUME_LABEL:
	case TAR_SOLARIS_ACL:
		/* To GNU tar these are members, which use up the headers before them. */
		headers->long_name = headers->long_link = headers->records = (struct span){ 0 };
		return read_extension(tar, NULL, NULL, err);
	case TAR_GNU_CONTINUATION:
		return FAIL_CONTINUATION(err);
	default:
		*is_member = true;
		return KEEL_OK;
	}
}

/* Read the next header block. There is none at a block of zeros, or at the stream's end. */
static int read_block(struct tar *tar, bool *is_found, struct keel_error *err)
{
	struct span block;

	TRY(stream_peek(tar->stream, TAR_BLOCK_BYTES, &block, err));
	block.len = MIN(block.len, TAR_BLOCK_BYTES);
	*is_found = span_leading_zeros(block) < block.len;
	if (!*is_found)
		return KEEL_OK;
	if (block.len < TAR_BLOCK_BYTES)
		return FAIL_TRUNCATED(err);
	if (!tar_block_is_header(block.ptr))
		return FAIL(err, KEEL_ECORRUPT, "damaged header: the checksum is wrong");
	mem_copy(tar->headers.block, block.ptr, TAR_BLOCK_BYTES);
	tar_block_normalize(tar->headers.block);
	stream_consume(tar->stream, TAR_BLOCK_BYTES);
	return KEEL_OK;
}

/* Make `current` the next member, if there is one. */
static int read_headers(struct tar *tar, bool *is_found, struct keel_error *err)
{
	struct tar_headers *headers = &tar->headers;
	uint64_t map_at;

	headers->long_name = headers->long_link = headers->records = (struct span){ 0 };
	for (bool is_member = false; !is_member;) {
		TRY(read_block(tar, is_found, err));
		if (*is_found)
			TRY(take_extension(tar, &is_member, err));
		else if (headers->long_name.ptr || headers->long_link.ptr || headers->records.ptr)
			return FAIL(err, KEEL_ECORRUPT,
				    "truncated archive: no entry follows an extended header");
		else
			return KEEL_OK;
	}
	headers->pax = tar->global;
	TRY(pax_parse(headers->records, &headers->pax, err));
	map_at = offset_of(tar);
	TRY(tar_member_decode(&tar->current, headers, tar->stream, err));
	tar->current.member.is_ambiguous |= tar->global.path.ptr || tar->global.link_path.ptr;
	return count_header_bytes(tar->sink, offset_of(tar) - map_at, err);
}

static int hand_on(struct tar *tar, struct keel_error *err)
{
	struct member_sink *sink = tar->sink;
	const struct member *member = &tar->current.member;
	const uint64_t stored_bytes = tar->current.stored_bytes;
	const uint64_t listing_bytes = member->kind == KEEL_DIRECTORY ? stored_bytes : 0;
	struct stream_data data = stream_data_of(tar->stream, stored_bytes - listing_bytes);
	const uint64_t ignored_bytes = listing_bytes + padding_after(stored_bytes, TAR_BLOCK_BYTES);

	sink->member_count++;
	TRY(count_header_bytes(sink, listing_bytes, err));
	TRY(sink->add(sink, member, &data.data, err));
	return member_error(member->path, stream_data_finish(&data, ignored_bytes, err), err);
}

/*
 * Old versions of Ant and Maven end a tar with one block of zeros, and fill the record with what
 * was left in their buffer. If the stream goes on, or has a real end marker, the block is a header
 * that was wiped, so unlike GNU tar we do not stop there.
 */
static int check_lone_block(struct tar *tar, uint64_t offset, struct keel_error *err)
{
	const size_t padding = (size_t)padding_after(offset_of(tar), TAR_RECORD_BYTES);
	struct span rest, tail;

	TRY(stream_peek(tar->stream, padding + 1, &rest, err));
	tail.len = MIN(rest.len, TAR_END_MARKER_BYTES);
	tail.ptr = rest.ptr + rest.len - tail.len;
	if (rest.len <= padding && span_leading_zeros(tail) < TAR_END_MARKER_BYTES)
		return KEEL_OK;
	return FAIL(err, KEEL_ECORRUPT,
		    "at byte %" PRIu64 " of the tar: damaged header: it is all zeros", offset);
}

/* The marker is two blocks of zeros. A stream that ends within a block of the padding was cut. */
static int read_end(struct tar *tar, bool *has_marker, struct keel_error *err)
{
	const uint64_t offset = offset_of(tar);
	const uint64_t padding = padding_after(offset + TAR_END_MARKER_BYTES, TAR_RECORD_BYTES);
	struct span rest;
	uint64_t zeros;

	TRY(skip_zeros(tar->stream, TAR_END_MARKER_BYTES + padding, &zeros, err));
	TRY(stream_peek(tar->stream, 1, &rest, err));
	if (rest.len && zeros < TAR_END_MARKER_BYTES)
		TRY(check_lone_block(tar, offset, err));
	*has_marker = zeros >= TAR_END_MARKER_BYTES && (rest.len || zeros % TAR_BLOCK_BYTES == 0);
	return skip_trailing(tar->stream, tar->sink, err);
}

int tar_read_members(struct stream *stream, struct member_sink *sink, bool *has_marker,
		     struct keel_error *err)
{
	CLEANUP(tar_free)
	struct tar tar = {
		.stream = stream,
		.start = stream->consumed_bytes,
		.sink = sink,
		.long_name = buf_on(HOST_HEAP),
		.long_link = buf_on(HOST_HEAP),
		.records = buf_on(HOST_HEAP),
		.global_records = buf_on(HOST_HEAP),
		.current = tar_member_new(),
	};

	tar.current.account_ids = sink->account_ids;
	for (;;) {
		const uint64_t offset = offset_of(&tar);
		bool is_found;
		int rc = read_headers(&tar, &is_found, err);

		if (rc < 0) {
			error_prefix(err, "at byte %" PRIu64 " of the tar", offset);
			return rc;
		}
		if (!is_found)
			return read_end(&tar, has_marker, err);
		TRY(hand_on(&tar, err));
	}
}

int tar_fail_unmarked(struct keel_error *err)
{
	return FAIL_REASON(err, KEEL_ECORRUPT, KEEL_REASON_NO_END_MARKER,
			   "truncated archive: the tar's end marker is missing or incomplete");
}

int tar_read(struct stream *stream, bool is_whole, struct member_sink *sink, struct keel_error *err)
{
	bool has_marker;

	TRY(tar_read_members(stream, sink, &has_marker, err));
	return has_marker || is_whole ? KEEL_OK : tar_fail_unmarked(err);
}
