/*
 * jbd2_recovery.c - replays a JBD2 journal, whether Linux or keel wrote it.
 *
 * One pass lists each copy and each revoke record as a remap, and drops those after the last
 * commit. For each block the latest wins, and a revoke counts as later than the copies of its
 * own transaction. The pass goes at most once round the ring.
 */
#include "servers/ext/jbd2_commit.h"

#include "base/sort.h"
#include "servers/ext/disk.h"
#include "servers/ext/jbd2_format.h"
#include "servers/ext/super.h"

enum { REVOKE_BYTES_AT = 12, REVOKE_HEADER_BYTES = 16, FAST_HEAD = 9, FAST_SEQUENCE_AT = 8 };
enum { REVOKED = 0 }; /* as a remap's source */

struct scan {
	uint32_t at, seen; /* in blocks */
	uint32_t transactions;
	size_t committed; /* remaps */
	uint32_t old_sum;
	bool torn; /* a block of this transaction is damaged, or is left over from another */
	bool ended;
};

static uint64_t advance(struct volume *vol, struct scan *scan)
{
	const struct journal *journal = vol->journal;
	uint64_t block = ext_jbd2_locate(vol, scan->at);

	scan->at = scan->at + 1 == journal->end ? journal->first : scan->at + 1;
	scan->ended |= ++scan->seen > journal->end - journal->first;
	return block;
}

static int read_block(struct volume *vol, uint64_t block, uint8_t *data)
{
	return ext_disk_read(vol, block * vol->block_bytes, data, vol->block_bytes);
}

static uint32_t crc32_big_endian(uint32_t crc, const uint8_t *bytes, size_t count)
{
	for (size_t i = 0; i < count; i++) {
		crc ^= (uint32_t)bytes[i] << 24;
		for (int bit = 0; bit < 8; bit++)
			crc = crc << 1 ^ (crc >> 31 ? 0x04c11db7 : 0);
	}
	return crc;
}

static bool sum_is_right(const struct volume *vol, const uint8_t *block, size_t sum_at)
{
	return !jbd2_has_sums(vol->journal) ||
	       ext_jbd2_block_sum(vol, block, sum_at) == load_be32(block + sum_at);
}

/* Until the scan is over the disk has no remaps, so that it reads the journal as it is. */
struct scan_result {
	const struct heap *heap;
	VEC(struct remap) remaps;
};

static void scan_result_free(struct scan_result *found)
{
	VEC_FREE(found->heap, &found->remaps);
}

static int add_remap(struct volume *vol, const struct scan *scan, struct scan_result *found,
		     struct remap remap)
{
	remap.order = (uint64_t)scan->transactions << 32 |
		      (remap.source == REVOKED ? UINT32_MAX : scan->seen);
	return VEC_PUSH(vol->heap, &found->remaps, remap) ? KEEL_OK : FAIL_MEMORY(vol->err);
}

static struct remap decode_tag(const struct journal *journal, const uint8_t *tag)
{
	struct remap remap = { .block = load_be32(tag), .sequence = journal->sequence };

	if (journal->features & JBD2_64BIT)
		remap.block |= (uint64_t)load_be32(tag + TAG_HIGH_AT) << 32;
	remap.sum = journal->features & JBD2_SUM_V3 ? load_be32(tag + TAG_SUM_AT)
						    : load_be32(tag + TAG_SHORT_SUM_AT) >> 16;
	remap.escaped = tag[TAG_FLAGS_AT] & TAG_ESCAPED;
	return remap;
}

static int scan_descriptor(struct volume *vol, struct scan *scan, struct scan_result *found)
{
	struct journal *journal = vol->journal;
	uint8_t *block = journal->scratch, *copy = block + vol->block_bytes, flags = 0;
	size_t end = jbd2_body_bytes(vol), tag_bytes = jbd2_tag_bytes(journal);

	scan->torn |= !sum_is_right(vol, block, end);
	if (journal->old_sums)
		scan->old_sum = crc32_big_endian(scan->old_sum, block, vol->block_bytes);
	for (size_t at = JBD2_HEADER_BYTES; at + tag_bytes <= end && !(flags & TAG_LAST);
	     at += tag_bytes + (flags & TAG_SAME_UUID ? 0 : UUID_BYTES)) {
		struct remap remap = decode_tag(journal, block + at);

		flags = block[at + TAG_FLAGS_AT];
		remap.source = advance(vol, scan);
		TRY(add_remap(vol, scan, found, remap));
		if (journal->old_sums) {
			TRY(read_block(vol, remap.source, copy));
			scan->old_sum = crc32_big_endian(scan->old_sum, copy, vol->block_bytes);
		}
	}
	return KEEL_OK;
}

