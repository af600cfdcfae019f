/*
 * test_recovery_foreign_changes.c - tests that another process's changes, made during a commit or
 * after a crash, are never destroyed by a rollback.
 */
#include "unit/tx/recovery/pending.h"

/* Each change is applied in full, and not committed, when the other process comes. */
static void what_a_rollback_would_destroy_is_refused_until_it_is_mended(void **state)
{
	static const struct {
		const char *change, *foreign_change, *reason, *mending;
	} cases[] = {
		{ "remove a", "file a", "someone else put this here", "remove a" },
		{ "file a", "move a t; file a", "someone else put this here",
		  "remove a; move t a" },
		{ "file n", "move n t", "is gone", "move t n" },
		{ "move a d/a", "move d t", "is gone", "move t d" },
		{ "move a d/a", "move d t; dir d; link t/a d/a", "is gone", "remove d; move t d" },
		{ "move a d/a", "move d t; symlink d", "is gone", "remove d; move t d" },
		{ "move a n", "link n a", "in two places", "remove a" },
		{ "file a", "move a t; link .keel/tx-*/staged/0 a", "is gone",
		  "remove a; move t a" },
		{ "dir n; dir n/m", "file n/m/x", "in a new directory", "remove n/m/x" },
		{ "dir n; file n/f", "move n/f t; file n/f", "in a new directory",
		  "remove n/f; move t n/f" },
		{ "set a mode=600", "set a mode=666", "owner or mode", "set a mode=644" },
		{ "set a uid=7", "set a uid=8", "owner or mode", "set a uid=0" },
		{ "set a xattrs=a", "set a xattrs=A", "its xattrs", "set a xattrs=" },
	};

	for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
		struct pending pending = pending_at("file a; dir d", cases[i].change, APPLIED);

		script_in_place(cases[i].foreign_change, pending.sim);
		assert_refused(pending.sim, cases[i].reason);
		script_in_place(cases[i].mending, pending.sim);
		assert_recovers(pending.sim, KEEL_ACTION_ROLL_BACK, pending.old);
		pending_free(&pending);
	}
}

static void what_is_out_of_the_way_is_kept(void **state)
{
	struct pending pending = pending_at("file a; dir d", "file a; move d e", APPLIED);

	script_in_place("file x; file e/y", pending.sim);
	assert_recovers(pending.sim, KEEL_ACTION_ROLL_BACK, NULL);
	assert_true(sim_lookup(pending.sim, "x") && sim_lookup(pending.sim, "d/y"));
	pending_free(&pending);
}

static void a_later_write_keeps_its_time(void **state)
{
	struct pending pending = pending_at("file a time=1", "set a time=2", APPLIED);
	struct keel_stat written, recovered;

	assert_ok(sim_overwrite(pending.sim, "a", span_str("edited")));
	assert_ok(sim_stat(pending.sim, "a", &written));
	assert_recovers(pending.sim, KEEL_ACTION_ROLL_BACK, NULL);
	assert_ok(sim_stat(pending.sim, "a", &recovered));
	assert_int_equal(recovered.mtime.sec, written.mtime.sec);
	pending_free(&pending);
}

static void waves_out_of_order_are_refused(void **state)
{
	struct pending pending =
		pending_at("file a; file b", "move a c; remove b", AFTER(BARRIER_PREPARE, 1));

	script_in_place("move a c", pending.sim);
	assert_refused_and_free(&pending, "wave 1 has begun although wave 0 is not complete");
}

static void a_second_name_that_is_not_counted_is_not_unlinked(void **state)
{
	struct pending pending = pending_at("file a", "remove a", AFTER(BARRIER_WAVE, 0));

	script_in_place("link .keel/tx-*/backup/* a", pending.sim);
	disk_inode(&pending.sim->disk, sim_lookup(pending.sim, "a"))->links = 1;
	assert_refused_and_free(&pending, "counted under one");
}

/* Put someone else's file at `path`, with this inode number, which is free. */
static void put_with_number(struct sim *sim, const char *path, uint32_t inode)
{
	for (unsigned filler = 0;; filler++) {
		char name[16];

		assert_ok(sim_put(sim, path, KEEL_FILE, "stranger", NULL));
		if (sim_lookup(sim, path) == inode)
			return;
		assert_true(filler < inode);
		snprintf(name, sizeof(name), "%u", filler);
		assert_ok(sim_rename(sim, path, name));
	}
}

