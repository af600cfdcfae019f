/* test_decoder.c - a prefix of a block decodes to the right bytes, wherever it ends. */
#include <string.h>

#include <libdeflate.h>
#include <lz4.h>
#include <lzma.h>
#include <zstd.h>

#include "block/decoder.h"
#include "linux/sys/runtime.h"
#include "support/random.h"
#include "support/unit.h"

enum { PLAIN_BYTES = 300000, NOISE_FROM = 40000, NOISE_TO = 190000 };

static uint8_t plain[PLAIN_BYTES], packed[PLAIN_BYTES];

/* The noise makes DEFLATE use stored blocks, inside which a prefix can end too. */
static int make_plain(void **state)
{
	uint64_t seed = 1;

	for (size_t i = 0; i < PLAIN_BYTES; i++)
		plain[i] = (uint8_t)(i >= NOISE_FROM && i < NOISE_TO ? draw(&seed, 256) : i / 97);
	return 0;
}

static void check_prefixes(enum block_compression compression, size_t packed_bytes)
{
	struct block_decoder *decoder = block_decoder_new(HOST_HEAP);
	struct span in = span_of(packed, packed_bytes);
	uint8_t *to = malloc(PLAIN_BYTES + 1);
	size_t got;

	for (size_t bytes = PLAIN_BYTES; bytes; bytes = bytes * 2 / 3) {
		mem_zero(to, bytes + 1);
		assert_ok(block_decode_prefix(decoder, compression, in, to, bytes));
		assert_true(mem_compare(to, plain, bytes) == 0 && !to[bytes]);
		block_decoder_free(decoder); /* or its buffers would hold the answer already */
		decoder = block_decoder_new(HOST_HEAP);
	}
	assert_status(block_decode_prefix(decoder, compression, span_of(packed, in.len / 2), to,
					  PLAIN_BYTES),
		      KEEL_ECORRUPT);
	assert_status(block_decode(decoder, compression, in, to, NOISE_TO, &got), KEEL_ECORRUPT);
	assert_ok(block_decode(decoder, compression, in, to, PLAIN_BYTES, &got));
	assert_true(got == PLAIN_BYTES && mem_compare(to, plain, got) == 0);
	block_decoder_free(decoder);
	free(to);
}

static void test_deflate(void **state)
{
	struct libdeflate_compressor *packer = libdeflate_alloc_compressor(1);

	check_prefixes(BLOCK_DEFLATE, libdeflate_deflate_compress(packer, plain, sizeof(plain),
								  packed, sizeof(packed)));
	libdeflate_free_compressor(packer);
}

/* A stored block that is not the last, then one of an illegal type or nothing at all. */
static void test_deflate_ignores_what_follows_the_prefix(void **state)
{
	static const uint8_t stream[] = { 0, 4, 0, 0xfb, 0xff, 'k', 'e', 'e', 'l', 0x07 };
	struct block_decoder *decoder = block_decoder_new(HOST_HEAP);

	for (size_t len = sizeof(stream) - 1; len <= sizeof(stream); len++) {
		struct span in = span_of(stream, len);
		uint8_t to[5] = { 0 };

		assert_ok(block_decode_prefix(decoder, BLOCK_DEFLATE, in, to, 4));
		assert_memory_equal(to, "keel", 5);
		assert_status(block_decode_prefix(decoder, BLOCK_DEFLATE, in, to, 5),
			      KEEL_ECORRUPT);
	}
	block_decoder_free(decoder);
}

static void test_lz4(void **state)
{
	check_prefixes(BLOCK_LZ4, (size_t)LZ4_compress_default((const char *)plain, (char *)packed,
							       sizeof(plain), sizeof(packed)));
}

static void test_microlzma(void **state)
{
	lzma_stream stream = { .next_in = plain,
			       .avail_in = sizeof(plain),
			       .next_out = packed,
			       .avail_out = sizeof(packed) };
	lzma_options_lzma options;

	assert_false(lzma_lzma_preset(&options, 0));
	assert_int_equal(lzma_microlzma_encoder(&stream, &options), LZMA_OK);
	assert_int_equal(lzma_code(&stream, LZMA_FINISH), LZMA_STREAM_END);
	check_prefixes(BLOCK_MICROLZMA, stream.total_out);
	lzma_end(&stream);
}

static void test_zstd(void **state)
{
	check_prefixes(BLOCK_ZSTD, ZSTD_compress(packed, sizeof(packed), plain, sizeof(plain), 1));
}

/* One literal, a match of 15 bytes at the invalid distance 0, and 100 more literals. */
static void test_damaged_lz4_shows_nothing_of_what_the_buffer_held(void **state)
{
	static const uint8_t in[6 + 100] = { 0x1b, 'a', 0, 0, 0xf0, 100 - 15 };
	struct block_decoder *decoder = block_decoder_new(HOST_HEAP);
	struct span block = span_of(in, sizeof(in));
	uint8_t out[16 + 100];
	size_t got;

	for (size_t bytes = 1; bytes <= sizeof(out); bytes++) {
		memset(out, 'x', sizeof(out));
		if (block_decode_prefix(decoder, BLOCK_LZ4, block, out, bytes) == KEEL_OK)
			assert_null(memchr(out, 'x', bytes));
	}
	memset(out, 'x', sizeof(out));
	if (block_decode(decoder, BLOCK_LZ4, block, out, sizeof(out), &got) == KEEL_OK)
		assert_null(memchr(out, 'x', got));
	block_decoder_free(decoder);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_damaged_lz4_shows_nothing_of_what_the_buffer_held),
		cmocka_unit_test(test_deflate),
		cmocka_unit_test(test_deflate_ignores_what_follows_the_prefix),
		cmocka_unit_test(test_lz4),
		cmocka_unit_test(test_microlzma),
		cmocka_unit_test(test_zstd),
	};

	return cmocka_run_group_tests(tests, make_plain, NULL);
}
