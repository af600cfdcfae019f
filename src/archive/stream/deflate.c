/*
 * deflate.c - inflates with ISA-L. Its state is one flat struct that holds the window too, so a
 * checkpoint is a copy of that.
 */
#include "archive/stream/deflate.h"

#include "archive/stream/inflater.h"

void inflater_begin(struct inflater *self, const char *name, uint32_t wrapper)
{
	isal_inflate_init(&self->state);
	self->state.crc_flag = wrapper;
	self->name = name;
	self->input_bytes = 0;
}

static int fail_inflate(const struct inflater *self, int status, struct keel_error *err)
{
	switch (status) {
	case ISAL_INCORRECT_CHECKSUM:
		return FAIL_CHECKSUM(err, self->name);
	case ISAL_INVALID_LOOKBACK:
		return FAIL_DAMAGED(err, self->name, "a match lies before the start");
	case ISAL_INVALID_SYMBOL:
		return FAIL_DAMAGED(err, self->name, "invalid symbol");
	default:
		return FAIL_DAMAGED(err, self->name, "invalid block");
	}
}

int inflater_decode(void *inflater, struct stream *input, struct decoded *out,
		    struct keel_error *err)
{
	struct inflater *self = inflater;
	struct inflate_state *state = &self->state;
	struct span in;
	int status;

	TRY(codec_peek(input, &in, err));
	state->next_in = (uint8_t *)in.ptr;
	state->avail_in = (uint32_t)in.len;
	state->next_out = self->output;
	state->avail_out = sizeof(self->output);
	status = isal_inflate(state);
	if (status != ISAL_DECOMP_OK)
		return fail_inflate(self, status, err);
	stream_consume(input, in.len - state->avail_in);
	self->input_bytes += in.len - state->avail_in;
	out->bytes = span_of(self->output, sizeof(self->output) - state->avail_out);
	out->ends_member = state->block_state == ISAL_BLOCK_FINISH;
	return KEEL_OK;
}

/* This mode computes the CRC-32, and expects neither a header nor a trailer. */
static int begin(void *inflater, struct keel_error *err)
{
	inflater_begin(inflater, "deflate", ISAL_GZIP_NO_HDR);
	return KEEL_OK;
}

static const struct codec codec_deflate = {
	.name = "deflate",
	.max_excess_mib = INFLATER_MAX_EXCESS_MIB,
	.decoder_bytes = sizeof(struct inflater),
	.begin = begin,
	.decode = inflater_decode,
};

int stream_inflate(struct stream *input, struct stream **out, struct keel_error *err)
{
	CLEANUP(stream_drop) struct stream *stream = NULL;

	TRY(stream_decompress(&codec_deflate, input, &stream, err));
	TRY(decompressor_begin(decompressor_of(stream), &codec_deflate, err));
	*out = stream;
	stream = NULL;
	return KEEL_OK;
}

static struct inflater *inflater_of(struct stream *stream)
{
	return decompressor_of(stream)->decoder;
}

void deflate_restart(struct stream *stream, struct stream *input,
		     const struct deflate_checkpoint *from)
{
	struct inflater *inflater = inflater_of(stream);
	const uint64_t output_bytes = from ? from->output_bytes : 0;

	*decompressor_of(stream) = (struct decompressor){
		.stream = { .ops = stream->ops, .consumed_bytes = output_bytes },
		.input = input,
		.codec = &codec_deflate,
		.decoder = inflater,
		.place = IN_MEMBER,
		.output_bytes = output_bytes,
	};
	begin(inflater, NULL);
	if (from) {
		inflater->state = from->state;
		inflater->input_bytes = from->input_bytes;
	}
}

void deflate_save(struct stream *stream, struct deflate_checkpoint *out)
{
	out->input_bytes = inflater_of(stream)->input_bytes;
	out->output_bytes = decompressor_of(stream)->output_bytes;
	out->state = inflater_of(stream)->state;
}

uint32_t deflate_crc32(struct stream *stream)
{
	return inflater_of(stream)->state.crc;
}
