/* test_decompress.c - each codec against its own program: members, cuts, damage and limits. */
#include <libdeflate.h>

#include "support/long_run.h"
#include "support/random.h"
#include "unit/archive/stream/samples.h"

#define SKIPPABLE "\x5e\x2a\x4d\x18\x0b\0\0\0hello world"

static const struct program {
	const char *codec, *command;
	bool is_legacy;
} programs[] = {
	{ "gzip", "gzip", false },
	{ "xz", "xz -0", false },
	{ "xz", "xz --check=sha256 --block-size=50000 --x86 --lzma2=preset=0", false },
	{ "zstd", "zstd", false },
	{ "zstd", "pzstd -1 -p1", false },
	{ "bzip2", "bzip2 -1", false },
	{ "lz4", "lz4", false },
	{ "lz4", "lz4 -B4 -BD -BX", false },
	{ "lz4", "lz4 -l", true },
};

static const struct program *const programs_end = programs + ARRAY_LEN(programs);

static struct keel_error err;

/* Detect the codec unless it is named, and append the output to `out`. */
static int decompress(const char *name, struct span packed, size_t chunk_bytes, struct buf *out,
		      size_t *left_bytes)
{
	const struct span head = span_of(packed.ptr, MIN(packed.len, CODEC_HEAD_BYTES));
	const struct codec *codec = name ? codec_named(name) : codec_detect(head);
	CLEANUP(stream_drop) struct stream *input = memory_pipe_new(packed, chunk_bytes);
	CLEANUP(stream_drop) struct stream *stream = NULL;
	int rc;

	assert_non_null(codec);
	assert_ok(stream_decompress(codec, input, &stream, &err));
	rc = put_stream(out, stream, &err);
	assert_status(put_stream(out, stream, &err), rc);
	*left_bytes = packed.len - input->consumed_bytes;
	return rc;
}

/* `packed` gives `want` in chunks of any size, and its last `left_bytes` stay unread. */
static void check_gives(const char *what, struct span packed, struct span want, size_t left_bytes)
{
	static const size_t chunks[] = { 1, 2, 3, 7, 9, 64, 1000, 70000, SIZE_MAX };

	for (size_t i = 0; i < ARRAY_LEN(chunks); i++) {
		size_t left;
		BUFFER(got);

		if (packed.len / chunks[i] > 3000)
			continue;
		REQUIRE(decompress(NULL, packed, chunks[i], &got, &left) == KEEL_OK,
			"%s, in chunks of %zu: %s", what, chunks[i], err.message);
		REQUIRE(span_equal(buf_span(&got), want) && left == left_bytes,
			"%s, in chunks of %zu: gave %zu bytes and left %zu", what, chunks[i],
			got.len, left);
	}
}

static void check_fails(const char *name, struct span packed, int status, const char *words)
{
	size_t left;
	BUFFER(got);
	int rc = decompress(name, packed, 4096, &got, &left);

	REQUIRE(rc == status && strstr(err.message, words), "%zu bytes of %s: %s", packed.len, name,
		rc ? err.message : "no error");
}

/* Append a sample to `data`, and its compressed form to `packed`. */
static void put_member(struct buf *packed, struct buf *data, const char *command, size_t bytes)
{
	BUFFER(sample);

	put_sample(&sample, data->len + bytes, bytes);
	put_filtered(packed, command, buf_span(&sample));
	buf_put(data, buf_span(&sample));
}

static void test_members_are_joined(void **state)
{
	for (uint64_t trial = 0; trial < (run_is_long() ? 40 : 2) * ARRAY_LEN(programs); trial++) {
		const struct program *program = &programs[trial % ARRAY_LEN(programs)];
		uint64_t seed = trial;
		BUFFER(packed);
		BUFFER(data);

		put_member(&packed, &data, program->command,
			   trial < ARRAY_LEN(programs) ? 900 : 270000 + trial);
		put_member(&packed, &data, program->command, 0);
		put_member(&packed, &data, program->command, draw(&seed, 900));
		assert_string_equal(codec_name(codec_detect(buf_span(&packed))), program->codec);
		assert_int_equal(codec_marks_end(codec_detect(buf_span(&packed))),
				 !program->is_legacy);
		check_gives(program->command, buf_span(&packed), buf_span(&data), 0);
	}
}

