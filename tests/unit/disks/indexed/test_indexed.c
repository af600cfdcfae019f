/* test_indexed.c - reads what xz and libzstd wrote at random offsets, whole and damaged. */
#include <stdio.h>
#include <unistd.h>
#include <zstd.h>

#include "base/buf.h"
#include "base/bytes.h"
#include "block/byte_io.h"
#include "disks/indexed/indexed.h"
#include "support/memory_device.h"
#include "support/random.h"
#include "support/tool.h"
#include "unit/disks/indexed/metered_runtime.h"

#define KIB ((size_t)1 << 10)
#define MIB ((size_t)1 << 20)

enum { TABLE_SUMS = 1, FRAME_SUMS = 2, FRAME_SIZES = 4, UNEVEN = 8 };

static uint8_t plain[700 * KIB + 123];
static struct keel_error err;

/* Runs of zeros, of noise and of a few letters. */
static int make_plain(void **state)
{
	uint64_t seed = 1;

	for (size_t at = 0; at < sizeof(plain);) {
		static const unsigned symbols[] = { 4, 1, 256 };
		unsigned count = symbols[at ? draw(&seed, 3) : 0];
		size_t end = at + 1 + draw(&seed, count == 1 ? 150 * KIB : 20 * KIB);

		for (; at < MIN(end, sizeof(plain)); at++)
			plain[at] = (uint8_t)draw(&seed, count);
	}
	return 0;
}

static void append_xz(struct buf *file, struct span data, const char *options)
{
	char path[] = "/tmp/keel-indexed-XXXXXX", packed[sizeof(path) + 3];
	int fd = mkstemp(path), byte;
	FILE *in;

	MUST(fd);
	assert_int_equal(write(fd, data.ptr, data.len), data.len);
	close(fd);
	REQUIRE(run_tool("xz %s %s", options, path) == 0, "%s", tool_output());
	snprintf(packed, sizeof(packed), "%s.xz", path);
	in = fopen(packed, "rb");
	assert_non_null(in);
	while ((byte = getc(in)) != EOF)
		buf_u8(file, (uint8_t)byte);
	fclose(in);
	MUST(unlink(packed));
}

static struct span zstd_frame(struct span data, bool has_sum, bool has_size)
{
	static uint8_t frame[ZSTD_COMPRESSBOUND(MIB)];
	ZSTD_CCtx *context = ZSTD_createCCtx();
	size_t bytes;

	ZSTD_CCtx_setParameter(context, ZSTD_c_compressionLevel, 1);
	ZSTD_CCtx_setParameter(context, ZSTD_c_checksumFlag, has_sum);
	ZSTD_CCtx_setParameter(context, ZSTD_c_contentSizeFlag, has_size);
	bytes = ZSTD_compress2(context, frame, sizeof(frame), data.ptr, data.len);
	assert_false(ZSTD_isError(bytes));
	ZSTD_freeCCtx(context);
	return span_of(frame, bytes);
}

static void append_zstd(struct buf *file, struct span data, size_t frame_bytes, unsigned with)
{
	CLEANUP(buf_free) struct buf table = buf_on(HOST_HEAP);
	uint32_t count = 0;

	for (; data.len; count++) {
		size_t bytes = MIN(data.len, frame_bytes - (with & UNEVEN ? count : 0));
		struct span frame = zstd_frame(span_of(data.ptr, bytes), true, with & FRAME_SIZES);
		uint32_t sum = load_le32(frame.ptr + frame.len - 4);

		if (!(with & FRAME_SUMS))
			frame = zstd_frame(span_of(data.ptr, bytes), false, with & FRAME_SIZES);
		buf_put(file, frame);
		buf_u32(&table, (uint32_t)frame.len);
		buf_u32(&table, (uint32_t)bytes);
		if (with & TABLE_SUMS)
			buf_u32(&table, sum);
		data = span_after(data, bytes);
	}
	buf_u32(&table, count);
	buf_u8(&table, (uint8_t)(with & TABLE_SUMS ? 0x80 : 0));
	buf_u32(&table, 0x8f92eab1);
	buf_u32(file, 0x184d2a5e);
	buf_u32(file, (uint32_t)table.len);
	buf_put(file, buf_span(&table));
}

struct opened {
	struct memory_device file;
	struct decoded_disk *disk;
};

static int open_bytes(struct opened *out, struct span file, struct block_device *spool)
{
	out->file = memory_device_on((uint8_t *)file.ptr, file.len, 1);
	return indexed_disk_open(&runtime, &out->file.device, spool, &out->disk, &err);
}

static void close_disk(struct opened *opened)
{
	if (opened->disk)
		opened->disk->free(opened->disk);
	assert_int_equal(meter.live_bytes, 0);
}

/* It may fail, but never gives other bytes than those of `want`. */
static int read_range(struct opened *opened, struct span want, size_t at, size_t bytes)
{
	static uint8_t got[MIB];

	TRY(block_read_bytes(&opened->disk->device, at, got, bytes, &err));
	assert_true(at + bytes <= want.len && memcmp(got, want.ptr + at, bytes) == 0);
	return KEEL_OK;
}