static void a_foreign_file_with_a_lost_files_number_is_not_deleted(void **state)
{
	for (unsigned blind = 0; blind < 2; blind++) {
		struct pending pending = pending_in(
			script_build("", &(struct sim_config){ .no_generations = blind }), "file n",
			AFTER(BARRIER_PREPARE, 0));
		uint32_t inode = sim_lookup(pending.sim, WORKSPACE "staged/0");

		script_in_place("remove .keel/tx-*/staged/0", pending.sim);
		sim_sync(pending.sim);
		put_with_number(pending.sim, "n", inode);
		if (blind)
			assert_refused(pending.sim, "but not its size and time");
		else
			assert_recovers(pending.sim, KEEL_ACTION_DISCARD, NULL);
		assert_int_equal(sim_lookup(pending.sim, "n"), inode);
		pending_free(&pending);
	}
}

static void a_mount_in_a_removed_tree_is_not_entered(void **state)
{
	struct pending pending =
		pending_at("dir d; dir d/m; file d/m/f", "remove d", ONCE(".keel/done-*", 0));
	struct sim *sim = pending.sim;

	assert_ok(sim_set_flags(sim, ".keel/done-*/backup/*/m", KEEL_STAT_MOUNT));
	assert_ok(tx_recover(&sim->rt, &sim->store, NULL, NULL, NULL));
	assert_true(sim_lookup(sim, ".keel/done-*/backup/*/m/f"));
	assert_false(sim_lookup(sim, ".keel/done-*/journal"));
	pending_free(&pending);
}

struct racer {
	struct sim *sim;
	int countdown;
};

static void race(void *context, const struct sim *sim, const struct sim_event *event)
{
	struct racer *racer = context;

	if ((event->type != SIM_BARRIER && !event->come.dir) || racer->countdown-- != 0)
		return;
	sim_remove_all(racer->sim, "a");
	assert_ok(sim_put(racer->sim, "a", KEEL_FILE, "theirs", NULL));
}

/* Returns the commit's status, or 1 if it was over before the racer's turn. */
static int race_at(const char *profile, const char *change, int turn)
{
	struct sim *sim = script_build("file a; file b", profile_named(profile));
	struct racer racer = { sim, turn };
	struct script script;
	int rc;

	script_parse(&script, change);
	sim->watch = race;
	sim->watch_context = &racer;
	rc = script_commit(&script, sim, NULL, NULL);
	sim->watch = NULL;
	if (rc == KEEL_EROLLBACK)
		assert_refused(sim, "someone else put this here");
	else
		assert_true(rc == KEEL_OK || rc == KEEL_ECONFLICT);
	if (racer.countdown < 0)
		assert_true(span_equal(sim_contents(sim, "a"), span_str("theirs")));
	sim_free(sim);
	return racer.countdown < 0 ? rc : 1;
}

static void a_file_saved_at_any_moment_of_a_commit_is_kept(void **state)
{
	static const char *const changes[] = { "file a; file b", "remove a",
					       "move a t; move b a; move t b" };

	for (size_t i = 0; i < 2 * ARRAY_LEN(changes); i++) {
		unsigned conflicts = 0;
		int turn = 0, rc;

		while ((rc = race_at(i % 2 ? "weak" : "strict", changes[i / 2], turn++)) != 1)
			conflicts += rc == KEEL_ECONFLICT;
		assert_true(conflicts > 0);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(what_a_rollback_would_destroy_is_refused_until_it_is_mended),
		cmocka_unit_test(what_is_out_of_the_way_is_kept),
		cmocka_unit_test(a_later_write_keeps_its_time),
		cmocka_unit_test(waves_out_of_order_are_refused),
		cmocka_unit_test(a_second_name_that_is_not_counted_is_not_unlinked),
		cmocka_unit_test(a_foreign_file_with_a_lost_files_number_is_not_deleted),
		cmocka_unit_test(a_mount_in_a_removed_tree_is_not_entered),
		cmocka_unit_test(a_file_saved_at_any_moment_of_a_commit_is_kept),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