/* These follow one part of an initramfs. */
static void test_what_follows_is_left_unread(void **state)
{
	const struct span tails[] = {
		BYTES("070701000000010000"),
		BYTES("\0"),
		BYTES("\0\0\0"
		      "070701000000010000"),
		BYTES("\x1f\x8b\x08\0\0\0\0\0\0\x03\x03\0\0\0\0\0\0\0\0\0"),
	};

	for (const struct program *program = programs; program < programs_end; program++) {
		BUFFER(packed);
		BUFFER(data);

		put_member(&packed, &data, program->command, 300);
		for (size_t i = 0; i < ARRAY_LEN(tails); i++) {
			const bool is_member = program == programs && tails[i].ptr[0] == 0x1f;

			buf_put(&packed, tails[i]);
			check_gives(program->command, buf_span(&packed), buf_span(&data),
				    is_member ? 0 : tails[i].len);
			packed.len -= tails[i].len;
		}
	}
}

/* DECOMPRESS-1. The members are alike, and a cut after a skippable frame or a legacy magic is
 * whole. */
static void test_every_cut_is_truncated(void **state)
{
	for (const struct program *program = programs; program < programs_end; program++) {
		const size_t prefix = program->is_legacy ? 4 : program->command[0] == 'p' ? 12 : 0;
		size_t first;
		BUFFER(packed);
		BUFFER(data);

		put_member(&packed, &data, program->command, 300);
		first = packed.len;
		put_member(&packed, &data, program->command, 200);
		for (size_t cut = 0; cut < packed.len; cut++)
			if (cut != first && cut != first + prefix &&
			    !(program->is_legacy && cut == 4))
				check_fails(program->codec, span_of(packed.ptr, cut), KEEL_ECORRUPT,
					    "truncated");
	}
}

/* DECOMPRESS-1. Some bits, such as those of gzip's time, do not matter. */
static void test_no_flipped_bit_gives_other_data(void **state)
{
	for (const struct program *program = programs; program < programs_end; program++) {
		uint64_t seed = 0;
		BUFFER(packed);
		BUFFER(data);

		put_member(&packed, &data, program->command, 300);
		for (size_t at = 0; at < packed.len && !program->is_legacy; at++) {
			const uint8_t bit = (uint8_t)(1 << draw(&seed, 8));
			size_t left;
			BUFFER(got);

			packed.ptr[at] ^= bit;
			REQUIRE(decompress(program->codec, buf_span(&packed), 99, &got, &left) <
						0 ||
					span_equal(buf_span(&got), buf_span(&data)),
				"%s: byte %zu", program->command, at);
			packed.ptr[at] ^= bit;
		}
		packed.ptr[packed.len - 2] ^= 1;
		if (!program->is_legacy)
			check_fails(program->codec, buf_span(&packed), KEEL_ECORRUPT, "damaged");
	}
}

static void put_gzip_header(struct buf *out, uint8_t flags, uint16_t extra_bytes)
{
	buf_put(out, BYTES("\x1f\x8b\x08"));
	buf_u8(out, flags);
	buf_put(out, BYTES("time\0\x03"));
	if (flags & 0x04) {
		buf_u16(out, extra_bytes);
		put_sample(out, 0, extra_bytes);
	}
	if (flags & 0x08)
		buf_put(out, BYTES("a name of some length\0"));
	if (flags & 0x10)
		buf_put(out, BYTES("\0"));
	if (flags & 0x02)
		buf_u16(out, (uint16_t)libdeflate_crc32(0, out->ptr, out->len));
}

