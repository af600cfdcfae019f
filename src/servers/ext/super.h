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
	SUPER_FREE_BLOCKS_HIGH = 0x158,
	SUPER_WANTED_EXTRA_BYTES = 0x15e,
	SUPER_FLAGS = 0x160,
	SUPER_BACKUP_GROUPS = 0x24c,
	SUPER_SEED = 0x270,
	SUPER_WRITE_TIME_HIGH = 0x274,
	SUPER_CREATE_TIME_HIGH = 0x276,
	SUPER_ORPHAN_FILE = 0x280,
	SUPER_SUM = 0x3fc,
};

enum { EXT_MAGIC = 0xef53, UUID_BYTES = 16 };

static inline uint32_t super_u32(const struct volume *vol, size_t field)
{
	return load_le32(vol->super + field);
}

/* Read and check it, and set the geometry, `live` and `read_only`. */
int ext_super_load(struct volume *vol);

/* Add it to the running transaction, with the current values of `vol->live`. */
int ext_super_stage(struct volume *vol);

/*
 * Write it in place, saying that the journal needs recovery or, with no journal, that the
 * volume is not clean; or take that back, which needs everything to have been committed.
 */
int ext_super_mark(struct volume *vol, bool in_use);

/* Turn on a feature that the first revision of the format has no room for. */
int ext_super_enable(struct volume *vol, uint32_t *features, uint32_t feature, const char *what);

/* Refuse features that cannot be read, and name in `read_only` any that cannot be written. */
int ext_features_check(struct volume *vol);
void ext_features_describe(const struct volume *vol, struct fs_description *out);

/* The first reason given is the one kept. */
PRINTF(2, 3) void ext_forbid_writing(struct volume *vol, const char *format, ...);

#endif
