/*
 * jbd2_commit.c - commits the running transaction to the JBD2 journal in ordered mode, with two
 * device flushes. commit.c then writes its blocks in place (the checkpoint).
 *
 * A transaction is checkpointed as soon as it commits, and the first flush of the next one
 * makes that durable. So each commit can also move the journal's start up to itself.
 *
 * JBD-1  The needs_recovery flag is durable for as long as the journal's start (s_start) is not 0.
 * JBD-2  File data and the copies are durable before the commit block is written.
 * JBD-3  The journal's start leaves a transaction, and its space is reused, only after its
 *        checkpoint is durable.
 * JBD-4  Once a commit returns, only that transaction can be replayed, and it has no copy of a
 *        block that it freed. With EXT-3, this is why no revoke record is ever needed.
 * JBD-5  No sequence number is used twice, even by mounts that crashed before they committed.
 * JBD-6  A commit block is written over zeros, so only its first sector matters. Linux and e2fsck
 *        would disagree about whether a torn one counts.
 */
#include "servers/ext/jbd2_commit.h"

#include "servers/ext/disk.h"
#include "servers/ext/erase.h"
#include "servers/ext/jbd2_format.h"
#include "servers/ext/super.h"

/* With the widest tags, so that it holds whatever features the journal has. */
static size_t tags_per_block(const struct volume *vol)
{
	return (vol->block_bytes - JBD2_HEADER_BYTES - UUID_BYTES - 4) / 16;
}

size_t ext_journal_capacity(const struct volume *vol)
{
	size_t usable = vol->journal->end - vol->journal->first - 2;

	return usable - (size_t)divide_up(usable, tags_per_block(vol) + 1);
}

/* The features are those that Linux would choose. They may change only in an empty journal. */
static int empty_journal(struct volume *vol)
{
	struct journal *journal = vol->journal;

	journal->start = 0;
	if (vol->erases)
		journal->head = 0;
	journal->features = (journal->features & (JBD2_REVOKES | JBD2_FAST_COMMIT)) |
			    (HAS_INCOMPAT(vol, 64BIT) ? JBD2_64BIT : 0) |
			    (vol->checksums ? JBD2_SUM_V3 : 0);
	return ext_jbd2_store(vol);
}

int ext_journal_start(struct volume *vol)
{
	if (!vol->journal || vol->in_use)
		return KEEL_OK;
	TRY(ext_super_mark(vol, true));
	vol->journal->sequence++;
	TRY(empty_journal(vol));
	return ext_disk_flush(vol); /* JBD-1, JBD-5, ERASE-3 */
}

/* JBD-3 */
static int flush_last_checkpoint(struct volume *vol)
{
	if (!vol->journal->start)
		return KEEL_OK;
	TRY(ext_disk_flush(vol));
	TRY(empty_journal(vol));
	return ext_disk_flush(vol);
}

/* Growing removes nothing. But reproducible bytes must not show even its transaction. */
static bool must_erase_journal(const struct volume *vol)
{
	return vol->erases &&
	       (vol->committed != COMMITTED_GROWTH || vol->was_interrupted || vol->rt->has_epoch);
}

/*
 * Old transactions hold copies of removed inodes and names, and with data=journal of data too.
 * Nothing says how far other writers got, so all but the journal's superblock is erased.
 */
static int erase_journal(struct volume *vol)
{
	const struct journal *journal = vol->journal;
	struct eraser eraser = { 0 };

	for (size_t i = 0; i < journal->runs.count; i++) {
		const struct run *run = &journal->runs.at[i];
		uint64_t from = MAX(run->logical, journal->first);
		uint64_t to = MIN(run->logical + run->count, journal->blocks);

		if (from < to)
			TRY(ext_eraser_add(vol, &eraser, run->physical + (from - run->logical),
					   run->physical + (to - run->logical)));
	}
	return ext_eraser_finish(vol, &eraser);
}

int ext_journal_stop(struct volume *vol)
{
	if (!vol->in_use)
		return KEEL_OK;
	TRY(flush_last_checkpoint(vol));
	if (must_erase_journal(vol)) {
		TRY(erase_journal(vol));
		TRY(ext_disk_flush(vol)); /* ERASE-3 */
	}
	TRY(ext_super_mark(vol, false));
	return ext_disk_flush(vol);
}

static int append(struct volume *vol, uint32_t *at, const uint8_t *block)
{
	return ext_disk_write(vol, ext_jbd2_locate(vol, (*at)++) * vol->block_bytes,
			      span_of(block, vol->block_bytes), WRITE_OVER);
}

