/*
 * jbd2_recovery.c - recovering from any JBD2 journal, Linux's or ours.
 *
 * One pass lists each copy and each revoke record as a patch, and drops those after the last
 * commit. For each block the latest wins, and a revoke counts as later than the copies of its
 * own transaction. The pass goes at most once round the ring.
 */
#include "servers/ext/jbd2_commit.h"

#include "base/sort.h"
#include "servers/ext/disk.h"
#include "servers/ext/jbd2_format.h"
#include "servers/ext/super.h"

enum { REVOKE_BYTES_AT = 12, REVOKE_HEADER_BYTES = 16, FAST_HEAD = 9, FAST_SEQUENCE_AT = 8 };
enum { REVOKED = 0 }; /* as a patch's source */

struct scan {
	uint32_t at, seen; /* in blocks */
	uint32_t transactions;
	size_t committed; /* patches */
	uint32_t old_sum;
	bool torn; /* a block of this transaction is damaged, or is left over from another */
	bool ended;
};

static uint64_t advance(struct volume *vol, struct scan *scan)
{
	const struct journal *journal = vol->journal;
	uint64_t block = ext_log_locate(vol, scan->at);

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
	return !log_has_sums(vol->journal) ||
	       ext_log_block_sum(vol, block, sum_at) == load_be32(block + sum_at);
}

/* Until the scan is over the disk has no patches, so that it reads the journal as it is. */
struct findings {
	const struct heap *heap;
	VEC(struct patch) patches;
};

static void findings_free(struct findings *found)
{
	VEC_FREE(found->heap, &found->patches);
}

static int note(struct volume *vol, const struct scan *scan, struct findings *found,
		struct patch patch)
{
	patch.order = (uint64_t)scan->transactions << 32 |
		      (patch.source == REVOKED ? UINT32_MAX : scan->seen);
	return VEC_PUSH(vol->heap, &found->patches, patch) ? KEEL_OK : FAIL_MEMORY(vol->err);
}

static struct patch decode_tag(const struct journal *journal, const uint8_t *tag)
{
	struct patch patch = { .block = load_be32(tag), .sequence = journal->sequence };

	if (journal->features & LOG_64BIT)
		patch.block |= (uint64_t)load_be32(tag + TAG_HIGH_AT) << 32;
	patch.sum = journal->features & LOG_SUM_V3 ? load_be32(tag + TAG_SUM_AT)
						   : load_be32(tag + TAG_SHORT_SUM_AT) >> 16;
	patch.escaped = tag[TAG_FLAGS_AT] & TAG_ESCAPED;
	return patch;
}

static int scan_descriptor(struct volume *vol, struct scan *scan, struct findings *found)
{
	struct journal *journal = vol->journal;
	uint8_t *block = journal->scratch, *copy = block + vol->block_bytes, flags = 0;
	size_t end = log_body_bytes(vol), tag_bytes = log_tag_bytes(journal);

	scan->torn |= !sum_is_right(vol, block, end);
	if (journal->old_sums)
		scan->old_sum = crc32_big_endian(scan->old_sum, block, vol->block_bytes);
	for (size_t at = LOG_HEADER_BYTES; at + tag_bytes <= end && !(flags & TAG_LAST);
	     at += tag_bytes + (flags & TAG_SAME_UUID ? 0 : UUID_BYTES)) {
		struct patch patch = decode_tag(journal, block + at);

		flags = block[at + TAG_FLAGS_AT];
		patch.source = advance(vol, scan);
		TRY(note(vol, scan, found, patch));
		if (journal->old_sums) {
			TRY(read_block(vol, patch.source, copy));
			scan->old_sum = crc32_big_endian(scan->old_sum, copy, vol->block_bytes);
		}
	}
	return KEEL_OK;
}

static int scan_revokes(struct volume *vol, struct scan *scan, struct findings *found)
{
	const uint8_t *block = vol->journal->scratch;
	size_t width = vol->journal->features & LOG_64BIT ? 8 : 4;
	size_t end = load_be32(block + REVOKE_BYTES_AT);

	scan->torn |= end > log_body_bytes(vol) || !sum_is_right(vol, block, log_body_bytes(vol));
	for (size_t at = REVOKE_HEADER_BYTES; !scan->torn && at + width <= end; at += width) {
		uint64_t number = load_be32(block + at);

		if (width == 8)
			number = number << 32 | load_be32(block + at + 4);
		TRY(note(vol, scan, found, (struct patch){ .block = number, .source = REVOKED }));
	}
	return KEEL_OK;
}

static bool is_part_of(const uint8_t *block, uint32_t sequence)
{
	return load_be32(block) == LOG_MAGIC && load_be32(block + LOG_SEQUENCE_AT) == sequence;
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

static int scan_commit(struct volume *vol, struct scan *scan, const struct findings *found)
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
	scan->committed = found->patches.count;
	scan->old_sum = UINT32_MAX;
	return KEEL_OK;
}

