/*
 * test_recovery_probe.c - tests that the probe detects each feature that a filesystem can lack, and
 * what a transaction then does.
 */
#include <string.h>

#include "unit/tx/recovery/pending.h"

struct result {
	int status;
	struct keel_error err;
	unsigned warnings;
	bool vanished; /* "a" was missing at some moment */
};

static void count_warning(void *context, const struct keel_error *warning)
{
	((struct result *)context)->warnings++;
}

static void watch_a(void *context, const struct sim *sim, const struct sim_event *event)
{
	((struct result *)context)->vanished |= !sim_lookup(sim, "a");
}

/* A commit that fails must leave the tree as it was, and either must leave nothing behind. */
static struct result attempt(struct sim_config config, uint32_t flags, const char *change)
{
	const struct sim_ignore ignore = { .dir_times = true };
	struct sim *sim = script_build("file a", &config);
	uint64_t before = sim_digest(sim, &ignore);
	struct result result = { 0 };
	const struct keel_tx_options options = { 1, flags, .context = &result,
						 .on_warning = count_warning };
	struct script script;

	script_parse(&script, change);
	sim->watch = watch_a;
	sim->watch_context = &result;
	result.status = script_commit(&script, sim, &options, &result.err);
	assert_int_equal(sim_digest(sim, &ignore) == before, result.status < 0);
	assert_int_equal(sim_lookup(sim, ".keel"), 0);
	sim_free(sim);
	return result;
}

static void assert_fails(struct result result, int status, const char *reason)
{
	assert_status(result.status, status);
	REQUIRE(strstr(result.err.message, reason), "\"%s\" is not \"%s\"", result.err.message,
		reason);
	assert_false(result.vanished);
}

static void what_the_protocol_needs_is_required(void **state)
{
	static const char *const reasons[] = {
		[SIM_LACKS_NOREPLACE] = "a rename that refuses to overwrite",
		[SIM_IGNORES_NOREPLACE] = "a rename that refuses to overwrite",
		[SIM_RENUMBERS] = "inode numbers that survive a rename",
		[SIM_SPLITS_DEVICES] = "one device number",
		[SIM_LACKS_DIR_FLUSH] = "a way to flush a directory",
	};

	for (unsigned defect = SIM_SOUND + 1; defect < ARRAY_LEN(reasons); defect++)
		assert_fails(attempt((struct sim_config){ .defect = defect }, 0, "file b"),
			     KEEL_EFILESYSTEM, reasons[defect]);
}

static void a_replaced_file_vanishes_only_without_exchange(void **state)
{
	for (unsigned lacks = 0; lacks < 2; lacks++) {
		struct result result =
			attempt((struct sim_config){ .no_exchange = lacks }, 0, "file a");

		assert_ok(result.status);
		assert_int_equal(result.vanished, lacks);
	}
}

static void names_collide_only_where_case_is_ignored(void **state)
{
	static const char *const changes[] = { "file A", "file b; file B" };

	for (size_t i = 0; i < ARRAY_LEN(changes); i++) {
		assert_ok(attempt((struct sim_config){ 0 }, 0, changes[i]).status);
		assert_fails(attempt((struct sim_config){ .folds_case = true }, 0, changes[i]),
			     KEEL_EEXIST, "ignores case");
	}
	assert_ok(attempt((struct sim_config){ .folds_case = true }, 0, "file a; file B").status);
}

static void an_untested_filesystem_needs_consent(void **state)
{
	const struct sim_config config = { .guarantee = KEEL_GUARANTEE_UNTESTED };

	struct result refused = attempt(config, 0, "file a");

	assert_fails(refused, KEEL_EFILESYSTEM, "does in a crash");
	assert_int_equal(refused.err.reason, KEEL_REASON_UNTESTED_FILESYSTEM);
	assert_ok(attempt(config, KEEL_TX_ALLOW_UNTESTED_FS, "file a").status);
}

static void a_filesystem_without_a_journal_warns_or_is_refused(void **state)
{
	const struct sim_config config = { .guarantee = KEEL_GUARANTEE_KILL };
	struct result result = attempt(config, 0, "file a");

	assert_ok(result.status);
	assert_int_equal(result.warnings, 1);
	assert_fails(attempt(config, KEEL_TX_REQUIRE_POWER_SAFE, "file a"), KEEL_EFILESYSTEM,
		     "power cut");
	assert_int_equal(
		attempt((struct sim_config){ 0 }, KEEL_TX_REQUIRE_POWER_SAFE, "file a").warnings,
		0);
}

static void an_io_error_is_not_a_missing_feature(void **state)
{
	struct sim *base = script_build("file a", profile_named("strict")), *sim = sim_clone(base);
	struct script script;
	uint64_t call = 0;

	script_parse(&script, "file a");
	do {
		struct result result = { 0 };

		sim_kill(sim, base);
		sim->fault = (struct sim_fault){ .call = ++call, .status = KEEL_EIO };
		sim->watch = watch_a;
		sim->watch_context = &result;
		assert_int_not_equal(script_commit(&script, sim, NULL, NULL), KEEL_EFILESYSTEM);
		assert_false(result.vanished);
		sim->watch_context = NULL;
	} while (sim->faults);
	sim_free(sim);
	sim_free(base);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(what_the_protocol_needs_is_required),
		cmocka_unit_test(a_replaced_file_vanishes_only_without_exchange),
		cmocka_unit_test(names_collide_only_where_case_is_ignored),
		cmocka_unit_test(an_untested_filesystem_needs_consent),
		cmocka_unit_test(a_filesystem_without_a_journal_warns_or_is_refused),
		cmocka_unit_test(an_io_error_is_not_a_missing_feature),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
