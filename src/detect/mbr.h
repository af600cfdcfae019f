/* mbr.h - the entries of a boot record, for the code that reads and that grows a DOS table. */
#ifndef DETECT_MBR_H
#define DETECT_MBR_H

#include "detect/partition_table.h"

enum { MBR_RECORD_BYTES = 512, MBR_ENTRIES_AT = 446, MBR_ENTRY_BYTES = 16, MBR_ENTRIES = 4 };
enum { MBR_FIRST_CHS_AT = 1, MBR_TYPE_AT = 4, MBR_LAST_CHS_AT = 5, MBR_START_AT = 8 };
enum { MBR_SIZE_AT = 12, MBR_TYPE_GPT = 0xee };

struct mbr_entry {
	uint8_t status, type;
	uint64_t start_bytes, size_bytes;
};

static inline size_t mbr_entry_at(size_t index)
{
	return MBR_ENTRIES_AT + index * MBR_ENTRY_BYTES;
}

static inline struct mbr_entry mbr_entry_of(const uint8_t *record, size_t index,
					    uint64_t sector_bytes)
{
	const uint8_t *raw = record + mbr_entry_at(index);

	return (struct mbr_entry){ raw[0], raw[MBR_TYPE_AT],
				   load_le32(raw + MBR_START_AT) * sector_bytes,
				   load_le32(raw + MBR_SIZE_AT) * sector_bytes };
}

static inline uint64_t mbr_end_of(struct mbr_entry entry)
{
	return entry.start_bytes + entry.size_bytes;
}

static inline bool mbr_is_extended(struct mbr_entry entry)
{
	return entry.size_bytes && (entry.type == 0x05 || entry.type == 0x0f || entry.type == 0x85);
}

static inline bool mbr_lies_in(struct mbr_entry inner, struct mbr_entry outer)
{
	return inner.start_bytes >= outer.start_bytes && mbr_end_of(inner) <= mbr_end_of(outer);
}

#endif
