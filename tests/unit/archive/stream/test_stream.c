/* test_stream.c - random peeks, consumes and skips on each kind of stream; and digests. */
#include "archive/stream/digest.h"
#include "support/long_run.h"
#include "support/random.h"
#include "unit/archive/stream/samples.h"

static size_t draw_size(uint64_t *seed, unsigned most_bits)
{
	return draw(seed, (1u << draw(seed, most_bits + 1)) + 1);
}

/* Read `stream` to its end in random steps. It must hold `want`. */
static void exercise(struct stream *stream, struct span want, const uint64_t first_seed)
{
	uint64_t seed = first_seed, skipped;
	struct span got, passed;

	while (want.len) {
		const uint64_t before = stream->consumed_bytes;
		size_t bytes = draw_size(&seed, 12);

		if (draw(&seed, 8) == 0) {
			bytes = draw_size(&seed, 15);
			assert_ok(stream_skip(stream, bytes, &skipped, NULL));
			bytes = MIN(bytes, want.len);
			REQUIRE(skipped == bytes, "seed %ju: wrong skip", (uintmax_t)first_seed);
		} else {
			assert_ok(stream_peek(stream, bytes, &got, NULL));
			REQUIRE(got.len >= MIN(MAX(bytes, 1), want.len) && got.len <= want.len,
				"seed %ju: wrong length", (uintmax_t)first_seed);
			bytes = draw(&seed, 4) ? draw(&seed, MIN(got.len, 5000) + 1) : got.len;
			stream_consume(stream, bytes); /* the bytes outlast it */
			REQUIRE(!mem_compare(got.ptr, want.ptr, got.len), "seed %ju: wrong bytes",
				(uintmax_t)first_seed);
		}
		assert_int_equal(stream->consumed_bytes, before + bytes);
		span_take(&want, bytes, &passed);
	}
	assert_ok(stream_skip(stream, UINT64_MAX, &skipped, NULL));
	assert_ok(stream_peek(stream, STREAM_PEEK_BYTES, &got, NULL));
	assert_int_equal(skipped + got.len, 0);
}

static void test_random_steps_give_the_bytes(void **state)
{
	BUFFER(data);

	put_sample(&data, 1, 400000);
	for (uint64_t trial = 0; trial < (run_is_long() ? 5000 : 150); trial++) {
		const struct memory_source file = memory_source_of(buf_span(&data));
		uint64_t seed = trial;
		const size_t offset = draw_size(&seed, 16), bytes = draw_size(&seed, 18);
		const struct span range = span_of(data.ptr + offset, bytes);
		CLEANUP(stream_drop)
		struct stream *pipe =
			memory_pipe_new(range, 1 + bytes / 4096 + draw_size(&seed, 14));
		CLEANUP(stream_drop) struct stream *stream = NULL;

		exercise(pipe, range, trial);
		assert_ok(stream_on_source(&file.source, offset, bytes, &stream, NULL));
		exercise(stream, range, trial);
	}
}

static void test_a_range_must_lie_in_its_source(void **state)
{
	const struct memory_source file = memory_source_of(BYTES("12345"));
	struct stream *stream;

	assert_status(stream_on_source(&file.source, 6, 0, &stream, NULL), KEEL_ECORRUPT);
	assert_status(stream_on_source(&file.source, 1, 5, &stream, NULL), KEEL_ECORRUPT);
	assert_status(stream_on_source(&file.source, 2, UINT64_MAX, &stream, NULL), KEEL_ECORRUPT);
}

static size_t bytes_read;

static int read_zeros(const struct source *source, uint64_t offset, void *data, size_t bytes,
		      struct keel_error *err)
{
	mem_zero(data, bytes);
	bytes_read += bytes;
	return KEEL_OK;
}

static void test_a_skip_in_a_source_reads_nothing(void **state)
{
	const struct source huge = { read_zeros, 1ull << 40 };
	CLEANUP(stream_drop) struct stream *stream = NULL;
	struct span header;
	uint64_t skipped;

	assert_ok(stream_on_source(&huge, 0, huge.size_bytes, &stream, NULL));
	for (int i = 0; i < 100; i++) {
		assert_ok(stream_peek(stream, 512, &header, NULL));
		assert_ok(stream_skip(stream, 1 << 20, &skipped, NULL));
	}
	assert_int_equal(bytes_read, 100 * 4096);
}

static void check_digest(enum digest_algorithm algorithm, const char *program, uint64_t seed)
{
	enum { OFFSET = 7, CONSUMED = 5, START = OFFSET + CONSUMED };
	const size_t bytes = seed ? draw(&seed, 300000) : 0;
	CLEANUP(stream_drop) struct stream *input = NULL;
	CLEANUP(stream_drop) struct stream *stream = NULL;
	struct memory_source file;
	char hex[DIGEST_HEX_BYTES];
	uint64_t skipped;
	BUFFER(data);
	BUFFER(want);

	put_sample(&data, seed, START + bytes);
	put_filtered(&want, program, span_of(data.ptr + START, bytes));
	want.len = span_find(buf_span(&want), ' ');
	file = memory_source_of(buf_span(&data));
	assert_ok(stream_on_source(&file.source, OFFSET, CONSUMED + bytes, &input, NULL));
	assert_ok(stream_skip(input, CONSUMED, &skipped, NULL));

	assert_ok(stream_digest(algorithm, input, &stream, NULL));
	assert_ptr_equal(stream->source, &file.source);
	assert_int_equal(stream->source_offset, START);
	if (seed % 2)
		exercise(stream, span_of(data.ptr + START, bytes), seed);
	for (int again = 0; again < 2; again++) {
		assert_ok(digest_finish(stream, hex, NULL));
		assert_string_equal(hex, buf_str(&want));
		assert_int_equal(stream->consumed_bytes, bytes);
	}
}

static void test_a_digest_covers_what_is_skipped_or_left(void **state)
{
	for (uint64_t seed = 0; seed < 8; seed++) {
		check_digest(DIGEST_SHA256, "sha256sum", seed);
		check_digest(DIGEST_SHA512, "sha512sum", seed);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_random_steps_give_the_bytes),
		cmocka_unit_test(test_a_range_must_lie_in_its_source),
		cmocka_unit_test(test_a_skip_in_a_source_reads_nothing),
		cmocka_unit_test(test_a_digest_covers_what_is_skipped_or_left),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
