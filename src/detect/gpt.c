/*
 * gpt.c - parses a GUID partition table.
 *
 * The header is in sector 1, and a backup is in the disk's last sector. Each locates its own array
 * of entries, and holds a CRC-32 of itself and one of that array. The backup is used if the first
 * copy fails any check. A partition's number is its position in the array.
 */
#include "base/buf.h"
#include "base/uuid.h"
#include "detect/partition_table.h"

enum { HEADER_BYTES_AT = 12, HEADER_CRC_AT = 16, OWN_SECTOR_AT = 24, FIRST_USABLE_AT = 40 };
enum { LAST_USABLE_AT = 48, ARRAY_SECTOR_AT = 72, COUNT_AT = 80, ENTRY_BYTES_AT = 84 };
enum { ARRAY_CRC_AT = 88, MIN_HEADER_BYTES = 92 };
enum { ENTRY_BYTES = 128, GUID_AT = 16, FIRST_SECTOR_AT = 32, LAST_SECTOR_AT = 40, NAME_AT = 56 };

/* The usual array has 128 entries, and takes one read. */
enum { ENTRIES_PER_READ = 128, MAX_ENTRIES = 1 << 20 };

struct header {
	uint64_t first_usable, last_usable, array_sector;
	uint32_t entry_count, array_crc;
};

/* Four bits at a time. */
uint32_t crc32_ieee(uint32_t crc, struct span bytes)
{
	uint32_t table[16];

	for (uint32_t i = 0; i < ARRAY_LEN(table); i++) {
		table[i] = i;
		for (int bit = 0; bit < 4; bit++)
			table[i] = table[i] >> 1 ^ (table[i] & 1 ? 0xedb88320 : 0);
	}
	crc = ~crc;
	for (size_t i = 0; i < bytes.len; i++) {
		crc ^= bytes.ptr[i];
		crc = crc >> 4 ^ table[crc & 15];
		crc = crc >> 4 ^ table[crc & 15];
	}
	return ~crc;
}

static uint64_t sector_count(const struct partition_table *table)
{
	return table->disk->size_bytes / table->sector_bytes;
}

/* `raw` is the contents of `sector`. Its checksum field is zeroed on the way. */
static bool decode_header(const struct partition_table *table, uint64_t sector, uint8_t *raw,
			  struct header *out)
{
	uint32_t bytes = load_le32(raw + HEADER_BYTES_AT), crc = load_le32(raw + HEADER_CRC_AT);

	store_le32(raw + HEADER_CRC_AT, 0);
	if (!span_starts_with(span_of(raw, MIN_HEADER_BYTES), "EFI PART") ||
	    bytes < MIN_HEADER_BYTES || bytes > table->sector_bytes ||
	    crc32_ieee(0, span_of(raw, bytes)) != crc || load_le64(raw + OWN_SECTOR_AT) != sector ||
	    load_le32(raw + ENTRY_BYTES_AT) != ENTRY_BYTES)
		return false;
	*out = (struct header){ .first_usable = load_le64(raw + FIRST_USABLE_AT),
				.last_usable = load_le64(raw + LAST_USABLE_AT),
				.array_sector = load_le64(raw + ARRAY_SECTOR_AT),
				.entry_count = load_le32(raw + COUNT_AT),
				.array_crc = load_le32(raw + ARRAY_CRC_AT) };
	return true;
}

/* The usable sectors and the array must be on the disk, and the header not among the former. */
static bool header_fits(const struct partition_table *table, uint64_t sector,
			const struct header *header)
{
	return header->first_usable <= header->last_usable &&
	       header->last_usable < sector_count(table) &&
	       !(header->first_usable < sector && sector < header->last_usable) &&
	       header->entry_count && header->entry_count <= MAX_ENTRIES &&
	       header->array_sector < sector_count(table) &&
	       (uint64_t)header->entry_count * ENTRY_BYTES <=
		       table->disk->size_bytes - header->array_sector * table->sector_bytes;
}

