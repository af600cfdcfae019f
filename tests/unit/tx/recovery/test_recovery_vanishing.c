/* test_recovery_vanishing.c - someone else removes an entry that a commit is about to remove. */
#include "base/entry.h"
#include "unit/tx/recovery/pending.h"

/* "t" is what vanishes. The rest takes two waves, so that a rollback has an order to check. */
#define REST_TREE "file a; file b; "
#define REST_CHANGE "file a; move b c"

static const char *const target_trees[] = {
	REST_TREE "file t",
	REST_TREE "dir t; file t/f; dir t/d; file t/d/f",
	REST_TREE "dir t mode=555; file t/f",
};

struct race {
	struct sim *sim;
	const char *foreign_change;
	uint64_t turn; /* how many calls the commit makes on the store before the foreign change */
	uint32_t target; /* the inode of "t" */
	struct keel_error err;
	bool raced;
	bool cancel, late; /* the commit is to be canceled, once its last wave is applied */
};

static void make_foreign_change(void *context, struct sim *sim)
{
	struct race *race = context;

	if (sim_lookup(sim, "t") != race->target || race->late)
		return;
	script_in_place(race->foreign_change, sim);
	race->raced = true;
}

static int is_canceled(void *context)
{
	struct race *race = context;

	race->late |= race->cancel && sim_lookup(race->sim, "c");
	return race->late;
}

static int commit_in_race(struct race *race, const char *change)
{
	const struct keel_tx_options options = { 1, .context = race, .canceled = is_canceled };
	struct sim *sim = race->sim;
	struct script script;
	struct keel_tx *tx;
	int rc;

	script_parse(&script, change);
	race->target = sim_lookup(sim, "t");
	assert_ok(tx_begin(&sim->rt, &sim->store, &options, &tx, NULL));
	for (size_t i = 0; i < script.count; i++)
		assert_ok(op_in_tx(&script.ops[i], tx, NULL));
	sim->foreign_writer = (struct sim_foreign_writer){ sim->calls + 1 + race->turn,
							   make_foreign_change, race };
	rc = keel_tx_commit(tx, &race->err);
	keel_tx_free(tx);
	return rc;
}

static void assert_same_tree(const struct sim *sim, const struct sim *reference, uint32_t clock)
{
	const struct sim_ignore ignore = { clock, .new_identities = true, .dir_times = true };

	assert_int_equal(sim_lookup(sim, PRIVATE_NAME), 0);
	assert_int_equal(sim_digest(sim, &ignore), sim_digest(reference, &ignore));
}

/* Try the foreign change at every moment. It must give `status`, and survive whatever that is. */
static void race_everywhere(const struct sim *old, const char *change, struct race model,
			    int status)
{
	struct sim *reference = sim_clone(old);
	unsigned races = 0;
	struct script rest;

	script_parse(&rest, status == KEEL_OK ? REST_CHANGE : "");
	assert_ok(script_commit(&rest, reference, NULL, NULL));
	script_in_place(model.foreign_change, reference);

	for (bool more = true; more; model.turn++) {
		struct race race = model;
		int rc;

		race.sim = sim_clone(old);
		rc = commit_in_race(&race, change);
		more = race.sim->calls >= race.sim->foreign_writer.call;
		races += race.raced;
		if (race.raced) {
			REQUIRE(rc == status, "turn %ju: %s: %s", (uintmax_t)race.turn,
				race.err.path, race.err.message);
			assert_same_tree(race.sim, reference, sim_clock(old));
		}
		sim_free(race.sim);
	}
	assert_true(races >= 20);
	sim_free(reference);
}

static void race_on_all(const char *change, struct race race, int status, bool layered_too)
{
	for (size_t i = 0; i < PROFILES * ARRAY_LEN(target_trees); i++) {
		const struct sim_config *config = &profiles[i % PROFILES].config;
		struct sim *old = script_build(target_trees[i / PROFILES], config);

		if (layered_too || !config->layered)
			race_everywhere(old, change, race, status);
		sim_free(old);
	}
}

static void a_deleted_entry_is_no_conflict(void **state)
{
	race_on_all(REST_CHANGE "; remove t", (struct race){ .foreign_change = "remove t" },
		    KEEL_OK, true);
	race_on_all(REST_CHANGE "; prune t", (struct race){ .foreign_change = "remove t" }, KEEL_OK,
		    true);
}

static void a_replacement_is_left_by_prune_and_is_a_conflict_otherwise(void **state)
{
	const struct race race = { .foreign_change = "remove t; symlink t" };

	race_on_all(REST_CHANGE "; prune t", race, KEEL_OK, true);
	race_on_all(REST_CHANGE "; remove t", race, KEEL_ECONFLICT, false);
}

static void a_commit_that_skipped_a_step_can_roll_back(void **state)
{
	race_on_all(REST_CHANGE "; prune t",
		    (struct race){ .foreign_change = "remove t", .cancel = true }, KEEL_ECANCELED,
		    false);
}

static void an_entry_that_is_needed_may_not_vanish(void **state)
{
	static const char *const changes[] = { "move t u", "move t/f u; remove t",
					       "set t/f mode=600; prune t" };

	for (size_t i = 0; i < ARRAY_LEN(changes); i++) {
		struct race race = { script_build("dir t; file t/f; link t/f g",
						  profile_named("strict")),
				     .foreign_change = "remove t" };

		assert_status(commit_in_race(&race, changes[i]), KEEL_ECONFLICT);
		sim_free(race.sim);
	}
}

static void a_file_that_was_read_may_not_vanish(void **state)
{
	struct sim *sim = script_build("file t", profile_named("strict"));
	struct keel_tx *tx;
	size_t got;
	char byte;

	assert_ok(tx_begin(&sim->rt, &sim->store, NULL, &tx, NULL));
	assert_ok(keel_tx_read(tx, "t", 0, &byte, 1, &got, NULL));
	assert_ok(keel_tx_prune(tx, "t", NULL));
	assert_ok(keel_tx_prune(tx, "absent/too", NULL));
	assert_ok(sim_remove_all(sim, "t"));
	assert_status(keel_tx_commit(tx, NULL), KEEL_ECONFLICT);
	keel_tx_free(tx);
	sim_free(sim);
}

/* Or a power cut could bring back what the commit has reported as removed. */
static void the_others_deletion_is_made_durable(void **state)
{
	for (uint64_t turn = 0; turn < 20; turn++) {
		struct race race = { script_build("dir d; file d/t", profile_named("strict")),
				     "remove d/t", .turn = turn };
		struct sim *cut = sim_clone(race.sim);
		struct sim_outcome outcome = { 0 };

		assert_ok(commit_in_race(&race, "remove d/t"));
		assert_true(race.raced);
		for (outcome.seed = 1; outcome.seed < 64; outcome.seed++) {
			sim_power_cut(cut, race.sim, &outcome);
			assert_int_equal(sim_lookup(cut, "d/t"), 0);
		}
		sim_free(cut);
		sim_free(race.sim);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_deleted_entry_is_no_conflict),
		cmocka_unit_test(a_replacement_is_left_by_prune_and_is_a_conflict_otherwise),
		cmocka_unit_test(a_commit_that_skipped_a_step_can_roll_back),
		cmocka_unit_test(an_entry_that_is_needed_may_not_vanish),
		cmocka_unit_test(a_file_that_was_read_may_not_vanish),
		cmocka_unit_test(the_others_deletion_is_made_durable),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
