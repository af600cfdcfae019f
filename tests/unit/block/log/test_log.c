/*
 * test_log.c - the block log under a toy filesystem: kills, power cuts and failures at any call,
 * one after another, and other programs' writes in between.
 */
#include <stdio.h>
#include <string.h>

#include "support/long_run.h"
#include "support/random.h"
#include "unit/block/log/toy_volume.h"

static struct toy toy;

/* What a crash may leave: the last commit that returned, or the one that was under way. */
struct outcomes {
	uint64_t committed, attempted;
	size_t commits, refusals;
};

static int change_at_random(void)
{
	size_t sector = TOY_DATA + draw(&toy.seed, TOY_SECTORS - TOY_DATA);
	uint8_t value = (uint8_t)draw(&toy.seed, 4);

	/* A sector that is new in this commit may be written in both ways, in any order. */
	if (!toy.committed_map[sector] && draw(&toy.seed, 2))
		return toy_create(&toy, sector, value);
	if (toy_is_free(&toy, sector))
		toy.map[sector] = 1;
	if (toy.map[sector] && draw(&toy.seed, 4))
		return toy_overwrite(&toy, sector, value);
	toy.map[sector] = 0;
	/* These are the bytes in whose copy the anchor goes. */
	toy.map[LOG_SECTOR_BYTES - 1] = value;
	return KEEL_OK;
}

static int commit_at_random(struct outcomes *outcomes)
{
	uint64_t digest;
	int rc;

	for (uint64_t count = draw(&toy.seed, 12); count--;)
		TRY(change_at_random());
	TRY(toy_store_map(&toy));
	TRY(toy_digest(&toy, &digest));
	outcomes->attempted = digest;
	rc = toy_commit(&toy);
	if (rc == KEEL_ENOSPC) {
		block_log_abandon(toy.log);
		memcpy(toy.map, toy.committed_map, sizeof(toy.map));
		outcomes->attempted = outcomes->committed;
		outcomes->refusals++;
		return KEEL_OK;
	}
	TRY(rc);
	outcomes->committed = digest;
	outcomes->commits++;
	return KEEL_OK;
}

static int write_a_while(struct outcomes *outcomes)
{
	uint64_t digest;

	TRY(toy_mount(&toy, true));
	TRY(toy_digest(&toy, &digest));
	outcomes->committed = outcomes->attempted = digest;
	for (uint64_t count = draw(&toy.seed, 4); count--;)
		TRY(commit_at_random(outcomes));
	return block_log_stop(toy.log, &toy.err);
}

static bool has_anchor(void)
{
	return memcmp(toy.disk.cached.at[TOY_MAP], toy.disk.cached.at[TOY_MAP_COPY],
		      LOG_SECTOR_BYTES) != 0;
}

static uint64_t digest_for_a_reader(enum log_state *state)
{
	uint64_t digest;

	toy.fatal_call = toy.meter.fail_allocation = 0;
	assert_ok(toy_mount(&toy, false));
	assert_ok(toy_digest(&toy, &digest));
	*state = block_log_state(toy.log);
	toy_kill(&toy);
	return digest;
}

static void crash_repeatedly(uint64_t seed, bool has_spare, struct outcomes *outcomes)
{
	enum log_state state;

	toy_format(&toy, seed, has_spare);
	outcomes->committed = outcomes->attempted = digest_for_a_reader(&state);
	for (int round = 0; round < 100; round++) {
		uint64_t digest;
		int rc;

		if (draw(&toy.seed, 8))
			toy.fatal_call = toy.calls + 1 + draw(&toy.seed, 250);
		else
			toy.meter.fail_allocation = toy.meter.allocations + 1 + draw(&toy.seed, 20);
		rc = write_a_while(outcomes);
		toy_kill(&toy);
		assert_true(rc < 0 || !has_anchor());
		if (draw(&toy.seed, 2))
			toy_cut_power(&toy);

		digest = digest_for_a_reader(&state);
		REQUIRE(digest == outcomes->committed || digest == outcomes->attempted,
			"seed %ju, round %d: a state that was never committed", seed, round);
		REQUIRE(state == (toy.disk.cached.at[0][0] ? LOG_INTERRUPTED : LOG_NONE),
			"seed %ju, round %d: keel does not know its own mark", seed, round);
		assert_true(rc < 0 || state == LOG_NONE);
	}
}

