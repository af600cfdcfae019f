/* xz.c - the xz codec, with liblzma. A member is what the format calls a stream. */
#include <lzma.h>

#include "archive/stream/codec.h"

struct xz {
	lzma_stream state;
	uint8_t output[CODEC_OUTPUT_BYTES];
};

static int check(lzma_ret status, struct keel_error *err)
{
	switch (status) {
	case LZMA_OK:
	case LZMA_STREAM_END:
	case LZMA_BUF_ERROR: /* no progress, which the driver sees */
		return KEEL_OK;
	case LZMA_MEM_ERROR:
		return FAIL_WINDOW_MEMORY(err, "xz");
	case LZMA_MEMLIMIT_ERROR:
		return FAIL_WINDOW(err, "xz");
	case LZMA_OPTIONS_ERROR:
	case LZMA_UNSUPPORTED_CHECK:
		return FAIL(err, KEEL_ENOTSUP, "the xz data has an unknown filter or checksum");
	default:
		return FAIL_DAMAGED(err, "xz", "invalid block or wrong checksum");
	}
}

static int begin(void *decoder, struct keel_error *err)
{
	/* The decoder needs less than 1 MiB besides its window. */
	const uint64_t memory_bytes = (uint64_t)(CODEC_MAX_WINDOW_MIB + 1) << 20;
	struct xz *self = decoder;

	return check(lzma_stream_decoder(&self->state, memory_bytes, LZMA_TELL_UNSUPPORTED_CHECK),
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
	TRY(check(status, err));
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
