/* foreign.c - checks and measures the superblocks of the filesystems in foreign.h. */
#include "detect/foreign.h"

#include "base/text.h"
#include "detect/partition_table.h"

/* Erase blocks are at most this large, and a flash filesystem marks each one that it owns. */
#define ERASE_BLOCK_BYTES (4 << 20)

static uint32_t load32(const uint8_t *p, bool big_endian)
{
	return big_endian ? load_be32(p) : load_le32(p);
}

static uint64_t product_or_zero(uint64_t a, uint64_t b)
{
	uint64_t product;

	return __builtin_mul_overflow(a, b, &product) ? 0 : product;
}

static void put_label(const uint8_t *label, int bytes, struct volume_identity *out)
{
	text_format(out->label, sizeof(out->label), "%.*s", bytes, (const char *)label);
}

/* A node starts with its magic number, type and length, and then a CRC of those. */
static void identify_jffs2(const uint8_t *head, struct volume_identity *out)
{
	enum { LENGTH_AT = 4, CRC_AT = 8, HEADER_BYTES = 12 };
	bool big_endian = head[0] == 0x19;
	uint32_t bytes = load32(head + LENGTH_AT, big_endian);

	if (bytes >= HEADER_BYTES && bytes <= ERASE_BLOCK_BYTES &&
	    ~crc32_ieee(UINT32_MAX, span_of(head, CRC_AT)) == load32(head + CRC_AT, big_endian))
		out->size_bytes = bytes;
}

static void identify_ubi(const uint8_t *head, struct volume_identity *out)
{
	enum { SEQUENCE_AT = 24, CRC_AT = 60, HEADER_BYTES = 64 };

	if (~crc32_ieee(0, span_of(head, CRC_AT)) != load_be32(head + CRC_AT))
		return;
	out->size_bytes = HEADER_BYTES;
	text_format(out->uuid, sizeof(out->uuid), "%u", load_be32(head + SEQUENCE_AT));
}

static void identify_cramfs(const uint8_t *head, struct volume_identity *out)
{
	enum { CRAMFS_MAGIC = 0x28cd3d45, SIZE_AT = 4, LABEL_AT = 48, LABEL_BYTES = 16 };
	bool big_endian = load_be32(head) == CRAMFS_MAGIC;

	if (load32(head, big_endian) != CRAMFS_MAGIC)
		return;
	out->size_bytes = load32(head + SIZE_AT, big_endian);
	put_label(head + LABEL_AT, LABEL_BYTES, out);
}

/* The words of its first 512 bytes add up to zero. */
static void identify_romfs(const uint8_t *head, struct volume_identity *out)
{
	enum { SIZE_AT = 8, LABEL_AT = 16, SUMMED_BYTES = 512 };
	uint32_t bytes = load_be32(head + SIZE_AT), sum = 0;

	for (uint32_t at = 0; at + 4 <= MIN(bytes, (uint32_t)SUMMED_BYTES); at += 4)
		sum += load_be32(head + at);
	if (sum || bytes <= LABEL_AT)
		return;
	out->size_bytes = bytes;
	put_label(head + LABEL_AT, sizeof(out->label) - 1, out);
}

static void identify_xfs(const uint8_t *head, struct volume_identity *out)
{
	enum { BLOCK_BYTES_AT = 4, BLOCKS_AT = 8 };
	uint32_t block_bytes = load_be32(head + BLOCK_BYTES_AT);

	if (is_power_of_two(block_bytes))
		out->size_bytes = product_or_zero(load_be64(head + BLOCKS_AT), block_bytes);
}

/* Each copy of the superblock says where it is. */
static void identify_btrfs(const uint8_t *head, struct volume_identity *out)
{
	enum { SUPER_AT = 0x10000, OWN_OFFSET_AT = 0x30, DEVICE_BYTES_AT = 0xd1 };

	if (load_le64(head + SUPER_AT + OWN_OFFSET_AT) == SUPER_AT)
		out->size_bytes = load_le64(head + SUPER_AT + DEVICE_BYTES_AT);
}

