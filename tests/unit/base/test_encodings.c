/* test_encodings.c - integers, checksums and sets of xattrs, as bytes. */
#include "support/unit.h"

#include "base/bytes.h"
#include "base/crc32c.h"
#include "base/table.h"
#include "base/xattrs.h"
#include "unit/base/failing_heap.h"

static void test_cursor_reads_little_endian_then_zeros(void **state)
{
	struct cursor in = { .rest = span_str("\x81\1\x82\1\2\3\x84\1\2\3\4\5\6\7\x88xyz") };

	assert_int_equal(cursor_u8(&in), 0x81);
	assert_int_equal(cursor_u16(&in), 0x8201);
	assert_int_equal(cursor_u32(&in), 0x84030201);
	assert_int_equal(cursor_u64(&in), 0x8807060504030201);
	assert_false(in.overrun);
	assert_int_equal(cursor_u32(&in), 0);
	assert_int_equal(cursor_u8(&in), 0);
	assert_true(in.overrun);
}

static uint32_t crc_bit_by_bit(uint32_t crc, struct span bytes)
{
	for (size_t i = 0; i < bytes.len * 8; i++)
		crc = crc >> 1 ^ ((crc ^ (uint32_t)bytes.ptr[i / 8] >> i % 8) & 1 ? 0x82f63b78 : 0);
	return crc;
}

static void test_crc_matches_its_definition(void **state)
{
	uint8_t bytes[4096];

	assert_int_equal(~crc32c(~0U, span_str("123456789")), 0xe3069283);
	for (size_t i = 0; i < sizeof(bytes); i++)
		bytes[i] = (uint8_t)hash_u64(0, i);
	for (uint32_t len = 0; len < sizeof(bytes) - 8; len += 13) {
		struct span piece = span_of(bytes + len % 7, len);

		assert_int_equal(crc32c(len, piece), crc_bit_by_bit(len, piece));
	}
	assert_int_equal(crc32c_u64(5, load_le64(bytes)), crc_bit_by_bit(5, span_of(bytes, 8)));
}

/* A set whose names are the letters of `names`, each with its own name as the value. */
static int make_set(struct buf *set, const char *names)
{
	for (; *names; names++)
		TRY(xattrs_add(set, span_of(names, 1), span_of(names, 1), NULL));
	return xattrs_sort(set, NULL);
}

static void test_equal_sets_are_equal_bytes_at_every_failure(void **state)
{
	static const char want[] = "\1\1\0\0\0a\0a\1\1\0\0\0b\0b\1\1\0\0\0c\0c";
	int rc = KEEL_ENOMEM;

	for (size_t allowed = 0; rc == KEEL_ENOMEM; allowed++) {
		struct failing_heap memory = failing_heap_after(allowed);
		struct buf set = buf_on(&memory.heap);

		rc = make_set(&set, "cab");
		if (rc == KEEL_OK)
			assert_true(span_equal(buf_span(&set), span_of(want, sizeof(want) - 1)));
		buf_free(&set);
		assert_int_equal(memory.live, 0);
	}
	assert_ok(rc);
}

static void test_a_set_is_searched_by_name_and_value(void **state)
{
	struct failing_heap memory = failing_heap_after(SIZE_MAX);
	CLEANUP(buf_free) struct buf set = buf_on(&memory.heap);

	assert_ok(make_set(&set, "ac"));
	assert_true(xattrs_find(buf_span(&set), "c", NULL));
	assert_false(xattrs_find(buf_span(&set), "b", NULL));
	assert_true(xattrs_hold(buf_span(&set), &(struct keel_xattr){ "c", "c", 1 }));
	assert_false(xattrs_hold(buf_span(&set), &(struct keel_xattr){ "c", "x", 1 }));
	for (size_t len = 0; len <= set.len; len++)
		assert_int_equal(xattrs_are_valid(span_of(set.ptr, len)), len % 8 == 0);
}

static void test_what_no_set_can_hold_is_refused(void **state)
{
	static const uint8_t huge[KEEL_XATTR_MAX + 1];
	struct failing_heap memory = failing_heap_after(SIZE_MAX);
	CLEANUP(buf_free) struct buf set = buf_on(&memory.heap);
	struct span name = span_str("n"), largest = span_of(huge, KEEL_XATTR_MAX);

	assert_status(xattrs_add(&set, span_str(""), name, NULL), KEEL_EINVAL);
	assert_status(xattrs_add(&set, span_of("a\0b", 3), name, NULL), KEEL_EINVAL);
	assert_status(xattrs_add(&set, name, span_of(huge, sizeof(huge)), NULL), KEEL_EINVAL);
	assert_status(make_set(&set, "aba"), KEEL_EINVAL);
	for (int i = 0; i < 3; i++)
		assert_ok(xattrs_add(&set, name, largest, NULL));
	assert_status(xattrs_add(&set, name, largest, NULL), KEEL_ELIMIT);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_cursor_reads_little_endian_then_zeros),
		cmocka_unit_test(test_crc_matches_its_definition),
		cmocka_unit_test(test_equal_sets_are_equal_bytes_at_every_failure),
		cmocka_unit_test(test_a_set_is_searched_by_name_and_value),
		cmocka_unit_test(test_what_no_set_can_hold_is_refused),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
