/* test_simg.c - reads generated sparse images, whole and damaged, against the disks they hold. */
#include <libdeflate.h>
#include <string.h>

#include "base/buf.h"
#include "base/bytes.h"
#include "block/byte_io.h"
#include "block/range.h"
#include "disks/simg.h"
#include "disks/simg_crc.h"
#include "support/memory_device.h"
#include "support/random.h"
#include "unit/disks/simg/simg_runtime.h"

enum { RAW = 0xcac1, FILL, SKIP, CRC };
enum { BLOCKS_AT = 16, CHUNKS_AT = 20, ROUNDS = 300 };

struct image {
	struct buf file, disk;
	uint32_t block_bytes, chunk_count;
	uint16_t chunk_header_bytes;
	uint32_t crc; /* of `disk` */
	struct memory_device memory;
	struct decoded_disk *opened;
	struct keel_error err;
};

static void image_close(struct image *image)
{
	if (image->opened)
		image->opened->free(image->opened);
	image->opened = NULL;
	assert_int_equal(meter.live_bytes, 0);
}

static void image_free(struct image *image)
{
	image_close(image);
	buf_free(&image->file);
	buf_free(&image->disk);
}

static struct image image_new(uint32_t block_bytes, uint16_t extra_header_bytes)
{
	struct image image = { buf_on(HOST_HEAP), buf_on(HOST_HEAP), block_bytes,
			       .chunk_header_bytes = (uint16_t)(12 + extra_header_bytes) };
	uint16_t header_bytes = (uint16_t)(28 + extra_header_bytes);
	uint8_t *header = memset(buf_extend(&image.file, header_bytes), 0xee, header_bytes);

	store_le32(header, 0xed26ff3a);
	store_le32(header + 4, 1);
	store_le16(header + 8, header_bytes);
	store_le16(header + 10, image.chunk_header_bytes);
	store_le32(header + 12, block_bytes);
	store_le64(header + BLOCKS_AT, 0);
	return image;
}

static void add_chunk(struct image *image, uint16_t type, uint32_t blocks, uint64_t *seed)
{
	size_t bytes = type == CRC ? 0 : (size_t)blocks * image->block_bytes;
	size_t body_bytes = type == RAW ? bytes : type == SKIP ? 0 : 4;
	size_t stored_bytes = image->chunk_header_bytes + body_bytes;
	uint8_t *header = memset(buf_extend(&image->file, stored_bytes), 0xee, stored_bytes);
	uint8_t *body = header + image->chunk_header_bytes;
	bool is_zeros = type == FILL && draw(seed, 3) == 0;

	store_le16(header, type);
	store_le32(header + 4, (uint32_t)(bytes / image->block_bytes));
	store_le32(header + 8, (uint32_t)stored_bytes);
	for (size_t i = 0; i < body_bytes; i++)
		body[i] = is_zeros ? 0 : (uint8_t)(1 + draw(seed, 255));
	if (type == CRC)
		store_le32(body, image->crc);
	for (size_t i = 0; i < bytes; i++)
		buf_u8(&image->disk, body_bytes ? body[i % body_bytes] : 0);
	if (bytes)
		image->crc = libdeflate_crc32(image->crc, image->disk.ptr + image->disk.len - bytes,
					      bytes);
	store_le32(image->file.ptr + BLOCKS_AT, (uint32_t)(image->disk.len / image->block_bytes));
	store_le32(image->file.ptr + CHUNKS_AT, ++image->chunk_count);
}

static struct image random_image(uint64_t *seed)
{
	struct image image =
		image_new((uint32_t)(4 + 4 * draw(seed, 40)), (uint16_t)(draw(seed, 3) * 5));

	add_chunk(&image, (uint16_t)(RAW + draw(seed, 3)), 1, seed);
	for (uint64_t left = draw(seed, 30); left; left--)
		add_chunk(&image, (uint16_t)(RAW + draw(seed, 4)), (uint32_t)draw(seed, 6), seed);
	return image;
}

static int image_open(struct image *image, uint64_t step_ms)
{
	image_close(image);
	tick_ms = step_ms;
	image->memory = memory_device_on(image->file.ptr, image->file.len, 1);
	return simg_format.open(&runtime, &image->memory.device, &image->opened, &image->err);
}

