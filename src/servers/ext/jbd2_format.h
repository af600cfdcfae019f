/*
 * jbd2_format.h - the format of JBD2, shared by those who write the journal and replay it.
 *
 * After its superblock the journal is a ring of blocks. A transaction is descriptor blocks,
 * each followed by the copies that its tags name, revoke blocks, and a commit block.
 * Integers are big-endian.
 */
#ifndef SERVERS_EXT_JBD2_FORMAT_H
#define SERVERS_EXT_JBD2_FORMAT_H

#include "servers/ext/volume.h"

#define LOG_MAGIC 0xc03b3998U

enum log_type { LOG_DESCRIPTOR = 1, LOG_COMMIT, LOG_SUPER_V1, LOG_SUPER_V2, LOG_REVOKE };

enum { LOG_TYPE_AT = 4, LOG_SEQUENCE_AT = 8, LOG_HEADER_BYTES = 12 };
enum { COMMIT_SUM_TYPE_AT = 12, COMMIT_SUM_AT = 16, COMMIT_SECONDS_AT = 48 };

/* Before version 3 of the checksums, the flags have two bytes and the sum the other two. */
enum { TAG_SHORT_SUM_AT = 4, TAG_FLAGS_AT = 7, TAG_HIGH_AT = 8, TAG_SUM_AT = 12 };
enum { TAG_ESCAPED = 1, TAG_SAME_UUID = 2, TAG_LAST = 8 };

enum {
	LOG_REVOKES = 0x1,
	LOG_64BIT = 0x2,
	LOG_ASYNC_COMMIT = 0x4,
	LOG_SUM_V2 = 0x8,
	LOG_SUM_V3 = 0x10,
	LOG_FAST_COMMIT = 0x20,
};

struct journal {
	VEC(struct run) runs; /* where it is */
	uint32_t blocks;
	uint32_t first, end; /* of the ring; fast commits come after it */
	uint32_t features; /* the incompatible ones */
	bool old_sums; /* a commit block has a CRC-32 of its transaction */
	uint32_t seed;
	uint32_t start; /* of the transactions to replay; 0 if there are none */
	uint32_t stop; /* just past the last one that was written here */
	uint32_t sequence; /* of the one at `start`, until the next to write is known */
	uint64_t seconds; /* when the last one was committed */
	uint8_t super[SUPER_BYTES];
	uint8_t scratch[]; /* two blocks */
};

static inline uint32_t load_be32(const uint8_t *p)
{
	return __builtin_bswap32(load_le32(p));
}

static inline void store_be32(uint8_t *p, uint32_t value)
{
	store_le32(p, __builtin_bswap32(value));
}

static inline bool log_has_sums(const struct journal *journal)
{
	return journal->features & (LOG_SUM_V2 | LOG_SUM_V3);
}

static inline size_t log_tag_bytes(const struct journal *journal)
{
	if (journal->features & LOG_SUM_V3)
		return 16;
	return 8U + (journal->features & LOG_64BIT ? 4 : 0) + (log_has_sums(journal) ? 2 : 0);
}

/* How much of a descriptor or revoke block comes before its checksum. */
static inline size_t log_body_bytes(const struct volume *vol)
{
	return vol->block_bytes - (log_has_sums(vol->journal) ? 4 : 0);
}

/* Find the journal and read its superblock. */
int ext_log_open(struct volume *vol);
void ext_log_close(struct volume *vol);

/* Write its superblock, with `start`, `sequence` and `features` as they are now. */
int ext_log_store(struct volume *vol);

/* The block of the volume that is this block of the journal. */
uint64_t ext_log_locate(const struct volume *vol, uint32_t at);

/* The checksum of a descriptor, revoke or commit block, and of a copy as the journal has it. */
uint32_t ext_log_block_sum(const struct volume *vol, const uint8_t *block, size_t sum_at);
uint32_t ext_log_copy_sum(const struct volume *vol, uint32_t sequence, const uint8_t *copy);

#endif
