/* test_recovery_journal.c - journals and progress logs that are torn, damaged or forged. */
#include "tx/journal/encoding.h"
#include "tx/journal/progress.h"
#include "unit/tx/recovery/pending.h"

#define JOURNAL WORKSPACE "journal"
#define PROGRESS WORKSPACE "progress"

enum { RECORD_BYTES = 16 };

/* Its entries, from ENTRY_FIRST on. */
enum { DIR = ENTRY_FIRST, NEW_DIR, MOVED, REMOVED, SWAP_IN, SWAP_OUT, ENTRY_COUNT };

static struct pending sample(void)
{
	return pending_at("dir d; file d/m; file r; file a",
			  "move d/m m; set m xattrs=a; move d e; remove r; file a; "
			  "dir n; file n/f; file n/g",
			  APPLIED);
}

static void any_cut_or_flipped_bit_is_damage(void **state)
{
	CLEANUP(buf_free) struct buf bytes = buf_on(&sim_heap);
	struct pending pending = sample();

	buf_put(&bytes, sim_contents(pending.sim, JOURNAL));
	for (size_t at = 0; at < bytes.len; at++) {
		assert_ok(sim_overwrite(pending.sim, JOURNAL, span_of(bytes.ptr, at)));
		assert_refused(pending.sim, "is damaged");
		bytes.ptr[at] ^= (uint8_t)(1 << at % 8);
		assert_ok(sim_overwrite(pending.sim, JOURNAL, buf_span(&bytes)));
		assert_refused(pending.sim, "is damaged");
		bytes.ptr[at] ^= (uint8_t)(1 << at % 8);
		sim_sync(pending.sim);
	}
	pending_free(&pending);
}

/* A forged name or attribute is believed, as nothing could tell. Still no old file is lost. */
static void a_forged_byte_is_refused_or_loses_nothing(void **state)
{
	static const char *const old_files[] = { "d/m", "r", "a" };
	struct pending pending = sample();
	struct span journal = sim_contents(pending.sim, JOURNAL);
	struct sim *sim = sim_clone(pending.sim);

	for (size_t i = 0; i < 8 * (journal.len - 4); i++) {
		const uint8_t byte = journal.ptr[i / 8];
		const int values[] = { 0, 1, 2, 3, '/', 0xff, byte + 1, byte - 1 };
		int rc;

		sim_kill(sim, pending.sim);
		forge_journal_byte(sim, i / 8, (uint8_t)values[i % 8]);
		rc = tx_recover(&sim->rt, &sim->store, NULL, NULL, NULL);
		assert_true(rc == KEEL_OK || rc == KEEL_EROLLBACK ||
			    (rc == KEEL_ERECOVER && !sim->writes));
		assert_null(sim->misuse);
		assert_int_equal(sim->live_blocks + sim->open_handles, 0);
		for (size_t f = 0; f < ARRAY_LEN(old_files); f++)
			assert_true(disk_inode(&sim->disk, sim_lookup(pending.old, old_files[f]))
					    ->links);
	}
	sim_free(sim);
	pending_free(&pending);
}

/* Break the sample's plan in the way numbered `how`. Returns the reason due, or NULL at the end. */
static const char *break_entries(struct plan *plan, unsigned how)
{
	struct entry *entries = plan->entries.at;

	switch (how) {
	case 0:
		entries[MOVED].waves[1] = entries[MOVED].waves[0];
		return "waves are out of order"; /* PLAN-1 */
	case 1:
		entries[DIR].waves[0] = entries[MOVED].waves[0];
		return "inside a directory that is moving"; /* PLAN-2 */
	case 2:
		entries[REMOVED].positions[1] = entries[MOVED].positions[1];
		return "two steps of one wave share a position"; /* PLAN-2 */
	case 3:
		entries[NEW_DIR].positions[1] = entries[DIR].positions[0];
		return "destination is taken"; /* PLAN-3 */
	case 4:
		entries[DIR].positions[2].dir = DIR;
		return "moving or detached"; /* PLAN-3 */
	case 5:
		entries[REMOVED].positions[0] = entries[DIR].positions[0];
		return "two entries start at one position"; /* PLAN-4 */
	case 6:
		entries[SWAP_IN].id = entries[SWAP_OUT].id;
		return "two links to one inode"; /* PLAN-5 */
	case 7:
		entries[REMOVED].positions[0] = entries[SWAP_OUT].positions[0];
		return "three entries share a position";
	case 8:
		entries[REMOVED].positions[0].name = "..";
		return "bad name";
	case 9:
		entries[REMOVED].positions[0].name = ".keel";
		return "bad name";
	case 10:
		entries[REMOVED].positions[0].dir = MOVED;
		return "bad name or directory";
	case 11:
		entries[DIR].positions[0].dir = DIR;
		return "comes before its directory";
	case 12:
		entries[REMOVED].positions[1].dir = ENTRY_ROOT;
		return "do not fit its role";
	case 13:
		entries[SWAP_OUT].positions[0].name = "b";
		return "halves of an exchange";
	case 14:
		entries[REMOVED].kind = 0;
		return "no known kind";
	default:
		return NULL;
	}
}