static void check_reads(struct buf *file)
{
	const struct span want = span_of(plain, sizeof(plain));
	CLEANUP(close_disk) struct opened opened;
	uint64_t seed = file->len;

	assert_ok(open_bytes(&opened, buf_span(file), NULL));
	assert_non_null(opened.disk);
	assert_int_equal(opened.disk->device.size_bytes, want.len);
	for (int i = 0; i < 50; i++) {
		size_t at = draw(&seed, want.len), bytes = draw(&seed, 100 * KIB);

		assert_ok(read_range(&opened, want, at, MIN(bytes, want.len - at)));
	}
	assert_ok(read_range(&opened, want, 0, want.len));
	buf_reset(file);
}

static void check_has_no_index(struct buf *file)
{
	CLEANUP(close_disk) struct opened opened;

	assert_ok(open_bytes(&opened, buf_span(file), NULL));
	assert_null(opened.disk);
	buf_reset(file);
}

static void test_xz_reads_with_each_check_and_filter(void **state)
{
	static const char *const options[] = {
		"-0 -T2 --block-size=128KiB",
		"-0 -T1 --block-size=100001 -Ccrc32",
		"-0 -T1 --block-size=64KiB -Csha256",
		"-0 -T1 --block-list=1,70000,5,300000 -Cnone",
		"-T1 --block-size=200KiB --x86 --delta=dist=2 --lzma2=preset=0,dict=1MiB",
	};
	CLEANUP(buf_free) struct buf file = buf_on(HOST_HEAP);

	for (size_t i = 0; i < ARRAY_LEN(options); i++) {
		append_xz(&file, span_of(plain, sizeof(plain)), options[i]);
		check_reads(&file);
	}
}

static void test_xz_reads_across_streams_and_padding(void **state)
{
	static const uint8_t zeros[4100];
	CLEANUP(buf_free) struct buf file = buf_on(HOST_HEAP);

	append_xz(&file, span_of(plain, 300001), "-0 --block-size=100000");
	buf_put(&file, span_of(zeros, 4));
	append_xz(&file, span_of(plain, 0), "-0");
	append_xz(&file, span_of(plain + 300001, sizeof(plain) - 300001), "-0 -Csha256");
	buf_put(&file, span_of(zeros, sizeof(zeros)));
	check_reads(&file);
}

static void test_zstd_reads_with_and_without_checksums(void **state)
{
	static const unsigned kinds[] = { 0, TABLE_SUMS, FRAME_SUMS, TABLE_SUMS | FRAME_SUMS,
					  TABLE_SUMS | FRAME_SIZES | UNEVEN };
	CLEANUP(buf_free) struct buf file = buf_on(HOST_HEAP);

	for (size_t i = 0; i < ARRAY_LEN(kinds); i++) {
		append_zstd(&file, span_of(plain, sizeof(plain)), i % 2 ? 200000 : 64 * KIB,
			    kinds[i]);
		check_reads(&file);
	}
}

static void test_a_file_without_a_usable_index_is_left_as_a_stream(void **state)
{
	const struct span data = span_of(plain, 20 * KIB);
	CLEANUP(buf_free) struct buf file = buf_on(HOST_HEAP);

	check_has_no_index(&file);
	buf_put(&file, data);
	check_has_no_index(&file);
	append_xz(&file, data, "-0");
	check_has_no_index(&file);
	buf_put(&file, zstd_frame(data, true, true));
	check_has_no_index(&file);
	append_zstd(&file, data, 4 * KIB, UNEVEN); /* nothing confirms the sizes */
	check_has_no_index(&file);
	append_zstd(&file, data, 4 * KIB, 0); /* the second table covers only the second half */
	append_zstd(&file, data, 4 * KIB, 0);
	check_has_no_index(&file);
}

/* Backwards, so that a block is read without those before it. True if all of it could be read. */
static bool reads_whole(struct span file, struct span want)
{
	CLEANUP(close_disk) struct opened opened;
	int rc = open_bytes(&opened, file, NULL);
	bool is_whole = true;

	if (rc < 0 || !opened.disk) {
		assert_true(rc == KEEL_OK || rc == KEEL_ECORRUPT);
		return false;
	}
	for (size_t end = MIN(opened.disk->device.size_bytes, want.len), at; end; end = at) {
		at = end - MIN(end, 500);
		is_whole &= read_range(&opened, want, at, end - at) == KEEL_OK;
	}
	assert_true(!is_whole || opened.disk->device.size_bytes == want.len);
	return is_whole;
}

static const struct span small = { plain, 2500 };

