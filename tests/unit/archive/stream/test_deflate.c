/* test_deflate.c - raw deflate data from three compressors, with cuts and checkpoints. */
#include <libdeflate.h>

#include "archive/stream/deflate.h"
#include "support/long_run.h"
#include "support/random.h"
#include "unit/archive/stream/samples.h"

enum { GZIP_HEADER_BYTES = 10, GZIP_TRAILER_BYTES = 8, COMPRESSORS = 6 };

static void put_by_gzip(struct buf *out, const char *command, struct span data)
{
	BUFFER(member);

	put_filtered(&member, command, data);
	buf_put(out, span_of(member.ptr + GZIP_HEADER_BYTES,
			     member.len - GZIP_HEADER_BYTES - GZIP_TRAILER_BYTES));
}

/* Its level 0 stores, and its level 12 makes unusual codes. */
static void put_by_libdeflate(struct buf *out, int level, struct span data)
{
	struct libdeflate_compressor *compressor = libdeflate_alloc_compressor(level);
	const size_t room = libdeflate_deflate_compress_bound(compressor, data.len);

	out->len = libdeflate_deflate_compress(compressor, data.ptr, data.len,
					       buf_extend(out, room), room);
	libdeflate_free_compressor(compressor);
}

/* Its level 0 writes a block header for which its inflater has a path of its own. */
static void put_by_isal(struct buf *out, struct span data)
{
	static struct isal_zstream state;

	isal_deflate_init(&state);
	state.next_in = (uint8_t *)data.ptr;
	state.avail_in = (uint32_t)data.len;
	state.avail_out = 2 * state.avail_in + 1000;
	state.next_out = buf_extend(out, state.avail_out);
	state.end_of_stream = 1;
	assert_int_equal(isal_deflate(&state), COMP_OK);
	out->len = state.total_out;
}

static void deflate_into(struct buf *out, uint64_t compressor, struct span data)
{
	static const int levels[] = { 0, 1, 12 };

	if (compressor < ARRAY_LEN(levels))
		put_by_libdeflate(out, levels[compressor], data);
	else if (compressor == ARRAY_LEN(levels))
		put_by_isal(out, data);
	else
		put_by_gzip(out, compressor % 2 ? "gzip -n9" : "gzip -n1 --rsyncable", data);
}

static void check_rest(struct stream *stream, struct span data, uint64_t trial)
{
	const size_t start = stream->consumed_bytes;
	struct keel_error err;
	BUFFER(got);

	REQUIRE(put_stream(&got, stream, &err) == KEEL_OK, "seed %ju: %s", (uintmax_t)trial,
		err.message);
	REQUIRE(span_equal(buf_span(&got), span_of(data.ptr + start, data.len - start)),
		"seed %ju: wrong bytes", (uintmax_t)trial);
	assert_int_equal(deflate_crc32(stream), libdeflate_crc32(0, data.ptr, data.len));
}

static void check_checkpoint(uint64_t trial)
{
	static struct deflate_checkpoint checkpoint;
	CLEANUP(stream_drop) struct stream *input = NULL;
	CLEANUP(stream_drop) struct stream *stream = NULL;
	uint64_t seed = trial, skipped;
	const size_t bytes = 1 + draw(&seed, 1u << (10 + draw(&seed, 11)));
	const size_t chunk_bytes = 1 + bytes / 8192 + draw(&seed, 1u << draw(&seed, 20));
	BUFFER(data);
	BUFFER(packed);

	put_sample(&data, trial, bytes);
	deflate_into(&packed, trial % COMPRESSORS, buf_span(&data));
	input = memory_pipe_new(buf_span(&packed), chunk_bytes);
	assert_ok(stream_inflate(input, &stream, NULL));
	assert_ok(stream_skip(stream, draw(&seed, bytes + 1), &skipped, NULL));
	deflate_save(stream, &checkpoint);
	assert_in_range(checkpoint.output_bytes, skipped, bytes);
	check_rest(stream, buf_span(&data), trial);

	stream_drop(&input);
	input = memory_pipe_new(buf_span(&packed), 1 + chunk_bytes / 2);
	assert_ok(stream_skip(input, checkpoint.input_bytes, &skipped, NULL));
	deflate_restart(stream, input, &checkpoint);
	assert_int_equal(stream->consumed_bytes, checkpoint.output_bytes);
	check_rest(stream, buf_span(&data), trial);
}

static void test_inflating_resumes_at_a_checkpoint(void **state)
{
	for (uint64_t trial = 0; trial < (run_is_long() ? 3000 : 48); trial++)
		check_checkpoint(trial);
}

/* Each restart follows a failure. */
static void test_every_cut_is_truncated(void **state)
{
	CLEANUP(stream_drop) struct stream *stream = NULL;
	BUFFER(data);

	put_sample(&data, 3, 900);
	assert_ok(stream_inflate(NULL, &stream, NULL));
	for (uint64_t compressor = 0; compressor < COMPRESSORS; compressor++) {
		BUFFER(packed);

		deflate_into(&packed, compressor, buf_span(&data));
		for (size_t cut = 0; cut <= packed.len; cut++) {
			CLEANUP(stream_drop)
			struct stream *input = memory_pipe_new(span_of(packed.ptr, cut), 500);
			struct keel_error err;
			BUFFER(got);

			deflate_restart(stream, input, NULL);
			if (cut == packed.len) {
				check_rest(stream, buf_span(&data), compressor);
				continue;
			}
			assert_status(put_stream(&got, stream, &err), KEEL_ECORRUPT);
			assert_string_equal(err.message, "truncated deflate data");
		}
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_inflating_resumes_at_a_checkpoint),
		cmocka_unit_test(test_every_cut_is_truncated),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
