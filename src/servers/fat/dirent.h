/*
 * dirent.h - the 32-byte slots of a directory, and the names in them.
 *
 * An entry is one slot with a short name, the attributes, the times, the first cluster and the
 * size. If it has a long name, that is in the slots just before, and the short one is its alias.
 */
#ifndef SERVERS_FAT_DIRENT_H
#define SERVERS_FAT_DIRENT_H

#include <keel/types.h>

#include "base/bytes.h"
#include "base/dos_name.h"

#define SLOT_BYTES 32U
#define CLUSTER_MASK 0x0fffffffU /* FAT32 reserves the top four bits of a cluster's number */

enum {
	ENTRY_ATTRIBUTES = 11,
	ENTRY_CASE = 12,
	ENTRY_CREATED_CENTISECONDS = 13,
	ENTRY_CREATED = 14,
	ENTRY_ACCESSED_DATE = 18,
	ENTRY_CLUSTER_HIGH = 20,
	ENTRY_MODIFIED = 22,
	ENTRY_CLUSTER_LOW = 26,
	ENTRY_SIZE = 28,
};

/* In a slot's first byte. No slot after SLOT_END is in use. */
enum { SLOT_END = 0x00, SLOT_FREE = 0xe5 };

enum {
	FAT_LABEL = 0x08,
	FAT_DIRECTORY = 0x10,
	FAT_ARCHIVE = 0x20,
	FAT_LONG_NAME = 0x0f,
	FAT_LONG_NAME_MASK = 0x3f,
};

enum { MAX_LONG_SLOTS = 20, MAX_ENTRY_SLOTS = MAX_LONG_SLOTS + 1 };

#define DOT_NAME ".          "
#define DOT_DOT_NAME "..         "

/* In UTF-8. */
struct name {
	uint8_t text[KEEL_NAME_MAX];
	size_t len;
};

static inline struct span name_span(const struct name *name)
{
	return span_of(name->text, name->len);
}

static inline bool slot_is_free(const uint8_t *slot)
{
	return slot[0] == SLOT_FREE || slot[0] == SLOT_END;
}

static inline bool slot_is_long_name(const uint8_t *slot)
{
	return !slot_is_free(slot) &&
	       (slot[ENTRY_ATTRIBUTES] & FAT_LONG_NAME_MASK) == FAT_LONG_NAME;
}

static inline bool slot_is_label(const uint8_t *slot)
{
	return !slot_is_free(slot) && !slot_is_long_name(slot) &&
	       (slot[ENTRY_ATTRIBUTES] & (FAT_LABEL | FAT_DIRECTORY)) == FAT_LABEL &&
	       !load_le16(slot + ENTRY_CLUSTER_LOW) && !load_le16(slot + ENTRY_CLUSTER_HIGH);
}

static inline bool slot_is_named(const uint8_t *slot, const char *short_name)
{
	return mem_compare(slot, short_name, DOS_SHORT_BYTES) == 0;
}

/* Whether it is a file or a directory, other than "." and "..". */
static inline bool slot_is_entry(const uint8_t *slot)
{
	return !slot_is_free(slot) && !(slot[ENTRY_ATTRIBUTES] & FAT_LABEL) &&
	       !slot_is_named(slot, DOT_NAME) && !slot_is_named(slot, DOT_DOT_NAME);
}

static inline bool entry_is_dir(const uint8_t *entry)
{
	return entry[ENTRY_ATTRIBUTES] & FAT_DIRECTORY;
}

static inline uint32_t entry_size(const uint8_t *entry)
{
	return load_le32(entry + ENTRY_SIZE);
}

/* Below FAT32, OS/2 keeps something else in the high half. */
static inline uint32_t entry_cluster(const uint8_t *entry, uint32_t fat_bits)
{
	uint32_t high = fat_bits == 32 ? load_le16(entry + ENTRY_CLUSTER_HIGH) : 0;

	return (high << 16 | load_le16(entry + ENTRY_CLUSTER_LOW)) & CLUSTER_MASK;
}

static inline void entry_set_cluster(uint8_t *entry, uint32_t fat_bits, uint32_t cluster)
{
	store_le16(entry + ENTRY_CLUSTER_LOW, (uint16_t)cluster);
	if (fat_bits == 32)
		store_le16(entry + ENTRY_CLUSTER_HIGH, (uint16_t)(cluster >> 16));
}

static inline void entry_set_short_name(uint8_t *entry, const struct dos_short_name *name)
{
	mem_copy(entry, name->bytes, DOS_SHORT_BYTES);
	entry[ENTRY_CASE] &= (uint8_t) ~(DOS_LOWER_BASE | DOS_LOWER_EXTENSION);
	entry[ENTRY_CASE] |= name->lower;
}

/* In these three, `entry` is in an array of slots, and `before` slots of that precede it. */

/* How many slots hold the entry's long name. 0 if it has none, or if that is incomplete. */
uint32_t fat_long_name_slots(const uint8_t *entry, uint32_t before);

/* False if it has none, or one that Linux cannot have: the entry then goes by its short name. */
bool fat_long_name_decode(const uint8_t *entry, uint32_t before, struct name *out);

void fat_name_decode(const uint8_t *entry, uint32_t before, struct name *out);

void fat_short_name_decode(const uint8_t *entry, struct name *out);
void fat_label_decode(const uint8_t *slot, struct buf *out);

/* Fill the `count` slots before `entry`, whose short name is set. `name` is valid. */
void fat_long_name_encode(struct span name, uint8_t *entry, uint32_t count);

/* The alias to try for a long name, after `attempt` others were found to be taken. */
void fat_alias_propose(struct span name, uint32_t attempt, struct dos_short_name *out);

#endif
