/* test_tar_framing.c - where a tar starts and ends: probes, cuts, damage and endless input. */
#include <string.h>

#include "support/long_run.h"
#include "unit/archive/tar/fixture.h"

enum { BLOCK = 512, MARKER = 1024, RECORD = 10240 };

#define SAMPLE_LINES "d/(directory) long=one pax=two sparse@3+2/9=xy"

/* Returns where the last member starts. There is no end marker. */
static size_t put_sample(struct buf *out)
{
	size_t last;

	put_tar(out, '5', "d/", BYTES(""));
	put_tar(out, 'L', "././@LongLink", BYTES("long\0"));
	put_tar(out, '0', "a", BYTES("one"));
	put_pax(out, 'x', "path=pax");
	put_tar(out, '0', "b", BYTES("two"));
	last = out->len;
	put_pax(out, 'x', "GNU.sparse.major=1|GNU.sparse.minor=0|GNU.sparse.realsize=9");
	put_tar_header(out, '0', "sparse", BLOCK + 2);
	put_padded(out, BYTES("1\n3\n2\n"));
	put_padded(out, BYTES("xy"));
	return last;
}

/* Every byte near the edge of a block, and some between. */
static bool is_tried(size_t cut)
{
	return run_is_long() || (cut + 4) % BLOCK < 8 || cut % 97 == 0;
}

static void test_a_cut_anywhere_is_an_error(void **state)
{
	BUF(tar);

	put_sample(&tar);
	put_zeros(&tar, MARKER);
	expect_members(buf_span(&tar), SAMPLE_LINES);
	for (size_t cut = 0; cut < tar.len; cut++)
		if (is_tried(cut))
			expect_failure(span_of(tar.ptr, cut),
				       cut < BLOCK ? KEEL_EFORMAT : KEEL_ECORRUPT,
				       cut < BLOCK ? "not a tar" : "truncated");
}

static void test_a_digest_excuses_only_the_end_marker(void **state)
{
	BUF(tar);
	const size_t last = put_sample(&tar), end = tar.len;

	put_zeros(&tar, MARKER);
	for (size_t cut = last; cut < tar.len; cut++) {
		struct reading plain = { 0 }, whole = { .archive.is_whole = true };
		const bool is_between = cut == last || cut >= end;

		if (!is_tried(cut))
			continue;
		assert_status(read_bytes(&plain, span_of(tar.ptr, cut)), KEEL_ECORRUPT);
		assert_int_equal(plain.err.reason == KEEL_REASON_NO_END_MARKER, is_between);
		assert_status(read_bytes(&whole, span_of(tar.ptr, cut)),
			      is_between ? KEEL_OK : KEEL_ECORRUPT);
	}
}

static void test_a_cut_in_the_last_padding_shows_unless_it_is_between_blocks(void **state)
{
	BUF(tar);

	put_sample(&tar);
	put_zeros(&tar, RECORD + 1 - tar.len);
	expect_members(span_of(tar.ptr, RECORD - BLOCK), SAMPLE_LINES);
	expect_failure(span_of(tar.ptr, RECORD - 1), KEEL_ECORRUPT, "truncated");
	expect_members(span_of(tar.ptr, RECORD), SAMPLE_LINES);
	expect_members(span_of(tar.ptr, RECORD + 1), SAMPLE_LINES);
}

static void test_a_cut_compressed_tar_is_an_error(void **state)
{
	BUF(tar);

	put_tar(&tar, '0', "a", BYTES("one"));
	put_zeros(&tar, MARKER);
	for (size_t i = 0; i < ARRAY_LEN(codec_names); i++) {
		struct reading reading = { 0 };
		BUF(packed);

		put_compressed(&packed, codec_names[i], buf_span(&tar));
		assert_ok(read_bytes(&reading, buf_span(&packed)));
		assert_string_equal(reading.archive.compression, codec_names[i]);
		for (size_t cut = 0; cut < packed.len; cut++) {
			CLEANUP(stream_drop)
			struct stream *pipe = memory_pipe_new(span_of(packed.ptr, cut), 64);

			reading = (struct reading){ 0 };
			REQUIRE(read_stream(&reading, pipe) < 0, "%s, cut at %zu", codec_names[i],
				cut);
		}
	}
}

static void test_a_compressed_tar_needs_no_marker_unless_garbage_follows(void **state)
{
	BUF(tar);

	put_sample(&tar);
	for (size_t i = 0; i < ARRAY_LEN(codec_names); i++) {
		BUF(packed);

		put_compressed(&packed, codec_names[i], buf_span(&tar));
		expect_members(buf_span(&packed), SAMPLE_LINES);
		put_zeros(&packed, 1001);
		expect_members(buf_span(&packed), SAMPLE_LINES);
		buf_put(&packed, BYTES("a damaged member"));
		expect_failure(buf_span(&packed), KEEL_ECORRUPT, "end marker");
	}
}

