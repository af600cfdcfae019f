/* test_cpio.c - cpio archives: hard links, checksums, cuts, damage, and chains of several. */
#include <string.h>

#include "unit/archive/tar/fixture.h"

#define SAMPLE_LINES "d(directory) f=data l->f"

static void put_sample(struct buf *out)
{
	put_newc(out, (struct newc){ "d", .mode = 040755 });
	put_newc(out, (struct newc){ "f", .data = "data" });
	put_newc(out, (struct newc){ "l", "f", .mode = 0120777 });
	put_trailer(out);
}

static void test_a_cut_anywhere_is_an_error(void **state)
{
	BUF(cpio);

	put_sample(&cpio);
	expect_members(buf_span(&cpio), SAMPLE_LINES);
	for (size_t cut = strlen("070701"); cut < cpio.len; cut++) {
		struct reading whole = { .archive.is_whole = true };

		assert_status(read_bytes(&whole, span_of(cpio.ptr, cut)), KEEL_ECORRUPT);
		assert_non_null(strstr(whole.err.message, "truncated"));
	}
}

static void test_a_damaged_header_is_never_passed_over(void **state)
{
	BUF(cpio);

	put_sample(&cpio);
	for (size_t at = 112; at < 112 + 110; at++) {
		const uint8_t good = cpio.ptr[at];

		cpio.ptr[at] = 'x';
		expect_failure(buf_span(&cpio), KEEL_ECORRUPT,
			       "at byte 112 of the cpio archive: damaged header");
		cpio.ptr[at] = good;
	}
}

/* libarchive 3.6 looks for the trailer's name where the target may have replaced the link's. */
static void test_a_symlink_is_never_taken_for_the_trailer(void **state)
{
	static const char *const formats[] = { "newc", "odc", "bin" };

	for (size_t i = 0; i < ARRAY_LEN(formats); i++) {
		BUF(cpio);

		put_symlinks(&cpio, formats[i], 20, "ten-bytes.", "TRAILER!!!");
		for (size_t width = 1; width <= 200; width++) {
			CLEANUP(stream_drop)
			struct stream *pipe = memory_pipe_new(buf_span(&cpio), width);
			struct reading reading = { 0 };

			assert_ok(read_stream(&reading, pipe));
			assert_int_equal(reading.member_count, 20);
			assert_non_null(strstr(reading.lines, "ten-bytes.->TRAILER!!!"));
		}
	}
}

static void test_hard_links(void **state)
{
	static const struct {
		struct newc members[4];
		const char *want;
	} cases[] = {
		{ { { "a", "x", 1, .links = 3 },
		    { "b", "", 1, .links = 3 },
		    { "c", "", 1, .links = 3 } },
		  "a=x b=>a c=>a" },
		{ { { "a", "", 1, .links = 3 },
		    { "b", "", 1, .links = 3 },
		    { "c", "x", 1, .links = 3 } },
		  "a b=>a c=>a=x" },
		{ { { "a", "x", 1, .links = 2 }, { "b", "x", 1, .links = 2 } }, "a=x b=>a=x" },
		{ { { "a", "x", 1, .links = 1 }, { "b", "x", 1, .links = 1 } }, "a=x b=x" },
		{ { { "a", "x", 1, .links = 2 }, { "b", "x", 2, .links = 2 } }, "a=x b=x" },
		/* An inode number that was cut short, and so is used twice. */
		{ { { "a", "x", 1, .links = 2 }, { "b", "yy", 1, .links = 2 } }, "a=x b=yy" },
		{ { { "a", "", 1, .links = 2 },
		    { "b", "x", 1, .links = 2 },
		    { "c", "", 1, .links = 2 },
		    { "d", "y", 1, .links = 2 } },
		  "a b=>a=x c d=>c=y" },
		{ { { "a", "", 1, .links = 2, .mode = 040755 },
		    { "b", "", 1, .links = 2, .mode = 040755 } },
		  "a(directory) b(directory)" },
	};

	for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
		BUF(cpio);

		for (size_t j = 0; j < 4 && cases[i].members[j].name; j++)
			put_newc(&cpio, cases[i].members[j]);
		put_trailer(&cpio);
		expect_members(buf_span(&cpio), cases[i].want);
	}
}

