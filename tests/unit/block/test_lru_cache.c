/* test_lru_cache.c - the cache keeps the latest slots, within both of its limits. */
#include "block/lru_cache.h"
#include "linux/sys/runtime.h"
#include "support/unit.h"

static void put(struct lru_cache *cache, uint64_t at, size_t bytes)
{
	struct lru_slot *slot = lru_get(cache, (struct lru_key){ .at = at }, bytes);

	assert_false(slot->filled);
	mem_zero(slot->data, bytes);
	slot->filled = true;
}

static bool holds(struct lru_cache *cache, uint64_t at)
{
	return lru_find(cache, (struct lru_key){ .at = at });
}

static void test_the_least_recently_used_slots_make_room(void **state)
{
	struct lru_cache cache = lru_on(HOST_HEAP, 3, 100);

	for (uint64_t at = 1; at <= 3; at++)
		put(&cache, at, 10);
	assert_true(holds(&cache, 1));
	put(&cache, 4, 10);
	assert_false(holds(&cache, 2));
	put(&cache, 5, 85);
	assert_true(!holds(&cache, 1) && !holds(&cache, 3) && holds(&cache, 4) && holds(&cache, 5));
	assert_int_equal(cache.bytes, 95);
	lru_free(&cache);
}

static void test_a_slot_that_was_never_filled_is_not_found(void **state)
{
	struct lru_cache cache = lru_on(HOST_HEAP, 3, 100);

	assert_non_null(lru_get(&cache, (struct lru_key){ .at = 1 }, 10));
	assert_false(holds(&cache, 1));
	lru_free(&cache);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_the_least_recently_used_slots_make_room),
		cmocka_unit_test(test_a_slot_that_was_never_filled_is_not_found),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
