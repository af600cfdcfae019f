/* test_tx_calls.c - the promises of <keel/tx.h> that the reference model does not reach. */
#include <string.h>

#include "support/sim/sim.h"
#include "support/unit.h"
#include "tx/engine.h"

enum { USER = 1000 };

struct fixture {
	struct sim *sim;
	struct keel_tx *tx;
	struct keel_error err;
	uint64_t digest; /* of the tree when the transaction began */
	size_t barriers;
};

static int set_up(void **state)
{
	static const struct sim_config as_root = { .umask = 022 };
	struct fixture *f = calloc(1, sizeof(*f));

	REQUIRE(f, "no memory");
	f->sim = sim_new(*state ? *state : &as_root);
	assert_ok(sim_put(f->sim, "dir", KEEL_DIRECTORY, NULL, NULL));
	assert_ok(sim_put(f->sim, "dir/file", KEEL_FILE, "old", NULL));
	assert_ok(sim_put(f->sim, "link", KEEL_SYMLINK, "dir/file", NULL));
	*state = f;
	return 0;
}

static int tear_down(void **state)
{
	struct fixture *f = *state;

	keel_tx_free(f->tx);
	assert_null(f->sim->misuse);
	assert_int_equal(f->sim->live_blocks + f->sim->open_handles, 0);
	assert_false(sim_lookup(f->sim, ".keel"));
	sim_free(f->sim);
	free(f);
	return 0;
}

static uint64_t digest(const struct fixture *f)
{
	return sim_digest(f->sim, &(struct sim_ignore){ .dir_times = true });
}

static void count_barriers(void *context, const struct sim *sim, const struct sim_event *event)
{
	((struct fixture *)context)->barriers += event->type == SIM_BARRIER;
}

static struct fixture *begin(void **state, uint32_t flags)
{
	const struct keel_tx_options options = { .version = 1, .flags = flags };
	struct fixture *f = *state;

	keel_tx_free(f->tx);
	sim_sync(f->sim);
	f->digest = digest(f);
	f->sim->watch = count_barriers;
	f->sim->watch_context = f;
	f->sim->calls = f->sim->writes = f->barriers = 0;
	assert_ok(tx_begin(&f->sim->rt, &f->sim->store, &options, &f->tx, NULL));
	return f;
}

static void assert_commit_refused(struct fixture *f, int status, const char *path)
{
	uint64_t before = digest(f);

	assert_status(keel_tx_commit(f->tx, &f->err), status);
	assert_string_equal(f->err.path, path);
	assert_int_equal(digest(f), before);
}

static void fill(struct fixture *f, int count, bool through_tx)
{
	for (int i = 0; i < count; i++) {
		char path[32];

		snprintf(path, sizeof(path), "dir/%d", i);
		assert_ok(through_tx ? keel_tx_write(f->tx, path, "new", 3, NULL, NULL)
				     : sim_put(f->sim, path, KEEL_FILE, "old", NULL));
	}
}

static uint64_t calls_to_move(void **state, const char *from, const char *to)
{
	struct fixture *f = begin(state, 0);

	assert_ok(keel_tx_rename(f->tx, from, to, NULL));
	assert_ok(keel_tx_commit(f->tx, NULL));
	return f->sim->calls;
}

static void test_moving_a_directory_costs_the_same_whatever_it_holds(void **state)
{
	uint64_t small = calls_to_move(state, "dir", "other");

	calls_to_move(state, "other", "dir");
	fill(*state, 200, false);
	/* Tidying up varies by a few calls, as a listing may or may not give kinds. */
	assert_in_range(calls_to_move(state, "dir", "other"), 1, small + 10);
}

static void test_replacing_and_adding_files_takes_three_barriers(void **state)
{
	struct fixture *f = *state;

	fill(f, 50, false);
	begin(state, 0);
	fill(f, 100, true);
	assert_ok(keel_tx_mkdir(f->tx, "new", NULL, NULL));
	assert_ok(keel_tx_write(f->tx, "new/file", "", 0, NULL, NULL));
	assert_ok(keel_tx_commit(f->tx, NULL));
	assert_int_equal(f->barriers, 3);
}