static void test_crashes_leave_a_commit_whole_or_absent(void **state)
{
	struct outcomes inside = { 0 }, with_spare = { 0 };

	for (uint64_t seed = 0; seed < (run_is_long() ? 5000 : 80); seed++) {
		crash_repeatedly(seed, false, &inside);
		crash_repeatedly(seed, true, &with_spare);
	}
	print_message("%zu commits and %zu refusals; with a spare device, %zu commits\n",
		      inside.commits, inside.refusals, with_spare.commits);
	assert_true(inside.commits && inside.refusals && with_spare.commits);
	assert_int_equal(with_spare.refusals, 0);
}

enum { FIRST = 10, SECOND, ADDED };

/* Two sectors hold 1. A commit that makes them 2 and 0, and adds a third, has done only the first.
 */
static void interrupt_a_checkpoint(void)
{
	toy_format(&toy, 1, false);
	assert_ok(toy_mount(&toy, true));
	assert_ok(toy_create(&toy, FIRST, 1));
	assert_ok(toy_create(&toy, SECOND, 1));
	assert_ok(toy_commit(&toy));
	assert_ok(toy_overwrite(&toy, FIRST, 2));
	assert_ok(toy_overwrite(&toy, SECOND, 0));
	assert_ok(toy_create(&toy, ADDED, 3));
	assert_ok(toy_commit(&toy));
	toy_kill(&toy);
	toy.disk.cached = toy.disk.durable;
	memset(toy.disk.cached.at[FIRST], 2, LOG_SECTOR_BYTES);
}

static void recover(enum log_state expected)
{
	assert_ok(toy_mount(&toy, true));
	assert_int_equal(block_log_state(toy.log), expected);
	assert_ok(block_log_stop(toy.log, &toy.err));
	toy_kill(&toy);
	assert_false(has_anchor());
}

static void expect_replay(void)
{
	struct toy_sectors wanted = { 0 };

	for (size_t sector = FIRST; sector <= ADDED; sector++)
		wanted.at[TOY_MAP][sector] = wanted.at[TOY_MAP_COPY][sector] = 1;
	memset(wanted.at[FIRST], 2, LOG_SECTOR_BYTES);
	memset(wanted.at[ADDED], 3, LOG_SECTOR_BYTES);
	recover(LOG_INTERRUPTED);
	assert_memory_equal(&toy.disk.durable, &wanted, TOY_DATA * LOG_SECTOR_BYTES);
	for (size_t sector = FIRST; sector <= ADDED; sector++)
		assert_memory_equal(toy.disk.durable.at[sector], wanted.at[sector],
				    LOG_SECTOR_BYTES);
}

static void test_an_interrupted_checkpoint_is_finished(void **state)
{
	interrupt_a_checkpoint();
	expect_replay();
}

/* format1.img is what interrupt_a_checkpoint() left in the first format. It never changes. */
static void test_the_first_format_is_replayed(void **state)
{
	FILE *file = fopen(FORMAT1, "re");

	REQUIRE(file, "cannot open " FORMAT1);
	toy_format(&toy, 1, false);
	assert_int_equal(fread(&toy.disk.cached, sizeof(toy.disk.cached), 1, file), 1);
	fclose(file);
	expect_replay();
}

