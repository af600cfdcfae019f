/* decoder.c - implements the decoder of decoder.h. */
#include "archive/zip/decoder.h"

#include <libdeflate.h>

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
	TRY(stream_peek(decoder->input, 1, &rest, err));
	if (rest.len)
		return FAIL(err, KEEL_ECORRUPT,
			    "damaged zip data: it ends before its stated compressed size");
	if (decoder->contents.method == ZIP_DEFLATE)
		decoder->crc = deflate_crc32(decoder->output);
	return zip_check_crc(&decoder->contents, decoder->crc, err);
}
