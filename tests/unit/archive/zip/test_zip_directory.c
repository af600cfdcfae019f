/* test_zip_directory.c - finding a zip's own central directory, and noticing every cut. */
#include <string.h>

#include "archive/zip/format.h"
#include "linux/sys/runtime.h"
#include "unit/archive/zip/fixture.h"

#define STUB "#!/bin/sh\n# PK\3\4 PK\5\6 PK\1\2 are mere constants here\nexit\n"

static const char *const layouts[] = {
	"compression=store",
	"compression=store,zip64",
	"compression-level=1",
};

static void put_comment(struct buf *zip, struct span comment)
{
	store_le16(zip->ptr + zip->len - 2, (uint16_t)comment.len);
	buf_put(zip, comment);
}

/* Its members and its comment are zips of other files; the last member is two and a prefix. */
static struct buf nested_zip(const char *prefix, const char *layout)
{
	const struct span text = span_str("inner");
	struct buf inner = buf_on(HOST_HEAP), empty = inner, several = inner, outer = inner;

	put_zip(&inner, layout, &text, 1);
	put_zip(&empty, layout, NULL, 0);
	buf_put(&several, span_str(STUB));
	buf_put(&several, buf_span(&inner));
	buf_put(&several, buf_span(&inner));
	buf_put(&outer, span_str(prefix));
	put_zip(&outer, layout,
		(struct span[]){ span_str("outer"), buf_span(&inner), buf_span(&empty),
				 buf_span(&several) },
		4);
	buf_put(&inner, buf_span(&empty));
	put_comment(&outer, buf_span(&inner));
	buf_free(&inner);
	buf_free(&empty);
	buf_free(&several);
	return outer;
}

static void require_outer(struct span bytes)
{
	struct opened_zip opened;
	char text[5];

	assert_ok(open_zip(&opened, bytes));
	assert_ok(read_file(&opened, 0, 0, text, sizeof(text)));
	assert_memory_equal(text, "outer", sizeof(text));
	close_zip(&opened);
}

static void require_truncated(struct span bytes)
{
	struct opened_zip opened;
	int rc = open_zip(&opened, bytes);
	bool is_zip;

	REQUIRE(rc == KEEL_ECORRUPT && strstr(opened.err.message, "truncated"),
		"cut after %zu bytes: %s: %s", bytes.len, keel_status_name(rc), opened.err.message);
	assert_ok(zip_probe(&opened.source, &is_zip, NULL));
	assert_true(is_zip);
	close_zip(&opened);
}

static void test_every_cut_is_a_truncation(void **state)
{
	for (size_t i = 0; i < 2 * ARRAY_LEN(layouts); i++) {
		const bool has_stub = i % 2;
		struct buf zip = nested_zip(has_stub ? STUB : "", layouts[i / 2]);
		/* Before that, nothing shows that a zip was to come. */
		const size_t least = has_stub ? strlen(STUB) + ZIP_LOCAL_BYTES + 1 : strlen("PK");

		require_outer(buf_span(&zip));
		for (size_t bytes = least; bytes < zip.len; bytes++)
			require_truncated(span_of(zip.ptr, bytes));
		buf_free(&zip);
	}
}

static void test_a_cut_member_does_not_make_the_zip_cut(void **state)
{
	struct buf inner = buf_on(HOST_HEAP), outer = inner;

	put_zip(&inner, layouts[0], (struct span[]){ span_str("inner") }, 1);
	store_le16(inner.ptr + inner.len - 2, UINT16_MAX); /* a comment that is not there */
	put_zip(&outer, layouts[0], (struct span[]){ span_str("outer"), buf_span(&inner) }, 2);
	require_outer(buf_span(&outer));
	buf_free(&inner);
	buf_free(&outer);
}

static void test_a_whole_zip_may_be_in_the_prefix(void **state)
{
	struct buf zip = buf_on(HOST_HEAP);

	buf_put(&zip, span_str(STUB));
	put_zip(&zip, layouts[0], (struct span[]){ span_str("first") }, 1);
	put_zip(&zip, layouts[0], (struct span[]){ span_str("outer") }, 1);
	require_outer(buf_span(&zip));
	buf_free(&zip);
}

static void test_signatures_alone_make_no_zip(void **state)
{
	static const char program[] = "\177ELF PK\3\4\0\0\0\0PK\1\2\0\0\0\0PK\5\6"
				      "\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0 and more constants";
	struct opened_zip opened;
	bool is_zip;

	assert_status(open_zip(&opened, span_of(program, sizeof(program))), KEEL_EFORMAT);
	assert_ok(zip_probe(&opened.source, &is_zip, NULL));
	assert_false(is_zip);
	close_zip(&opened);
}

/* Only the names and the data are compared: nothing in a zip guards a mode or a time. */
static void test_no_flipped_bit_loses_or_changes_a_file(void **state)
{
	const struct span files[] = { span_str("first first first"), span_str("second") };

	for (size_t i = 0; i < ARRAY_LEN(layouts); i++) {
		struct buf zip = buf_on(HOST_HEAP);

		put_zip(&zip, layouts[i], files, ARRAY_LEN(files));
		for (size_t bit = 0; bit < 8 * zip.len; bit++) {
			struct opened_zip opened;
			char text[32];
			int rc;

			zip.ptr[bit / 8] ^= (uint8_t)(1 << bit % 8);
			rc = open_zip(&opened, buf_span(&zip));
			if (rc == KEEL_OK)
				assert_int_equal(index_summarize(opened.index).entry_count, 2);
			for (size_t n = 0; rc == KEEL_OK && n < ARRAY_LEN(files); n++) {
				const char name[] = { (char)('0' + n), 0 };
				uint64_t position, size_bytes;

				/* One bit turns a file's mode into a symlink's. */
				if (index_find_file(opened.index, name, &position, &size_bytes,
						    NULL))
					break;
				assert_int_equal(size_bytes, files[n].len);
				rc = read_file(&opened, n, 0, text, files[n].len);
				assert_true(rc < 0 || !memcmp(text, files[n].ptr, files[n].len));
			}
			close_zip(&opened);
			zip.ptr[bit / 8] ^= (uint8_t)(1 << bit % 8);
		}
		buf_free(&zip);
	}
}

static void test_positions_follow_the_data_and_not_the_directory(void **state)
{
	struct buf zip = buf_on(HOST_HEAP);
	struct opened_zip opened;
	uint8_t first[256], *entries;
	size_t entry_bytes;

	put_zip(&zip, layouts[0], (struct span[]){ span_str("outer"), span_str("other") }, 2);
	entry_bytes = load_le32(zip.ptr + zip.len - ZIP_END_BYTES + 12) / 2;
	entries = zip.ptr + zip.len - ZIP_END_BYTES - 2 * entry_bytes;
	mem_copy(first, entries, entry_bytes);
	mem_copy(entries, entries + entry_bytes, entry_bytes);
	mem_copy(entries + entry_bytes, first, entry_bytes);
	require_outer(buf_span(&zip));
	assert_ok(open_zip(&opened, buf_span(&zip)));
	assert_true(position_of_file(&opened, 0) < position_of_file(&opened, 1));
	close_zip(&opened);
	buf_free(&zip);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_every_cut_is_a_truncation),
		cmocka_unit_test(test_a_cut_member_does_not_make_the_zip_cut),
		cmocka_unit_test(test_a_whole_zip_may_be_in_the_prefix),
		cmocka_unit_test(test_signatures_alone_make_no_zip),
		cmocka_unit_test(test_no_flipped_bit_loses_or_changes_a_file),
		cmocka_unit_test(test_positions_follow_the_data_and_not_the_directory),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
