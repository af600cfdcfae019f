/*
 * test_edit_library.c - what the API shows of the edits and the command does not: NULL arguments,
 * older options, and failed allocations.
 */
#include <keel/edit.h>
#include <stdatomic.h>

#include "unit/linux/dirstore/fs_matrix.h"

#define OLD "d/ d/f=old g=more"
#define AT(path) ((const char *[]){ ROOT "/" path })

/* The call that brings this to zero fails. */
static atomic_long allocations_left;

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the linker's names */
void *__real_realloc(void *ptr, size_t bytes);
void *__wrap_realloc(void *ptr, size_t bytes);

void *__wrap_realloc(void *ptr, size_t bytes)
{
	return --allocations_left ? __real_realloc(ptr, bytes) : NULL;
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */

static void test_options_results_and_errors_may_be_null(void **state)
{
	make_tree(ROOT, OLD);
	assert_ok(keel_change_mode(AT("g"), 1, "a=r,u+s", NULL, NULL, NULL));
	assert_int_equal(stat_of(ROOT "/g").st_mode, S_IFREG | 04444);
	assert_ok(keel_change_owner(AT("g"), 1, ":", NULL, NULL, NULL));
	assert_int_equal(stat_of(ROOT "/g").st_mode, S_IFREG | 0444);
	assert_ok(keel_link(AT("g"), 1, ROOT "/d", NULL, NULL, NULL));
	assert_ok(keel_touch(AT("d/g"), 1, &(struct keel_time){ 77, 0 }, NULL, NULL, NULL));
	assert_int_equal(stat_of(ROOT "/g").st_mtime, 77);

	assert_status(keel_change_mode(AT("g"), 1, "", NULL, NULL, NULL), KEEL_EINVAL);
	assert_status(keel_change_owner(AT("g"), 1, "no one", NULL, NULL, NULL), KEEL_ENOENT);
	assert_status(keel_link(AT("g"), 1, ROOT "/d", NULL, NULL, NULL), KEEL_EEXIST);
	assert_status(
		keel_touch(AT("g"), 1, &(struct keel_time){ 0, UINT32_MAX }, NULL, NULL, NULL),
		KEEL_EINVAL);
}

static void test_the_first_version_of_the_options_has_no_owner(void **state)
{
	struct keel_sync_options common = { .version = 2, .owner = "no one" };
	const struct keel_edit_options options = { 1, .common = &common };

	assert_status(keel_touch(AT("new"), 1, NULL, &options, NULL, NULL), KEEL_ENOENT);
	common.version = 1;
	assert_ok(keel_touch(AT("new"), 1, NULL, &options, NULL, NULL));
}

static int append(struct keel_error *err)
{
	const struct keel_edit_options options = { 1, .flags = KEEL_EDIT_APPEND };

	return keel_copy(AT("g"), 1, ROOT "/d/f", &options, NULL, err);
}

static int link_relatively(struct keel_error *err)
{
	const struct keel_edit_options options = { 1, .flags = KEEL_EDIT_SYMBOLIC |
							       KEEL_EDIT_RELATIVE |
							       KEEL_EDIT_REPLACE };

	return keel_link(AT("g"), 1, ROOT "/d/f", &options, NULL, err);
}

static int change_modes(struct keel_error *err)
{
	const struct keel_edit_options options = { 1, .flags = KEEL_EDIT_RECURSIVE };

	return keel_change_mode(AT("d"), 1, "+t", &options, NULL, err);
}

/* Let the Nth allocation fail, for each N until the edit succeeds. */
static void fail_each(int (*edit)(struct keel_error *err), const char *new_tree)
{
	const size_t descriptors = count_descriptors();
	struct keel_error err;
	long nth = 0;
	int rc;

	make_tree(ROOT, OLD);
	do {
		assert_tree(ROOT, OLD);
		assert_false((stat_of(ROOT "/d").st_mode | stat_of(ROOT "/d/f").st_mode) & S_ISVTX);
		allocations_left = ++nth;
		rc = edit(&err);
		allocations_left = 0;
		REQUIRE(rc == KEEL_OK || rc == KEEL_ENOMEM || rc == KEEL_EROLLBACK,
			"call %ld: %s: %s", nth, err.path, err.message);
		assert_int_equal(count_descriptors(), descriptors);
		assert_ok(keel_recover(ROOT, NULL, NULL, NULL));
		assert_ok(keel_recover(ROOT "/d", NULL, NULL, NULL));
	} while (rc < 0);
	assert_tree(ROOT, new_tree);
	assert_true(nth > 10);
}

static void test_any_allocation_may_fail_in_an_append(void **state)
{
	fail_each(append, "d/ d/f=oldmore g=more");
}

static void test_any_allocation_may_fail_in_a_link(void **state)
{
	fail_each(link_relatively, "d/ d/f>../g g=more");
}

static void test_any_allocation_may_fail_in_a_change_of_modes(void **state)
{
	fail_each(change_modes, OLD);
	assert_true(stat_of(ROOT "/d/f").st_mode & S_ISVTX);
}

int main(void)
{
	static const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_options_results_and_errors_may_be_null),
		cmocka_unit_test(test_the_first_version_of_the_options_has_no_owner),
		cmocka_unit_test(test_any_allocation_may_fail_in_an_append),
		cmocka_unit_test(test_any_allocation_may_fail_in_a_link),
		cmocka_unit_test(test_any_allocation_may_fail_in_a_change_of_modes),
	};

	return FS_MATRIX_RUN(ON_HOST, tests);
}
