/*
 * fuzz_journal.c - fuzzes recovery from a transaction's journal. The input is the journal without
 * its checksum, which the target adds.
 */
#include "base/crc32c.h"
#include "fuzz/pending_tx.h"
#include "tx/journal/encoding.h"

static int gather(void *bytes, struct span piece, struct keel_error *err)
{
	buf_put(bytes, piece);
	return KEEL_OK;
}

/* The decoder is given an exact copy, for ASan's sake. What it accepts, keel could have written. */
static void decode(struct span journal, uint64_t id)
{
	CLEANUP(plan_free) struct plan plan = { .heap = &sim_heap };
	CLEANUP(buf_free) struct buf again = buf_on(&sim_heap);
	CLEANUP(buf_free) struct buf exact = buf_on(&sim_heap);

	exact.ptr = heap_alloc(&sim_heap, journal.len);
	exact.room = journal.len;
	buf_put(&exact, journal);
	if (journal_is_whole(buf_span(&exact), id) &&
	    journal_decode(&exact, &plan, NULL) == KEEL_OK) {
		assert_ok(journal_encode(&plan, id, gather, &again, NULL));
		REQUIRE(span_equal(journal, buf_span(&again)), "the plan encodes differently");
	}
}

int fuzz(struct span input, struct keel_error *err)
{
	CLEANUP(fixture_free) struct fixture fixture = fixture_take(&input);
	CLEANUP(buf_free) struct buf journal = buf_on(&sim_heap);
	uint64_t id = workspace_id(fixture.sim);

	buf_put(&journal, input);
	buf_u32(&journal, ~crc32c(crc32c_u64(UINT32_MAX, id), input));
	decode(buf_span(&journal), id);
	if (sim_lookup(fixture.sim, ".keel/*/journal*"))
		assert_ok(sim_overwrite(fixture.sim, ".keel/*/journal*", buf_span(&journal)));
	return fixture_recover(fixture.sim, err);
}