static void test_what_follows_the_marker_is_ignored_but_checked(void **state)
{
	BUF(tar);
	BUF(packed);

	put_sample(&tar);
	put_zeros(&tar, MARKER);
	put_tar(&tar, '0', "second archive", BYTES("x"));
	put_zeros(&tar, 300000);
	expect_members(buf_span(&tar), SAMPLE_LINES);

	put_compressed(&packed, "gzip", buf_span(&tar));
	buf_put(&packed, BYTES("garbage"));
	expect_members(buf_span(&packed), SAMPLE_LINES);
	packed.ptr[packed.len - strlen("garbage") - 8] ^= 1;
	expect_failure(buf_span(&packed), KEEL_ECORRUPT, "gzip");
}

static void test_one_block_of_zeros_ends_only_a_whole_tar_in_its_last_record(void **state)
{
	struct reading whole = { .archive.is_whole = true };
	BUF(tar);

	put_tar(&tar, '0', "a", BYTES("one"));
	put_zeros(&tar, BLOCK);
	while (tar.len <= RECORD)
		buf_u8(&tar, 'x');
	expect_failure(span_of(tar.ptr, RECORD), KEEL_ECORRUPT, "end marker");
	assert_ok(read_bytes(&whole, span_of(tar.ptr, RECORD)));
	assert_string_equal(whole.lines, "a=one");
	assert_status(read_bytes(&whole, buf_span(&tar)), KEEL_ECORRUPT);
	mem_zero(tar.ptr + RECORD - MARKER, MARKER);
	assert_status(read_bytes(&whole, span_of(tar.ptr, RECORD)), KEEL_ECORRUPT);
}

static void test_a_damaged_header_is_never_passed_over(void **state)
{
	static const struct {
		size_t at;
		const char *text;
	} fields[] = { { 100, "06x0" },	       { 108, "root" },
		       { 124, "0000000000x" }, { 124, "\xff\xff" },
		       { 124, "\x80\x01" },    { 136, "9" },
		       { 108, "\x80\x01" },    { 116, "\xff\xff\xff\xff\xff\xff\xff\xfe" } };
	BUF(tar);

	for (size_t i = 0; i < ARRAY_LEN(fields) + 2; i++) {
		buf_reset(&tar);
		put_tar(&tar, '0', "a", BYTES(""));
		put_tar(&tar, '0', "b", BYTES(""));
		if (i < ARRAY_LEN(fields))
			patch_tar_header(&tar, fields[i].at, span_str(fields[i].text));
		else if (i == ARRAY_LEN(fields))
			tar.ptr[BLOCK] ^= 1;
		else
			mem_zero(tar.ptr + BLOCK, BLOCK);
		put_tar(&tar, '0', "c", BYTES(""));
		put_zeros(&tar, MARKER);
		expect_failure(buf_span(&tar), KEEL_ECORRUPT,
			       "at byte 512 of the tar: damaged header");
	}
}

static void test_only_a_few_zeros_are_an_empty_tar(void **state)
{
	struct reading reading = { 0 };
	CLEANUP(stream_drop) struct stream *pipe = NULL;
	BUF(zeros);

	put_zeros(&zeros, 4 * RECORD);
	expect_members(span_of(zeros.ptr, MARKER), "");
	expect_members(span_of(zeros.ptr, RECORD), "");
	expect_failure(span_of(zeros.ptr, BLOCK), KEEL_EFORMAT, "not a tar");
	expect_failure(span_of(zeros.ptr, RECORD + BLOCK), KEEL_EFORMAT, "not a tar");
	zeros.ptr[RECORD - 1] = 1;
	expect_failure(span_of(zeros.ptr, RECORD), KEEL_EFORMAT, "not a tar");

	pipe = memory_pipe_new(buf_span(&zeros), 100);
	assert_status(read_stream(&reading, pipe), KEEL_EFORMAT);
	assert_int_equal(pipe->consumed_bytes, 0);
	assert_int_equal(reading.archive.format, STREAM_UNKNOWN);
}

static void test_a_name_is_not_taken_for_a_magic(void **state)
{
	static const char *const names[] = { "BZh91AY&SY", "070707", "\x1f\x8b\x08" };

	for (size_t i = 0; i < ARRAY_LEN(names); i++) {
		BUF(tar);

		put_tar(&tar, '0', names[i], BYTES(""));
		put_zeros(&tar, MARKER);
		expect_members(buf_span(&tar), names[i]);
	}
}

