/* test_containers.c - arenas, buffers, vectors, tables and sorting, with memory running out. */
#include "support/unit.h"

#include "base/arena.h"
#include "base/buf.h"
#include "base/sort.h"
#include "base/table.h"
#include "base/vec.h"
#include "unit/base/failing_heap.h"

static void test_arena_objects_are_zeroed_aligned_and_apart(void **state)
{
	struct failing_heap memory = failing_heap_after(SIZE_MAX);
	struct arena arena = arena_on(&memory.heap);
	uint8_t *objects[200];

	for (size_t i = 0; i < ARRAY_LEN(objects); i++) {
		objects[i] = arena_alloc(&arena, i * i);
		REQUIRE(objects[i] && (uintptr_t)objects[i] % 8 == 0, "object %zu", i);
		for (size_t at = 0; at < i * i; at++) {
			REQUIRE(objects[i][at] == 0, "object %zu is not zeroed", i);
			objects[i][at] = (uint8_t)i;
		}
	}
	for (size_t i = 1; i < ARRAY_LEN(objects); i++)
		assert_true(objects[i][0] == i && objects[i][i * i - 1] == i);
	assert_string_equal(arena_copy(&arena, span_of("abcdef", 3)), "abc");
	assert_null(arena_alloc(&arena, SIZE_MAX - 3));

	memory.allowed = 0;
	assert_null(arena_alloc(&arena, 2 << 20));
	arena_free(&arena);
	assert_int_equal(memory.live, 0);
}

static void test_buf_drops_every_write_after_one_fails(void **state)
{
	uint8_t storage[7];
	struct buf buf = buf_fixed(storage, sizeof(storage));

	buf_u16(&buf, 0x0201);
	buf_u32(&buf, 0x06050403);
	assert_false(buf.failed);
	buf_u16(&buf, 7);
	buf_u8(&buf, 8);
	assert_true(buf.failed);
	assert_true(span_equal(buf_span(&buf), span_str("\1\2\3\4\5\6")));
	assert_null(buf_str(&buf));

	buf_reset(&buf);
	buf_put(&buf, span_str("sixsix"));
	assert_string_equal(buf_str(&buf), "sixsix");
	assert_int_equal(buf.len, 6);
}

static void test_vec_grows_geometrically_and_survives_failure(void **state)
{
	struct failing_heap memory = failing_heap_after(25);
	VEC(uint32_t) vec = { 0 };

	for (uint32_t next = 0; VEC_PUSH(&memory.heap, &vec, next); next++)
		REQUIRE(next < 10000000, "the ration never ran out");
	assert_true(vec.count > 100000);
	for (size_t i = 0; i < vec.count; i++)
		REQUIRE(vec.at[i] == i, "item %zu was lost", i);

	memory.allowed = 1;
	assert_false(VEC_RESERVE(&memory.heap, &vec, SIZE_MAX));
	assert_false(VEC_RESERVE(&memory.heap, &vec, SIZE_MAX / 4));
	assert_null(heap_array(&memory.heap, SIZE_MAX / 2 + 2, 2));
	VEC_FREE(&memory.heap, &vec);
	assert_int_equal(memory.live, 0);
}

static bool is_same_object(const void *item, const void *key)
{
	return item == key;
}

static void test_table_keeps_colliding_items_at_every_failure(void **state)
{
	static char items[500];

	for (size_t allowed = 0, added = 0; added < sizeof(items); allowed++) {
		struct failing_heap memory = failing_heap_after(allowed);
		struct table table = { 0 };

		for (added = 0; added < sizeof(items); added++)
			if (!table_add(&table, &memory.heap, hash_u64(0, added % 7), &items[added]))
				break;
		for (size_t i = 0; i < sizeof(items); i++)
			assert_ptr_equal(
				table_find(&table, hash_u64(0, i % 7), is_same_object, &items[i]),
				i < added ? &items[i] : NULL);
		table_free(&table, &memory.heap);
		assert_int_equal(memory.live, 0);
	}
}