static int scan_ring(struct volume *vol, struct findings *found)
{
	struct journal *journal = vol->journal;
	struct scan scan = { .at = journal->start, .old_sum = UINT32_MAX };
	const uint8_t *block = journal->scratch;

	while (!scan.ended) {
		TRY(read_block(vol, advance(vol, &scan), journal->scratch));
		if (scan.ended || !is_part_of(block, journal->sequence))
			break;
		switch (load_be32(block + LOG_TYPE_AT)) {
		case LOG_DESCRIPTOR:
			TRY(scan_descriptor(vol, &scan, found));
			break;
		case LOG_REVOKE:
			TRY(scan_revokes(vol, &scan, found));
			break;
		case LOG_COMMIT:
			TRY(scan_commit(vol, &scan, found));
			break;
		default:
			scan.ended = true;
		}
	}
	found->patches.count = scan.committed;
	return KEEL_OK;
}

/* They count only if they continue from the last transaction. */
static int check_no_fast_commits(struct volume *vol)
{
	struct journal *journal = vol->journal;

	if (journal->end + 1 >= journal->blocks)
		return KEEL_OK;
	TRY(read_block(vol, ext_log_locate(vol, journal->end + 1), journal->scratch));
	if (load_le16(journal->scratch) == FAST_HEAD &&
	    load_le32(journal->scratch + FAST_SEQUENCE_AT) == journal->sequence)
		return FAIL(vol->err, KEEL_EFORMAT,
			    "the journal holds fast commits, which keel cannot replay; run e2fsck");
	return KEEL_OK;
}

static int check_copy(struct volume *vol, const struct patch *patch)
{
	struct journal *journal = vol->journal;
	uint32_t sum;

	if (patch->block >= vol->disk->device->size_bytes / vol->block_bytes)
		return CORRUPT(vol, "the journal has a block that lies outside the image");
	if (!log_has_sums(journal))
		return KEEL_OK;
	TRY(read_block(vol, patch->source, journal->scratch));
	sum = ext_log_copy_sum(vol, patch->sequence, journal->scratch);
	if (patch->sum != (journal->features & LOG_SUM_V3 ? sum : sum & UINT16_MAX))
		return CORRUPT(vol, "the journal's copy of block %ju has a bad checksum",
			       (uintmax_t)patch->block);
	return KEEL_OK;
}

static int by_block_and_order(const void *a, const void *b)
{
	const struct patch *x = a, *y = b;

	return x->block != y->block ? COMPARE(x->block, y->block) : COMPARE(x->order, y->order);
}

static int keep_winners(struct volume *vol, struct findings *found)
{
	struct patch *patches = found->patches.at;
	size_t count = found->patches.count, kept = 0;

	sort(patches, count, sizeof(*patches), by_block_and_order);
	for (size_t i = 0; i < count; i++) {
		if (patches[i].source == REVOKED ||
		    (i + 1 < count && patches[i + 1].block == patches[i].block))
			continue;
		TRY(check_copy(vol, &patches[i]));
		patches[kept++] = patches[i];
	}
	if (!VEC_RESERVE(vol->heap, &vol->disk->patches, kept))
		return FAIL_MEMORY(vol->err);
	mem_copy(vol->disk->patches.at, patches, kept * sizeof(*patches));
	vol->disk->patches.count = kept;
	return KEEL_OK;
}

int ext_replay_scan(struct volume *vol)
{
	CLEANUP(findings_free) struct findings found = { .heap = vol->heap };
	const struct journal *journal = vol->journal;
	const struct disk *disk = vol->disk;

	if (!journal->start)
		return KEEL_OK;
	TRY(scan_ring(vol, &found));
	TRY(check_no_fast_commits(vol));
	TRY(keep_winners(vol, &found));
	for (size_t i = 0; i < journal->runs.count; i++) {
		const struct run *run = &journal->runs.at[i];
		size_t at = ext_disk_seek_patch(vol, run->physical);

		if (at < disk->patches.count &&
		    disk->patches.at[at].block < run->physical + run->count)
			return CORRUPT(vol, "the journal would overwrite itself");
	}
	return KEEL_OK;
}

int ext_replay_apply(struct volume *vol)
{
	struct disk *disk = vol->disk;
	uint8_t *data = vol->journal->scratch;

	for (size_t i = 0; i < disk->patches.count; i++) {
		TRY(read_block(vol, disk->patches.at[i].block, data));
		TRY(ext_disk_write(vol, disk->patches.at[i].block * vol->block_bytes,
				   span_of(data, vol->block_bytes)));
	}
	TRY(ext_disk_flush(vol)); /* The journal may now be emptied. */
	VEC_FREE(vol->heap, &disk->patches);
	return ext_journal_start(vol);
}