static void test_a_dry_run_writes_nothing(void **state)
{
	struct fixture *f = begin(state, KEEL_TX_DRY_RUN);

	fill(f, 3, true);
	assert_ok(keel_tx_link(f->tx, "dir/file", "twin", NULL));
	assert_ok(keel_tx_remove_all(f->tx, "dir", NULL));
	assert_ok(keel_tx_commit(f->tx, NULL));
	assert_int_equal(f->sim->writes, 0);
}

static struct fixture *read_while_someone_writes(void **state, uint32_t flags)
{
	struct fixture *f = begin(state, 0);
	struct keel_reader *reader;

	assert_ok(keel_tx_open_reader(f->tx, "dir/file", flags, &reader, NULL));
	keel_reader_close(reader);
	assert_ok(keel_tx_write(f->tx, "copy", "old", 3, NULL, NULL));
	assert_ok(sim_overwrite(f->sim, "dir/file", span_str("new")));
	return f;
}

static void test_a_file_that_changes_after_it_was_read_is_a_conflict(void **state)
{
	assert_commit_refused(read_while_someone_writes(state, 0), KEEL_ECONFLICT, "dir/file");
	assert_ok(keel_tx_commit(read_while_someone_writes(state, KEEL_READ_UNWATCHED)->tx, NULL));
}

static void test_a_batch_of_reads_sees_what_single_reads_would(void **state)
{
	static const struct {
		const char *path, *want;
	} cases[] = {
		{ "dir/file", "old" }, { "dir/file", "old" }, { "./dir//long/", "four" },
		{ "moved", "away" },   { "written", "new" },  { "made/file", "in" },
		{ "dir/empty", "" },
	};
	struct keel_get files[ARRAY_LEN(cases)];
	char data[ARRAY_LEN(cases)][5] = { 0 };
	struct fixture *f = *state;

	assert_ok(sim_put(f->sim, "dir/long", KEEL_FILE, "four and more", NULL));
	assert_ok(sim_put(f->sim, "dir/empty", KEEL_FILE, "", NULL));
	assert_ok(sim_put(f->sim, "dir/mover", KEEL_FILE, "away", NULL));
	assert_ok(sim_put(f->sim, "written", KEEL_FILE, "old", NULL));
	begin(state, 0);
	assert_ok(keel_tx_rename(f->tx, "dir/mover", "moved", NULL));
	assert_ok(keel_tx_write(f->tx, "written", "new", 3, NULL, NULL));
	assert_ok(keel_tx_mkdir(f->tx, "made", NULL, NULL));
	assert_ok(keel_tx_write(f->tx, "made/file", "in", 2, NULL, NULL));
	for (size_t i = 0; i < ARRAY_LEN(cases); i++)
		files[i] = (struct keel_get){ cases[i].path, data[i], .bytes = 4 };

	assert_ok(keel_tx_get(f->tx, files, ARRAY_LEN(files), NULL));
	for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
		assert_string_equal(data[i], cases[i].want);
		assert_int_equal(files[i].got, strlen(cases[i].want));
	}
	assert_ok(sim_overwrite(f->sim, "dir/empty", span_str("theirs")));
	assert_commit_refused(f, KEEL_ECONFLICT, "dir/empty");
}

static void test_a_batch_of_reads_names_the_first_that_fails(void **state)
{
	static const struct {
		const char *path;
		int want;
	} cases[] = {
		{ "dir/none", KEEL_ENOENT }, { "dir", KEEL_EISDIR },   { "", KEEL_EISDIR },
		{ "link", KEEL_EFILETYPE },  { "link/x", KEEL_ELOOP }, { "../x", KEEL_EINVAL },
	};

	for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
		struct fixture *f = begin(state, 0);
		char data[3][4];
		struct keel_get files[] = { { "dir/file", data[0], .bytes = 4 },
					    { cases[i].path, data[1], .bytes = 4 },
					    { "later", data[2], .bytes = 4 } };

		assert_status(keel_tx_get(f->tx, files, ARRAY_LEN(files), &f->err), cases[i].want);
		assert_string_equal(f->err.path, cases[i].path);
	}
}

static void test_an_entry_that_appears_in_an_emptied_directory_is_a_conflict(void **state)
{
	struct fixture *f = begin(state, 0);

	assert_ok(keel_tx_remove(f->tx, "dir/file", NULL));
	assert_ok(keel_tx_remove(f->tx, "dir", NULL));
	assert_ok(sim_put(f->sim, "dir/precious", KEEL_FILE, "theirs", NULL));
	assert_commit_refused(f, KEEL_ECONFLICT, "dir/precious");
}