static void test_the_sum_is_verified_even_if_the_data_is_not_wanted(void **state)
{
	for (uint32_t error = 0; error < 2; error++) {
		BUF(cpio);

		put_newc(&cpio, (struct newc){ "f", "\xff\x02", .sum = 0x101 + error });
		put_trailer(&cpio);
		if (error)
			expect_failure(buf_span(&cpio), KEEL_ECORRUPT, "entry 'f': its data");
		else
			expect_members(buf_span(&cpio), "f=\xff\x02");
	}
}

/* An archive of one file, whose inode number and link count are the same in each. */
static void put_part(struct buf *out, const char *codec, const char *name)
{
	BUF(part);

	put_newc(&part, (struct newc){ name, "x", 1, .links = 2 });
	put_trailer(&part);
	if (codec)
		put_compressed(out, codec, buf_span(&part));
	else
		buf_put(out, buf_span(&part));
}

static void test_a_chain_of_any_compressions_and_padding(void **state)
{
	const size_t count = ARRAY_LEN(codec_names) + 1, paddings[] = { 0, 3, 512 };

	for (size_t i = 0; i < count * count * ARRAY_LEN(paddings); i++) {
		const size_t first = i % count, second = i / count % count;
		BUF(chain);

		put_part(&chain, first ? codec_names[first - 1] : NULL, "a");
		put_zeros(&chain, paddings[i / count / count]);
		put_part(&chain, second ? codec_names[second - 1] : NULL, "b");
		put_zeros(&chain, paddings[i / count / count]);
		put_part(&chain, NULL, "c");
		expect_members(buf_span(&chain), "a=x b=x c=x");
	}
}

static void test_a_later_part_that_is_cut_or_unknown_is_an_error(void **state)
{
	BUF(chain);
	size_t first_bytes;

	put_sample(&chain);
	first_bytes = chain.len;
	put_part(&chain, "gzip", "b");
	for (size_t cut = first_bytes + 1; cut < chain.len; cut++)
		expect_failure(span_of(chain.ptr, cut), KEEL_ECORRUPT, "truncated");
	buf_put(&chain, BYTES("\x89LZO"));
	expect_failure(buf_span(&chain), KEEL_ECORRUPT, "unknown format");
}

static void test_endless_input_meets_a_limit(void **state)
{
	struct reading reading;
	BUF(cpio);

	put_trailer(&cpio);
	assert_status(read_endless(&reading, BYTES(""), buf_span(&cpio)), KEEL_ELIMIT);
	assert_non_null(strstr(reading.err.message, "4096 parts"));

	mem_copy(cpio.ptr + 94, "f0000000", 8);
	assert_status(read_endless(&reading, buf_span(&cpio), BYTES("a long name")), KEEL_ELIMIT);
	assert_non_null(strstr(reading.err.message, "64 KiB"));

	buf_reset(&cpio);
	put_newc(&cpio, (struct newc){ "l", .mode = 0120777 });
	mem_copy(cpio.ptr + 54, "f0000000", 8);
	assert_status(read_endless(&reading, buf_span(&cpio), BYTES("a long target")), KEEL_ELIMIT);
	assert_non_null(strstr(reading.err.message, "64 KiB"));

	buf_reset(&cpio);
	put_newc(&cpio, (struct newc){ "d", .mode = 040755 });
	mem_copy(cpio.ptr + 54, "f0000000", 8);
	assert_status(read_endless(&reading, buf_span(&cpio), BYTES("its data")), KEEL_ELIMIT);
	assert_non_null(strstr(reading.err.message, "256 MiB"));
}

static void test_names_count_towards_the_limit_on_headers(void **state)
{
	static char name[60000];
	struct reading reading;
	BUF(cpio);

	memset(name, '/', sizeof(name) - 1);
	put_newc(&cpio, (struct newc){ name, .mode = 040755 });
	assert_status(read_endless(&reading, BYTES(""), buf_span(&cpio)), KEEL_ELIMIT);
	assert_non_null(strstr(reading.err.message, "256 MiB"));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_a_cut_anywhere_is_an_error),
		cmocka_unit_test(test_a_damaged_header_is_never_passed_over),
		cmocka_unit_test(test_a_symlink_is_never_taken_for_the_trailer),
		cmocka_unit_test(test_hard_links),
		cmocka_unit_test(test_the_sum_is_verified_even_if_the_data_is_not_wanted),
		cmocka_unit_test(test_a_chain_of_any_compressions_and_padding),
		cmocka_unit_test(test_a_later_part_that_is_cut_or_unknown_is_an_error),
		cmocka_unit_test(test_endless_input_meets_a_limit),
		cmocka_unit_test(test_names_count_towards_the_limit_on_headers),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