static void for_each_small_file(void (*check)(struct buf *file))
{
	static const char *const options[] = { "-0 -T2 --block-size=1000",
					       "-0 -T1 --block-size=1000 -Ccrc32",
					       "-0 -T1 --block-size=1000 -Csha256" };
	static const unsigned kinds[] = { TABLE_SUMS, FRAME_SUMS | FRAME_SIZES | UNEVEN };

	for (size_t i = 0; i < ARRAY_LEN(options) + ARRAY_LEN(kinds); i++) {
		CLEANUP(buf_free) struct buf file = buf_on(HOST_HEAP);

		if (i < ARRAY_LEN(options))
			append_xz(&file, small, options[i]);
		else
			append_zstd(&file, small, 1000, kinds[i - ARRAY_LEN(options)]);
		assert_true(reads_whole(buf_span(&file), small));
		check(&file);
	}
}

static void flip_and_cut_each_byte(struct buf *file)
{
	size_t unnoticed = 0;

	for (size_t at = 0; at < file->len; at++) {
		const uint8_t bit = (uint8_t)(1 << at % 8);

		assert_false(reads_whole(span_of(file->ptr, at), small));
		file->ptr[at] ^= bit;
		unnoticed += reads_whole(buf_span(file), small);
		file->ptr[at] ^= bit;
	}
	/* A few bits have no meaning, and then the bytes that were read are right. */
	assert_in_range(unnoticed, 0, file->len / 50);
}

/* INDEXED-1 */
static void test_damage_never_gives_wrong_bytes(void **state)
{
	for_each_small_file(flip_and_cut_each_byte);
}

/* A read that has failed for want of memory or for an error of the file succeeds when repeated. */
static bool survives_failure(struct span file, size_t allocation, size_t read)
{
	CLEANUP(close_disk)
	struct opened opened = { .file = memory_device_on((uint8_t *)file.ptr, file.len, 1) };
	int rc;

	meter = (struct meter){ .fail_allocation = allocation };
	opened.file.failing_call = read;
	rc = indexed_disk_open(&runtime, &opened.file.device, NULL, &opened.disk, &err);
	if (rc == KEEL_OK) {
		assert_non_null(opened.disk);
		rc = read_range(&opened, small, 0, small.len);
		if (rc < 0)
			assert_ok(read_range(&opened, small, 0, small.len));
	}
	meter.fail_allocation = 0;
	assert_true(rc == KEEL_OK ||
		    (read ? rc == KEEL_EIO : rc == KEEL_ENOMEM || rc == KEEL_ELIMIT));
	return rc < 0;
}

static void fail_each_call(struct buf *file)
{
	size_t allocation = 1, read = 1;

	while (survives_failure(buf_span(file), allocation, 0))
		allocation++;
	while (survives_failure(buf_span(file), 0, read))
		read++;
	assert_true(allocation > 5 && read > 5);
}

static void test_any_allocation_or_read_may_fail(void **state)
{
	for_each_small_file(fail_each_call);
}

/* Read each MiB twice over, and return how often the second round had to read the file. */
static size_t count_reads_again(struct span file, struct span want, size_t spool_bytes)
{
	uint8_t *spooled = malloc(spool_bytes);
	struct memory_device spool = memory_device_on(spooled, spool_bytes, 1);
	CLEANUP(close_disk) struct opened opened;

	meter.peak_bytes = 0;
	assert_ok(open_bytes(&opened, file, &spool.device));
	for (int round = 0; round < 2; round++) {
		opened.file.calls = 0;
		for (size_t at = 0; at < want.len; at += MIB)
			assert_ok(read_range(&opened, want, round ? want.len - MIB - at : at, MIB));
	}
	assert_in_range(meter.peak_bytes, 0, 36 * MIB);
	free(spooled);
	return opened.file.calls;
}

/* INDEXED-2. Of the 48 MiB, the first 8 are zeros, and 32 fit in memory. */
static void test_blocks_are_decompressed_once_while_the_spool_has_room(void **state)
{
	const size_t size_bytes = 48 * MIB;
	CLEANUP(buf_free) struct buf file = buf_on(HOST_HEAP);
	uint8_t *large = calloc(1, size_bytes);
	const struct span want = span_of(large, size_bytes);

	assert_non_null(large);
	for (size_t at = 8 * MIB; at < size_bytes; at += 4 * KIB)
		store_le64(large + at, at);
	append_zstd(&file, want, MIB, 0);
	assert_int_equal(count_reads_again(buf_span(&file), want, 8 * MIB), 0);
	assert_in_range(count_reads_again(buf_span(&file), want, 3 * MIB + 12345), 1, 8);
	free(large);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_xz_reads_with_each_check_and_filter),
		cmocka_unit_test(test_xz_reads_across_streams_and_padding),
		cmocka_unit_test(test_zstd_reads_with_and_without_checksums),
		cmocka_unit_test(test_a_file_without_a_usable_index_is_left_as_a_stream),
		cmocka_unit_test(test_damage_never_gives_wrong_bytes),
		cmocka_unit_test(test_any_allocation_or_read_may_fail),
		cmocka_unit_test(test_blocks_are_decompressed_once_while_the_spool_has_room),
	};

	return cmocka_run_group_tests(tests, make_plain, NULL);
}
