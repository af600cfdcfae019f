/* gpt.h - the header and entries of a GPT, for the code that reads and that grows one. */
#ifndef DETECT_GPT_H
#define DETECT_GPT_H

#include "detect/partition_table.h"

enum { GPT_HEADER_BYTES_AT = 12, GPT_HEADER_CRC_AT = 16, GPT_OWN_SECTOR_AT = 24 };
enum { GPT_OTHER_SECTOR_AT = 32, GPT_FIRST_USABLE_AT = 40, GPT_LAST_USABLE_AT = 48 };
enum { GPT_ARRAY_SECTOR_AT = 72, GPT_COUNT_AT = 80, GPT_ENTRY_BYTES_AT = 84 };
enum { GPT_ARRAY_CRC_AT = 88, GPT_MIN_HEADER_BYTES = 92 };
enum { GPT_ENTRY_BYTES = 128, GPT_FIRST_SECTOR_AT = 32, GPT_LAST_SECTOR_AT = 40 };

struct gpt_header {
	struct block_device *disk;
	uint32_t sector_bytes, bytes, crc;
	uint64_t own_sector, other_sector, first_usable, last_usable, array_sector;
	uint32_t entry_count, array_crc;
	uint8_t raw[512]; /* the start of its sector, with zeros for the checksum */
};

/* An entry is unused if its type is all zeros. */
static inline bool gpt_entry_is_used(const uint8_t *entry)
{
	return load_le64(entry) || load_le64(entry + 8);
}

/* `*valid` says whether its checksum is right, and all that it describes is on the disk. */
MUST_CHECK int gpt_read_header(struct block_device *disk, uint32_t sector_bytes, uint64_t sector,
			       struct gpt_header *out, bool *valid, struct keel_error *err);

typedef void gpt_visit_fn(void *context, uint8_t *entry, uint32_t number);

/* Call `visit` with each entry. `*crc` is that of the entries as it leaves them. */
MUST_CHECK int gpt_read_array(const struct gpt_header *header, gpt_visit_fn *visit, void *context,
			      uint32_t *crc, struct keel_error *err);

#endif
