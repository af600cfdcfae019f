/*
 * jbd2_format.c - finds the journal's blocks through its inode, reads and writes its superblock,
 * and computes its checksums.
 */
#include "servers/ext/jbd2_format.h"

#include "base/sort.h"
#include "servers/ext/block_map.h"
#include "servers/ext/csum.h"
#include "servers/ext/disk.h"
#include "servers/ext/super.h"

enum {
	BLOCK_BYTES_AT = 0x0c,
	BLOCKS_AT = 0x10,
	FIRST_AT = 0x14,
	SEQUENCE_AT = 0x18,
	START_AT = 0x1c,
	ERROR_AT = 0x20,
	COMPAT_AT = 0x24,
	INCOMPAT_AT = 0x28,
	RO_COMPAT_AT = 0x2c,
	UUID_AT = 0x30,
	SUM_TYPE_AT = 0x50,
	FAST_BLOCKS_AT = 0x54,
	HEAD_AT = 0x58,
	SUM_AT = 0xfc,
};

enum {
	KNOWN_FEATURES = JBD2_REVOKES | JBD2_64BIT | JBD2_ASYNC_COMMIT | JBD2_SUM_V2 | JBD2_SUM_V3 |
			 JBD2_FAST_COMMIT
};
enum { OLD_SUMS = 1, SUM_TYPE_CRC32C = 4 };
enum { MIN_RING_BLOCKS = 1000, USUAL_FAST_BLOCKS = 256 };

static int map_blocks(struct volume *vol, struct journal *journal)
{
	struct inode inode;
	struct run run;

	TRY(ext_inode_load(vol, super_u32(vol, SUPER_JOURNAL_INODE), &inode));
	journal->blocks = (uint32_t)(inode.size_bytes / vol->block_bytes);
	if (inode.kind != KEEL_FILE || !inode.links || !inode_has_blocks(&inode) ||
	    journal->blocks < MIN_RING_BLOCKS || journal->blocks > vol->block_count)
		return CORRUPT(vol, "the journal's inode is not that of a journal");
	for (uint64_t at = 0; at < journal->blocks; at += run.count) {
		TRY(map_find(vol, &inode, at, journal->blocks - at, &run));
		if (!run.physical)
			return CORRUPT(vol, "the journal has a hole");
		if (!VEC_PUSH(vol->heap, &journal->runs, run))
			return FAIL_MEMORY(vol->err);
	}
	return KEEL_OK;
}

static uint32_t super_sum(const struct journal *journal)
{
	return sum_around(UINT32_MAX, span_of(journal->super, SUPER_BYTES), SUM_AT, 4);
}

static int decode_features(struct volume *vol, struct journal *journal)
{
	const uint8_t *raw = journal->super;

	journal->features = load_be32(raw + INCOMPAT_AT);
	if (jbd2_has_sums(journal) && super_sum(journal) != load_be32(raw + SUM_AT))
		return CORRUPT(vol, "the journal's superblock has a bad checksum");
	if (journal->features & ~(uint32_t)KNOWN_FEATURES || load_be32(raw + RO_COMPAT_AT))
		return FAIL(vol->err, KEEL_EFORMAT, "the journal has features that are not known");
	journal->old_sums = load_be32(raw + COMPAT_AT) & OLD_SUMS && !jbd2_has_sums(journal);
	journal->seed = crc32c(UINT32_MAX, span_of(raw + UUID_AT, UUID_BYTES));
	return KEEL_OK;
}

