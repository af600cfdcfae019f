/*
 * jbd2_format.h - the on-disk format of the JBD2 journal, shared by commit and recovery.
 *
 * After its superblock the journal is a ring of blocks. A transaction is descriptor blocks,
 * each followed by the copies that its tags name, revoke blocks, and a commit block.
 * Integers are big-endian.
 */
#ifndef SERVERS_EXT_JBD2_FORMAT_H
#define SERVERS_EXT_JBD2_FORMAT_H

#include "servers/ext/volume.h"

#define JBD2_MAGIC 0xc03b3998U

enum jbd2_type { JBD2_DESCRIPTOR = 1, JBD2_COMMIT, JBD2_SUPER_V1, JBD2_SUPER_V2, JBD2_REVOKE };

enum { JBD2_TYPE_AT = 4, JBD2_SEQUENCE_AT = 8, JBD2_HEADER_BYTES = 12 };
enum { COMMIT_SUM_TYPE_AT = 12, COMMIT_SUM_AT = 16, COMMIT_SECONDS_AT = 48 };

/* Before version 3 of the checksums, the flags have two bytes and the sum the other two. */
enum { TAG_SHORT_SUM_AT = 4, TAG_FLAGS_AT = 7, TAG_HIGH_AT = 8, TAG_SUM_AT = 12 };
enum { TAG_ESCAPED = 1, TAG_SAME_UUID = 2, TAG_LAST = 8 };

enum {
	JBD2_REVOKES = 0x1,
	JBD2_64BIT = 0x2,
	JBD2_ASYNC_COMMIT = 0x4,
	JBD2_SUM_V2 = 0x8,
	JBD2_SUM_V3 = 0x10,
	JBD2_FAST_COMMIT = 0x20,
};

struct journal {
	VEC(struct run) runs; /* the journal's blocks on the volume */
	uint32_t blocks;
	uint32_t first, end; /* of the ring; fast commits come after it */
	uint32_t features; /* the incompatible ones */
	bool old_sums; /* a commit block has a CRC-32 of its transaction */
	uint32_t seed;
	uint32_t start; /* of the transactions to replay; 0 if there are none */
	uint32_t head; /* where Linux would go on in an empty journal; 0 for its first block */
	uint32_t stop; /* the block after the last transaction that this mount wrote */
	/*
	 * The sequence number of the transaction at `start`; after recovery or a commit, that of
	 * the next one to write.
	 */
	uint32_t sequence;
	uint64_t seconds; /* the time of the last transaction's commit */
	uint8_t super[SUPER_BYTES];
	uint8_t scratch[]; /* two blocks */
};

static inline bool jbd2_has_sums(const struct journal *journal)
{
	return journal->features & (JBD2_SUM_V2 | JBD2_SUM_V3);
}

static inline size_t jbd2_tag_bytes(const struct journal *journal)
{
	if (journal->features & JBD2_SUM_V3)
		return 16;
	return 8U + (journal->features & JBD2_64BIT ? 4 : 0) + (jbd2_has_sums(journal) ? 2 : 0);
}

/* How much of a descriptor or revoke block comes before its checksum. */
static inline size_t jbd2_body_bytes(const struct volume *vol)
{
	return vol->block_bytes - (jbd2_has_sums(vol->journal) ? 4 : 0);
}

/* Find the journal and read its superblock. */
int ext_jbd2_open(struct volume *vol);
void ext_jbd2_close(struct volume *vol);

/* Write its superblock, with `start`, `head`, `sequence` and `features` as they are now. */
int ext_jbd2_store(struct volume *vol);

/* The block of the volume that is this block of the journal. */
uint64_t ext_jbd2_locate(const struct volume *vol, uint32_t at);

/* The checksum of a descriptor, revoke or commit block, and of a copy as the journal has it. */
uint32_t ext_jbd2_block_sum(const struct volume *vol, const uint8_t *block, size_t sum_at);
uint32_t ext_jbd2_copy_sum(const struct volume *vol, uint32_t sequence, const uint8_t *copy);

#endif