static int scan_revokes(struct volume *vol, struct scan *scan, struct scan_result *found)
{
	const uint8_t *block = vol->journal->scratch;
	size_t width = vol->journal->features & JBD2_64BIT ? 8 : 4;
	size_t end = load_be32(block + REVOKE_BYTES_AT);

	scan->torn |= end > jbd2_body_bytes(vol) || !sum_is_right(vol, block, jbd2_body_bytes(vol));
	for (size_t at = REVOKE_HEADER_BYTES; !scan->torn && at + width <= end; at += width) {
		uint64_t number = load_be32(block + at);

		if (width == 8)
			number = number << 32 | load_be32(block + at + 4);
		TRY(add_remap(vol, scan, found,
			      (struct remap){ .block = number, .source = REVOKED }));
	}
	return KEEL_OK;
}

static bool is_part_of(const uint8_t *block, uint32_t sequence)
{
	return load_be32(block) == JBD2_MAGIC && load_be32(block + JBD2_SEQUENCE_AT) == sequence;
}

static int damaged(struct volume *vol)
{
	return CORRUPT(vol, "transaction %u of the journal is damaged", vol->journal->sequence);
}

/* A crash can tear the last commit, but not one that another transaction follows. */
static int end_uncommitted(struct volume *vol, struct scan *scan)
{
	struct journal *journal = vol->journal;

	scan->ended = true;
	if (scan->torn)
		return KEEL_OK;
	TRY(read_block(vol, advance(vol, scan), journal->scratch));
	return is_part_of(journal->scratch, journal->sequence + 1) ? damaged(vol) : KEEL_OK;
}

static int scan_commit(struct volume *vol, struct scan *scan, const struct scan_result *found)
{
	struct journal *journal = vol->journal;
	const uint8_t *block = journal->scratch;
	uint64_t seconds = __builtin_bswap64(load_le64(block + COMMIT_SECONDS_AT));
	bool has_old_sum = journal->old_sums && block[COMMIT_SUM_TYPE_AT];

	/* A commit block that is older than the one before is left over from another volume. */
	if (!sum_is_right(vol, block, COMMIT_SUM_AT) ||
	    (scan->torn && seconds < journal->seconds) ||
	    (has_old_sum && scan->old_sum != load_be32(block + COMMIT_SUM_AT)))
		return end_uncommitted(vol, scan);
	if (scan->torn)
		return damaged(vol);
	journal->seconds = seconds;
	journal->sequence++;
	scan->transactions++;
	scan->committed = found->remaps.count;
	scan->old_sum = UINT32_MAX;
	return KEEL_OK;
}

static int scan_ring(struct volume *vol, struct scan_result *found)
{
	struct journal *journal = vol->journal;
	struct scan scan = { .at = journal->start, .old_sum = UINT32_MAX };
	const uint8_t *block = journal->scratch;

	while (!scan.ended) {
		TRY(read_block(vol, advance(vol, &scan), journal->scratch));
		if (scan.ended || !is_part_of(block, journal->sequence))
			break;
		switch (load_be32(block + JBD2_TYPE_AT)) {
		case JBD2_DESCRIPTOR:
			TRY(scan_descriptor(vol, &scan, found));
			break;
		case JBD2_REVOKE:
			TRY(scan_revokes(vol, &scan, found));
			break;
		case JBD2_COMMIT:
			TRY(scan_commit(vol, &scan, found));
			break;
		default:
			scan.ended = true;
		}
	}
	found->remaps.count = scan.committed;
	return KEEL_OK;
}