static const char *break_tables(struct plan *plan, unsigned how)
{
	switch (how) {
	case 0:
		plan->wave_count = UINT32_MAX;
		return "counts are impossible";
	case 1:
		plan->entries.at[ENTRY_BACKUP].id.inode = 0;
		return "own directories are missing";
	case 2:
		plan->manifest.at[0] = UINT64_MAX;
		return "manifest is out of order";
	case 3:
		plan->records.at[0].entry = ENTRY_COUNT;
		return "names the wrong entry";
	case 4:
		plan->records.at[0].before.mode = 010000;
		return "out of range";
	case 5:
		plan->records.at[0].flags = RECORD_REMOVE;
		return "wrong flags";
	default:
		return NULL;
	}
}

static int gather(void *bytes, struct span piece, struct keel_error *err)
{
	buf_put(bytes, piece);
	return KEEL_OK;
}

static bool is_refused_when_broken(const char *(*breaker)(struct plan *, unsigned), unsigned how)
{
	CLEANUP(plan_free) struct plan plan = { .heap = &sim_heap };
	CLEANUP(buf_free) struct buf bytes = buf_on(&sim_heap);
	CLEANUP(pending_free) struct pending pending = sample();
	const char *reason;

	buf_put(&bytes, sim_contents(pending.sim, JOURNAL));
	assert_ok(journal_decode(&bytes, &plan, NULL));
	assert_int_equal(plan.entries.count, ENTRY_COUNT);
	reason = breaker(&plan, how);
	if (!reason)
		return false;
	assert_ok(journal_encode(&plan, workspace_id(pending.sim), gather, &bytes, NULL));
	assert_ok(sim_overwrite(pending.sim, JOURNAL, buf_span(&bytes)));
	assert_refused(pending.sim, reason);
	return true;
}

static int gather_small(void *bytes, struct span piece, struct keel_error *err)
{
	assert_in_range(piece.len, 1, 300 << 10);
	return gather(bytes, piece, err);
}

static void a_large_journal_is_written_in_pieces_and_read_whole(void **state)
{
	enum { MARKS = 100000 };
	CLEANUP(plan_free) struct plan plan = { .heap = &sim_heap };
	CLEANUP(plan_free) struct plan again = { .heap = &sim_heap };
	CLEANUP(buf_free) struct buf bytes = buf_on(&sim_heap);
	CLEANUP(pending_free) struct pending pending = sample();

	buf_put(&bytes, sim_contents(pending.sim, JOURNAL));
	assert_ok(journal_decode(&bytes, &plan, NULL));
	plan.manifest.count = 0;
	for (uint64_t mark = 0; mark < MARKS; mark++)
		assert_true(VEC_PUSH(&sim_heap, &plan.manifest, mark));

	assert_ok(journal_encode(&plan, 7, gather_small, &bytes, NULL));
	assert_true(journal_is_whole(buf_span(&bytes), 7));
	assert_ok(journal_decode(&bytes, &again, NULL));
	assert_int_equal(again.manifest.count, MARKS);
	assert_memory_equal(again.manifest.at, plan.manifest.at, MARKS * sizeof(uint64_t));
}