/* An entry is unused if its type is all zeros. One outside the usable sectors is skipped too. */
static void add_entry(struct partition_table *table, const struct header *header,
		      const uint8_t *raw, uint32_t number)
{
	uint64_t first = load_le64(raw + FIRST_SECTOR_AT), last = load_le64(raw + LAST_SECTOR_AT);
	uint64_t entry_at =
		header->array_sector * table->sector_bytes + (uint64_t)(number - 1) * ENTRY_BYTES;
	bool used = load_le64(raw) || load_le64(raw + 8);

	if (used && first >= header->first_usable && last <= header->last_usable &&
	    first <= last + 1)
		partition_add(table, (struct partition){ number, first * table->sector_bytes,
							 (last + 1 - first) * table->sector_bytes,
							 entry_at });
}

static int read_array(struct partition_table *table, const struct header *header, uint32_t *crc,
		      struct keel_error *err)
{
	uint64_t array_at = header->array_sector * table->sector_bytes;
	uint8_t raw[ENTRIES_PER_READ * ENTRY_BYTES];

	for (uint32_t done = 0; done < header->entry_count;) {
		size_t bytes = MIN(sizeof(raw), (size_t)(header->entry_count - done) * ENTRY_BYTES);

		TRY(block_read_bytes(table->disk, array_at + (uint64_t)done * ENTRY_BYTES, raw,
				     bytes, err));
		*crc = crc32_ieee(*crc, span_of(raw, bytes));
		for (size_t at = 0; at < bytes; at += ENTRY_BYTES)
			add_entry(table, header, raw + at, ++done);
	}
	return KEEL_OK;
}

/* Read the copy whose header is in `sector`. Unless it is valid, the list stays empty. */
static int read_copy(struct partition_table *table, uint64_t sector, bool *valid,
		     struct keel_error *err)
{
	uint8_t raw[BLOCK_MAX_BYTES];
	struct header header;
	uint32_t crc = 0;

	*valid = false;
	TRY(block_read_bytes(table->disk, sector * table->sector_bytes, raw, table->sector_bytes,
			     err));
	if (!decode_header(table, sector, raw, &header) || !header_fits(table, sector, &header))
		return KEEL_OK;
	TRY(read_array(table, &header, &crc, err));
	*valid = crc == header.array_crc;
	if (!*valid)
		table->count = 0;
	return KEEL_OK;
}

int gpt_read(struct partition_table *table, struct keel_error *err)
{
	bool valid;

	if (sector_count(table) < 2)
		return KEEL_OK;
	TRY(read_copy(table, 1, &valid, err));
	return valid ? KEEL_OK : read_copy(table, sector_count(table) - 1, &valid, err);
}

/* UTF-16, up to a NUL. A surrogate without its partner becomes U+FFFD. */
static void decode_name(struct span raw, struct buf *out)
{
	struct cursor in = { .rest = raw };

	for (uint32_t unit = cursor_u16(&in), next; unit; unit = next) {
		next = cursor_u16(&in);
		if (unit >> 10 == 0xd800 >> 10 && next >> 10 == 0xdc00 >> 10) {
			unit = 0x10000 + ((unit & 0x3ff) << 10 | (next & 0x3ff));
			next = cursor_u16(&in);
		}
		buf_put_utf8(out, unit >> 11 == 0xd800 >> 11 ? 0xfffd : unit);
	}
}

void gpt_name_partition(struct block_device *disk, uint64_t entry_at, struct keel_volume_names *out)
{
	/* The first three fields of a GUID are little-endian. */
	static const uint8_t order[] = { 3, 2, 1, 0, 5, 4, 7, 6, 8, 9, 10, 11, 12, 13, 14, 15 };
	struct buf name =
		buf_fixed((uint8_t *)out->partition_name, sizeof(out->partition_name) - 1);
	uint8_t raw[ENTRY_BYTES], uuid[UUID_RAW_BYTES];

	if (block_read_bytes(disk, entry_at, raw, sizeof(raw), NULL) < 0)
		return;
	for (size_t i = 0; i < sizeof(uuid); i++)
		uuid[i] = raw[GUID_AT + order[i]];
	uuid_format(uuid, out->partition_uuid);
	decode_name(span_of(raw + NAME_AT, ENTRY_BYTES - NAME_AT), &name);
	out->partition_name[name.len] = 0;
}