static void identify_f2fs(const uint8_t *head, struct volume_identity *out)
{
	enum { SUPER_AT = 1024, BLOCK_SHIFT_AT = 16, BLOCKS_AT = 36 };
	uint32_t shift = load_le32(head + SUPER_AT + BLOCK_SHIFT_AT);

	if (shift == 12 || shift == 14)
		out->size_bytes =
			product_or_zero(load_le64(head + SUPER_AT + BLOCKS_AT), 1U << shift);
}

static void identify_exfat(const uint8_t *head, struct volume_identity *out)
{
	enum { SECTORS_AT = 72, SECTOR_SHIFT_AT = 108 };
	uint8_t shift = head[SECTOR_SHIFT_AT];

	if (mbr_has_signature(head) && shift >= 9 && shift <= 12)
		out->size_bytes = product_or_zero(load_le64(head + SECTORS_AT), 1U << shift);
}

/* The count leaves out the last sector, which is a copy of the first. */
static void identify_ntfs(const uint8_t *head, struct volume_identity *out)
{
	enum { SECTOR_BYTES_AT = 11, SECTORS_AT = 40 };

	if (mbr_has_signature(head))
		out->size_bytes = product_or_zero(load_le64(head + SECTORS_AT) + 1,
						  load_le16(head + SECTOR_BYTES_AT));
}

/* Each number is there in both byte orders. */
static void identify_iso9660(const uint8_t *head, struct volume_identity *out)
{
	enum { DESCRIPTOR_AT = 32768, BLOCKS_AT = 80, BLOCK_BYTES_AT = 128 };
	const uint8_t *descriptor = head + DESCRIPTOR_AT;
	uint64_t blocks = load_le32(descriptor + BLOCKS_AT);

	if (blocks == load_be32(descriptor + BLOCKS_AT + 4))
		out->size_bytes = blocks * load_le16(descriptor + BLOCK_BYTES_AT);
}

static const struct foreign_format formats[] = {
	{ "jffs2",
	  identify_jffs2,
	  { MAGIC_AT(0, "\x85\x19"), MAGIC_AT(0, "\x19\x85") },
	  .max_gap_bytes = ERASE_BLOCK_BYTES },
	{ "ubi",
	  identify_ubi,
	  { MAGIC_AT(0, "UBI#\1") },
	  .max_gap_bytes = ERASE_BLOCK_BYTES,
	  .has_equal_blocks = true },
	{ "cramfs", identify_cramfs, .magics = { MAGIC_AT(16, "Compressed ROMFS") } },
	{ "romfs", identify_romfs, .magics = { MAGIC_AT(0, "-rom1fs-") } },
	{ "xfs", identify_xfs, { MAGIC_AT(0, "XFSB") }, .needs_host = true },
	{ "f2fs", identify_f2fs, { MAGIC_AT(1024, "\x10\x20\xf5\xf2") }, .needs_host = true },
	{ "exfat", identify_exfat, { MAGIC_AT(3, "EXFAT   ") }, .needs_host = true },
	{ "ntfs", identify_ntfs, { MAGIC_AT(3, "NTFS    ") }, .needs_host = true },
	{ "iso9660", identify_iso9660, { MAGIC_AT(32768, "\1CD001\1") }, .needs_host = true },
	{ "btrfs", identify_btrfs, { MAGIC_AT(0x10040, "_BHRfS_M") }, .needs_host = true },
};

const struct foreign_format *foreign_format(size_t index)
{
	return index < ARRAY_LEN(formats) ? &formats[index] : NULL;
}

const struct foreign_format *foreign_format_of(const uint8_t *head)
{
	for (size_t i = 0; i < ARRAY_LEN(formats); i++)
		for (const struct magic *magic = formats[i].magics; magic->len; magic++)
			if (head[magic->at] == (uint8_t)magic->bytes[0] &&
			    mem_compare(head + magic->at, magic->bytes, magic->len) == 0)
				return &formats[i];
	return NULL;
}
