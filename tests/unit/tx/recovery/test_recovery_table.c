/*
 * test_recovery_table.c - tests each row of the recovery table in docs/transactions.md, and the
 * checks on the owner and mode of ".keel".
 */
#include <string.h>

#include "unit/tx/recovery/pending.h"

#define TREE "file a; file b; dir d"
#define CHANGE "file a; move b d/b; set d mode=700"

static void recovers(struct pending pending, enum keel_action action)
{
	assert_recovers(pending.sim, action,
			action == KEEL_ACTION_FINISH ? pending.new : pending.old);
	pending_free(&pending);
}

static void tear(struct sim *sim, const char *path)
{
	struct span bytes = sim_contents(sim, path);

	assert_ok(sim_overwrite(sim, path, span_of(bytes.ptr, bytes.len - 1)));
}

static void a_clean_root_is_left_alone(void **state)
{
	struct sim *sim = script_build(TREE, profile_named("strict"));

	assert_recovers(sim, 0, NULL);
	assert_int_equal(sim->writes, 0);
	sim_free(sim);
}

static void an_empty_private_directory_is_removed(void **state)
{
	recovers(pending_at(TREE, CHANGE, ONCE(".keel", 0)), 0);
}

static void what_is_settled_is_deleted(void **state)
{
	struct pending undone = pending_at(TREE, CHANGE, APPLIED);

	pending_recover_until(&undone, AFTER(BARRIER_SETTLE, 0));
	recovers(undone, KEEL_ACTION_CLEAN_UP);
	recovers(pending_at(TREE, CHANGE, ONCE(".keel/probe-*/c", 0)), KEEL_ACTION_CLEAN_UP);
	recovers(pending_at(TREE, CHANGE, ONCE(".keel/done-*", 0)), KEEL_ACTION_FINISH);
}

static void post_commit_steps_are_finished(void **state)
{
	struct pending pending = pending_in(script_build("dir d", profile_named("user")),
					    "set d mode=0", ONCE(".keel/done-*", 0));
	struct keel_stat stat;

	assert_ok(sim_stat(pending.sim, "d", &stat));
	assert_int_equal(stat.mode, 0700);
	recovers(pending, KEEL_ACTION_FINISH);

	pending = pending_in(script_build("dir d", profile_named("layered")), "remove d",
			     ONCE(".keel/done-*", 0));
	assert_true(sim_lookup(pending.sim, "d"));
	recovers(pending, KEEL_ACTION_FINISH);
}

/*
 * Another user's directory keeps done-ID from being deleted, so a crash could bring its journal
 * back.
 */
static void post_commit_steps_never_undo_a_later_commit(void **state)
{
	static const char *const changes[] = { "remove x; set d mode=0", "set d mode=750" };
	struct sim *sim = script_build("dir d; dir x mode=0; dir x/y uid=7; file x/y/f",
				       profile_named("user"));
	struct sim *cut = sim_clone(sim);
	struct sim_outcome outcome = { 0 };
	struct keel_stat stat;
	struct script script;

	for (size_t i = 0; i < ARRAY_LEN(changes); i++) {
		script_parse(&script, changes[i]);
		assert_ok(script_commit(&script, sim, NULL, NULL));
	}
	assert_true(sim_lookup(sim, ".keel/done-*/backup/*/y/f"));
	do {
		sim_power_cut(cut, sim, &outcome);
		assert_ok(tx_recover(&cut->rt, &cut->store, NULL, NULL, NULL));
		assert_ok(sim_stat(cut, "d", &stat));
		assert_int_equal(stat.mode, 0750);
	} while (sim_next_outcome(&outcome));
	sim_free(cut);
	sim_free(sim);
}

static void a_directory_marked_for_deletion_is_deleted(void **state)
{
	struct sim *sim = script_build("dir .keel mode=1000; dir .keel/x; file .keel/x/y",
				       profile_named("strict"));

	assert_recovers(sim, KEEL_ACTION_FINISH, NULL);
	sim_free(sim);
}

static void what_was_never_prepared_is_discarded(void **state)
{
	struct pending torn = pending_at(TREE, CHANGE, AFTER(BARRIER_PREPARE, 0));

	tear(torn.sim, WORKSPACE "journal.new");
	recovers(torn, KEEL_ACTION_DISCARD);
	recovers(pending_at(TREE, CHANGE, ONCE(WORKSPACE, 0)), KEEL_ACTION_DISCARD);
	recovers(pending_at(TREE, CHANGE, ONCE(WORKSPACE "staged/0", 1)), KEEL_ACTION_DISCARD);
}

