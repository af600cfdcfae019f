/*
 * gpt.c - parses a GUID partition table.
 *
 * The header is in sector 1, and a backup is in the disk's last sector. Each locates its own array
 * of entries, and holds a CRC-32 of itself and one of that array. The backup is used if the first
 * copy fails any check. A partition's number is its position in the array.
 */
#include "detect/gpt.h"

#include "base/buf.h"
#include "base/uuid.h"

enum { GUID_AT = 16, NAME_AT = 56 };

/* The usual array has 128 entries, and takes one read. */
enum { ENTRIES_PER_READ = 128, MAX_ENTRIES = 1 << 20 };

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

/* `raw` is the contents of the header's sector. Its checksum field is zeroed on the way. */
static bool decode_header(uint8_t *raw, struct gpt_header *out)
{
	out->bytes = load_le32(raw + GPT_HEADER_BYTES_AT);
	out->crc = load_le32(raw + GPT_HEADER_CRC_AT);
	store_le32(raw + GPT_HEADER_CRC_AT, 0);
	if (!span_starts_with(span_of(raw, GPT_MIN_HEADER_BYTES), "EFI PART") ||
	    out->bytes < GPT_MIN_HEADER_BYTES || out->bytes > out->sector_bytes ||
	    crc32_ieee(0, span_of(raw, out->bytes)) != out->crc ||
	    load_le64(raw + GPT_OWN_SECTOR_AT) != out->own_sector ||
	    load_le32(raw + GPT_ENTRY_BYTES_AT) != GPT_ENTRY_BYTES)
		return false;
	out->other_sector = load_le64(raw + GPT_OTHER_SECTOR_AT);
	out->first_usable = load_le64(raw + GPT_FIRST_USABLE_AT);
	out->last_usable = load_le64(raw + GPT_LAST_USABLE_AT);
	out->array_sector = load_le64(raw + GPT_ARRAY_SECTOR_AT);
	out->entry_count = load_le32(raw + GPT_COUNT_AT);
	out->array_crc = load_le32(raw + GPT_ARRAY_CRC_AT);
	mem_copy(out->raw, raw, sizeof(out->raw));
	return true;
}

/* The usable sectors and the array must be on the disk, and the header not among the former. */
static bool header_fits(const struct gpt_header *header, uint64_t sectors)
{
	return header->first_usable <= header->last_usable && header->last_usable < sectors &&
	       !(header->first_usable < header->own_sector &&
		 header->own_sector < header->last_usable) &&
	       header->entry_count && header->entry_count <= MAX_ENTRIES &&
	       header->array_sector < sectors &&
	       (uint64_t)header->entry_count * GPT_ENTRY_BYTES <=
		       header->disk->size_bytes - header->array_sector * header->sector_bytes;
}

int gpt_read_header(struct block_device *disk, uint32_t sector_bytes, uint64_t sector,
		    struct gpt_header *out, bool *valid, struct keel_error *err)
{
	uint64_t sectors = disk->size_bytes / sector_bytes;
	uint8_t raw[BLOCK_MAX_BYTES];

	*valid = false;
	*out = (struct gpt_header){ disk, sector_bytes, .own_sector = sector };
	if (sector >= sectors)
		return KEEL_OK;
	TRY(block_read_bytes(disk, sector * sector_bytes, raw, sector_bytes, err));
	*valid = decode_header(raw, out) && header_fits(out, sectors);
	return KEEL_OK;
}

int gpt_read_array(const struct gpt_header *header, gpt_visit_fn *visit, void *context,
		   uint32_t *crc, struct keel_error *err)
{
	uint64_t array_at = header->array_sector * header->sector_bytes;
	uint8_t raw[ENTRIES_PER_READ * GPT_ENTRY_BYTES];

	*crc = 0;
	for (uint32_t done = 0; done < header->entry_count;) {
		size_t bytes =
			MIN(sizeof(raw), (size_t)(header->entry_count - done) * GPT_ENTRY_BYTES);

		TRY(block_read_bytes(header->disk, array_at + (uint64_t)done * GPT_ENTRY_BYTES, raw,
				     bytes, err));
		for (size_t at = 0; at < bytes; at += GPT_ENTRY_BYTES)
			visit(context, raw + at, ++done);
		*crc = crc32_ieee(*crc, span_of(raw, bytes));
	}
	return KEEL_OK;
}

struct listing {
	struct partition_table *table;
	struct gpt_header header;
};

/* An entry outside the usable sectors is skipped, like an unused one. */
static void add_entry(void *context, uint8_t *raw, uint32_t number)
{
	const struct listing *listing = context;
	const struct gpt_header *header = &listing->header;
	uint64_t first = load_le64(raw + GPT_FIRST_SECTOR_AT),
		 last = load_le64(raw + GPT_LAST_SECTOR_AT);
	uint64_t entry_at = header->array_sector * header->sector_bytes +
			    (uint64_t)(number - 1) * GPT_ENTRY_BYTES;

	if (gpt_entry_is_used(raw) && first >= header->first_usable &&
	    last <= header->last_usable && first <= last + 1)
		partition_add(listing->table,
			      (struct partition){ number, first * header->sector_bytes,
						  (last + 1 - first) * header->sector_bytes,
						  entry_at });
}

/* Read the copy whose header is in `sector`. Unless it is valid, the list stays empty. */
static int read_copy(struct partition_table *table, uint64_t sector, bool *valid,
		     struct keel_error *err)
{
	struct listing listing = { .table = table };
	uint32_t crc;

	TRY(gpt_read_header(table->disk, table->sector_bytes, sector, &listing.header, valid, err));
	if (!*valid)
		return KEEL_OK;
	TRY(gpt_read_array(&listing.header, add_entry, &listing, &crc, err));
	*valid = crc == listing.header.array_crc;
	if (!*valid)
		table->count = 0;
	return KEEL_OK;
}

int gpt_read(struct partition_table *table, struct keel_error *err)
{
	uint64_t sectors = table->disk->size_bytes / table->sector_bytes;
	bool valid;

	if (sectors < 2)
		return KEEL_OK;
	TRY(read_copy(table, 1, &valid, err));
	return valid ? KEEL_OK : read_copy(table, sectors - 1, &valid, err);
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
	uint8_t raw[GPT_ENTRY_BYTES], uuid[UUID_RAW_BYTES];

	if (block_read_bytes(disk, entry_at, raw, sizeof(raw), NULL) < 0)
		return;
	for (size_t i = 0; i < sizeof(uuid); i++)
		uuid[i] = raw[GUID_AT + order[i]];
	uuid_format(uuid, out->partition_uuid);
	decode_name(span_of(raw + NAME_AT, GPT_ENTRY_BYTES - NAME_AT), &name);
	out->partition_name[name.len] = 0;
}