/* They count only if they continue from the last transaction. */
static int check_no_fast_commits(struct volume *vol)
{
	struct journal *journal = vol->journal;

	if (journal->end + 1 >= journal->blocks)
		return KEEL_OK;
	TRY(read_block(vol, ext_jbd2_locate(vol, journal->end + 1), journal->scratch));
	if (load_le16(journal->scratch) == FAST_HEAD &&
	    load_le32(journal->scratch + FAST_SEQUENCE_AT) == journal->sequence)
		return FAIL(vol->err, KEEL_EFORMAT,
			    "the journal holds fast commits, which keel cannot replay; run e2fsck");
	return KEEL_OK;
}

static int check_copy(struct volume *vol, const struct remap *remap)
{
	struct journal *journal = vol->journal;
	uint32_t sum;

	if (remap->block >= vol->disk->device->size_bytes / vol->block_bytes)
		return CORRUPT(vol, "the journal has a block that lies outside the image");
	if (!jbd2_has_sums(journal))
		return KEEL_OK;
	TRY(read_block(vol, remap->source, journal->scratch));
	sum = ext_jbd2_copy_sum(vol, remap->sequence, journal->scratch);
	if (remap->sum != (journal->features & JBD2_SUM_V3 ? sum : sum & UINT16_MAX))
		return CORRUPT(vol, "the journal's copy of block %ju has a bad checksum",
			       (uintmax_t)remap->block);
	return KEEL_OK;
}

static int by_block_and_order(const void *a, const void *b)
{
	const struct remap *x = a, *y = b;

	return x->block != y->block ? COMPARE(x->block, y->block) : COMPARE(x->order, y->order);
}

static int keep_latest(struct volume *vol, struct scan_result *found)
{
	struct remap *remaps = found->remaps.at;
	size_t count = found->remaps.count, kept = 0;

	sort(remaps, count, sizeof(*remaps), by_block_and_order);
	for (size_t i = 0; i < count; i++) {
		if (remaps[i].source == REVOKED ||
		    (i + 1 < count && remaps[i + 1].block == remaps[i].block))
			continue;
		TRY(check_copy(vol, &remaps[i]));
		remaps[kept++] = remaps[i];
	}
	if (!VEC_RESERVE(vol->heap, &vol->disk->remaps, kept))
		return FAIL_MEMORY(vol->err);
	mem_copy(vol->disk->remaps.at, remaps, kept * sizeof(*remaps));
	vol->disk->remaps.count = kept;
	return KEEL_OK;
}

int ext_recovery_scan(struct volume *vol)
{
	CLEANUP(scan_result_free) struct scan_result found = { .heap = vol->heap };
	const struct journal *journal = vol->journal;
	const struct disk *disk = vol->disk;

	if (!journal->start)
		return KEEL_OK;
	TRY(scan_ring(vol, &found));
	TRY(check_no_fast_commits(vol));
	TRY(keep_latest(vol, &found));
	for (size_t i = 0; i < journal->runs.count; i++) {
		const struct run *run = &journal->runs.at[i];
		size_t at = ext_disk_seek_remap(vol, run->physical);

		if (at < disk->remaps.count &&
		    disk->remaps.at[at].block < run->physical + run->count)
			return CORRUPT(vol, "the journal would overwrite itself");
	}
	return KEEL_OK;
}

static int replay_block(struct volume *vol, uint64_t block)
{
	uint8_t *data = vol->journal->scratch;

	TRY(read_block(vol, block, data));
	return ext_disk_write(vol, block * vol->block_bytes, span_of(data, vol->block_bytes),
			      WRITE_OVER);
}

int ext_recovery_apply(struct volume *vol)
{
	struct disk *disk = vol->disk;

	for (size_t i = 0; i < disk->remaps.count; i++)
		if (!vol->has_new_size || disk->remaps.at[i].block != super_block(vol))
			TRY(replay_block(vol, disk->remaps.at[i].block));
	if (vol->has_new_size) {
		TRY(ext_disk_flush(vol)); /* RESIZE-3 */
		TRY(replay_block(vol, super_block(vol)));
		vol->has_new_size = false;
	}
	TRY(ext_disk_flush(vol)); /* The journal may now be emptied. */
	VEC_FREE(vol->heap, &disk->remaps);
	return ext_journal_start(vol);
}