static void test_a_failure_to_stage_spoils_the_transaction(void **state)
{
	struct fixture *f = begin(state, 0);

	fill(f, 1, true);
	f->sim->fault = (struct sim_fault){ f->sim->calls + 1, .status = KEEL_ENOSPC,
					    .for_good = true, .only_growth = true };
	assert_status(keel_tx_write(f->tx, "big", "x", 1, NULL, NULL), KEEL_ENOSPC);
	f->sim->fault = (struct sim_fault){ 0 };
	assert_status(keel_tx_remove(f->tx, "link", NULL), KEEL_ENOSPC);
	assert_status(keel_tx_commit(f->tx, NULL), KEEL_ENOSPC);
	assert_int_equal(digest(f), f->digest);
}

static void test_an_unfinished_file_is_never_committed(void **state)
{
	struct fixture *f = begin(state, 0);
	struct keel_writer *writer;

	assert_ok(keel_tx_open_writer(f->tx, "half", NULL, &writer, NULL));
	assert_status(keel_tx_rename(f->tx, "half", "whole", NULL), KEEL_EBUSY);
	assert_commit_refused(f, KEEL_EBUSY, "");
	keel_writer_abandon(writer);

	assert_ok(keel_tx_open_writer(begin(state, 0)->tx, "half", NULL, &writer, NULL));
	keel_writer_abandon(writer);
	assert_commit_refused(f, KEEL_ECANCELED, "half");
}

static void test_writing_to_a_symlink_names_its_target(void **state)
{
	struct fixture *f = begin(state, 0);

	assert_status(keel_tx_write(f->tx, "link", "", 0, NULL, &f->err), KEEL_EFILETYPE);
	assert_non_null(strstr(f->err.message, "dir/file"));
}

static void test_links_are_refused_where_the_filesystem_has_none(void **state)
{
	const struct keel_put symlink = { "soft", KEEL_SYMLINK, .data = "dir", .data_bytes = 3 };
	struct fixture *f = begin(state, KEEL_TX_DRY_RUN);

	f->sim->store.traits.flags &= ~(uint32_t)(FS_TRAIT_HARD_LINKS | FS_TRAIT_SYMLINKS);
	assert_status(keel_tx_link(f->tx, "dir/file", "hard", &f->err), KEEL_ENOTSUP);
	assert_string_equal(f->err.path, "hard");
	assert_status(keel_tx_put(f->tx, &symlink, 1, &f->err), KEEL_ENOTSUP);
	assert_string_equal(f->err.path, "soft");
}

static struct keel_time mtime_at(struct fixture *f, const char *path)
{
	struct keel_stat stat;

	assert_ok(keel_tx_stat(f->tx, path, &stat, NULL));
	return stat.mtime;
}

static void test_only_the_times_that_calls_set_are_clamped_to_the_epoch(void **state)
{
	const struct keel_attrs late = { KEEL_ATTR_MTIME, .mtime = { -100, 1 } };
	const struct keel_attrs early = { KEEL_ATTR_MTIME, .mtime = { -101, 999999999 } };
	const struct keel_attrs mode = { KEEL_ATTR_MODE, .mode = 0604 };
	const struct keel_time epoch = { -100, 0 };
	struct fixture *f = begin(state, 0);
	const struct keel_time old = mtime_at(f, "dir/file");

	f->sim->store.has_epoch = true;
	f->sim->store.epoch = epoch.sec;
	assert_ok(keel_tx_write(f->tx, "late", "", 0, &late, NULL));
	assert_true(time_equal(mtime_at(f, "late"), epoch));
	assert_ok(keel_tx_write(f->tx, "early", "", 0, &early, NULL));
	assert_true(time_equal(mtime_at(f, "early"), early.mtime));
	assert_ok(keel_tx_set_attrs(f->tx, "dir/file", &mode, NULL, NULL));
	assert_true(time_equal(mtime_at(f, "dir/file"), old));
	assert_ok(keel_tx_set_attrs(f->tx, "dir/file", &late, NULL, NULL));
	assert_true(time_equal(mtime_at(f, "dir/file"), epoch));
}