static void every_rule_of_a_plan_is_enforced(void **state)
{
	for (unsigned how = 0; is_refused_when_broken(break_entries, how); how++)
		;
	for (unsigned how = 0; is_refused_when_broken(break_tables, how); how++)
		;
}

static void xattrs_that_do_not_change_are_refused(void **state)
{
	enum { ATTRS_BYTES = 28, COUNT_BYTES = 4, CHECKSUM_BYTES = 4 };
	CLEANUP(plan_free) struct plan plan = { .heap = &sim_heap };
	CLEANUP(buf_free) struct buf bytes = buf_on(&sim_heap);
	struct pending pending = sample();
	const struct record *last;
	size_t mask_at;

	buf_put(&bytes, sim_contents(pending.sim, JOURNAL));
	mask_at = bytes.len - CHECKSUM_BYTES;
	assert_ok(journal_decode(&bytes, &plan, NULL));
	last = &plan.records.at[plan.records.count - 1];
	assert_true(last->after.xattrs.len);
	mask_at -= COUNT_BYTES + plan.manifest.count * sizeof(uint64_t);
	mask_at -= 2 * ATTRS_BYTES + last->before.xattrs.len + last->after.xattrs.len + 1;

	forge_journal_byte(pending.sim, mask_at, KEEL_ATTR_MODE);
	assert_refused_and_free(&pending, "xattrs that do not change");
}

static void records_after_a_torn_one_are_read(void **state)
{
	for (size_t kept = 0; kept < RECORD_BYTES; kept++) {
		struct pending pending = pending_at("file a", "move a b", APPLIED);
		struct span log = sim_contents(pending.sim, PROGRESS);
		struct progress progress;

		assert_int_equal(log.len, 2 * RECORD_BYTES);
		assert_ok(sim_overwrite(pending.sim, PROGRESS,
					span_of(log.ptr, RECORD_BYTES + kept)));
		pending_recover_until(&pending, AFTER(BARRIER_UNDO, 1));
		progress = progress_parse(sim_contents(pending.sim, PROGRESS),
					  workspace_id(pending.sim));
		assert_int_equal(progress.applied_waves, 1);
		assert_int_equal(progress.undone_from, 1);

		/* The record after the tear is held against the tree. */
		assert_ok(sim_rename(pending.sim, WORKSPACE "backup/3", "b"));
		assert_refused(pending.sim, "contradicts the progress log");
		assert_ok(sim_rename(pending.sim, "b", WORKSPACE "backup/3"));
		assert_recovers(pending.sim, KEEL_ACTION_ROLL_BACK, pending.old);
		pending_free(&pending);
	}
}

static void a_wave_logged_as_applied_must_be(void **state)
{
	struct pending pending = pending_at("file a", "remove a", APPLIED);

	assert_ok(sim_rename(pending.sim, WORKSPACE "backup/3", "a"));
	assert_refused_and_free(&pending, "contradicts the progress log");
}

static void zeros_and_other_transactions_records_are_none(void **state)
{
	static const uint8_t zeros[4 * RECORD_BYTES];
	struct pending pending = pending_at("file a", "remove a", APPLIED);
	struct span log = sim_contents(pending.sim, PROGRESS);

	assert_true(progress_parse(log, workspace_id(pending.sim)).any);
	assert_false(progress_parse(log, workspace_id(pending.sim) + 1).any);
	assert_false(progress_parse(span_of(zeros, sizeof(zeros)), 0).any);
	pending_free(&pending);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(any_cut_or_flipped_bit_is_damage),
		cmocka_unit_test(a_forged_byte_is_refused_or_loses_nothing),
		cmocka_unit_test(a_large_journal_is_written_in_pieces_and_read_whole),
		cmocka_unit_test(every_rule_of_a_plan_is_enforced),
		cmocka_unit_test(xattrs_that_do_not_change_are_refused),
		cmocka_unit_test(records_after_a_torn_one_are_read),
		cmocka_unit_test(a_wave_logged_as_applied_must_be),
		cmocka_unit_test(zeros_and_other_transactions_records_are_none),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
