/*
 * fuzz_block_log.c - fuzzes the replay of the block log. Whatever the anchor and the record say, a
 * writer can recover and commit, and that commit is replayed in its turn.
 */
#include "base/crc32c.h"
#include "base/table.h"
#include "fuzz/fuzz.h"
#include "unit/block/log/toy_volume.h"

static struct toy toy;

static uint64_t add_sector(uint64_t sum, uint64_t sector)
{
	if (sector >= TOY_SECTORS)
		return sum;
	return hash_bytes(sum, span_of(toy.disk.cached.at[sector], LOG_SECTOR_BYTES));
}

/* Give the anchor the sums that it needs, as docs/formats.md has them, for a record of one index.
 */
static void fix_sums(uint8_t *anchor)
{
	const uint8_t *index = toy.disk.cached.at[load_le64(anchor + 8) % TOY_SECTORS];
	uint64_t sum = add_sector(0, load_le64(anchor + 8));

	for (size_t i = 0; i < MIN(load_le32(anchor + 16), 31); i++)
		sum = add_sector(sum, load_le64(index + 16 + 16 * i + 4) >> 16);
	store_le32(anchor + 20, (uint32_t)sum);
	store_le32(anchor + 28, crc32c(0, span_of(anchor, 28)));
}

int fuzz(struct span input, struct keel_error *err)
{
	uint64_t seen, committed, found;
	enum log_state state;
	int rc;

	toy_format(&toy, 1, true);
	mem_copy(&toy.disk.cached, input.ptr, MIN(input.len, sizeof(toy.disk.cached)));
	fix_sums((uint8_t *)&toy.disk.cached + TOY_ANCHOR_AT);
	rc = toy_mount(&toy, false);
	*err = toy.err;
	TRY(require_cause(rc, err));
	assert_ok(toy_digest(&toy, &seen));
	state = block_log_state(toy.log);
	toy_kill(&toy);

	assert_ok(toy_mount(&toy, true));
	assert_ok(toy_digest(&toy, &found));
	assert_true(found == seen ||
		    state == LOG_INTERRUPTED); /* a forged record may lie in a file */
	toy.map[TOY_DATA] = 1;
	assert_ok(toy_overwrite(&toy, TOY_DATA, 7));
	assert_ok(toy_commit(&toy));
	assert_ok(toy_digest(&toy, &committed));
	toy_kill(&toy);

	assert_ok(toy_mount(&toy, false));
	assert_ok(toy_digest(&toy, &found));
	assert_int_equal(found, committed);
	toy_kill(&toy);
	return state == LOG_INTERRUPTED ? KEEL_OK : FAIL(err, KEEL_ENOENT, "nothing was replayed");
}
