/* test_text.c - formatting, error messages, names and paths. */
#include "support/unit.h"

#include <stdio.h>
#include <string.h>

#include "base/entry.h"
#include "base/error.h"
#include "base/text.h"

#define assert_as_libc(...)                                                      \
	do {                                                                     \
		char ours[96], theirs[96];                                       \
		assert_int_equal(text_format(ours, sizeof(ours), __VA_ARGS__),   \
				 snprintf(theirs, sizeof(theirs), __VA_ARGS__)); \
		assert_string_equal(ours, theirs);                               \
	} while (0)

static void test_format_agrees_with_libc(void **state)
{
	assert_as_libc("%d %d %u", 0, INT32_MIN, UINT32_MAX);
	assert_as_libc("%jd %ju %jo", INTMAX_MIN, UINTMAX_MAX, UINTMAX_MAX);
	assert_as_libc("%zu %ld %llx", SIZE_MAX, -5L, 0xfedcba9876543210ULL);
	assert_as_libc("%04o %016jx %02u", 0644, (uintmax_t)255, 12345);
	assert_as_libc("%s|%.*s|%c|%%", "whole", 2, "part", 'c');
}

static void test_format_stops_at_the_end_of_its_room(void **state)
{
	char out[] = "#######";

	assert_int_equal(text_format(out, 5, "ab%d", 12345), 4);
	assert_memory_equal(out, "ab12\0##", sizeof(out));
	assert_int_equal(text_format(out, 1, "ab"), 0);
}

static void test_every_status_has_a_name_of_its_own(void **state)
{
	for (int status = KEEL_OK; status >= STATUS_LAST; status--) {
		assert_true(*keel_status_name(status) && *keel_status_text(status));
		for (int other = STATUS_LAST - 1; other < status; other++)
			assert_string_not_equal(keel_status_name(status), keel_status_name(other));
	}
	assert_string_equal(keel_status_name(1), "unknown");
	assert_string_equal(keel_status_name(INT32_MIN), "unknown");
}

static void test_an_error_gathers_context_on_its_way_up(void **state)
{
	struct keel_error err;

	assert_status(error_at(&err, FAIL(&err, KEEL_EIO, "cause %d", 1), "leaf"), KEEL_EIO);
	error_at(&err, KEEL_EIO, "ignored");
	error_prefix(&err, "step %d", 2);
	error_append(&err, "; way out");
	error_under(&err, span_str("dir"));
	error_under(&err, span_str("image:/"));
	assert_string_equal(err.message, "step 2: cause 1; way out");
	assert_string_equal(err.path, "image:/dir/leaf");

	assert_status(FAIL_PLAIN(&err, KEEL_ENOENT), KEEL_ENOENT);
	assert_string_equal(err.path, "");
	assert_status(error_at(NULL, FAIL_MEMORY(NULL), "nowhere"), KEEL_ENOMEM);
}

static void test_a_long_path_keeps_its_end(void **state)
{
	struct keel_error err;

	error_at(&err, FAIL_MEMORY(&err), "leaf");
	for (int i = 0; i < 500; i++)
		error_under(&err, span_str("parent"));
	assert_int_equal(strlen(err.path), sizeof(err.path) - 1);
	assert_memory_equal(err.path, "...", 3);
	assert_string_equal(err.path + sizeof(err.path) - 13, "/parent/leaf");
}

static void test_names_that_could_escape_are_invalid(void **state)
{
	static const char *const bad[] = { "", ".", "..", "/", "a/b", "a/" };
	char longest[KEEL_NAME_MAX + 1];

	for (size_t i = 0; i < ARRAY_LEN(bad); i++)
		assert_false(name_is_valid(span_str(bad[i])));
	assert_false(name_is_valid(span_of("a\0b", 3)));
	assert_true(name_is_valid(span_str("...")));
	memset(longest, 0xff, sizeof(longest));
	assert_true(name_is_valid(span_of(longest, KEEL_NAME_MAX)));
	assert_false(name_is_valid(span_of(longest, KEEL_NAME_MAX + 1)));
}

static void test_the_private_name_is_known_in_any_case(void **state)
{
	assert_true(name_is_private(span_str(".keel")));
	assert_true(name_is_private(span_str(".KeEL")));
	assert_true(name_is_private(span_str(".\u212aEEL")));
	assert_false(name_is_private(span_str(".kee")));
	assert_false(name_is_private(span_str(".keels")));
	assert_false(name_is_private(span_str("")));
}

static void test_paths_split_without_empty_components(void **state)
{
	static const char *const want[] = { "a", "..", ".b" };
	struct span path = span_str("//a/./../.b/./"), name;

	for (size_t i = 0; i < ARRAY_LEN(want); i++)
		assert_true(path_next(&path, &name) && span_equal(name, span_str(want[i])));
	assert_false(path_next(&path, &name));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_format_agrees_with_libc),
		cmocka_unit_test(test_format_stops_at_the_end_of_its_room),
		cmocka_unit_test(test_every_status_has_a_name_of_its_own),
		cmocka_unit_test(test_an_error_gathers_context_on_its_way_up),
		cmocka_unit_test(test_a_long_path_keeps_its_end),
		cmocka_unit_test(test_names_that_could_escape_are_invalid),
		cmocka_unit_test(test_the_private_name_is_known_in_any_case),
		cmocka_unit_test(test_paths_split_without_empty_components),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
