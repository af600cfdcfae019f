/*
 * fuzz_decompress.c - fuzzes the codecs and their driver.
 *
 * The input is a byte that gives the size of a chunk, and compressed data. Data that no codec
 * recognizes is raw deflate.
 */
#include "archive/stream/decompress.h"
#include "archive/stream/deflate.h"
#include "base/buf.h"
#include "fuzz/fuzz.h"
#include "linux/sys/runtime.h"
#include "unit/archive/memory_input.h"

enum { MAX_OUTPUT_BYTES = 1 << 20 };

/* What a stream gave. */
struct result {
	struct buf bytes;
	uint64_t input_bytes; /* if it was a codec's */
};

static int read_all(struct span data, size_t chunk_bytes, struct result *out,
		    struct keel_error *err)
{
	const struct codec *codec = codec_detect(data);
	CLEANUP(stream_drop) struct stream *input = memory_pipe_new(data, chunk_bytes);
	CLEANUP(stream_drop) struct stream *stream = NULL;
	struct span bytes;

	TRY(codec ? stream_decompress(codec, input, &stream, err)
		  : stream_inflate(input, &stream, err));
	do {
		TRY(stream_peek(stream, 1, &bytes, err));
		buf_put(&out->bytes, bytes);
		stream_consume(stream, bytes.len);
		if (out->bytes.len > MAX_OUTPUT_BYTES)
			return FAIL(err, KEEL_ELIMIT, "enough output");
	} while (bytes.len);
	out->input_bytes = codec ? input->consumed_bytes : 0;
	return KEEL_OK;
}

/* libzstd checks less when it is given a whole frame, so it may fail only in chunks. */
int fuzz(struct span input, struct keel_error *err)
{
	struct result whole = { .bytes = buf_on(HOST_HEAP) }, chunked = whole;
	struct cursor in = { .rest = input };
	const size_t chunk_bytes = 1u + cursor_u8(&in);
	int rc = require_cause(read_all(in.rest, SIZE_MAX, &whole, err), err);
	struct keel_error other;

	if (require_cause(read_all(in.rest, chunk_bytes, &chunked, &other), &other) == KEEL_OK &&
	    rc == KEEL_OK) {
		REQUIRE(span_equal(buf_span(&whole.bytes), buf_span(&chunked.bytes)),
			"the output depends on the chunks");
		assert_int_equal(whole.input_bytes, chunked.input_bytes);
	} else if (rc == KEEL_OK) {
		REQUIRE(codec_detect(in.rest) == codec_named("zstd"), "in chunks: %s",
			other.message);
	}
	buf_free(&whole.bytes);
	buf_free(&chunked.bytes);
	return rc;
}
