/* test_browse.c - the parts of <keel/read.h> that the command does not use. */
#include "support/unit.h"

#include <keel/read.h>
#include <stdio.h>
#include <string.h>

#define THIS_DIR CHECKOUT "/tests/unit/api"

struct seen {
	int answer;
	size_t count;
	char last[256];
};

static int note(void *context, const struct keel_entry *entry)
{
	struct seen *seen = context;

	seen->count++;
	snprintf(seen->last, sizeof(seen->last), "%s", entry->path);
	return seen->answer;
}

static int note_top_level_only(void *context, const struct keel_entry *entry)
{
	if (entry->depth == 1 && strcmp(entry->name, "api") != 0)
		return KEEL_WALK_SKIP;
	return entry->depth > 1 ? note(context, entry) : KEEL_OK;
}

static void test_list_visits_only_a_directorys_entries(void **state)
{
	struct seen seen = { 0 };

	assert_ok(keel_location_list(CHECKOUT "/include", NULL, note, &seen, NULL));
	assert_int_equal(seen.count, 1);
	assert_string_equal(seen.last, "keel");
	assert_status(keel_location_list("/dev/null", NULL, note, &seen, NULL), KEEL_ENOTDIR);
}

static void test_a_visitor_prunes_a_walk(void **state)
{
	struct seen seen = { 0 };

	assert_ok(
		keel_location_walk(CHECKOUT "/tests/unit", NULL, note_top_level_only, &seen, NULL));
	assert_memory_equal(seen.last, "api/test_", strlen("api/test_"));
}

static void test_a_visitor_ends_a_walk_with_its_status(void **state)
{
	struct seen seen = { .answer = KEEL_ECANCELED };
	struct keel_error err;

	assert_status(keel_location_list(CHECKOUT "/include", NULL, note, &seen, &err),
		      KEEL_ECANCELED);
	assert_string_equal(err.path, CHECKOUT "/include/keel");
}

static void test_options_from_a_later_version_are_refused(void **state)
{
	struct keel_browse_options newer = { .version = 2 }, flagged = KEEL_BROWSE_OPTIONS_INIT;
	struct seen seen = { 0 };

	flagged.flags = 1 << 30;
	assert_status(keel_location_stat(THIS_DIR, &newer, note, &seen, NULL), KEEL_EINVAL);
	assert_status(keel_location_stat(THIS_DIR, &flagged, note, &seen, NULL), KEEL_EINVAL);
	assert_int_equal(seen.count, 0);
}

/* This reads its own source, whose first line must keep its form. */
static void test_a_read_is_short_only_at_the_end(void **state)
{
	struct keel_file *file;
	char data[13];
	uint64_t size;
	size_t got;

	assert_ok(keel_file_open(THIS_DIR "/test_browse.c", NULL, &file, NULL));
	size = keel_file_stat(file)->size_bytes;
	assert_ok(keel_file_read(file, 3, data, sizeof(data), &got, NULL));
	assert_int_equal(got, sizeof(data));
	assert_memory_equal(data, "test_browse.c", got);
	assert_ok(keel_file_read(file, size - 2, data, sizeof(data), &got, NULL));
	assert_int_equal(got, 2);
	assert_memory_equal(data, "}\n", got);
	assert_ok(keel_file_read(file, UINT64_MAX, data, sizeof(data), &got, NULL));
	assert_int_equal(got, 0);
	keel_file_close(file);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_list_visits_only_a_directorys_entries),
		cmocka_unit_test(test_a_visitor_prunes_a_walk),
		cmocka_unit_test(test_a_visitor_ends_a_walk_with_its_status),
		cmocka_unit_test(test_options_from_a_later_version_are_refused),
		cmocka_unit_test(test_a_read_is_short_only_at_the_end),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