static void a_backup_or_progress_without_a_journal_is_refused(void **state)
{
	for (unsigned torn = 0; torn < 2; torn++) {
		struct pending cases[] = { pending_at(TREE, "remove a", AFTER(BARRIER_WAVE, 0)),
					   pending_at(TREE, "file a", AFTER(BARRIER_WAVE, 1)) };

		for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
			rename_journal(cases[i].sim, "journal", "journal.new");
			tear(cases[i].sim, WORKSPACE "journal.new");
			if (!torn)
				assert_ok(sim_remove_all(cases[i].sim, WORKSPACE "journal.new"));
			assert_refused_and_free(&cases[i], "its journal is lost");
		}
	}
}

static void an_unpublished_journal_with_no_step_is_discarded(void **state)
{
	struct pending pending = pending_at(TREE, CHANGE, AFTER(BARRIER_PREPARE, 0));

	assert_ok(sim_remove_all(pending.sim, WORKSPACE "staged"));
	recovers(pending, KEEL_ACTION_DISCARD);

	/* An attribute can outlast the journal's rename. */
	pending = pending_at(TREE, "set a mode=600", AFTER(BARRIER_WAVE, 0));
	rename_journal(pending.sim, "journal", "journal.new");
	recovers(pending, KEEL_ACTION_DISCARD);
}

/* A power cut could keep a value that the writing passes through, and lose the journal. */
static void attributes_that_never_changed_are_not_written(void **state)
{
	struct pending pending = pending_at("file a mode=444 xattrs=a", "set a xattrs=A",
					    ONCE(WORKSPACE "journal.new", 1));
	struct keel_stat before, after;

	assert_ok(sim_stat(pending.sim, "a", &before));
	assert_recovers(pending.sim, KEEL_ACTION_DISCARD, pending.old);
	assert_ok(sim_stat(pending.sim, "a", &after));
	assert_int_equal(after.ctime.sec, before.ctime.sec);
	pending_free(&pending);
}

static void any_other_whole_journal_is_rolled_back(void **state)
{
	struct pending pending = pending_at(TREE, CHANGE, AFTER(BARRIER_PREPARE, 2));

	rename_journal(pending.sim, "journal", "journal.new");
	recovers(pending, KEEL_ACTION_ROLL_BACK);

	recovers(pending_at(TREE, CHANGE, AFTER(BARRIER_PREPARE, 1)), KEEL_ACTION_ROLL_BACK);
	recovers(pending_at(TREE, CHANGE, APPLIED), KEEL_ACTION_ROLL_BACK);

	pending = pending_at(TREE, CHANGE, APPLIED);
	pending_recover_until(&pending, AFTER(BARRIER_UNDO, 0));
	recovers(pending, KEEL_ACTION_ROLL_BACK);
}

/* Recovery is lenient with a journal.new, so that name must not outlast the first wave. */
static void the_first_wave_makes_the_journals_name_durable(void **state)
{
	struct pending pending = pending_at(TREE, CHANGE, AFTER(BARRIER_WAVE, 0));
	struct sim *cut = sim_clone(pending.sim);
	struct sim_outcome outcome = { 0 };

	do {
		sim_power_cut(cut, pending.sim, &outcome);
		assert_true(sim_lookup(cut, WORKSPACE "journal"));
	} while (sim_next_outcome(&outcome));
	sim_free(cut);
	pending_free(&pending);
}

static void a_damaged_published_journal_is_refused(void **state)
{
	struct pending pending = pending_at(TREE, CHANGE, AFTER(BARRIER_PREPARE, 1));

	tear(pending.sim, WORKSPACE "journal");
	assert_refused(pending.sim, "is damaged");
	rename_journal(pending.sim, "journal", "journal.undo");
	assert_refused_and_free(&pending, "is damaged");
}

static void refused_under_every_name(struct pending *pending, const char *reason)
{
	assert_refused(pending->sim, reason);
	rename_journal(pending->sim, "journal.new", "journal");
	assert_refused(pending->sim, reason);
	rename_journal(pending->sim, "journal", "journal.undo");
	assert_refused_and_free(pending, reason);
}

static void a_later_format_is_refused(void **state)
{
	struct pending pending = pending_at(TREE, CHANGE, AFTER(BARRIER_PREPARE, 0));

	forge_journal_byte(pending.sim, strlen("KEELJRNL"), 2);
	refused_under_every_name(&pending, "is in format 2");
}

