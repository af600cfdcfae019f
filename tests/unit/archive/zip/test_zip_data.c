/* test_zip_data.c - reading zip members at any offset: the bytes, the CRC (ZIP-2) and the cost. */
#include <libdeflate.h>
#include <string.h>

#include "archive/zip/compressed.h"
#include "archive/zip/format.h"
#include "archive/zip/stored.h"
#include "support/random.h"
#include "unit/archive/zip/fixture.h"

#define MIB ((size_t)1 << 20)
#define STORE "compression=store"
#define DEFLATE "compression-level=1"

enum { MANY = ZIP_STORED_SUMS + 6, PIECE_BYTES = 64 << 10 };

static uint8_t got[MIB];

static void require_bytes(struct opened_zip *opened, size_t number, struct span file, size_t offset,
			  size_t bytes)
{
	assert_ok(read_file(opened, number, offset, got, bytes));
	REQUIRE(!memcmp(got, file.ptr + offset, bytes), "file %zu differs in the %zu bytes at %zu",
		number, bytes, offset);
}

static void test_random_reads_of_many_files(void **state)
{
	const struct span text = make_text(MIB, 1);
	struct span files[MANY];
	uint64_t seed = 1;

	for (size_t i = 0; i < MANY; i++)
		files[i] = span_of(text.ptr + i, 1 + draw(&seed, i % 16 ? 9000 : MIB / 2));
	for (int is_stored = 0; is_stored < 2; is_stored++) {
		struct buf zip = buf_on(HOST_HEAP);
		struct opened_zip opened;
		size_t next[MANY] = { 0 };

		put_zip(&zip, is_stored ? STORE : DEFLATE, files, MANY);
		assert_ok(open_zip(&opened, buf_span(&zip)));
		for (int step = 0; step < 2000; step++) {
			const size_t i = draw(&seed, draw(&seed, 2) ? 3 : MANY), len = files[i].len;
			const size_t offset = draw(&seed, 4) ? next[i] % len : draw(&seed, len);
			const size_t most = 1 + draw(&seed, len);

			next[i] = MIN(offset + most, len);
			require_bytes(&opened, i, files[i], offset, next[i] - offset);
		}
		close_zip(&opened);
		buf_free(&zip);
	}
	free((void *)text.ptr);
}

static void test_a_seek_resumes_at_a_checkpoint(void **state)
{
	const struct span file = make_text(8 * MIB, 2);
	struct buf zip = buf_on(HOST_HEAP);
	struct opened_zip opened;

	put_zip(&zip, DEFLATE, &file, 1);
	assert_ok(open_zip(&opened, buf_span(&zip)));
	for (size_t at = 0; at < file.len; at += MIB)
		require_bytes(&opened, 0, file, at, MIB);
	assert_in_range(opened.read_bytes, zip.len, zip.len + MIB / 2);
	require_bytes(&opened, 0, file, file.len - 1, 1);
	for (size_t at = file.len; at > MIB; at -= MIB - 12345) {
		opened.read_bytes = 0;
		require_bytes(&opened, 0, file, at - PIECE_BYTES, PIECE_BYTES);
		assert_in_range(opened.read_bytes, 0, MIB);
	}
	close_zip(&opened);
	buf_free(&zip);
	free((void *)file.ptr);
}

/* Make the first member's CRC wrong, in its descriptor and in the central directory. */
static void spoil_crc(struct buf *zip, struct span file)
{
	uint8_t crc[4], *found;

	store_le32(crc, libdeflate_crc32(0, file.ptr, file.len));
	while ((found = memmem(zip->ptr, zip->len, crc, sizeof(crc))))
		found[0] ^= 1;
}

static void require_wrong_crc(struct opened_zip *opened, size_t offset, size_t bytes)
{
	for (int attempt = 0; attempt < 2; attempt++) {
		assert_status(read_file(opened, 0, offset, got, bytes), KEEL_ECORRUPT);
		assert_non_null(strstr(opened->err.message, "CRC"));
	}
}

