/* boot.h - the boot sector, and the layout of a volume that follows from it. */
#ifndef SERVERS_FAT_BOOT_H
#define SERVERS_FAT_BOOT_H

#include "base/error.h"

/* The unit in which changes are tracked and logged, whatever the volume's own sector size. */
#define SECTOR_BYTES 512U

enum { FIRST_CLUSTER = 2 };

/* Offsets are in bytes, from the start of the volume. */
struct layout {
	uint32_t bits; /* of an entry of the FAT: 12, 16 or 32 */
	uint32_t sector_bytes, cluster_bytes;
	uint32_t cluster_end; /* one past the last cluster */
	uint32_t fat_count, active_fat;
	bool is_mirrored; /* every FAT is a copy of the active one */
	uint64_t fat_at, fat_bytes;
	uint32_t root_cluster; /* 0 on FAT12 and FAT16, where the root has a fixed place */
	uint32_t root_slots;
	uint64_t root_at, data_at;
	uint64_t info_at; /* of FAT32's FSInfo sector; 0 if there is none */
	uint32_t state_at; /* of the byte with the dirty mark */
	uint64_t size_bytes;
};

/* Whether the BIOS parameter block of these SECTOR_BYTES has every field in range. */
bool fat_boot_is_plausible(const uint8_t *boot);

MUST_CHECK int fat_boot_parse(const uint8_t *boot, struct layout *out, struct keel_error *err);

/* 0 if the volume has none. */
uint32_t fat_boot_serial(const uint8_t *boot, const struct layout *layout);

static inline bool cluster_is_valid(const struct layout *layout, uint32_t cluster)
{
	return cluster >= FIRST_CLUSTER && cluster < layout->cluster_end;
}

static inline uint64_t cluster_at(const struct layout *layout, uint32_t cluster)
{
	return layout->data_at + (uint64_t)(cluster - FIRST_CLUSTER) * layout->cluster_bytes;
}

static inline uint32_t clusters_for(const struct layout *layout, uint64_t bytes)
{
	return (uint32_t)((bytes + layout->cluster_bytes - 1) / layout->cluster_bytes);
}

static inline uint64_t fat_copy_at(const struct layout *layout, uint32_t copy)
{
	return layout->fat_at + copy * layout->fat_bytes;
}

#endif
