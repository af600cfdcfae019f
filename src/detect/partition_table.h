/*
 * partition_table.h - the parsers of MBR and GPT partition tables, and the list that they fill.
 *
 * Partitions get the numbers that Linux gives them. A table that is absent or invalid leaves the
 * list empty, and is not an error: only a failed read is. A partition may lie past the end of
 * the disk, or overlap another.
 */
#ifndef DETECT_PARTITION_TABLE_H
#define DETECT_PARTITION_TABLE_H

#include "base/bytes.h"
#include "block/byte_io.h"
#include "detect/detect.h"

/* One more than a layout holds, so that having too many is noticed. The rest are dropped. */
#define PARTITIONS_MAX (DETECT_MAX_VOLUMES + 1)

struct partition {
	uint32_t number;
	uint64_t start_bytes, size_bytes;
	uint64_t entry_at; /* in a GPT, where its entry is on the disk */
};

struct partition_table {
	struct block_device *disk;
	uint32_t sector_bytes; /* the unit of the table's addresses: 512 or 4096 */
	size_t count;
	struct partition partitions[PARTITIONS_MAX];
};

static inline void partition_add(struct partition_table *table, struct partition partition)
{
	if (table->count < PARTITIONS_MAX)
		table->partitions[table->count++] = partition;
}

/* In these, `boot` is the first 512 bytes of the disk. */
bool mbr_has_signature(const uint8_t *boot);

/* Whether any entry has type 0xEE, which marks the protective MBR of a GPT disk. */
bool mbr_protects_gpt(const uint8_t *boot);

/*
 * Whether the first entry has type 0xEE and starts at sector 1. That is unlikely to be chance, so
 * the lack of a valid GPT is then reported as damage.
 */
bool mbr_is_strictly_protective(const uint8_t *boot);

MUST_CHECK int mbr_read(struct partition_table *table, const uint8_t *boot, struct keel_error *err);
MUST_CHECK int gpt_read(struct partition_table *table, struct keel_error *err);

/* Each sets the partition's own names in `out`, if it has any and they can be read. */
void mbr_name_partition(struct block_device *disk, uint32_t number, struct keel_volume_names *out);
void gpt_name_partition(struct block_device *disk, uint64_t entry_at,
			struct keel_volume_names *out);

/* The CRC of zlib. It starts from 0, and can be continued. */
uint32_t crc32_ieee(uint32_t crc, struct span bytes);

#endif