static int decode(struct volume *vol, struct journal *journal)
{
	const uint8_t *raw = journal->super;
	uint32_t type = load_be32(raw + JBD2_TYPE_AT), blocks = load_be32(raw + BLOCKS_AT),
		 fast = 0;

	if (load_be32(raw) != JBD2_MAGIC || (type != JBD2_SUPER_V1 && type != JBD2_SUPER_V2))
		return CORRUPT(vol, "the journal has no superblock");
	if (type == JBD2_SUPER_V2)
		TRY(decode_features(vol, journal));
	else
		ext_forbid_writing(vol, "a journal of version 1 cannot be written");
	if (load_be32(raw + ERROR_AT))
		ext_forbid_writing(vol, "the journal records an error; run e2fsck");
	if (journal->features & JBD2_FAST_COMMIT)
		fast = load_be32(raw + FAST_BLOCKS_AT) ? load_be32(raw + FAST_BLOCKS_AT)
						       : USUAL_FAST_BLOCKS;

	journal->first = load_be32(raw + FIRST_AT);
	journal->start = load_be32(raw + START_AT);
	journal->head = load_be32(raw + HEAD_AT);
	journal->sequence = load_be32(raw + SEQUENCE_AT);
	journal->end = blocks - fast;
	if (load_be32(raw + BLOCK_BYTES_AT) != vol->block_bytes || blocks > journal->blocks ||
	    !journal->first || (uint64_t)journal->first + MIN_RING_BLOCKS + fast > blocks ||
	    (journal->start && (journal->start < journal->first || journal->start >= journal->end)))
		return CORRUPT(vol, "the journal's superblock has an impossible layout");
	journal->blocks = blocks;
	return KEEL_OK;
}

int ext_jbd2_open(struct volume *vol)
{
	struct journal *journal = vol->journal =
		heap_array(vol->heap, 1, sizeof(*journal) + 2 * (size_t)vol->block_bytes);

	if (!journal)
		return FAIL_MEMORY(vol->err);
	TRY(map_blocks(vol, journal));
	TRY(ext_disk_read(vol, ext_jbd2_locate(vol, 0) * vol->block_bytes, journal->super,
			  SUPER_BYTES));
	return decode(vol, journal);
}

void ext_jbd2_close(struct volume *vol)
{
	if (vol->journal)
		VEC_FREE(vol->heap, &vol->journal->runs);
	heap_free(vol->heap, vol->journal);
	vol->journal = NULL;
}

int ext_jbd2_store(struct volume *vol)
{
	struct journal *journal = vol->journal;
	uint8_t *raw = journal->super;

	store_be32(raw + SEQUENCE_AT, journal->sequence);
	store_be32(raw + START_AT, journal->start);
	store_be32(raw + HEAD_AT, journal->head);
	store_be32(raw + COMPAT_AT, load_be32(raw + COMPAT_AT) & ~(uint32_t)OLD_SUMS);
	store_be32(raw + INCOMPAT_AT, journal->features);
	if (jbd2_has_sums(journal)) {
		raw[SUM_TYPE_AT] = SUM_TYPE_CRC32C;
		store_be32(raw + SUM_AT, super_sum(journal));
	}
	return ext_disk_write(vol, ext_jbd2_locate(vol, 0) * vol->block_bytes,
			      span_of(raw, SUPER_BYTES), WRITE_OVER);
}

static int by_end(const void *a, const void *b)
{
	const struct run *x = a, *y = b;

	return COMPARE(x->logical + x->count, y->logical + y->count);
}

uint64_t ext_jbd2_locate(const struct volume *vol, uint32_t at)
{
	const struct run key = { .logical = at, .count = 1 }, *run = vol->journal->runs.at;

	run += sort_seek(run, vol->journal->runs.count, sizeof(key), by_end, &key);
	return run->physical + (at - run->logical);
}

uint32_t ext_jbd2_block_sum(const struct volume *vol, const uint8_t *block, size_t sum_at)
{
	return sum_around(vol->journal->seed, span_of(block, vol->block_bytes), sum_at, 4);
}

uint32_t ext_jbd2_copy_sum(const struct volume *vol, uint32_t sequence, const uint8_t *copy)
{
	return crc32c(sum_u32(vol->journal->seed, __builtin_bswap32(sequence)),
		      span_of(copy, vol->block_bytes));
}