static void test_a_record_is_not_replayed_over_other_writes(void **state)
{
	/* The mark, a sector that is still old, one that is new, and the record's first and last.
	 */
	static const size_t sectors[] = { 0, SECOND, FIRST, TOY_SECTORS - 4, TOY_SECTORS - 7 };

	for (size_t i = 0; i < ARRAY_LEN(sectors); i++) {
		struct toy_sectors theirs;

		interrupt_a_checkpoint();
		toy.disk.cached.at[sectors[i]][100] ^= 4;
		theirs = toy.disk.cached;
		recover(LOG_OVERTAKEN);
		memcpy(theirs.at[TOY_MAP_COPY], theirs.at[TOY_MAP], LOG_SECTOR_BYTES);
		assert_memory_equal(&toy.disk.cached, &theirs, sizeof(theirs));
	}
}

static void test_a_record_is_not_replayed_on_a_volume_that_was_repaired(void **state)
{
	interrupt_a_checkpoint();
	toy.disk.cached.at[0][0] = 0;
	recover(LOG_NONE);
	assert_int_equal(toy.disk.cached.at[SECOND][0], 1);
}

static void test_a_volume_that_was_dirty_before_stays_so(void **state)
{
	for (int killed = 0; killed < 2; killed++) {
		toy_format(&toy, 1, false);
		toy.disk.cached.at[0][0] = 1;
		assert_ok(toy_mount(&toy, true));
		assert_ok(toy_create(&toy, FIRST, 1));
		assert_ok(toy_commit(&toy));
		if (!killed)
			assert_ok(block_log_stop(toy.log, &toy.err));
		toy_kill(&toy);
		recover(killed ? LOG_INTERRUPTED : LOG_NONE);
		assert_int_equal(toy.disk.durable.at[0][0], 1);
	}
}

static void test_a_clean_stop_leaves_nothing_in_free_space(void **state)
{
	struct toy_sectors wanted = { 0 };

	toy_format(&toy, 1, false);
	assert_ok(toy_mount(&toy, true));
	for (size_t sector = FIRST; sector <= ADDED; sector++) {
		assert_ok(toy_create(&toy, sector, 1));
		assert_ok(toy_commit(&toy));
		wanted.at[TOY_MAP][sector] = wanted.at[TOY_MAP_COPY][sector] = 1;
		memset(wanted.at[sector], 1, LOG_SECTOR_BYTES);
	}
	assert_ok(block_log_stop(toy.log, &toy.err));
	toy_kill(&toy);
	assert_memory_equal(&toy.disk.durable, &wanted, sizeof(wanted));
}

static void test_the_later_of_two_writes_to_a_new_sector_counts(void **state)
{
	toy_format(&toy, 1, false);
	assert_ok(toy_mount(&toy, true));
	assert_ok(toy_overwrite(&toy, FIRST, 1));
	assert_ok(toy_create(&toy, FIRST, 2));
	assert_ok(toy_create(&toy, SECOND, 1));
	assert_ok(toy_overwrite(&toy, SECOND, 2));
	assert_ok(toy_commit(&toy));
	toy_kill(&toy);
	assert_int_equal(toy.disk.cached.at[FIRST][0], 2);
	assert_int_equal(toy.disk.cached.at[SECOND][0], 2);
}

static void test_writing_what_is_there_touches_nothing(void **state)
{
	toy_format(&toy, 1, false);
	assert_ok(toy_mount(&toy, true));
	toy.disk.device.read_only = true; /* so that a write fails the test */
	assert_ok(toy_commit(&toy));
	assert_ok(block_log_stop(toy.log, &toy.err));
	toy_kill(&toy);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_crashes_leave_a_commit_whole_or_absent),
		cmocka_unit_test(test_an_interrupted_checkpoint_is_finished),
		cmocka_unit_test(test_the_first_format_is_replayed),
		cmocka_unit_test(test_a_record_is_not_replayed_over_other_writes),
		cmocka_unit_test(test_a_record_is_not_replayed_on_a_volume_that_was_repaired),
		cmocka_unit_test(test_a_volume_that_was_dirty_before_stays_so),
		cmocka_unit_test(test_a_clean_stop_leaves_nothing_in_free_space),
		cmocka_unit_test(test_the_later_of_two_writes_to_a_new_sector_counts),
		cmocka_unit_test(test_writing_what_is_there_touches_nothing),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
