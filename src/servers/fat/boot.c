/* boot.c - checks the BIOS parameter block, and works out where each part of the volume is. */
#include "servers/fat/boot.h"

#include "base/bytes.h"
#include "servers/fat/dirent.h"

enum {
	BOOT_SECTOR_BYTES = 11,
	BOOT_CLUSTER_SECTORS = 13,
	BOOT_RESERVED_SECTORS = 14,
	BOOT_FAT_COUNT = 16,
	BOOT_ROOT_SLOTS = 17,
	BOOT_SECTORS_16 = 19,
	BOOT_MEDIA = 21,
	BOOT_FAT_SECTORS_16 = 22,
	BOOT_SECTORS_32 = 32,
	BOOT16_STATE = 37,
	BOOT32_FAT_SECTORS = 36,
	BOOT32_FLAGS = 40,
	BOOT32_ROOT_CLUSTER = 44,
	BOOT32_INFO_SECTOR = 48,
	BOOT32_STATE = 65,
};

enum { SIGNATURE_AFTER_STATE = 1, SERIAL_AFTER_STATE = 2 };
enum { FLAG_ACTIVE_FAT = 0x0f, FLAG_NOT_MIRRORED = 0x80 };
enum { MAX_CLUSTERS_12 = 4084, MAX_CLUSTERS_16 = 65524, MAX_CLUSTERS_32 = 0x0ffffff5 };

#define DAMAGED(err, ...) FAIL(err, KEEL_ECORRUPT, "the boot sector " __VA_ARGS__)

static uint32_t total_sectors(const uint8_t *boot)
{
	uint32_t few = load_le16(boot + BOOT_SECTORS_16);

	return few ? few : load_le32(boot + BOOT_SECTORS_32);
}

bool fat_boot_is_plausible(const uint8_t *boot)
{
	uint32_t sector_bytes = load_le16(boot + BOOT_SECTOR_BYTES);

	return is_power_of_two(sector_bytes) && sector_bytes >= 512 && sector_bytes <= 4096 &&
	       is_power_of_two(boot[BOOT_CLUSTER_SECTORS]) &&
	       load_le16(boot + BOOT_RESERVED_SECTORS) && boot[BOOT_FAT_COUNT] &&
	       total_sectors(boot) && (boot[BOOT_MEDIA] >= 0xf8 || boot[BOOT_MEDIA] == 0xf0);
}

/* As in Linux and dosfstools, a volume with FAT32's fields is FAT32, however small it is. */
static bool has_fat32_fields(const uint8_t *boot)
{
	return !load_le16(boot + BOOT_FAT_SECTORS_16);
}

static void place_regions(const uint8_t *boot, struct layout *out)
{
	uint64_t sector_bytes = load_le16(boot + BOOT_SECTOR_BYTES), root_sectors;

	out->sector_bytes = (uint32_t)sector_bytes;
	out->cluster_bytes = out->sector_bytes * boot[BOOT_CLUSTER_SECTORS];
	out->size_bytes = sector_bytes * total_sectors(boot);
	out->fat_count = boot[BOOT_FAT_COUNT];
	out->fat_at = sector_bytes * load_le16(boot + BOOT_RESERVED_SECTORS);
	out->fat_bytes =
		sector_bytes * (has_fat32_fields(boot) ? load_le32(boot + BOOT32_FAT_SECTORS)
						       : load_le16(boot + BOOT_FAT_SECTORS_16));
	out->root_at = fat_copy_at(out, out->fat_count);
	out->root_slots = load_le16(boot + BOOT_ROOT_SLOTS);
	root_sectors = ((uint64_t)out->root_slots * SLOT_BYTES + sector_bytes - 1) / sector_bytes;
	out->data_at = out->root_at + root_sectors * sector_bytes;
}

static int count_clusters(const uint8_t *boot, struct layout *out, struct keel_error *err)
{
	uint64_t count;

	if (!out->fat_bytes || out->data_at + out->cluster_bytes > out->size_bytes)
		return DAMAGED(err, "leaves no room for a FAT or for data");
	count = (out->size_bytes - out->data_at) / out->cluster_bytes;
	out->bits = has_fat32_fields(boot) ? 32 : count > MAX_CLUSTERS_12 ? 16 : 12;
	/* Some formatters make the FAT a little too short. Linux then uses what it covers. */
	count = MIN(count, out->fat_bytes * 8 / out->bits - FIRST_CLUSTER);
	if (count > (out->bits == 32 ? MAX_CLUSTERS_32 : MAX_CLUSTERS_16))
		return DAMAGED(err, "has too many clusters for FAT%u", out->bits);
	out->cluster_end = (uint32_t)count + FIRST_CLUSTER;
	return KEEL_OK;
}

static int parse_fat32(const uint8_t *boot, struct layout *out, struct keel_error *err)
{
	uint64_t info_at = (uint64_t)load_le16(boot + BOOT32_INFO_SECTOR) * out->sector_bytes;

	out->state_at = BOOT32_STATE;
	out->root_slots = 0;
	out->root_cluster = load_le32(boot + BOOT32_ROOT_CLUSTER);
	out->info_at = info_at < out->fat_at ? info_at : 0;
	out->is_mirrored = !(boot[BOOT32_FLAGS] & FLAG_NOT_MIRRORED);
	out->active_fat = out->is_mirrored ? 0 : boot[BOOT32_FLAGS] & FLAG_ACTIVE_FAT;
	if (out->active_fat >= out->fat_count)
		return DAMAGED(err, "names an active FAT that does not exist");
	if (!cluster_is_valid(out, out->root_cluster))
		return DAMAGED(err, "puts the root directory outside the volume");
	return KEEL_OK;
}

int fat_boot_parse(const uint8_t *boot, struct layout *out, struct keel_error *err)
{
	*out = (struct layout){ .is_mirrored = true, .state_at = BOOT16_STATE };
	if (!fat_boot_is_plausible(boot))
		return FAIL(err, KEEL_EFORMAT, "there is no FAT boot sector");
	place_regions(boot, out);
	TRY(count_clusters(boot, out, err));
	if (out->bits == 32)
		return parse_fat32(boot, out, err);
	return out->root_slots ? KEEL_OK : DAMAGED(err, "leaves no room for the root directory");
}

uint32_t fat_boot_serial(const uint8_t *boot, const struct layout *layout)
{
	uint8_t signature = boot[layout->state_at + SIGNATURE_AFTER_STATE];

	if (layout->bits != 32 && signature != 0x28 && signature != 0x29)
		return 0;
	return load_le32(boot + layout->state_at + SERIAL_AFTER_STATE);
}