static void test_gzip_headers_have_optional_parts(void **state)
{
	BUFFER(plain);

	put_filtered(&plain, "gzip -n", BYTES("text"));
	for (unsigned choice = 0; choice < 64; choice++) {
		const uint8_t flags = choice % 32;
		size_t header_bytes;
		BUFFER(packed);
		BUFFER(theirs);

		put_gzip_header(&packed, flags, choice < 32 ? 0 : 300);
		header_bytes = packed.len;
		buf_put(&packed, span_of(plain.ptr + 10, plain.len - 10));
		check_gives("a header", buf_span(&packed), BYTES("text"), 0);
		if (flags != 31)
			continue;
		put_filtered(&theirs, "gzip -d", buf_span(&packed));
		assert_string_equal(buf_str(&theirs), "text");
		for (size_t cut = 0; cut < packed.len; cut++)
			check_fails("gzip", span_of(packed.ptr, cut), KEEL_ECORRUPT, "truncated");
		packed.ptr[header_bytes - 5] ^= 1;
		check_fails("gzip", buf_span(&packed), KEEL_ECORRUPT, "checksum of a header");
		packed.ptr[3] |= 0x20;
		check_fails("gzip", buf_span(&packed), KEEL_ECORRUPT, "unknown method or flags");
	}
}

static void test_xz_streams_may_be_padded(void **state)
{
	BUFFER(packed);
	BUFFER(data);

	for (size_t zeros = 4; zeros <= 400; zeros *= 10) {
		put_member(&packed, &data, "xz -0", 100);
		mem_zero(buf_extend(&packed, zeros), zeros);
	}
	check_gives("padding", buf_span(&packed), buf_span(&data), 0);
}

static void test_skippable_frames_may_be_anywhere(void **state)
{
	static const char *const commands[][2] = { { "zstd", "zstd" },
						   { "lz4", "lz4 -l" },
						   { "lz4 -l", "lz4" } };

	for (size_t i = 0; i < ARRAY_LEN(commands); i++) {
		BUFFER(packed);
		BUFFER(data);

		for (size_t member = 0; member < 2; member++) {
			buf_put(&packed, BYTES(SKIPPABLE "\x50\x2a\x4d\x18\0\0\0\0"));
			put_member(&packed, &data, commands[i][member], 100);
		}
		buf_put(&packed, BYTES(SKIPPABLE));
		check_gives(commands[i][0], buf_span(&packed), buf_span(&data), 0);
		for (size_t cut = 1; cut < BYTES(SKIPPABLE).len; cut++)
			check_fails(NULL, span_of(packed.ptr, packed.len - cut), KEEL_ECORRUPT,
				    "truncated");
	}
}

static void test_legacy_lz4_has_blocks_of_8_mib(void **state)
{
	enum { FULL_BYTES = 8 << 20 };
	BUFFER(packed);
	BUFFER(data);

	mem_zero(buf_extend(&data, FULL_BYTES), FULL_BYTES);
	put_filtered(&packed, "lz4 -l", buf_span(&data));
	buf_u8(&packed, 0); /* after a full block, this may start a length */
	check_fails("lz4", buf_span(&packed), KEEL_ECORRUPT, "truncated");

	buf_reset(&packed);
	put_sample(&data, 0, 1000);
	put_filtered(&packed, "lz4 -l", buf_span(&data));
	buf_u32(&packed, 0);
	check_gives("two blocks", buf_span(&packed), buf_span(&data), 4);
}

static void test_windows_are_limited(void **state)
{
	BUFFER(xz);
	BUFFER(packed);
	BUFFER(data);

	put_member(&packed, &data, "zstd --long=29", 100);
	check_gives("a long window", buf_span(&packed), buf_span(&data), 0);
	buf_reset(&packed);
	put_member(&packed, &data, "zstd --long=30", 100);
	check_fails("zstd", buf_span(&packed), KEEL_ELIMIT, "limit of 512 MiB");

	/* A stream's header, and that of a block which asks for 768 MiB; then for 512. */
	buf_put(&xz, BYTES("\3757zXZ\0\0\x01\x69\x22\xde\x36\x02\0\x21\x01\x23\0\0\0"));
	buf_u32(&xz, libdeflate_crc32(0, xz.ptr + 12, 8));
	check_fails("xz", buf_span(&xz), KEEL_ELIMIT, "limit of 512 MiB");
	xz.ptr[16]--;
	xz.len -= 4;
	buf_u32(&xz, libdeflate_crc32(0, xz.ptr + 12, 8));
	check_fails("xz", buf_span(&xz), KEEL_ECORRUPT, "truncated");
}

struct endless {
	struct stream stream;
	struct span start, repeated;
};

