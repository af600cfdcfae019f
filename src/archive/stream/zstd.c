/* zstd.c - the zstd codec, with libzstd. A member is a frame. */
#include <zstd.h>
#include <zstd_errors.h>

#include "archive/stream/codec.h"

struct zstd {
	ZSTD_DCtx *context;
	uint8_t output[CODEC_OUTPUT_BYTES];
};

static int check(size_t status, struct keel_error *err)
{
	switch (ZSTD_getErrorCode(status)) {
	case ZSTD_error_no_error:
		return KEEL_OK;
	case ZSTD_error_memory_allocation:
		return FAIL_WINDOW_MEMORY(err, "zstd");
	case ZSTD_error_frameParameter_windowTooLarge:
		return FAIL_WINDOW(err, "zstd");
	case ZSTD_error_dictionary_wrong:
		return FAIL(err, KEEL_ENOTSUP, "the zstd data needs a separate dictionary");
	case ZSTD_error_checksum_wrong:
		return FAIL_CHECKSUM(err, "zstd");
	default:
		return FAIL_DAMAGED(err, "zstd", "invalid frame");
	}
}

/* A context is ready for the next frame when one ends. */
static int begin(void *decoder, struct keel_error *err)
{
	struct zstd *self = decoder;

	if (self->context)
		return KEEL_OK;
	self->context = ZSTD_createDCtx();
	if (!self->context)
		return FAIL_MEMORY(err);
	return check(
		ZSTD_DCtx_setParameter(self->context, ZSTD_d_windowLogMax, CODEC_MAX_WINDOW_LOG),
		err);
}

static int decode(void *decoder, struct stream *input, struct decoded *out, struct keel_error *err)
{
	struct zstd *self = decoder;
	ZSTD_outBuffer to = { self->output, sizeof(self->output), 0 };
	ZSTD_inBuffer from;
	struct span in;
	size_t status;

	TRY(codec_peek(input, &in, err));
	from = (ZSTD_inBuffer){ in.ptr, in.len, 0 };
	status = ZSTD_decompressStream(self->context, &to, &from);
	TRY(check(status, err));
	stream_consume(input, from.pos);
	out->bytes = span_of(self->output, to.pos);
	out->ends_member = status == 0;
	return KEEL_OK;
}

static void release(void *decoder)
{
	struct zstd *self = decoder;

	ZSTD_freeDCtx(self->context);
}

const struct codec codec_zstd = {
	.name = "zstd",
	.magic = CODEC_MAGIC("\x28\xb5\x2f\xfd"),
	.has_skippable_frames = true,
	.max_excess_mib = 64,
	.decoder_bytes = sizeof(struct zstd),
	.begin = begin,
	.decode = decode,
	.release = release,
};