static void a_journal_of_another_root_or_workspace_is_refused(void **state)
{
	/* Where the low bytes of their inode numbers are. */
	static const size_t offsets[] = { 12, 28 };

	for (size_t i = 0; i < ARRAY_LEN(offsets); i++) {
		struct pending pending = pending_at(TREE, CHANGE, AFTER(BARRIER_PREPARE, 0));

		forge_journal_byte(pending.sim, offsets[i], 0xff);
		refused_under_every_name(&pending, "was written for another directory");
	}
}

static void a_journal_of_another_transaction_is_damaged(void **state)
{
	struct pending pending = pending_at(TREE, CHANGE, APPLIED);

	assert_ok(sim_rename(pending.sim, WORKSPACE, ".keel/tx-0123456789abcdef"));
	assert_refused_and_free(&pending, "is damaged");
}

static void a_private_directory_that_is_not_ours_is_refused(void **state)
{
	static const char *const cases[][2] = {
		{ "file .keel", "did not make what is there" },
		{ "symlink .keel", "did not make what is there" },
		{ "dir .keel mode=700 uid=7", "belongs to user 7" },
		{ "dir .keel mode=750", "does not trust" },
		{ "dir .keel mode=700; dir .keel/notes", "keel did not put this here" },
		{ "dir .keel mode=700; symlink .keel/done-0000000000000001",
		  "keel did not put this here" },
		{ "dir .keel mode=700; dir .keel/tx-0000000000000001; dir .keel/tx-0000000000000002",
		  "two pending transactions" },
		{ "dir .keel mode=700; dir .keel/tx-0000000000000001; fifo .keel/tx-*/journal",
		  "not a file" },
	};

	for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
		struct sim *sim = script_build(cases[i][0], profile_named("strict"));

		assert_refused(sim, cases[i][1]);
		sim_free(sim);
	}
}

static void one_refusal_keeps_everything_else(void **state)
{
	struct pending pending = pending_at(TREE, CHANGE, APPLIED);

	assert_ok(sim_put(pending.sim, ".keel/stray", KEEL_FILE, "", NULL));
	assert_ok(sim_put(pending.sim, ".keel/probe-0000000000000001", KEEL_DIRECTORY, NULL, NULL));
	assert_refused_and_free(&pending, "keel did not put this here");
}

static void only_recovery_opens_up_what_the_umask_closed(void **state)
{
	struct pending pending = pending_in(script_build(TREE, profile_named("odd-umask")), CHANGE,
					    ONCE(".keel", 0));
	struct sim *sim = pending.sim;
	struct keel_error err;

	assert_status(tx_inspect(&sim->rt, &sim->store, NULL, NULL, &err), KEEL_EACCES);
	assert_int_equal(err.reason, KEEL_REASON_WORKSPACE_MODE);
	assert_int_equal(sim->writes, 0);
	assert_ok(tx_recover(&sim->rt, &sim->store, NULL, NULL, NULL));
	assert_int_equal(sim_lookup(sim, ".keel"), 0);
	pending_free(&pending);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_clean_root_is_left_alone),
		cmocka_unit_test(an_empty_private_directory_is_removed),
		cmocka_unit_test(what_is_settled_is_deleted),
		cmocka_unit_test(post_commit_steps_are_finished),
		cmocka_unit_test(post_commit_steps_never_undo_a_later_commit),
		cmocka_unit_test(a_directory_marked_for_deletion_is_deleted),
		cmocka_unit_test(what_was_never_prepared_is_discarded),
		cmocka_unit_test(a_backup_or_progress_without_a_journal_is_refused),
		cmocka_unit_test(an_unpublished_journal_with_no_step_is_discarded),
		cmocka_unit_test(attributes_that_never_changed_are_not_written),
		cmocka_unit_test(any_other_whole_journal_is_rolled_back),
		cmocka_unit_test(the_first_wave_makes_the_journals_name_durable),
		cmocka_unit_test(a_damaged_published_journal_is_refused),
		cmocka_unit_test(a_later_format_is_refused),
		cmocka_unit_test(a_journal_of_another_root_or_workspace_is_refused),
		cmocka_unit_test(a_journal_of_another_transaction_is_damaged),
		cmocka_unit_test(a_private_directory_that_is_not_ours_is_refused),
		cmocka_unit_test(one_refusal_keeps_everything_else),
		cmocka_unit_test(only_recovery_opens_up_what_the_umask_closed),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