static int fill_endless(struct stream *stream, struct span *out, struct keel_error *unused)
{
	struct endless *self = CONTAINER_OF(stream, struct endless, stream);

	REQUIRE(stream->consumed_bytes < 70 << 20, "no limit was met");
	*out = self->start.len ? self->start : self->repeated;
	self->start.len = 0;
	return KEEL_OK;
}

/* Returns how much input was read. */
static uint64_t check_endless(const char *name, struct span start, struct span unit)
{
	static const struct stream_ops ops = { .fill = fill_endless };
	struct endless input = { .stream.ops = &ops, .start = start };
	CLEANUP(stream_drop) struct stream *stream = NULL;
	BUFFER(repeated);
	BUFFER(got);

	while (repeated.len < 50000)
		buf_put(&repeated, unit);
	input.repeated = buf_span(&repeated);
	assert_ok(stream_decompress(codec_named(name), &input.stream, &stream, &err));
	assert_status(put_stream(&got, stream, &err), KEEL_ELIMIT);
	assert_non_null(strstr(err.message, "almost nothing"));
	return input.stream.consumed_bytes;
}

/* DECOMPRESS-2 */
static void test_endless_input_meets_a_limit(void **state)
{
	const struct span gzip = BYTES("\x1f\x8b\x08\0\0\0\0\0\0\x03"), none = { 0 };
	BUFFER(member);

	for (const struct program *program = programs; program < programs_end; program++) {
		/* Those with the higher limit take most of a second. */
		if (!run_is_long() &&
		    (!strcmp(program->codec, "zstd") || !strcmp(program->codec, "lz4")))
			continue;
		buf_reset(&member);
		put_filtered(&member, program->command, none);
		check_endless(program->codec, none, buf_span(&member));
	}
	buf_reset(&member);
	put_filtered(&member, "gzip", BYTES("1"));
	check_endless("gzip", none, buf_span(&member));
	check_endless("gzip", gzip, BYTES("\0\0\0\xff\xff"));
	check_endless("gzip", BYTES("\x1f\x8b\x08\x08\0\0\0\0\0\x03"), BYTES("name"));
	check_endless("zstd", BYTES("\x50\x2a\x4d\x18\xff\xff\xff\xff"), BYTES("frame"));
	buf_reset(&member);
	put_filtered(&member, "lz4", none);
	put_filtered(&member, "lz4 -l", none);
	assert_in_range(check_endless("lz4", none, buf_span(&member)), 0, 1 << 20);
	buf_reset(&member);
	put_filtered(&member, "xz -0", none);
	check_endless("xz", buf_span(&member), BYTES("\0"));
}

static void test_text_is_not_taken_for_compressed_data(void **state)
{
	static const char *const names[] = { "",	   "BZh", "BZh9",	  "BZh91.txt",
					     "BZh01AY&SY", "P*M", "\x1f\x8b.txt", "\3757zXZ.txt" };

	for (size_t i = 0; i < ARRAY_LEN(names); i++) {
		char head[CODEC_HEAD_BYTES] = { 0 };

		mem_copy(head, names[i], strlen(names[i]));
		assert_null(codec_detect(span_of(head, sizeof(head))));
	}
	assert_null(codec_detect((struct span){ 0 }));
	assert_null(codec_named("lzma"));
	check_fails("zstd", BYTES("plain text"), KEEL_ECORRUPT, "not zstd data");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_members_are_joined),
		cmocka_unit_test(test_what_follows_is_left_unread),
		cmocka_unit_test(test_every_cut_is_truncated),
		cmocka_unit_test(test_no_flipped_bit_gives_other_data),
		cmocka_unit_test(test_gzip_headers_have_optional_parts),
		cmocka_unit_test(test_xz_streams_may_be_padded),
		cmocka_unit_test(test_skippable_frames_may_be_anywhere),
		cmocka_unit_test(test_legacy_lz4_has_blocks_of_8_mib),
		cmocka_unit_test(test_windows_are_limited),
		cmocka_unit_test(test_endless_input_meets_a_limit),
		cmocka_unit_test(test_text_is_not_taken_for_compressed_data),
	};

	codecs_warm_up();
	return cmocka_run_group_tests(tests, NULL, NULL);
}
