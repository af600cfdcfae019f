/* bzip2.c - the bzip2 codec, with libbz2. */
#include <bzlib.h>

#include "archive/stream/codec.h"

enum { LEVEL_AT = 3, MARK_AT = 4, MARK_BYTES = 6 };

struct bzip2 {
	bz_stream state;
	char output[CODEC_OUTPUT_BYTES];
};

/* After "BZh" come a level, and the mark of a block or of the end. */
static bool is_plausible(struct span head)
{
	size_t bytes;

	if (head.len <= LEVEL_AT || head.ptr[LEVEL_AT] < '1' || head.ptr[LEVEL_AT] > '9')
		return false;
	bytes = MIN(head.len - MARK_AT, MARK_BYTES);
	return mem_compare(head.ptr + MARK_AT, "\x31\x41\x59\x26\x53\x59", bytes) == 0 ||
	       mem_compare(head.ptr + MARK_AT, "\x17\x72\x45\x38\x50\x90", bytes) == 0;
}

static int check(int status, struct keel_error *err)
{
	if (status == BZ_MEM_ERROR)
		return FAIL_MEMORY(err);
	return status < 0 ? FAIL_DAMAGED(err, "bzip2", "invalid block or wrong checksum") : KEEL_OK;
}

/* The library ignores a state that is all zeros. */
static void release(void *decoder)
{
	struct bzip2 *self = decoder;

	BZ2_bzDecompressEnd(&self->state);
}

static int begin(void *decoder, struct keel_error *err)
{
	struct bzip2 *self = decoder;

	release(self);
	return check(BZ2_bzDecompressInit(&self->state, 0, 0), err);
}

static int decode(void *decoder, struct stream *input, struct decoded *out, struct keel_error *err)
{
	struct bzip2 *self = decoder;
	bz_stream *state = &self->state;
	struct span in;
	int status;

	TRY(codec_peek(input, &in, err));
	state->next_in = (char *)in.ptr;
	state->avail_in = (unsigned)in.len;
	state->next_out = self->output;
	state->avail_out = sizeof(self->output);
	status = BZ2_bzDecompress(state);
	TRY(check(status, err));
	stream_consume(input, in.len - state->avail_in);
	out->bytes = span_of(self->output, sizeof(self->output) - state->avail_out);
	out->ends_member = status == BZ_STREAM_END;
	return KEEL_OK;
}

const struct codec codec_bzip2 = {
	.name = "bzip2",
	.magic = CODEC_MAGIC("BZh"),
	.is_plausible = is_plausible,
	.max_excess_mib = 2,
	.decoder_bytes = sizeof(struct bzip2),
	.begin = begin,
	.decode = decode,
	.release = release,
};