static int check_read(struct image *image, size_t at, size_t bytes)
{
	CLEANUP(buf_free) struct buf got = buf_on(HOST_HEAP);

	TRY(block_read_bytes(&image->opened->device, at, buf_extend(&got, bytes), bytes,
			     &image->err));
	assert_memory_equal(got.ptr, image->disk.ptr + at, bytes);
	return KEEL_OK;
}

/* As a copy does: only what is no hole, in order, and in pieces of any size. */
static int copy(struct image *image, uint64_t *seed)
{
	uint64_t size_bytes = image->disk.len, start, end;

	for (uint64_t at = 0; at < size_bytes; at = end) {
		TRY(block_next_data(&image->opened->device, at, size_bytes, &start, &end,
				    &image->err));
		assert_int_equal(span_leading_zeros(span_of(image->disk.ptr + at, start - at)),
				 start - at);
		if (start == end)
			break;
		assert_int_not_equal(image->disk.ptr[start], 0);
		end = start + 1 + draw(seed, end - start);
		TRY(check_read(image, start, end - start));
	}
	return KEEL_OK;
}

static int open_and_copy(struct image *image, uint64_t step_ms, uint64_t *seed)
{
	TRY(image_open(image, step_ms));
	return copy(image, seed);
}

/* Opening gets through all of the work, a part of it, or none. */
static const uint64_t steps_ms[] = { 0, 40, SLOW_TICK_MS };

static void test_any_range_reads_as_the_disk(void **state)
{
	for (uint64_t round = 0, seed = 0; round < ROUNDS; round++) {
		CLEANUP(image_free) struct image image = random_image(&seed);

		assert_ok(image_open(&image, steps_ms[round % 3]));
		assert_int_equal(image.opened->device.size_bytes, image.disk.len);
		for (int i = 0; i < 20; i++) {
			size_t at = draw(&seed, image.disk.len);

			assert_ok(check_read(&image, at, 1 + draw(&seed, image.disk.len - at)));
		}
		assert_ok(copy(&image, &seed));
	}
}

static void test_a_range_has_the_holes_of_its_part_of_the_disk(void **state)
{
	CLEANUP(image_free) struct image image = image_new(100, 0);
	uint64_t seed = 0, start, end;
	struct block_range range;

	for (int i = 0; i < 3; i++) {
		add_chunk(&image, RAW, 2, &seed);
		add_chunk(&image, SKIP, 3, &seed);
	}
	assert_ok(image_open(&image, 0));
	block_range_init(&range, &image.opened->device, 250, 400);
	assert_ok(block_next_data(&range.device, 0, 400, &start, &end, NULL));
	assert_true(start == 250 && end == 400);
	block_range_init(&range, &image.opened->device, 150, 300);
	assert_ok(block_next_data(&range.device, 50, 300, &start, &end, NULL));
	assert_true(start == 300 && end == 300);
}

/* SIMG-2 */
static void test_a_wrong_crc_is_found_by_the_end_of_a_copy(void **state)
{
	for (uint64_t round = 0, seed = 0; round < ROUNDS; round++) {
		CLEANUP(image_free) struct image image = random_image(&seed);
		uint64_t step_ms = steps_ms[round % 3];
		uint8_t byte;

		image.crc ^= 1U << draw(&seed, 32);
		add_chunk(&image, CRC, 0, &seed);
		assert_status(open_and_copy(&image, step_ms, &seed), KEEL_ECORRUPT);
		assert_non_null(strstr(image.err.message, "CRC"));
		assert_true(step_ms || !image.opened);
		if (!image.opened)
			continue;
		assert_true(image.opened->sequential);
		assert_status(block_read_bytes(&image.opened->device, 0, &byte, 1, NULL),
			      KEEL_ECORRUPT);
	}
}

static void test_the_crc_of_a_run_is_that_of_its_bytes(void **state)
{
	static uint8_t bytes[40000];
	uint32_t expected = 0;
	struct simg_crc crc = { 0 };
	uint64_t seed = 0;

	for (int round = 0; round < ROUNDS; round++) {
		uint32_t word = (uint32_t)draw(&seed, UINT32_MAX);
		size_t count = 4 * draw(&seed, sizeof(bytes) / 4);

		for (size_t i = 0; i < count; i += 4)
			store_le32(bytes + i, word);
		simg_crc_add_fill(&crc, word, count, 4);
		expected = libdeflate_crc32(expected, bytes, count);
		assert_int_equal(crc.as_defined, expected);
	}
}

