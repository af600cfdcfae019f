/*
 * test_recovery_fixtures.c - tests that the pending transactions in format1/, which an earlier keel
 * wrote, are still recovered. This guards the on-disk format.
 */
#include <glob.h>
#include <string.h>

#include "tx/journal/encoding.h"
#include "tx/journal/progress.h"
#include "unit/tx/recovery/listing.h"
#include "unit/tx/recovery/pending.h"

enum { FIXTURE_COUNT = 15 };

/* A bit for each value that the fixtures' journals and logs hold. */
struct coverage {
	uint32_t kinds, roles, flags, fields, actions;
	bool manifest, stat_digest, applied, undone;
};

static void cover_plan(const struct plan *plan, struct coverage *seen)
{
	for (size_t i = 0; i < plan->entries.count; i++) {
		seen->kinds |= 1U << plan->entries.at[i].kind;
		seen->roles |= 1U << plan->entries.at[i].role;
		seen->stat_digest |= plan->entries.at[i].stat_digest != 0;
	}
	for (size_t i = 0; i < plan->records.count; i++) {
		seen->flags |= plan->records.at[i].flags;
		seen->fields |= plan->records.at[i].after.mask;
	}
	seen->manifest |= plan->manifest.count != 0;
}

static void cover(const struct sim *sim, struct coverage *seen)
{
	CLEANUP(plan_free) struct plan plan = { .heap = &sim_heap };
	CLEANUP(buf_free) struct buf bytes = buf_on(&sim_heap);
	struct span journal = sim_contents(sim, ".keel/*/journal*");
	uint64_t id = workspace_id(sim);
	struct progress progress = progress_parse(sim_contents(sim, ".keel/*/progress"), id);

	seen->applied |= progress.applied_waves != 0;
	seen->undone |= progress.undone_from != UINT64_MAX;
	if (!journal_is_whole(journal, id))
		return;
	buf_put(&bytes, journal);
	assert_ok(journal_decode(&bytes, &plan, NULL));
	cover_plan(&plan, seen);
}

static void recover_fixture(const char *path, struct coverage *seen)
{
	struct fixture fixture = fixture_load(path);
	char *got;

	seen->actions |= 1U << fixture.action;
	cover(fixture.sim, seen);

	assert_recovers(fixture.sim, fixture.action, NULL);
	got = listing_of(fixture.sim);
	assert_string_equal(got, fixture.recovered);
	free(got);
	fixture_free(&fixture);
}

static void format_1_is_recovered(void **state)
{
	struct coverage seen = { 0 };
	glob_t found;

	assert_int_equal(glob(FIXTURES "/format1/*.txt", 0, NULL, &found), 0);
	assert_int_equal(found.gl_pathc, FIXTURE_COUNT);
	for (size_t i = 0; i < found.gl_pathc; i++) {
		print_message("%s\n", basename(found.gl_pathv[i]));
		recover_fixture(found.gl_pathv[i], &seen);
	}
	globfree(&found);

	assert_int_equal(seen.kinds, 0xfe);
	assert_int_equal(seen.roles, 0x3f);
	assert_int_equal(seen.flags, 0x0f);
	assert_int_equal(seen.fields, 0x1f);
	assert_int_equal(seen.actions, 0x1e);
	assert_true(seen.manifest && seen.stat_digest && seen.applied && seen.undone);
}

int main(void)
{
	const struct CMUnitTest tests[] = { cmocka_unit_test(format_1_is_recovered) };

	return cmocka_run_group_tests(tests, NULL, NULL);
}
