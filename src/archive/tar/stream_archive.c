/*
 * stream_archive.c - recognizes a stream's compression and format, and reads it as one tar or as a
 * chain of cpio archives.
 *
 * A chain is an initramfs: archives and compressed runs of archives, with zeros between them.
 */
#include "archive/stream/decompress.h"
#include "archive/tar/framing.h"
#include "archive/tar/header.h"
#include "archive/tar/readers.h"
#include "archive/tar/tar_block.h"

enum { MAX_CHAIN_PARTS = 4096 };

struct chain {
	struct stream_archive *archive;
	struct member_sink *sink;
	unsigned part_count;
	uint64_t padding_bytes;
};

/* Only an empty tar takes more than one block to recognize, so a slow pipe is not waited for. */
static int peek_head(struct stream *stream, struct span *out, struct keel_error *err)
{
	TRY(stream_peek(stream, TAR_BLOCK_BYTES, out, err));
	if (span_leading_zeros(*out) >= TAR_BLOCK_BYTES)
		TRY(stream_peek(stream, TAR_HEAD_BYTES, out, err));
	return KEEL_OK;
}

/* A tar starts with a name, which could look like any magic, so its checksum is tried first. */
static enum stream_format format_of(struct span head, enum stream_format pinned)
{
	if (pinned != STREAM_CPIO && tar_probe(head))
		return STREAM_TAR;
	return pinned != STREAM_TAR && cpio_probe(head) ? STREAM_CPIO : STREAM_UNKNOWN;
}

static int fail_format(const struct stream_archive *archive, struct keel_error *err)
{
	static const char *const names[] = {
		[STREAM_UNKNOWN] = "tar or cpio",
		[STREAM_TAR] = "tar",
		[STREAM_CPIO] = "cpio",
	};

	if (archive->compression)
		return FAIL(err, KEEL_EFORMAT, "the %s data holds no %s archive",
			    archive->compression, names[archive->format]);
	return FAIL(err, KEEL_EFORMAT, "not a %s archive", names[archive->format]);
}

static int decompress(struct stream_archive *archive, const struct codec *codec,
		      struct stream *input, struct stream **out, struct keel_error *err)
{
	if (!archive->compression)
		archive->compression = codec_name(codec);
	return stream_decompress(codec, input, out, err);
}

/* Pass over zeros, and peek at the part that follows them. `*head` is empty at the end. */
static int next_part(struct chain *chain, struct stream *stream, struct span *head,
		     struct keel_error *err)
{
	uint64_t zeros;

	TRY(skip_zeros(stream, MAX_TRAILING_BYTES + 1 - chain->padding_bytes, &zeros, err));
	chain->padding_bytes += zeros;
	if (chain->padding_bytes > MAX_TRAILING_BYTES)
		return FAIL(err, KEEL_ELIMIT, "more than %d MiB of zeros follow cpio archives",
			    MAX_TRAILING_MIB);
	TRY(stream_peek(stream, TAR_BLOCK_BYTES, head, err));
	if (head->len && ++chain->part_count > MAX_CHAIN_PARTS)
		return FAIL(err, KEEL_ELIMIT, "a chain of cpio archives has more than %d parts",
			    MAX_CHAIN_PARTS);
	return KEEL_OK;
}

/* Read uncompressed archives up to the stream's end, or to something else, which `*head` shows. */
static int read_plain_parts(struct chain *chain, struct stream *stream, struct span *head,
			    struct keel_error *err)
{
	for (;;) {
		TRY(next_part(chain, stream, head, err));
		if (!cpio_probe(*head))
			return KEEL_OK;
		TRY(cpio_read(stream, chain->sink, err));
	}
}

/* It may be a part that was cut, or has a compression that we lack, so it cannot be ignored. */
static int fail_unknown_part(struct keel_error *err)
{
	return FAIL(
		err, KEEL_ECORRUPT,
		"a cpio archive is followed by data that is damaged, truncated or in an unknown "
		"format");
}

static int read_decompressed_parts(struct chain *chain, struct stream *stream,
				   struct keel_error *err)
{
	struct span head;

	TRY(read_plain_parts(chain, stream, &head, err));
	return head.len ? fail_unknown_part(err) : KEEL_OK;
}

static int read_chain(struct chain *chain, struct stream *input, struct keel_error *err)
{
	for (;;) {
		CLEANUP(stream_drop) struct stream *part = NULL;
		const struct codec *codec;
		struct span head;

		TRY(read_plain_parts(chain, input, &head, err));
		if (!head.len)
			return KEEL_OK;
		codec = codec_detect(head);
		if (!codec)
			return fail_unknown_part(err);
		TRY(decompress(chain->archive, codec, input, &part, err));
		TRY(read_decompressed_parts(chain, part, err));
	}
}

/*
 * What follows the last compressed member is ignored, as by gzip. But anything other than zeros may
 * be a damaged member, and then only the end marker shows that the tar is whole.
 */
static int read_compressed_tar(const struct stream_archive *archive, const struct codec *codec,
			       struct stream *input, struct stream *tar, struct member_sink *sink,
			       struct keel_error *err)
{
	struct span rest;
	uint64_t zeros;
	bool has_marker;

	TRY(tar_read_members(tar, sink, &has_marker, err));
	if (!has_marker && !archive->is_whole) {
		TRY(skip_zeros(input, MAX_TRAILING_BYTES, &zeros, err));
		TRY(stream_peek(input, 1, &rest, err));
		if (rest.len || !codec_marks_end(codec))
			return tar_fail_unmarked(err);
	}
	return skip_trailing(input, sink, err);
}

static int read_compressed(struct chain *chain, const struct codec *codec, struct stream *input,
			   struct keel_error *err)
{
	CLEANUP(stream_drop) struct stream *first = NULL;
	struct stream_archive *archive = chain->archive;
	enum stream_format format;
	struct span head;

	TRY(decompress(archive, codec, input, &first, err));
	TRY(peek_head(first, &head, err));
	format = format_of(head, archive->format);
	if (format == STREAM_UNKNOWN && archive->format == STREAM_UNKNOWN) {
		archive->other = first;
		first = NULL;
	}
	if (format == STREAM_UNKNOWN)
		return fail_format(archive, err);
	archive->format = format;
	if (format == STREAM_TAR)
		return read_compressed_tar(archive, codec, input, first, chain->sink, err);
	TRY(read_decompressed_parts(chain, first, err));
	stream_drop(&first);
	return read_chain(chain, input, err);
}

int stream_archive_read(struct stream_archive *archive, struct stream *input,
			struct member_sink *sink, struct keel_error *err)
{
	struct chain chain = { .archive = archive, .sink = sink };
	const struct codec *codec;
	enum stream_format format;
	struct span head;

	archive->compression = NULL;
	archive->other = NULL;
	TRY(peek_head(input, &head, err));
	format = format_of(head, archive->format);
	if (format == STREAM_UNKNOWN) {
		codec = codec_detect(head);
		return codec ? read_compressed(&chain, codec, input, err)
			     : fail_format(archive, err);
	}
	archive->format = format;
	if (format == STREAM_TAR)
		return tar_read(input, archive->is_whole, sink, err);
	return read_chain(&chain, input, err);
}

void tar_warm_up(void)
{
	archive_read_free(archive_read_new());
}