static void test_a_pinned_format_is_the_only_one_tried(void **state)
{
	struct reading reading = { .archive.format = STREAM_CPIO };
	BUF(tar);
	BUF(packed);

	put_sample(&tar);
	put_compressed(&packed, "gzip", buf_span(&tar));
	assert_status(read_bytes(&reading, buf_span(&tar)), KEEL_EFORMAT);
	assert_status(read_bytes(&reading, buf_span(&packed)), KEEL_EFORMAT);
	assert_string_equal(reading.err.message, "the gzip data holds no cpio archive");
}

/* A header, and then zeros that are not there. */
struct hollow_file {
	struct source source;
	struct span header;
	size_t *read_bytes;
};

static int read_hollow(const struct source *source, uint64_t offset, void *data, size_t bytes,
		       struct keel_error *err)
{
	const struct hollow_file *file = CONTAINER_OF(source, struct hollow_file, source);

	mem_zero(data, bytes);
	if (!offset)
		mem_copy(data, file->header.ptr, file->header.len);
	*file->read_bytes += bytes;
	return KEEL_OK;
}

static void test_data_and_trailing_bytes_of_a_file_are_not_read(void **state)
{
	struct reading reading = { .leaves_data = true };
	CLEANUP(stream_drop) struct stream *input = NULL;
	size_t read_bytes = 0;
	struct hollow_file file = { { read_hollow, (uint64_t)1 << 50 }, .read_bytes = &read_bytes };
	BUF(tar);

	put_tar_header(&tar, '0', "huge", 0);
	patch_tar_header(&tar, 124, BYTES("\x80\0\0\0\0\0\x01\0\0\0\0\x05"));
	file.header = buf_span(&tar);
	assert_ok(stream_on_source(&file.source, 0, file.source.size_bytes, &input, NULL));
	assert_ok(read_stream(&reading, input));
	assert_int_equal(reading.last.size_bytes, ((uint64_t)1 << 40) + 5);
	assert_in_range(read_bytes, 1, 64 << 10);
}

static void test_endless_input_meets_a_limit(void **state)
{
	struct reading reading;
	BUF(filler);
	BUF(start);

	put_zeros(&filler, 1 << 20);
	put_sample(&start);
	assert_status(read_endless(&reading, buf_span(&start), buf_span(&filler)), KEEL_ELIMIT);
	assert_non_null(strstr(reading.err.message, "256 MiB follow"));

	for (const char *type = "LKxVD"; *type; type++) {
		BUF(unit);

		put_tar(&unit, *type, "name", buf_span(&filler));
		assert_status(read_endless(&reading, BYTES(""), buf_span(&unit)), KEEL_ELIMIT);
		assert_non_null(strstr(reading.err.message, "extended headers"));
	}

	buf_reset(&start);
	put_tar_header(&start, 'x', "name", filler.len + 1);
	assert_status(read_endless(&reading, buf_span(&start), buf_span(&filler)), KEEL_ELIMIT);
	assert_non_null(strstr(reading.err.message, "limit of 1 MiB"));
}

static void test_maps_of_holes_count_towards_the_limit_on_headers(void **state)
{
	struct reading reading;
	BUF(unit);
	BUF(map);

	buf_put(&map, BYTES("20000\n"));
	for (unsigned i = 0; i < 2 * 20000; i++)
		buf_put(&map,
			BYTES("00000000000000000000000000000000000000000000000000000000000\n"));
	put_zeros(&map, 512 - map.len % 512);
	put_pax(&unit, 'x', "GNU.sparse.major=1|GNU.sparse.minor=0|GNU.sparse.realsize=1");
	put_tar(&unit, '0', "name", buf_span(&map));
	assert_status(read_endless(&reading, BYTES(""), buf_span(&unit)), KEEL_ELIMIT);
	assert_non_null(strstr(reading.err.message, "extended headers"));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_a_cut_anywhere_is_an_error),
		cmocka_unit_test(test_a_digest_excuses_only_the_end_marker),
		cmocka_unit_test(test_a_cut_in_the_last_padding_shows_unless_it_is_between_blocks),
		cmocka_unit_test(test_a_cut_compressed_tar_is_an_error),
		cmocka_unit_test(test_a_compressed_tar_needs_no_marker_unless_garbage_follows),
		cmocka_unit_test(test_what_follows_the_marker_is_ignored_but_checked),
		cmocka_unit_test(test_one_block_of_zeros_ends_only_a_whole_tar_in_its_last_record),
		cmocka_unit_test(test_a_damaged_header_is_never_passed_over),
		cmocka_unit_test(test_maps_of_holes_count_towards_the_limit_on_headers),
		cmocka_unit_test(test_only_a_few_zeros_are_an_empty_tar),
		cmocka_unit_test(test_a_name_is_not_taken_for_a_magic),
		cmocka_unit_test(test_a_pinned_format_is_the_only_one_tried),
		cmocka_unit_test(test_data_and_trailing_bytes_of_a_file_are_not_read),
		cmocka_unit_test(test_endless_input_meets_a_limit),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
