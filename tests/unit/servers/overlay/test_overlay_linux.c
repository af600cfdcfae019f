/*
 * test_overlay_linux.c - random operations have the results that Linux gives them.
 *
 * Each overlay is then the layer under the next, so that most of what is changed is lower.
 */
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "unit/servers/overlay/differential.h"

enum { GENERATIONS = 6 };

static void run_generations(void **state, uint64_t seed, unsigned steps, bool hostile)
{
	struct attrs root = { KEEL_ATTR_MODE | ATTR_OWNER | KEEL_ATTR_MTIME, 0700, geteuid(),
			      getegid(), .mtime.sec = EXPLICIT_TIMES_END };
	struct volume *layer;

	assert_ok(rig_teardown(state));
	assert_ok(rig_setup(state));
	assert_ok(chmod("tree", root.mode));
	layer = stack.top;
	layer->memfs->now.inodes[MEMFS_ROOT].stat.links = 2;
	for (unsigned i = 0; i < GENERATIONS; i++) {
		assert_ok(mount_overlay(&layer, 1, PLENTY, PLENTY, &layer));
		if (!i)
			assert_ok(
				ask((struct fs_request){ FS_SET_ATTRS, ROOT, .made.attrs = root }));
		rig.hostile = hostile;
		assert_true(differential_run("tree", seed * GENERATIONS + i, steps, true) >
			    steps / 5);
		compare_tree("tree");
		rig.hostile = false;
	}
}

static void test_random_operations_agree_with_linux(void **state)
{
	for (unsigned seed = 0; seed < rig_rounds(6); seed++)
		run_generations(state, seed, seed % 2 ? 500 : 5000, false);
}

/* OVERLAY-3: had a failed request changed anything, repeating it would not agree with Linux. */
static void test_every_allocation_and_lower_call_can_fail(void **state)
{
	for (unsigned seed = 0; seed < rig_rounds(2); seed++) {
		run_generations(state, 1000 + seed, 1000, true);
		assert_true(rig.failures > 1000);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		RIG_TEST(test_random_operations_agree_with_linux),
		RIG_TEST(test_every_allocation_and_lower_call_can_fail),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
