/* test_os_common.c - tests the microkernel's allocator, settings and time zones, on the host. */
#include "support/unit.h"

#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "base/table.h"
#include "common/allocator.h"
#include "common/parse.h"
#include "jobs/boot/zone_setting.h"
#include "runtime/time_zone.h"

static _Alignas(4096) uint8_t range[8 << 20];
static size_t grown;

static void *grow(size_t bytes)
{
	assert_int_equal(bytes % 4096, 0);
	if (bytes > sizeof(range) - grown)
		return NULL;
	grown += bytes;
	return range + grown - bytes;
}

static void assert_filled(const uint8_t *ptr, size_t bytes, size_t mark)
{
	for (size_t i = 0; i < bytes; i++)
		REQUIRE(ptr[i] == (uint8_t)mark, "byte %zu of block %zu was overwritten", i, mark);
}

static void test_blocks_keep_their_bytes_and_merge_when_freed(void **state)
{
	struct allocator allocator = { .grow = grow };
	struct {
		uint8_t *ptr;
		size_t bytes;
	} blocks[200] = { 0 };
	size_t used;

	grown = 0;
	for (uint64_t step = 0; step < 20000; step++) {
		uint64_t noise = hash_u64(7, step);
		size_t at = noise % ARRAY_LEN(blocks), old_bytes = blocks[at].bytes;
		size_t bytes = (noise >> 16) % ((size_t)1 << (noise >> 56) % 16);

		assert_filled(blocks[at].ptr, old_bytes, at);
		blocks[at].ptr = allocator_resize(&allocator, blocks[at].ptr, bytes);
		blocks[at].bytes = bytes;
		REQUIRE(!blocks[at].ptr == !bytes && (uintptr_t)blocks[at].ptr % 16 == 0,
			"bad block");
		assert_filled(blocks[at].ptr, MIN(bytes, old_bytes), at);
		if (bytes)
			memset(blocks[at].ptr, (int)at, bytes);
	}
	for (size_t at = 0; at < ARRAY_LEN(blocks); at++)
		allocator_resize(&allocator, blocks[at].ptr, 0);
	used = grown;
	assert_in_range(used, 1, 2 << 20);
	assert_ptr_equal(allocator_resize(&allocator, NULL, used - 32), range + 16);
	assert_int_equal(grown, used);
}

static void test_a_request_that_cannot_be_met_changes_nothing(void **state)
{
	struct allocator allocator = { .grow = grow };
	uint8_t *block;

	grown = 0;
	block = memset(allocator_resize(&allocator, NULL, 100), 5, 100);
	assert_null(allocator_resize(&allocator, block, sizeof(range)));
	assert_null(allocator_resize(&allocator, block, SIZE_MAX));
	assert_null(allocator_resize(&allocator, NULL, SIZE_MAX - 8));
	assert_filled(block, 100, 5);
	assert_non_null(allocator_resize(&allocator, block, sizeof(range) / 2));
}

static void test_a_setting_is_found_by_its_whole_name(void **state)
{
	struct span words = span_str("xroot=1 root=12  data= quiet=yes big=9999999999999999999999");

	assert_int_equal(setting_find(words, "root", 7), 12);
	assert_int_equal(setting_find(words, "roo", 7), 7);
	assert_int_equal(setting_find(words, "data", 7), 7);
	assert_int_equal(setting_find(words, "quiet", 7), 7);
	assert_int_equal(setting_find(words, "big", 7), 7);
}

static void check_offset(const struct time_zone *zone, const char *name, time_t sec)
{
	struct tm local;

	assert_non_null(localtime_r(&sec, &local));
	REQUIRE(time_zone_offset(zone, sec) == local.tm_gmtoff, "%s at %jd", name, (intmax_t)sec);
}

/* Without tzdata, libc takes a place for UTC. The rules need no file. */
static void test_the_guest_has_the_hosts_local_time(void **state)
{
	static const char *const names[] = {
		"UTC0",
		"ODD3:25:45",
		"CET-1CEST,M3.5.0,M10.5.0/3",
		"SOU+9:30SUM+9,M10.1.0,M4.1.0",
		"America/Recife",
		"Asia/Gaza",
		"Africa/Casablanca",
		"Pacific/Apia",
	};
	static struct time_zone zone;
	char setting[ZONE_SETTING_BYTES];

	for (size_t i = 0; i < ARRAY_LEN(names); i++) {
		setenv("TZ", names[i], true);
		zone_setting_format(setting);
		assert_true(time_zone_parse(span_str(setting), &zone));
		for (time_t sec = 0; sec < 4354819200; sec += 250007)
			check_offset(&zone, names[i], sec);
		for (size_t period = 1; period < zone.count; period++) {
			check_offset(&zone, names[i], zone.periods[period].start - 1);
			check_offset(&zone, names[i], zone.periods[period].start);
		}
	}
}

static void test_a_malformed_zone_is_refused(void **state)
{
	static const char *const texts[] = {
		"CET", "-", "99999", "0,5", "0,:60", "0,5:x", "0,-5:1"
	};
	static struct time_zone zone;
	char many[4 * TIME_ZONE_MAX_PERIODS + 2] = "0";

	for (size_t i = 0; i < ARRAY_LEN(texts); i++)
		REQUIRE(!time_zone_parse(span_str(texts[i]), &zone), "%s", texts[i]);
	for (size_t i = 0; i < TIME_ZONE_MAX_PERIODS; i++)
		mem_copy(many + 1 + 4 * i, ",1:1", 4);
	assert_false(time_zone_parse(span_str(many), &zone));
	assert_true(time_zone_parse(span_str(""), &zone));
	assert_int_equal(time_zone_offset(&zone, 1), 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_blocks_keep_their_bytes_and_merge_when_freed),
		cmocka_unit_test(test_a_request_that_cannot_be_met_changes_nothing),
		cmocka_unit_test(test_a_setting_is_found_by_its_whole_name),
		cmocka_unit_test(test_the_guest_has_the_hosts_local_time),
		cmocka_unit_test(test_a_malformed_zone_is_refused),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
