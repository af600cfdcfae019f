/*
 * fuzz_progress.c - fuzzes recovery with a forged progress log.
 *
 * The log is only a cross-check. So whatever it says, recovery refuses or gives the right tree.
 */
#include "base/crc32c.h"
#include "fuzz/pending_tx.h"
#include "tx/journal/progress.h"

enum { CHECKSUM_AT = 12, RECORD_BYTES = 16 };

/* A record whose checksum is zero gets the right one. */
static void fix_checksums(struct buf *log, uint64_t id)
{
	for (size_t at = 0; at + RECORD_BYTES <= log->len; at++) {
		struct span covered = span_of(log->ptr + at, CHECKSUM_AT);
		uint8_t *sum = log->ptr + at + CHECKSUM_AT;

		if (span_starts_with(covered, "KPRG") && !load_le32(sum))
			store_le32(sum, ~crc32c(crc32c_u64(UINT32_MAX, id), covered));
	}
}

int fuzz(struct span input, struct keel_error *err)
{
	CLEANUP(fixture_free) struct fixture fixture = fixture_take(&input);
	CLEANUP(buf_free) struct buf log = buf_on(&sim_heap);
	uint64_t id = workspace_id(fixture.sim);
	char *tree;
	int rc;

	progress_parse(input, id); /* where ASan knows the end */
	buf_put(&log, input);
	fix_checksums(&log, id);
	if (sim_lookup(fixture.sim, ".keel/*/progress"))
		assert_ok(sim_overwrite(fixture.sim, ".keel/*/progress", buf_span(&log)));
	rc = fixture_recover(fixture.sim, err);
	if (rc == KEEL_ERECOVER)
		return rc;
	assert_ok(rc);
	tree = listing_of(fixture.sim);
	assert_string_equal(tree, fixture.recovered);
	free(tree);
	return progress_parse(buf_span(&log), id).any
		       ? KEEL_OK
		       : FAIL(err, KEEL_ENOENT, "no record was read");
}