/* Between its reads, so many other files are read that its sum or its decoder is dropped. */
static void read_to_wrong_crc(const char *options, size_t size_bytes, size_t other_count)
{
	const struct span file = make_text(size_bytes, 3);
	struct span files[MANY] = { file };
	struct buf zip = buf_on(HOST_HEAP);
	struct opened_zip opened;
	size_t at = 0;

	for (size_t i = 1; i < MANY; i++)
		files[i] = span_str("other");
	put_zip(&zip, options, files, MANY);
	spoil_crc(&zip, file);
	assert_ok(open_zip(&opened, buf_span(&zip)));
	for (; file.len - at > MIB; at += MIB)
		require_bytes(&opened, 0, file, at, MIB);
	for (size_t i = 1; i <= other_count; i++)
		require_bytes(&opened, i, files[i], 0, 1);
	require_wrong_crc(&opened, at, file.len - at);
	close_zip(&opened);
	buf_free(&zip);
	free((void *)file.ptr);
}

static void test_the_last_read_fails_on_a_wrong_crc(void **state)
{
	read_to_wrong_crc(STORE, 100, 0);
	read_to_wrong_crc(DEFLATE, 100, 0);
	read_to_wrong_crc(STORE, MIB + 1, 0);
	read_to_wrong_crc(DEFLATE, MIB + 1, 0);
	read_to_wrong_crc(DEFLATE, MIB + 1, MANY - 1);
	read_to_wrong_crc(STORE, 18 * MIB, MANY - 1);
}

static void test_the_end_of_a_large_stored_file_is_one_read(void **state)
{
	const struct span file = span_of(calloc(18, MIB), 18 * MIB);
	struct buf zip = buf_on(HOST_HEAP);
	struct opened_zip opened;

	put_zip(&zip, STORE, &file, 1);
	assert_ok(open_zip(&opened, buf_span(&zip)));
	opened.read_bytes = 0;
	require_bytes(&opened, 0, file, file.len - 100, 100);
	assert_in_range(opened.read_bytes, 100, PIECE_BYTES);
	close_zip(&opened);
	buf_free(&zip);
	free((void *)file.ptr);
}

static void test_a_seek_stops_at_its_deadline_and_goes_on_later(void **state)
{
	const struct span file = make_text(2 * MIB, 4);
	struct libdeflate_compressor *compressor = libdeflate_alloc_compressor(1);
	uint8_t *packed = malloc(file.len);
	const size_t bytes =
		libdeflate_deflate_compress(compressor, file.ptr, file.len, packed, file.len);
	struct memory_source memory = memory_source_of(span_of(packed, bytes));
	struct read_buffer buffer = { .source = &memory.source };
	struct zip_compressed *compressed = zip_compressed_new(&buffer);
	const struct zip_request request = {
		{ ZIP_DEFLATE, 0, libdeflate_crc32(0, file.ptr, file.len), 0, bytes, file.len },
		.offset = file.len - 100,
		.out = got,
		.bytes = 100,
	};
	int rc, attempts = 1;

	while ((rc = zip_compressed_read(compressed, &request, NULL)) == KEEL_EIO)
		assert_in_range(attempts++, 1, 200);
	assert_ok(rc);
	assert_true(attempts > 1);
	assert_memory_equal(got, file.ptr + request.offset, request.bytes);
	zip_compressed_free(compressed);
	read_buffer_free(&buffer);
	libdeflate_free_compressor(compressor);
	free(packed);
	free((void *)file.ptr);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_random_reads_of_many_files),
		cmocka_unit_test(test_a_seek_resumes_at_a_checkpoint),
		cmocka_unit_test(test_the_last_read_fails_on_a_wrong_crc),
		cmocka_unit_test(test_the_end_of_a_large_stored_file_is_one_read),
		cmocka_unit_test(test_a_seek_stops_at_its_deadline_and_goes_on_later),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