static void test_hash_depends_on_seed_length_and_every_byte(void **state)
{
	uint8_t bytes[19] = { 0 };
	uint64_t zeros = hash_bytes(1, span_of(bytes, sizeof(bytes)));

	assert_int_not_equal(zeros, hash_bytes(2, span_of(bytes, sizeof(bytes))));
	for (size_t i = 0; i < sizeof(bytes); i++) {
		assert_int_not_equal(zeros, hash_bytes(1, span_of(bytes, i)));
		bytes[i] = 1;
		assert_int_not_equal(zeros, hash_bytes(1, span_of(bytes, sizeof(bytes))));
		bytes[i] = 0;
	}
}

/* A size that takes both the word loop and the byte loop to swap. */
enum { RECORD_BYTES = 11 };

static int by_bytes(const void *a, const void *b)
{
	return mem_compare(a, b, RECORD_BYTES);
}

static void test_sort_agrees_with_qsort(void **state)
{
	uint8_t ours[130 * RECORD_BYTES], theirs[sizeof(ours)];

	for (size_t count = 0; count * RECORD_BYTES <= sizeof(ours); count++) {
		for (size_t i = 0; i < sizeof(ours); i++)
			ours[i] = theirs[i] = hash_u64(count, i) % 8 == 0;
		sort(ours, count, RECORD_BYTES, by_bytes);
		qsort(theirs, count, RECORD_BYTES, by_bytes);
		assert_memory_equal(ours, theirs, sizeof(ours));
	}
}

/* An opponent that decides each item's value as late as it can, so that every pivot is low. */
enum { RIGGED_ITEMS = 4096, UNDECIDED = RIGGED_ITEMS };

static struct {
	size_t values[RIGGED_ITEMS], decided, suspect, questions;
} rigged;

static int by_rigged_value(const void *a, const void *b)
{
	size_t x = *(const size_t *)a, y = *(const size_t *)b, *values = rigged.values;

	rigged.questions++;
	if (values[x] == UNDECIDED && values[y] == UNDECIDED)
		values[x == rigged.suspect ? x : y] = rigged.decided++;
	if (values[x] == UNDECIDED || values[y] == UNDECIDED)
		rigged.suspect = values[x] == UNDECIDED ? x : y;
	return COMPARE(values[x], values[y]);
}

static void test_sort_cannot_be_made_quadratic(void **state)
{
	static size_t items[RIGGED_ITEMS];

	for (size_t i = 0; i < RIGGED_ITEMS; i++) {
		items[i] = i;
		rigged.values[i] = UNDECIDED;
	}
	rigged.values[1] = rigged.decided++; /* or they would turn out to be in order */
	sort(items, RIGGED_ITEMS, sizeof(*items), by_rigged_value);
	for (size_t i = 1; i < RIGGED_ITEMS; i++)
		assert_true(rigged.values[items[i - 1]] <= rigged.values[items[i]]);
	assert_in_range(rigged.questions, 2 * 12 * RIGGED_ITEMS, 5 * 12 * RIGGED_ITEMS);
}

static void test_seek_finds_the_first_item_not_below_the_key(void **state)
{
	static const char items[][RECORD_BYTES] = { "b", "d", "d", "f" };
	static const size_t want[] = { 0, 0, 1, 1, 3, 3, 4 };

	for (size_t i = 0; i < ARRAY_LEN(want); i++) {
		char key[RECORD_BYTES] = { (char)('a' + i) };

		assert_int_equal(sort_seek(items, 4, RECORD_BYTES, by_bytes, key), want[i]);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_arena_objects_are_zeroed_aligned_and_apart),
		cmocka_unit_test(test_buf_drops_every_write_after_one_fails),
		cmocka_unit_test(test_vec_grows_geometrically_and_survives_failure),
		cmocka_unit_test(test_table_keeps_colliding_items_at_every_failure),
		cmocka_unit_test(test_hash_depends_on_seed_length_and_every_byte),
		cmocka_unit_test(test_sort_agrees_with_qsort),
		cmocka_unit_test(test_sort_cannot_be_made_quadratic),
		cmocka_unit_test(test_seek_finds_the_first_item_not_below_the_key),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
