/*
 * lz4_legacy.c - the codec of lz4's legacy format, which is the one that Linux reads in an
 * initramfs.
 *
 * After the magic come blocks, each behind its length. There is no checksum and no end mark: a
 * member ends with the input, or at four bytes that are no block's length. All blocks but the last
 * should be full, though lz4 and Linux do not insist on it.
 */
#include <lz4.h>
#include <stdlib.h>

#include "archive/stream/codec.h"
#include "base/bytes.h"

enum { WORD_BYTES = 4, FULL_BYTES = 8 << 20, MAX_BLOCK_BYTES = LZ4_COMPRESSBOUND(FULL_BYTES) };

struct lz4_legacy {
	bool is_past_magic;
	bool was_short; /* the previous block was not full */
	size_t block_bytes; /* zero between blocks */
	size_t gathered_bytes;
	char *block, *output; /* not in the decoder, which would have to be zeroed */
};

static int begin(void *decoder, struct keel_error *err)
{
	struct lz4_legacy *self = decoder;

	self->is_past_magic = self->was_short = false;
	if (!self->block)
		self->block = malloc(MAX_BLOCK_BYTES);
	if (!self->output)
		self->output = malloc(FULL_BYTES);
	return self->block && self->output ? KEEL_OK : FAIL_MEMORY(err);
}

static bool is_end(const struct lz4_legacy *self, struct span head)
{
	/* Zeros after a short block are padding. Anything else is a length that was cut. */
	if (head.len < WORD_BYTES)
		return !head.len ||
		       (self->was_short && mem_compare(head.ptr, "\0\0\0", head.len) == 0);
	/* The start of a gzip member would pass for a length. */
	if (self->was_short && codec_detect(head))
		return true;
	return !load_le32(head.ptr) || load_le32(head.ptr) > MAX_BLOCK_BYTES;
}

static int begin_block(struct lz4_legacy *self, struct stream *input, struct decoded *out,
		       struct keel_error *err)
{
	struct span head;

	TRY(stream_peek(input, CODEC_HEAD_BYTES, &head, err));
	out->ends_member = self->is_past_magic && is_end(self, head);
	if (out->ends_member || head.len < WORD_BYTES)
		return KEEL_OK;
	self->block_bytes = self->is_past_magic ? load_le32(head.ptr) : 0;
	self->gathered_bytes = 0;
	self->is_past_magic = true;
	stream_consume(input, WORD_BYTES);
	return KEEL_OK;
}

static int decode(void *decoder, struct stream *input, struct decoded *out, struct keel_error *err)
{
	struct lz4_legacy *self = decoder;
	struct span in;
	int bytes;

	if (!self->block_bytes)
		return begin_block(self, input, out, err);
	TRY(codec_peek(input, &in, err));
	in.len = MIN(in.len, self->block_bytes - self->gathered_bytes);
	mem_copy(self->block + self->gathered_bytes, in.ptr, in.len);
	stream_consume(input, in.len);
	self->gathered_bytes += in.len;
	if (self->gathered_bytes < self->block_bytes)
		return KEEL_OK;

	bytes = LZ4_decompress_safe(self->block, self->output, (int)self->block_bytes, FULL_BYTES);
	if (bytes < 0)
		return FAIL_DAMAGED(err, "lz4", "invalid block");
	self->block_bytes = 0;
	self->was_short = bytes < FULL_BYTES;
	out->bytes = span_of(self->output, (size_t)bytes);
	return KEEL_OK;
}

static void release(void *decoder)
{
	struct lz4_legacy *self = decoder;

	free(self->block);
	free(self->output);
}

const struct codec codec_lz4_legacy = {
	.name = "lz4",
	.magic = CODEC_MAGIC("\x02\x21\x4c\x18"),
	.has_skippable_frames = true,
	.lacks_end_mark = true,
	.max_excess_mib = 64,
	.decoder_bytes = sizeof(struct lz4_legacy),
	.begin = begin,
	.decode = decode,
	.release = release,
};
