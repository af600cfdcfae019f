/* decoder.c - implements the decoder of decoder.h. */
#include "archive/zip/decoder.h"

#include <libdeflate.h>
#include <stdlib.h>

#include "archive/zip/format.h"
#include "archive/zip/methods.h"

int zip_decoder_open(struct zip_decoder *decoder, const struct source *source,
		     const struct zip_contents *contents, const struct deflate_checkpoint *from,
		     struct keel_error *err)
{
	const uint64_t skipped = from ? from->input_bytes : 0;

	*decoder = (struct zip_decoder){ .contents = *contents };
	TRY(stream_on_source(source, contents->offset + skipped,
			     contents->compressed_bytes - skipped, &decoder->input, err));
	if (contents->method == ZIP_STORED) {
		decoder->output = decoder->input;
		decoder->input = NULL;
		return KEEL_OK;
	}
	TRY(zip_method_open(contents, decoder->input, &decoder->output, err));
	if (from)
		deflate_restart(decoder->output, decoder->input, from);
	return KEEL_OK;
}

void zip_decoder_close(struct zip_decoder *decoder)
{
	stream_drop(&decoder->output);
	stream_drop(&decoder->input);
}

static int fail_size(const struct zip_decoder *decoder, const char *how, struct keel_error *err)
{
	return FAIL(err, KEEL_ECORRUPT, "damaged zip data: it is %s than the stated %ju bytes", how,
		    (uintmax_t)decoder->contents.size_bytes);
}

int zip_decoder_next(struct zip_decoder *decoder, uint64_t most, struct span *out,
		     struct keel_error *err)
{
	TRY(stream_peek(decoder->output, 1, out, err));
	if (!out->len)
		return fail_size(decoder, "shorter", err);
	out->len = (size_t)MIN(out->len, most);
	stream_consume(decoder->output, out->len);
	if (decoder->contents.method != ZIP_DEFLATE)
		decoder->crc = libdeflate_crc32(decoder->crc, out->ptr, out->len);
	return KEEL_OK;
}

int zip_decoder_finish(struct zip_decoder *decoder, struct keel_error *err)
{
	struct span rest;

	TRY(stream_peek(decoder->output, 1, &rest, err));
	if (rest.len)
		return fail_size(decoder, "longer", err);
	if (decoder->input)
		TRY(stream_peek(decoder->input, 1, &rest, err));
	if (rest.len)
		return FAIL(err, KEEL_ECORRUPT,
			    "damaged zip data: it ends before its stated compressed size");
	if (decoder->contents.method == ZIP_DEFLATE)
		decoder->crc = deflate_crc32(decoder->output);
	return zip_check_crc(&decoder->contents, decoder->crc, err);
}

struct member_stream {
	struct stream stream;
	struct zip_decoder decoder;
};

static int fill(struct stream *stream, struct span *out, struct keel_error *err)
{
	struct zip_decoder *decoder = &CONTAINER_OF(stream, struct member_stream, stream)->decoder;
	uint64_t left_bytes = decoder->contents.size_bytes - zip_decoder_offset(decoder);

	*out = (struct span){ 0 };
	return left_bytes ? zip_decoder_next(decoder, left_bytes, out, err)
			  : zip_decoder_finish(decoder, err);
}

static void close_stream(struct stream *stream)
{
	struct member_stream *self = CONTAINER_OF(stream, struct member_stream, stream);

	zip_decoder_close(&self->decoder);
	free(self);
}

int zip_decoder_stream(const struct source *source, const struct zip_contents *contents,
		       struct stream **out, struct keel_error *err)
{
	static const struct stream_ops ops = { .fill = fill, .close = close_stream };
	struct member_stream *self = calloc(1, sizeof(*self));
	int rc;

	if (!self)
		return FAIL_MEMORY(err);
	self->stream.ops = &ops;
	rc = zip_decoder_open(&self->decoder, source, contents, NULL, err);
	if (rc < 0)
		close_stream(&self->stream);
	else
		*out = &self->stream;
	return rc;
}