static void test_a_tree_that_holds_a_mount_is_not_removed(void **state)
{
	struct fixture *f = begin(state, 0);

	assert_ok(sim_set_flags(f->sim, "dir/file", KEEL_STAT_MOUNT));
	assert_ok(keel_tx_remove_all(f->tx, "dir", NULL));
	assert_commit_refused(f, KEEL_EXDEV, "dir/file");
}

static void test_what_could_not_be_undone_is_refused_before_any_step(void **state)
{
	struct fixture *f = begin(state, 0);

	assert_ok(sim_set_flags(f->sim, "dir", KEEL_STAT_APPEND_ONLY));
	fill(f, 1, true);
	assert_commit_refused(f, KEEL_EPERM, "dir");
}

static void test_a_name_that_differs_only_in_case_is_refused(void **state)
{
	struct fixture *f = begin(state, 0);

	assert_ok(keel_tx_write(f->tx, "dir/FILE", "new", 3, NULL, NULL));
	assert_commit_refused(f, KEEL_EEXIST, "dir/FILE");
}

static void test_what_takes_privilege_is_refused_or_skipped_and_counted(void **state)
{
	const struct keel_xattr secret = { "trusted.secret", "1", 1 };
	const struct keel_put puts[] = {
		{ "su", KEEL_FILE, .attrs = { KEEL_ATTR_UID | KEEL_ATTR_MODE, .mode = 04755 } },
		{ "null", KEEL_CHAR_DEVICE, .dev_major = 1, .dev_minor = 3 },
		{ "marked", KEEL_FILE,
		  .attrs = { KEEL_ATTR_XATTRS, .xattrs = &secret, .xattr_count = 1 } },
	};
	struct fixture *f = begin(state, 0);
	struct keel_skipped skipped;
	struct keel_stat stat;

	for (size_t i = 0; i < ARRAY_LEN(puts); i++)
		assert_status(keel_tx_put(f->tx, &puts[i], 1, NULL), KEEL_EPERM);

	begin(state, KEEL_TX_SKIP_FORBIDDEN);
	assert_ok(keel_tx_put(f->tx, puts, ARRAY_LEN(puts), NULL));
	assert_ok(keel_tx_commit(f->tx, NULL));
	keel_tx_skipped(f->tx, &skipped);
	assert_true(skipped.owners == 1 && skipped.devices == 1 && skipped.xattrs == 1);
	assert_ok(sim_stat(f->sim, "su", &stat));
	assert_true(stat.uid == USER && stat.mode == 0755);
	assert_false(sim_lookup(f->sim, "null"));
}

static void test_options_of_a_later_version_are_refused(void **state)
{
	const struct keel_tx_options later[] = { { .version = 2 }, { 1, .flags = 1U << 30 } };
	struct fixture *f = *state;

	for (size_t i = 0; i < ARRAY_LEN(later); i++)
		assert_status(tx_begin(&f->sim->rt, &f->sim->store, &later[i], &f->tx, NULL),
			      KEEL_EINVAL);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)
#define TEST_WITH(name, ...)                                              \
	cmocka_unit_test_prestate_setup_teardown(name, set_up, tear_down, \
						 (&(struct sim_config){ __VA_ARGS__ }))

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(test_moving_a_directory_costs_the_same_whatever_it_holds),
		TEST(test_replacing_and_adding_files_takes_three_barriers),
		TEST(test_a_dry_run_writes_nothing),
		TEST(test_a_file_that_changes_after_it_was_read_is_a_conflict),
		TEST(test_a_batch_of_reads_sees_what_single_reads_would),
		TEST(test_a_batch_of_reads_names_the_first_that_fails),
		TEST(test_an_entry_that_appears_in_an_emptied_directory_is_a_conflict),
		TEST(test_a_failure_to_stage_spoils_the_transaction),
		TEST(test_an_unfinished_file_is_never_committed),
		TEST(test_writing_to_a_symlink_names_its_target),
		TEST(test_links_are_refused_where_the_filesystem_has_none),
		TEST(test_only_the_times_that_calls_set_are_clamped_to_the_epoch),
		TEST(test_a_tree_that_holds_a_mount_is_not_removed),
		TEST(test_what_could_not_be_undone_is_refused_before_any_step),
		TEST_WITH(test_a_name_that_differs_only_in_case_is_refused, .folds_case = true),
		TEST_WITH(test_what_takes_privilege_is_refused_or_skipped_and_counted, .uid = USER,
			  .gid = USER),
		TEST(test_options_of_a_later_version_are_refused),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