static void test_a_cut_anywhere_is_called_truncation(void **state)
{
	for (uint64_t round = 0, seed = 0; round < 6; round++) {
		CLEANUP(image_free) struct image image = random_image(&seed);

		while (--image.file.len) {
			assert_status(open_and_copy(&image, steps_ms[round % 3], &seed),
				      KEEL_ECORRUPT);
			assert_non_null(strstr(image.err.message, "truncated"));
		}
	}
}

static void test_damage_is_named(void **state)
{
	static const struct {
		size_t at;
		uint32_t value;
		int status;
		const char *words;
	} cases[] = {
		{ 4, 2, KEEL_EFORMAT, "version 2" },
		{ 8, 27 | 12 << 16, KEEL_ECORRUPT, "shorter than their fields" },
		{ 8, 28 | 11 << 16, KEEL_ECORRUPT, "shorter than their fields" },
		{ 12, 0, KEEL_ECORRUPT, "block size" },
		{ 12, 10, KEEL_ECORRUPT, "block size" },
		{ BLOCKS_AT, 2, KEEL_ECORRUPT, "chunk 2 runs past the end" },
		{ BLOCKS_AT, 4, KEEL_ECORRUPT, "chunk 2 is the last" },
		{ CHUNKS_AT, 0, KEEL_ECORRUPT, "no chunks" },
		{ CHUNKS_AT, UINT32_MAX, KEEL_ECORRUPT, "truncated in chunk 3 of 4294967295" },
		{ 28, 0xcac5, KEEL_ECORRUPT, "chunk 1 is of no known type" },
		{ 28, SKIP, KEEL_ECORRUPT, "chunk 1 has the wrong length" },
		{ 36, 0, KEEL_ECORRUPT, "chunk 1 has the wrong length" },
	};

	for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
		CLEANUP(image_free) struct image image = image_new(8, 0);
		uint64_t seed = 0;

		add_chunk(&image, RAW, 1, &seed);
		add_chunk(&image, FILL, 2, &seed);
		store_le32(image.file.ptr + cases[i].at, cases[i].value);
		assert_status(image_open(&image, 0), cases[i].status);
		REQUIRE(strstr(image.err.message, cases[i].words), "%s", image.err.message);
	}
}

/* SIMG-1 */
static void test_many_chunks_cost_neither_memory_nor_long_lookups(void **state)
{
	CLEANUP(image_free) struct image image = image_new(4, 0);
	uint64_t seed = 0;

	while (image.chunk_count < 500000)
		add_chunk(&image, (uint16_t)(RAW + draw(&seed, 3)), (uint32_t)draw(&seed, 3),
			  &seed);
	meter.peak_bytes = 0;
	assert_ok(image_open(&image, 0));
	assert_false(image.opened->sequential);
	assert_in_range(meter.peak_bytes, 1, 6 << 20);
	for (int i = 0; i < 1000; i++) {
		image.memory.calls = 0;
		assert_ok(check_read(&image, draw(&seed, image.disk.len), 1));
		assert_in_range(image.memory.calls, 0, 8);
	}
}

static void test_any_read_or_allocation_may_fail(void **state)
{
	uint64_t seed = 1;
	CLEANUP(image_free) struct image image = random_image(&seed);
	int rc;

	add_chunk(&image, CRC, 0, &seed);
	for (meter = (struct meter){ .fail_allocation = 1 }; (rc = image_open(&image, 0)) < 0;
	     meter.fail_allocation++) {
		assert_status(rc, KEEL_ENOMEM);
		meter.allocations = 0;
	}
	meter.fail_allocation = 0;
	for (size_t call = 1;; call++) {
		assert_ok(image_open(&image, SLOW_TICK_MS));
		image.memory.failing_call = image.memory.calls + call;
		if ((rc = copy(&image, &seed)) == KEEL_OK)
			break;
		assert_status(rc, KEEL_EIO);
		assert_ok(copy(&image, &seed));
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_any_range_reads_as_the_disk),
		cmocka_unit_test(test_a_range_has_the_holes_of_its_part_of_the_disk),
		cmocka_unit_test(test_a_wrong_crc_is_found_by_the_end_of_a_copy),
		cmocka_unit_test(test_the_crc_of_a_run_is_that_of_its_bytes),
		cmocka_unit_test(test_a_cut_anywhere_is_called_truncation),
		cmocka_unit_test(test_damage_is_named),
		cmocka_unit_test(test_many_chunks_cost_neither_memory_nor_long_lookups),
		cmocka_unit_test(test_any_read_or_allocation_may_fail),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
