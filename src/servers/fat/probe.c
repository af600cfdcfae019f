/* probe.c - recognizes a FAT volume, which has no magic number, and reads its label and serial. */
#include "base/text.h"
#include "block/byte_io.h"
#include "servers/fat/boot.h"
#include "servers/fat/dirent.h"
#include "servers/fat/fat.h"

enum { LABEL_SEARCH_CLUSTERS = 100 }; /* as far as blkid looks */

static bool has_text(struct span head, size_t at, const char *text)
{
	return span_starts_with(span_after(head, at), text);
}

/* These formats start with a BIOS parameter block too. */
static bool is_lookalike(struct span head)
{
	static const char bitlocker_to_go[] = "\x3b\xd6\x67\x49\x29\x2e\xd8\x4a\x83\x99\xf6\xa3";

	return has_text(head, 3, "NTFS    ") || has_text(head, 3, "EXFAT   ") ||
	       has_text(head, 3, "-FVE-FS-") || has_text(head, 424, bitlocker_to_go) ||
	       has_text(head, 54, "JFS     ") || has_text(head, 54, "HPFS    ");
}

/* Each of these is missing from some real volumes. */
static bool looks_like_boot_sector(struct span head)
{
	return head.ptr[0] == 0xeb || head.ptr[0] == 0xe9 || has_text(head, 510, "\x55\xaa") ||
	       has_text(head, 54, "FAT") || has_text(head, 82, "FAT32");
}

/*
 * A FAT starts with the media byte and then ones. That tells a volume from a backup of its boot
 * sector, and from a boot sector that a later filesystem has left in place.
 */
static bool has_fat(const struct layout *layout, struct block_device *volume)
{
	uint64_t at = fat_copy_at(layout, layout->active_fat);
	uint8_t start[2];

	if (at >= volume->size_bytes)
		return true; /* mounting says that the image is cut short */
	return block_read_bytes(volume, at, start, sizeof(start), NULL) == KEEL_OK &&
	       start[0] >= 0xf0 && (start[1] & 0x0f) == 0x0f;
}

enum probe_result fat_probe(struct span head, struct block_device *volume)
{
	struct layout layout;

	if (!fat_boot_is_plausible(head.ptr) || is_lookalike(head) || !looks_like_boot_sector(head))
		return PROBE_NO;
	if (fat_boot_parse(head.ptr, &layout, NULL) < 0 || !has_fat(&layout, volume))
		return PROBE_MAGIC_ONLY;
	return PROBE_SUPERBLOCK;
}

/* Look through these slots of the root. Returns whether the search is over. */
static bool find_label_in(struct block_device *volume, uint64_t at, uint32_t slots, struct buf *out)
{
	uint8_t sector[SECTOR_BYTES];

	for (size_t offset = 0; offset < (size_t)slots * SLOT_BYTES; offset += SLOT_BYTES) {
		const uint8_t *slot = sector + offset % SECTOR_BYTES;

		if (slot == sector &&
		    block_read_bytes(volume, at + offset, sector, sizeof(sector), NULL) < 0)
			return true;
		if (slot[0] == SLOT_END)
			return true;
		if (slot_is_label(slot)) {
			fat_label_decode(slot, out);
			return true;
		}
	}
	return false;
}

/* The copy in the boot sector does not count: Windows neither shows nor updates it. */
static void find_label(const struct layout *layout, struct block_device *volume, struct buf *out)
{
	uint64_t fat_at = fat_copy_at(layout, layout->active_fat);
	uint32_t cluster = layout->root_cluster;
	uint8_t next[4];

	if (!cluster)
		find_label_in(volume, layout->root_at, layout->root_slots, out);
	for (int i = 0; i < LABEL_SEARCH_CLUSTERS && cluster_is_valid(layout, cluster); i++) {
		if (find_label_in(volume, cluster_at(layout, cluster),
				  layout->cluster_bytes / SLOT_BYTES, out) ||
		    block_read_bytes(volume, fat_at + cluster * sizeof(next), next, sizeof(next),
				     NULL) < 0)
			return;
		cluster = load_le32(next) & CLUSTER_MASK;
	}
}

void fat_identify(struct span head, struct block_device *volume, struct volume_identity *out)
{
	struct buf label = buf_fixed(out->label, sizeof(out->label) - 1);
	struct layout layout;
	uint32_t serial;

	if (fat_boot_parse(head.ptr, &layout, NULL) < 0)
		return;
	out->size_bytes = layout.size_bytes;
	find_label(&layout, volume, &label);
	serial = fat_boot_serial(head.ptr, &layout);
	if (serial)
		text_format(out->uuid, sizeof(out->uuid), "%04x-%04x", serial >> 16,
			    serial & 0xffff);
	for (char *digit = out->uuid; *digit; digit++)
		*digit = (char)dos_upper((uint8_t)*digit);
}
