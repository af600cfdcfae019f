/* test_diff_apply.c - sync applies a tree of changes: whiteouts and opaque directories delete. */
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/attrs.h"
#include "jobs/sync/sync.h"
#include "support/long_run.h"
#include "unit/jobs/diff/model.h"

/* Apply the directory "changes" to `dest`, and commit. */
static struct keel_sync_result apply(const char *dest, uint32_t flags)
{
	const struct keel_image_options image = { .version = 1, .helper = HELPER_PATH };
	const struct keel_sync_options options = { 1, flags | KEEL_SYNC_ALLOW_UNTESTED_FS,
						   .image = &image };
	CLEANUP(tree_drop) struct tree *changes = changes_open("changes");
	struct keel_sync_result result = { 0 };
	struct job_tx job_tx = { 0 };
	struct location location;
	const struct sync_request request = { changes,
					      &location,
					      &job_tx,
					      .path = "",
					      .contents_only = true,
					      .kept_attrs = ATTR_ALL };
	struct keel_error err;
	struct sync *sync;

	assert_ok(location_parse("changes", true, &location, NULL));
	assert_ok(job_tx_init(&job_tx, &options, NULL));
	assert_ok(location_parse(dest, false, &job_tx.dest, NULL));
	assert_ok(job_tx_begin(&job_tx, 0, NULL));
	REQUIRE(sync_stage(&request, &sync, &err) == KEEL_OK &&
			job_tx_commit(&job_tx, &result.skipped, &err) == KEEL_OK,
		"%s: %s", err.path, err.message);
	sync_report(sync, NULL, NULL, &result);
	sync_free(sync);
	job_tx_end(&job_tx);
	return result;
}

static uint64_t count_changes(struct keel_sync_result result)
{
	return result.created + result.replaced + result.attrs_changed + result.deleted;
}

/* Write a random "dest" and "changes", and return what the first should become. */
static struct model draw_case(uint64_t seed)
{
	const struct model dest = model_draw(&seed, NULL, false);
	const struct model changes = model_draw(&seed, &dest, true);

	model_write(&dest, "dest");
	model_write(&changes, "changes");
	return model_apply(&dest, &changes, false);
}

/* KEEL_SYNC_DELETE makes no difference, and applying the same changes again does nothing. */
static void test_random_changes_leave_a_directory_as_the_oracle_says(void **state)
{
	for (uint64_t seed = 0; seed < (run_is_long() ? 2000 : 60); seed++) {
		const struct model want = draw_case(seed);

		apply("dest", seed % 2 ? KEEL_SYNC_DELETE : 0);
		model_check(&want, "dest", seed);
		REQUIRE(!count_changes(apply("dest", 0)), "seed %ju", (uintmax_t)seed);
	}
}

static void test_random_changes_leave_an_image_as_the_oracle_says(void **state)
{
	const struct keel_image_options image = { .version = 1, .helper = HELPER_PATH };
	const struct keel_sync_options options = { 1, KEEL_SYNC_ALLOW_UNTESTED_FS,
						   .image = &image };

	for (uint64_t seed = 0; seed < (run_is_long() ? 200 : 8); seed++) {
		const struct model want = draw_case(seed);

		MUST_RUN("mke2fs", "-Fq", "-t", "ext4", "-d", "dest", "disk", "16M");
		apply("disk:/", 0);
		MUST_RUN("rm", "-rf", "copy");
		assert_ok(keel_sync("disk:/", "copy", &options, NULL, NULL));
		model_check(&want, "copy", seed);
		MUST(access("copy/lost+found", F_OK));
	}
}

static void prepare(const char *script)
{
	MUST_RUN("sh", "-c", "rm -rf changes dest && mkdir changes dest");
	MUST_RUN("sh", "-ec", script);
}

static void test_a_whiteout_counts_what_it_deletes_and_may_find_nothing(void **state)
{
	struct keel_sync_result result;

	prepare("mkdir dest/d; touch dest/d/f dest/kept; mkfifo changes/d changes/missing");
	result = apply("dest", 0);
	assert_int_equal(result.deleted, 2);
	assert_int_equal(count_changes(result) + result.unchanged, 2);
	MUST(access("dest/kept", F_OK));
}

static void test_changes_go_through_a_kept_symlink(void **state)
{
	prepare("mkdir -p dest/usr/lib dest/usr/bin changes/lib; mkdir -m 1755 changes/bin;"
		"ln -s usr/lib usr/bin dest; mkfifo changes/lib/gone;"
		"touch dest/lib/gone dest/lib/kept dest/bin/old changes/bin/new");
	apply("dest", KEEL_SYNC_KEEP_DIRLINKS);
	MUST_RUN("sh", "-c", "echo $(find dest ! -type d | sort)");
	assert_string_equal(tool_output(),
			    "dest/bin dest/lib dest/usr/bin/new dest/usr/lib/kept\n");
}

/* As when a layer is unpacked, a name that the changes leave out keeps its old inode as it was. */
static void test_changes_to_one_name_do_not_reach_its_hard_links(void **state)
{
	prepare("cd dest; echo old | tee data mode gone > ../changes/mode; chmod 644 *;"
		"for f in *; do ln $f $f.link; done; cd ../changes;"
		"echo new > data; ln data pair; chmod 600 data mode; mkfifo gone");
	apply("dest", 0);
	MUST_RUN("sh", "-c", "cd dest; echo $(stat -c %n:%a:%h *; cat *)");
	assert_string_equal(tool_output(), "data:600:2 data.link:644:1 gone.link:644:1 mode:600:1 "
					   "mode.link:644:1 pair:600:2 new old old old old new\n");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_random_changes_leave_a_directory_as_the_oracle_says),
		cmocka_unit_test(test_random_changes_leave_an_image_as_the_oracle_says),
		cmocka_unit_test(test_a_whiteout_counts_what_it_deletes_and_may_find_nothing),
		cmocka_unit_test(test_changes_go_through_a_kept_symlink),
		cmocka_unit_test(test_changes_to_one_name_do_not_reach_its_hard_links),
	};

	return cmocka_run_group_tests(tests, enter_scratch, leave_scratch);
}
