/*
 * test_sync_library.c - what the API shows of sync and the command does not: callbacks, failed
 * allocations, cancellation, and copying.
 */
#include <keel/edit.h>
#include <pthread.h>
#include <stdatomic.h>

#include "unit/linux/dirstore/fs_matrix.h"

#define OLD "d/ d/changes=old d/same=same gone/ gone/f=x kind=file"
#define NEW "d/ d/changes=new d/same=same kind/ kind/l>target new/ new/p|"

/* The call that brings one of these to zero fails. */
static atomic_long allocations_left, polls_left;

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the linker's names */
void *__real_realloc(void *ptr, size_t bytes);
void *__wrap_realloc(void *ptr, size_t bytes);

void *__wrap_realloc(void *ptr, size_t bytes)
{
	return --allocations_left ? __real_realloc(ptr, bytes) : NULL;
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */

static int canceled(void *context)
{
	return --polls_left == 0;
}

static void make_both_trees(void)
{
	MUST(mkdir("src", 0755));
	make_tree("src", NEW);
	make_tree(ROOT, OLD);
}

static void test_every_pointer_but_the_locations_may_be_null(void **state)
{
	make_both_trees();
	assert_ok(keel_sync("src", "fresh", NULL, NULL, NULL));
	assert_tree("fresh", NEW);
	assert_status(keel_sync("missing", ROOT, NULL, NULL, NULL), KEEL_ENOENT);
	assert_status(keel_sync("src", "src/d", NULL, NULL, NULL), KEEL_EREFUSED);
}

static void test_options_of_a_later_version_are_refused(void **state)
{
	const struct keel_sync_options version = { .version = 3 };
	const struct keel_sync_options flag = { .version = 1, .flags = 1U << 31 };

	make_both_trees();
	assert_status(keel_sync("src", ROOT, &version, NULL, NULL), KEEL_EINVAL);
	assert_status(keel_sync("src", ROOT, &flag, NULL, NULL), KEEL_EINVAL);
	assert_tree(ROOT, OLD);
}

/* Let the Nth call fail, for each N until the sync makes fewer. */
static void fail_each(atomic_long *calls_left, uint32_t flags, int status)
{
	const struct keel_sync_options options = { 1, KEEL_SYNC_DELETE | flags,
						   .canceled = canceled };
	size_t descriptors = count_descriptors();
	struct keel_sync_result result;
	struct keel_error err;
	bool failed = true;
	long nth = 0;
	int rc;

	make_both_trees();
	while (failed) {
		*calls_left = ++nth;
		rc = keel_sync("src", ROOT, &options, &result, &err);
		failed = *calls_left <= 0;
		*calls_left = 0;
		assert_int_equal(count_descriptors(), descriptors);
		if (rc == KEEL_EROLLBACK || rc == KEEL_OK)
			assert_ok(keel_recover(ROOT, NULL, NULL, NULL));
		else
			REQUIRE(rc == status, "call %ld: %s: %s", nth, err.path, err.message);
		assert_tree(ROOT, rc == KEEL_OK ? NEW : OLD);
		assert_int_equal(result.deleted, rc == KEEL_OK ? 2 : 0);
		if (rc == KEEL_OK && failed) {
			assert_true(RUN("rm", "-r", ROOT));
			MUST(mkdir(ROOT, 0755));
			make_tree(ROOT, OLD);
		}
	}
	assert_ok(rc);
	assert_true(nth > 10);
}

static void test_canceling_at_any_poll_leaves_the_old_tree(void **state)
{
	fail_each(&polls_left, 0, KEEL_ECANCELED);
}

static void test_any_allocation_may_fail(void **state)
{
	fail_each(&allocations_left, KEEL_SYNC_KEEP_DIRLINKS, KEEL_ENOMEM);
}

struct watcher {
	pthread_t caller;
	struct keel_progress last;
	uint64_t done[KEEL_PHASE_COMMIT + 1];
	size_t changes, faults;
};

static void on_progress(void *context, const struct keel_progress *now)
{
	struct watcher *watcher = context;

	watcher->faults += !pthread_equal(pthread_self(), watcher->caller) ||
			   now->phase < watcher->last.phase ||
			   now->done < watcher->done[now->phase] ||
			   (now->total && now->done > now->total);
	watcher->done[now->phase] = now->done;
	watcher->last = *now;
}

static void on_change(void *context, const struct keel_change *change)
{
	struct watcher *watcher = context;

	watcher->faults += watcher->last.phase != KEEL_PHASE_COMMIT;
	watcher->changes++;
}

static void on_warning(void *context, const struct keel_error *warning)
{
	struct watcher *watcher = context;

	watcher->faults += !pthread_equal(pthread_self(), watcher->caller);
}

static void test_progress_only_advances_and_on_the_callers_thread(void **state)
{
	struct watcher watcher = { .caller = pthread_self() };
	const struct keel_sync_options options = { 1, .context = &watcher, .on_change = on_change,
						   .on_progress = on_progress,
						   .on_warning = on_warning };

	MUST(mkdir("src", 0755));
	make_tree("src", "longer=12345 other=new");
	make_tree(ROOT, "longer=1 other=old");
	assert_ok(keel_sync("src", ROOT, &options, NULL, NULL));
	assert_int_equal(watcher.done[KEEL_PHASE_COMPARE], 3);
	assert_int_equal(watcher.done[KEEL_PHASE_COPY], 8);
	assert_int_equal(watcher.changes, 2);
	assert_int_equal(watcher.faults, 0);
}

static void copy(const char *from, bool follow, const char *to)
{
	const uint32_t flags = KEEL_EDIT_RECURSIVE | KEEL_EDIT_ONTO | KEEL_EDIT_SET_MODE;
	const struct keel_edit_options options = { 1, flags | (follow ? KEEL_EDIT_FOLLOW : 0),
						   .mode = 0750 };

	assert_ok(keel_copy(&from, 1, to, &options, NULL, NULL));
}

static void test_roots_of_any_kind_are_copied_to_named_paths(void **state)
{
	ino_t equal;

	make_tree(".", "src/ src/d/ src/d/f=1 src/l>d/f src/p|");
	make_tree(ROOT, "equal=1 to/ to/merged/ to/merged/own=2");
	equal = stat_of(ROOT "/equal").st_ino;
	copy("src/d", false, ROOT "/to/dir");
	copy("src/d", false, ROOT "/to/merged");
	copy("src/d/f", false, ROOT "/equal");
	copy("src/l", true, ROOT "/to/followed");
	copy("src/l", false, ROOT "/to/link");
	copy("src/p", false, ROOT "/to/pipe");
	assert_tree(ROOT, "equal=1 to/ to/dir/ to/dir/f=1 to/followed=1 to/link>d/f to/merged/ "
			  "to/merged/f=1 to/merged/own=2 to/pipe|");
	assert_int_not_equal(stat_of(ROOT "/equal").st_ino, equal);
	assert_int_equal(stat_of(ROOT "/to/dir/f").st_mode & 07777, 0750);
}

int main(void)
{
	static const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_every_pointer_but_the_locations_may_be_null),
		cmocka_unit_test(test_options_of_a_later_version_are_refused),
		cmocka_unit_test(test_canceling_at_any_poll_leaves_the_old_tree),
		cmocka_unit_test(test_any_allocation_may_fail),
		cmocka_unit_test(test_progress_only_advances_and_on_the_callers_thread),
		cmocka_unit_test(test_roots_of_any_kind_are_copied_to_named_paths),
	};

	return FS_MATRIX_RUN(ON_HOST, tests);
}
