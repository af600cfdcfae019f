/* lz4.c - the codec of lz4's frame format, with liblz4. A member is a frame. */
#include <lz4frame.h>
#include <string.h>

#include "archive/stream/codec.h"

struct lz4 {
	LZ4F_dctx *context;
	uint8_t output[CODEC_OUTPUT_BYTES];
};

/* The shared library tells its errors apart only by name. */
static int check(size_t status, struct keel_error *err)
{
	if (!LZ4F_isError(status))
		return KEEL_OK;
	if (strstr(LZ4F_getErrorName(status), "allocation"))
		return FAIL_MEMORY(err);
	if (strstr(LZ4F_getErrorName(status), "Checksum"))
		return FAIL_CHECKSUM(err, "lz4");
	return FAIL_DAMAGED(err, "lz4", "invalid frame");
}

/* A context is ready for the next frame when one ends. */
static int begin(void *decoder, struct keel_error *err)
{
	struct lz4 *self = decoder;

	if (self->context)
		return KEEL_OK;
	return check(LZ4F_createDecompressionContext(&self->context, LZ4F_VERSION), err);
}

static int decode(void *decoder, struct stream *input, struct decoded *out, struct keel_error *err)
{
	struct lz4 *self = decoder;
	size_t status, output_bytes = sizeof(self->output);
	struct span in;

	TRY(codec_peek(input, &in, err));
	status = LZ4F_decompress(self->context, self->output, &output_bytes, in.ptr, &in.len, NULL);
	TRY(check(status, err));
	stream_consume(input, in.len);
	out->bytes = span_of(self->output, output_bytes);
	out->ends_member = status == 0;
	return KEEL_OK;
}

static void release(void *decoder)
{
	struct lz4 *self = decoder;

	LZ4F_freeDecompressionContext(self->context);
}

const struct codec codec_lz4 = {
	.name = "lz4",
	.magic = CODEC_MAGIC("\x04\x22\x4d\x18"),
	.has_skippable_frames = true,
	.max_excess_mib = 64,
	.decoder_bytes = sizeof(struct lz4),
	.begin = begin,
	.decode = decode,
	.release = release,
};
