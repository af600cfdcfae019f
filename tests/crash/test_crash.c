/*
 * test_crash.c - shows that the crash suites' checks can fail, by dropping each barrier in turn. It
 * also makes a short pass of each kind of suite, for the sanitizers.
 */
#include <string.h>

#include "crash/trial.h"
#include "support/unit.h"

static struct tally tally;

static struct trial trial_of(const char *scenario, const char *profile, unsigned depth)
{
	return (struct trial){ scenario_named(scenario),
			       *profile_named(profile),
			       { depth, { 16, 256 }, { 1, 1, 1 } },
			       .tally = &tally };
}

static void run(struct trial *trial, void (*explore)(struct trial *))
{
	trial_open(trial);
	assert_string_equal(trial->violation, "");
	explore(trial);
	trial_close(trial);
}

static void assert_violation(const struct trial *trial, const char *want)
{
	REQUIRE(strstr(trial->violation, want), "%s: \"%s\" is not \"%s\"", trial->scenario->name,
		trial->violation, want);
}

/* A dropped barrier leaves its set to the next one, as if the engine lacked just that line. */
static void every_barrier_is_needed(void **state)
{
	static const struct {
		const char *scenario, *profile, *violation;
		unsigned depth;
	} cases[BARRIER_KINDS] = {
		[BARRIER_PREPARE] = { "replace", "strict", "is gone", 1 },
		[BARRIER_WAVE] = { "replace", "strict", "contradicts", 1 },
		[BARRIER_COMMIT] = { "replace", "strict", "journal is lost", 1 },
		[BARRIER_POST] = { "shut-out", "user", "mixed tree", 1 },
		[BARRIER_RESUME] = { "replace", "strict", "journal is lost", 2 },
		[BARRIER_STABILIZE] = { "replace", "weak", "mixed tree", 3 },
		[BARRIER_BEGIN_UNDO] = { "replace", "strict", "contradicts", 2 },
		[BARRIER_UNDO] = { "replace", "strict", "contradicts", 2 },
		[BARRIER_RESTORE] = { "mode", "strict", "mixed tree", 2 },
		[BARRIER_SETTLE] = { "replace", "strict", "is gone", 2 },
		[BARRIER_FORCE] = { "replace", "strict", "was lost", 2 },
	};

	for (unsigned kind = 0; kind < BARRIER_KINDS; kind++) {
		struct trial trial;

		REQUIRE(cases[kind].scenario, "barrier %u has no case", kind);
		trial = trial_of(cases[kind].scenario, cases[kind].profile, cases[kind].depth);
		trial.effort.limits[STAGING_OR_CLEANING] = 128;
		trial.effort.samples[0] = trial.effort.depth == 1 ? 64 : 1;
		trial.dropped_barriers = 1U << kind;
		trial.only_damage = true;
		run(&trial, kind == BARRIER_FORCE ? explore_foreign_changes : explore_crashes);
		assert_violation(&trial, cases[kind].violation);
	}
}

static void a_rising_potential_is_noticed(void **state)
{
	struct trial trial = trial_of("move", "strict", 2);

	trial.dropped_barriers = 1U << BARRIER_UNDO;
	run(&trial, explore_crashes);
	assert_violation(&trial, "the potential rose");
}

static void commit_only(struct trial *trial)
{
	struct process proc = process_of_commit(trial);
	struct sim *sim = trial->running[0];

	process_start(&proc, sim);
	sim->watch = NULL;
	assert_ok(script_commit(&trial->script, sim, NULL, NULL));
	process_end(&proc, sim, NEW_TREE);
}

static void a_name_reused_too_soon_is_noticed(void **state)
{
	struct trial trial = trial_of("replace", "weak", 1);

	trial.dropped_barriers = 1U << BARRIER_WAVE;
	run(&trial, commit_only);
	assert_violation(&trial, "a name was reused");
}

static void crashes_in_a_row_are_recovered(void **state)
{
	struct trial trial = trial_of("read-only-dir", "odd-umask", 3);

	trial.report = stdout;
	run(&trial, explore_crashes);
	assert_string_equal(trial.violation, "");
}

static void faults_are_survived(void **state)
{
	static const char *const names[] = { "attributes-and-moves", "restaged", "shut-out" };

	for (size_t i = 0; i < ARRAY_LEN(names); i++) {
		struct trial trial = trial_of(names[i], i ? "layered-user" : "user", 0);

		trial.report = stdout;
		run(&trial, explore_faults);
		assert_string_equal(trial.violation, "");
	}
}

static void random_scenarios_are_recovered(void **state)
{
	for (uint64_t seed = 0; seed < 40; seed++) {
		struct trial trial = { .effort = { 1, { 4, 64 }, { 2 } },
				       .tally = &tally,
				       .report = stdout };
		struct generated generated;

		generate(&generated, seed);
		trial.scenario = &generated.scenario;
		trial.config = generated.config;
		run(&trial, explore_crashes);
		assert_string_equal(trial.violation, "");
	}
}

static void foreign_changes_are_survived(void **state)
{
	struct trial trial = trial_of("attributes-and-moves", "user", 1);

	trial.report = stdout;
	run(&trial, explore_foreign_changes);
	assert_string_equal(trial.violation, "");
	assert_true(tally.forced > 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(every_barrier_is_needed),
		cmocka_unit_test(a_rising_potential_is_noticed),
		cmocka_unit_test(a_name_reused_too_soon_is_noticed),
		cmocka_unit_test(crashes_in_a_row_are_recovered),
		cmocka_unit_test(faults_are_survived),
		cmocka_unit_test(foreign_changes_are_survived),
		cmocka_unit_test(random_scenarios_are_recovered),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