static uint8_t *begin_block(struct volume *vol, enum jbd2_type type)
{
	uint8_t *block = vol->journal->scratch;

	mem_zero(block, vol->block_bytes);
	store_be32(block, JBD2_MAGIC);
	store_be32(block + JBD2_TYPE_AT, type);
	store_be32(block + JBD2_SEQUENCE_AT, vol->journal->sequence);
	return block;
}

/* A copy must not start like one of the journal's own blocks. */
static const uint8_t *escape(struct volume *vol, const struct block *block)
{
	uint8_t *copy = vol->journal->scratch + vol->block_bytes;

	if (load_be32(block->data) != JBD2_MAGIC)
		return block->data;
	mem_copy(copy, block->data, vol->block_bytes);
	store_be32(copy, 0);
	return copy;
}

static void store_tag(struct volume *vol, uint8_t *tag, const struct block *block, unsigned flags)
{
	const struct journal *journal = vol->journal;
	const uint8_t *copy = escape(vol, block);

	store_be32(tag, (uint32_t)block->id.number);
	tag[TAG_FLAGS_AT] = (uint8_t)(flags | (copy == block->data ? 0 : TAG_ESCAPED));
	if (journal->features & JBD2_64BIT)
		store_be32(tag + TAG_HIGH_AT, (uint32_t)(block->id.number >> 32));
	if (jbd2_has_sums(journal))
		store_be32(tag + TAG_SUM_AT, ext_jbd2_copy_sum(vol, journal->sequence, copy));
}

static int append_copies(struct volume *vol, uint32_t *at, struct block **blocks, size_t count)
{
	uint8_t *descriptor = begin_block(vol, JBD2_DESCRIPTOR),
		*tag = descriptor + JBD2_HEADER_BYTES;
	size_t sum_at = jbd2_body_bytes(vol);

	for (size_t i = 0; i < count; i++) {
		store_tag(vol, tag, blocks[i],
			  (i ? TAG_SAME_UUID : 0U) | (i + 1 == count ? TAG_LAST : 0U));
		tag += jbd2_tag_bytes(vol->journal) + (i ? 0 : UUID_BYTES);
	}
	if (jbd2_has_sums(vol->journal))
		store_be32(descriptor + sum_at, ext_jbd2_block_sum(vol, descriptor, sum_at));
	TRY(append(vol, at, descriptor));
	for (size_t i = 0; i < count; i++)
		TRY(append(vol, at, escape(vol, blocks[i])));
	return KEEL_OK;
}

static int append_commit(struct volume *vol, uint32_t *at)
{
	struct journal *journal = vol->journal;
	uint8_t *block = begin_block(vol, JBD2_COMMIT);
	uint64_t now = (uint64_t)vol->rt->now(vol->rt).sec;

	journal->seconds = MAX(journal->seconds, now);
	store_le64(block + COMMIT_SECONDS_AT, __builtin_bswap64(journal->seconds));
	if (jbd2_has_sums(journal))
		store_be32(block + COMMIT_SUM_AT, ext_jbd2_block_sum(vol, block, COMMIT_SUM_AT));
	return append(vol, at, block);
}

/* As early in the journal as JBD-3 allows, which keeps an image file sparse. */
static int find_room(struct volume *vol, size_t copies, uint32_t *at)
{
	struct journal *journal = vol->journal;
	uint64_t blocks = copies + divide_up(copies, tags_per_block(vol)) + 1;

	ASSERT(copies <= ext_journal_capacity(vol));
	*at = journal->first;
	if (!journal->start || journal->first + blocks <= journal->start)
		return KEEL_OK;
	if (journal->stop + blocks > journal->end)
		return flush_last_checkpoint(vol);
	*at = journal->stop;
	return KEEL_OK;
}

int ext_journal_write(struct volume *vol, struct block_list list)
{
	struct journal *journal = vol->journal;
	uint32_t start, at;

	TRY(find_room(vol, list.count, &start));
	at = start;
	for (size_t i = 0, step; i < list.count; i += step) {
		step = MIN(list.count - i, tags_per_block(vol));
		TRY(append_copies(vol, &at, list.at + i, step));
	}
	/* JBD-6 */
	TRY(ext_disk_zero(vol, ext_jbd2_locate(vol, at) * vol->block_bytes, vol->block_bytes,
			  WRITE_OVER));
	TRY(ext_disk_flush(vol)); /* JBD-2, and JBD-3 for the transaction before */

	TRY(append_commit(vol, &at));
	journal->start = start;
	journal->stop = at;
	TRY(ext_jbd2_store(vol));
	journal->sequence++;
	return ext_disk_flush(vol); /* The commit point. */
}
