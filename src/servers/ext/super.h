/*
 * super.h - the superblock: its field offsets, the feature checks, and the flag that marks a volume
 * as in use.
 */
#ifndef SERVERS_EXT_SUPER_H
#define SERVERS_EXT_SUPER_H

#include "servers/ext/volume.h"

enum {
	SUPER_INODE_COUNT = 0x00,
	SUPER_BLOCK_COUNT = 0x04,
	SUPER_ROOT_BLOCKS = 0x08, /* reserved for root */
	SUPER_FREE_BLOCKS = 0x0c,
	SUPER_FREE_INODES = 0x10,
	SUPER_FIRST_BLOCK = 0x14,
	SUPER_BLOCK_SHIFT = 0x18,
	SUPER_BLOCKS_PER_GROUP = 0x20,
	SUPER_INODES_PER_GROUP = 0x28,
	SUPER_WRITE_TIME = 0x30,
	SUPER_MAGIC = 0x38,
	SUPER_STATE = 0x3a,
	SUPER_CREATOR = 0x48,
	SUPER_REVISION = 0x4c,
	SUPER_FIRST_INODE = 0x54,
	SUPER_INODE_BYTES = 0x58,
	SUPER_OWN_GROUP = 0x5a,
	SUPER_COMPAT = 0x5c,
	SUPER_INCOMPAT = 0x60,
	SUPER_RO_COMPAT = 0x64,
	SUPER_UUID = 0x68,
	SUPER_RESERVED_DESCRIPTOR_BLOCKS = 0xce,
	SUPER_JOURNAL_INODE = 0xe0,
	SUPER_FIRST_ORPHAN = 0xe8,
	SUPER_HASH_SEED = 0xec,
	SUPER_HASH_VERSION = 0xfc,
	SUPER_DESCRIPTOR_BYTES = 0xfe,
	SUPER_FIRST_META_GROUP = 0x104,
	SUPER_CREATE_TIME = 0x108,
	SUPER_BLOCK_COUNT_HIGH = 0x150,
	SUPER_ROOT_BLOCKS_HIGH = 0x154,
	SUPER_FREE_BLOCKS_HIGH = 0x158,
	SUPER_WANTED_EXTRA_BYTES = 0x15e,
	SUPER_FLAGS = 0x160,
	SUPER_FLEX_SHIFT = 0x174,
	SUPER_KIB_WRITTEN = 0x178,
	SUPER_OVERHEAD_BLOCKS = 0x248,
	SUPER_BACKUP_GROUPS = 0x24c,
	SUPER_SEED = 0x270,
	SUPER_WRITE_TIME_HIGH = 0x274,
	SUPER_CREATE_TIME_HIGH = 0x276,
	SUPER_ORPHAN_FILE = 0x280,
	SUPER_ERASE_MARK = 0x3d8, /* in the reserved bytes */
	SUPER_LOG_ANCHOR = 0x3dc, /* the end of the reserved bytes */
	SUPER_SUM = 0x3fc,
};

enum { STATE_CLEAN = 1, STATE_ERRORS = 2 };
enum { ERASE_MARK = 0x3152454b }; /* "KER1" */
enum { EXT_MAGIC = 0xef53, UUID_BYTES = 16 };

static inline uint32_t super_u32(const struct volume *vol, size_t field)
{
	return load_le32(vol->super + field);
}

static inline uint32_t reserved_descriptor_blocks(const struct volume *vol)
{
	return load_le16(vol->super + SUPER_RESERVED_DESCRIPTOR_BLOCKS);
}

/* A number of blocks, which has a high half with the 64bit feature. */
uint64_t ext_super_count(const struct volume *vol, size_t low, size_t high);

/* Read `vol->super`, and check only its magic number. */
int ext_super_read(struct volume *vol);

/* Check the rest of it, and set the volume's geometry, `live` and `read_only`. */
int ext_super_load(struct volume *vol);

/* The number after which this mount counts the generations of its new inodes. */
uint64_t ext_super_last_generation(const struct volume *vol);

/* What to store as the time of a write that is made now. */
uint64_t ext_super_write_time(const struct volume *vol);

/* Set the write time in a superblock, and then its checksum. */
void ext_super_seal(const struct volume *vol, uint8_t *super, uint64_t write_time);

/* Add the superblock to the running transaction, with the current values of `vol->live`. */
int ext_super_stage(struct volume *vol);

/*
 * Write the superblock in place, bypassing the journal. With `in_use`, set needs_recovery and the
 * erase mark. Without it, clear those again; everything must have been committed and erased first.
 */
int ext_super_mark(struct volume *vol, bool in_use);

/*
 * Set `feature` in `*features`. KEEL_ENOTSUP, naming `what`, on a volume of revision 0, which has
 * no feature flags.
 */
int ext_super_enable(struct volume *vol, uint32_t *features, uint32_t feature, const char *what);

/* Refuse features that cannot be read, and name in `read_only` any that cannot be written. */
int ext_features_check(struct volume *vol);
void ext_features_describe(const struct volume *vol, struct fs_description *out);

/* Make the volume read-only, and put the reason in `vol->read_only` unless it has one already. */
PRINTF(2, 3) void ext_forbid_writing(struct volume *vol, const char *format, ...);

#endif
