/*
 * xz.c - the xz codec, with liblzma. A member is what the format calls a stream. The bare LZMA data
 * of a zip file is decoded here too.
 */
#include <lzma.h>

#include "archive/stream/codec.h"

/* A decoder needs less than 1 MiB besides its window. */
#define MAX_MEMORY_BYTES ((uint64_t)(CODEC_MAX_WINDOW_MIB + 1) << 20)

struct xz {
	lzma_stream state;
	const char *name; /* for messages */
	uint8_t output[CODEC_OUTPUT_BYTES];
};

static int check(const struct xz *self, lzma_ret status, struct keel_error *err)
{
	switch (status) {
	case LZMA_OK:
	case LZMA_STREAM_END:
	case LZMA_BUF_ERROR: /* no progress, which the driver sees */
		return KEEL_OK;
	case LZMA_MEM_ERROR:
		return FAIL_WINDOW_MEMORY(err, "xz");
	case LZMA_MEMLIMIT_ERROR:
		return FAIL_WINDOW(err, self->name);
	case LZMA_OPTIONS_ERROR:
	case LZMA_UNSUPPORTED_CHECK:
		return FAIL(err, KEEL_ENOTSUP, "the %s data has an unknown filter or checksum",
			    self->name);
	default:
		return FAIL_DAMAGED(err, self->name, "invalid block or wrong checksum");
	}
}

static int begin(void *decoder, struct keel_error *err)
{
	struct xz *self = decoder;

	self->name = "xz";
	return check(
		self,
		lzma_stream_decoder(&self->state, MAX_MEMORY_BYTES, LZMA_TELL_UNSUPPORTED_CHECK),
		err);
}

static int decode(void *decoder, struct stream *input, struct decoded *out, struct keel_error *err)
{
	struct xz *self = decoder;
	lzma_stream *state = &self->state;
	lzma_ret status;
	struct span in;

	TRY(codec_peek(input, &in, err));
	state->next_in = in.ptr;
	state->avail_in = in.len;
	state->next_out = self->output;
	state->avail_out = sizeof(self->output);
	status = lzma_code(state, LZMA_RUN);
	TRY(check(self, status, err));
	stream_consume(input, in.len - state->avail_in);
	out->bytes = span_of(self->output, sizeof(self->output) - state->avail_out);
	out->ends_member = status == LZMA_STREAM_END;
	return KEEL_OK;
}

static void release(void *decoder)
{
	struct xz *self = decoder;

	lzma_end(&self->state);
}

const struct codec codec_xz = {
	.name = "xz",
	.magic = CODEC_MAGIC("\3757zXZ\0"),
	.has_padding = true,
	.max_excess_mib = 2,
	.decoder_bytes = sizeof(struct xz),
	.begin = begin,
	.decode = decode,
	.release = release,
};

bool codec_may_have_index(struct span head)
{
	enum { BLOCK_FLAGS_AT = LZMA_STREAM_HEADER_SIZE + 1, BLOCK_HAS_SIZES = 0xc0 };

	return head.len > BLOCK_FLAGS_AT && codec_detect(head) == &codec_xz &&
	       (head.ptr[BLOCK_FLAGS_AT] & BLOCK_HAS_SIZES) == BLOCK_HAS_SIZES;
}

static int begin_lzma(void *decoder, struct keel_error *err)
{
	struct xz *self = decoder;

	self->name = "lzma";
	return check(self, lzma_alone_decoder(&self->state, MAX_MEMORY_BYTES), err);
}

static const struct codec codec_lzma = {
	.name = "lzma",
	.max_excess_mib = 2,
	.decoder_bytes = sizeof(struct xz),
	.begin = begin_lzma,
	.decode = decode,
	.release = release,
};

int stream_decompress_lzma(struct span header, struct stream *input, struct stream **out,
			   struct keel_error *err)
{
	CLEANUP(stream_drop) struct stream *stream = NULL;
	struct xz *self;

	TRY(stream_decompress(&codec_lzma, input, &stream, err));
	TRY(decompressor_begin(decompressor_of(stream), &codec_lzma, err));
	self = decompressor_of(stream)->decoder;
	self->state.next_in = header.ptr;
	self->state.avail_in = header.len;
	self->state.next_out = self->output;
	self->state.avail_out = sizeof(self->output);
	TRY(check(self, lzma_code(&self->state, LZMA_RUN), err));
	*out = stream;
	stream = NULL;
	return KEEL_OK;
}
