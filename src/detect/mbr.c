/*
 * mbr.c - parses a DOS partition table.
 *
 * The boot sector has four primary entries. An extended one holds a linked list of boot records,
 * each with a logical partition; those are numbered from 5. The partitions in the disklabel of a
 * BSD slice are numbered after them. An extended partition is not itself listed.
 *
 * The boot sector of a FAT, exFAT or NTFS volume ends in the same signature, and its code can
 * look like entries. Such a sector is not a table.
 */
#include "detect/mbr.h"

#include "base/text.h"

enum { SIGNATURE_AT = 510, SIGNATURE = 0xaa55, BOOTABLE = 0x80 };
enum { TYPE_FREEBSD = 0xa5, TYPE_OPENBSD = 0xa6, TYPE_NETBSD = 0xa9 };
enum { FIRST_LOGICAL = 5 };

/* The list of boot records may be a cycle. It ends after this many in a row that add nothing. */
enum { MAX_EMPTY_RECORDS = 100 };

#define BSD_MAGIC 0x82564557

enum { BSD_COUNT_AT = 138, BSD_ENTRIES_AT = 148, BSD_MAX_ENTRIES = 16 };
enum { BSD_ENTRY_BYTES = 16, BSD_SECTOR_BYTES = 512, BSD_WHOLE_SLICE = 2 };

struct parser {
	struct partition_table *table;
	struct mbr_entry primary[MBR_ENTRIES];
	uint32_t next_number;
};

static bool is_bsd_slice(struct mbr_entry entry)
{
	return entry.size_bytes && (entry.type == TYPE_FREEBSD || entry.type == TYPE_OPENBSD ||
				    entry.type == TYPE_NETBSD);
}

bool mbr_has_signature(const uint8_t *boot)
{
	return load_le16(boot + SIGNATURE_AT) == SIGNATURE;
}

bool mbr_protects_gpt(const uint8_t *boot)
{
	for (size_t i = 0; i < MBR_ENTRIES; i++)
		if (mbr_entry_of(boot, i, 1).type == MBR_TYPE_GPT)
			return true;
	return false;
}

bool mbr_is_strictly_protective(const uint8_t *boot)
{
	struct mbr_entry first = mbr_entry_of(boot, 0, 1);

	return first.type == MBR_TYPE_GPT && first.start_bytes == 1;
}

/* FAT has no magic number, so this goes by the fields of the BIOS parameter block. */
static bool is_fat(const uint8_t *boot)
{
	uint32_t sector_bytes = load_le16(boot + 11), cluster_sectors = boot[13];
	uint32_t reserved_sectors = load_le16(boot + 14), fat_count = boot[16], media = boot[21];
	uint32_t sectors = load_le16(boot + 19) | load_le32(boot + 32);

	return is_power_of_two(sector_bytes) && sector_bytes >= 512 && sector_bytes <= 4096 &&
	       is_power_of_two(cluster_sectors) && reserved_sectors && fat_count && sectors &&
	       (media >= 0xf8 || media == 0xf0);
}

/* Whether exFAT's boot checksum is right. It covers the bytes that a table's entries would take. */
static int is_exfat(struct block_device *disk, const uint8_t *boot, bool *out,
		    struct keel_error *err)
{
	enum { FLAGS_AT = 106, SECTOR_SHIFT_AT = 108, PERCENT_USED_AT = 112, SUMMED_SECTORS = 11 };
	uint8_t raw[MBR_RECORD_BYTES], shift = boot[SECTOR_SHIFT_AT];
	uint32_t sum = 0;
	size_t at;

	*out = false;
	if (shift < 9 || shift > 12)
		return KEEL_OK;
	for (at = 0; at < (size_t)SUMMED_SECTORS << shift; at++) {
		if (at % sizeof(raw) == 0)
			TRY(block_read_bytes(disk, at, raw, sizeof(raw), err));
		if (at != FLAGS_AT && at != FLAGS_AT + 1 && at != PERCENT_USED_AT)
			sum = (sum << 31 | sum >> 1) + raw[at % sizeof(raw)];
	}
	TRY(block_read_bytes(disk, at, raw, sizeof(sum), err));
	*out = load_le32(raw) == sum;
	return KEEL_OK;
}

/* Whether the master file table is where the boot sector says. */
static int is_ntfs(struct block_device *disk, const uint8_t *boot, bool *out,
		   struct keel_error *err)
{
	uint64_t cluster_bytes = (uint64_t)load_le16(boot + 11) * boot[13];
	uint8_t mft[4];

	TRY(block_read_bytes(disk, load_le64(boot + 48) * cluster_bytes, mft, sizeof(mft), err));
	*out = span_starts_with(span_of(mft, sizeof(mft)), "FILE");
	return KEEL_OK;
}

/* A partitioning tool may leave the name of an earlier filesystem behind, so that is not enough. */
static int is_volume_boot_sector(struct block_device *disk, const uint8_t *boot, bool *out,
				 struct keel_error *err)
{
	struct span name = span_of(boot + 3, 8);

	if (span_starts_with(name, "EXFAT   "))
		return is_exfat(disk, boot, out, err);
	if (span_starts_with(name, "NTFS    "))
		return is_ntfs(disk, boot, out, err);
	*out = is_fat(boot);
	return KEEL_OK;
}

static bool start_is_taken(const struct parser *parser, uint64_t start_bytes)
{
	for (size_t i = 0; i < MBR_ENTRIES; i++)
		if (parser->primary[i].size_bytes && parser->primary[i].start_bytes == start_bytes)
			return true;
	for (size_t i = 0; i < parser->table->count; i++)
		if (parser->table->partitions[i].start_bytes == start_bytes)
			return true;
	return false;
}

static void add_next(struct parser *parser, struct mbr_entry entry)
{
	partition_add(parser->table, (struct partition){ parser->next_number++, entry.start_bytes,
							 entry.size_bytes, 0 });
}

/* The last two entries of a boot record often hold garbage, so they must also fit its link. */
static void add_logical(struct parser *parser, const uint8_t *record, struct mbr_entry link,
			struct mbr_entry extended)
{
	for (size_t i = 0; i < MBR_ENTRIES; i++) {
		struct mbr_entry entry = mbr_entry_of(record, i, parser->table->sector_bytes);

		entry.start_bytes += link.start_bytes;
		if (entry.size_bytes && !mbr_is_extended(entry) && mbr_lies_in(entry, extended) &&
		    (i < 2 || mbr_lies_in(entry, link)) &&
		    !start_is_taken(parser, entry.start_bytes))
			add_next(parser, entry);
	}
}

/* A link counts from the start of the extended partition. False if none leads inside that. */
static bool find_link(const uint8_t *record, uint32_t sector_bytes, struct mbr_entry extended,
		      struct mbr_entry *link)
{
	for (size_t i = 0; i < MBR_ENTRIES; i++) {
		*link = mbr_entry_of(record, i, sector_bytes);
		if (mbr_is_extended(*link) && link->start_bytes) {
			link->start_bytes += extended.start_bytes;
			return mbr_lies_in(*link, extended);
		}
	}
	return false;
}

static int read_extended(struct parser *parser, struct mbr_entry extended, struct keel_error *err)
{
	struct partition_table *table = parser->table;
	uint8_t record[MBR_RECORD_BYTES];
	struct mbr_entry link = extended;

	for (int empty = 0; empty < MAX_EMPTY_RECORDS;) {
		size_t count_before = table->count;

		TRY(block_read_bytes(table->disk, link.start_bytes, record, sizeof(record), err));
		if (!mbr_has_signature(record))
			break;
		add_logical(parser, record, link, extended);
		if (!find_link(record, table->sector_bytes, extended, &link))
			break;
		empty = table->count == count_before ? empty + 1 : 0;
	}
	return KEEL_OK;
}

static struct mbr_entry bsd_entry_of(const uint8_t *label, size_t index)
{
	const uint8_t *raw = label + BSD_ENTRIES_AT + index * BSD_ENTRY_BYTES;

	return (struct mbr_entry){ .type = raw[12],
				   .start_bytes = (uint64_t)load_le32(raw + 4) * BSD_SECTOR_BYTES,
				   .size_bytes = (uint64_t)load_le32(raw) * BSD_SECTOR_BYTES };
}

/*
 * The label is in the slice's second sector. Its addresses count from the start of the disk;
 * or, in FreeBSD 10 and later, from that of the slice, whose own entry then starts at 0.
 */
static int read_disklabel(struct parser *parser, struct mbr_entry slice, struct keel_error *err)
{
	uint8_t label[BSD_SECTOR_BYTES];
	uint64_t origin = 0;
	size_t count;

	TRY(block_read_bytes(parser->table->disk, slice.start_bytes + BSD_SECTOR_BYTES, label,
			     sizeof(label), err));
	if (load_le32(label) != BSD_MAGIC)
		return KEEL_OK;
	count = MIN(load_le16(label + BSD_COUNT_AT), (size_t)BSD_MAX_ENTRIES);
	if (slice.type == TYPE_FREEBSD && count > BSD_WHOLE_SLICE &&
	    !bsd_entry_of(label, BSD_WHOLE_SLICE).start_bytes)
		origin = slice.start_bytes;
	for (size_t i = 0; i < count; i++) {
		struct mbr_entry entry = bsd_entry_of(label, i);

		entry.start_bytes += origin;
		if (entry.type && mbr_lies_in(entry, slice) && entry.size_bytes != slice.size_bytes)
			add_next(parser, entry);
	}
	return KEEL_OK;
}

int mbr_read(struct partition_table *table, const uint8_t *boot, struct keel_error *err)
{
	struct parser parser = { table, .next_number = FIRST_LOGICAL };
	struct mbr_entry *primary = parser.primary;
	bool is_volume;

	for (size_t i = 0; i < MBR_ENTRIES; i++) {
		primary[i] = mbr_entry_of(boot, i, table->sector_bytes);
		if (primary[i].status & ~BOOTABLE)
			return KEEL_OK;
	}
	TRY(is_volume_boot_sector(table->disk, boot, &is_volume, err));
	if (is_volume)
		return KEEL_OK;

	for (uint32_t i = 0; i < MBR_ENTRIES; i++)
		if (primary[i].size_bytes && !mbr_is_extended(primary[i]))
			partition_add(table, (struct partition){ i + 1, primary[i].start_bytes,
								 primary[i].size_bytes, 0 });
	for (size_t i = 0; i < MBR_ENTRIES; i++)
		if (mbr_is_extended(primary[i]) && primary[i].start_bytes)
			TRY(read_extended(&parser, primary[i], err));
	for (size_t i = 0; i < MBR_ENTRIES; i++)
		if (is_bsd_slice(primary[i]))
			TRY(read_disklabel(&parser, primary[i], err));
	return KEEL_OK;
}

/* What Linux takes as root=PARTUUID=. */
void mbr_name_partition(struct block_device *disk, uint32_t number, struct keel_volume_names *out)
{
	enum { DISK_ID_AT = 440 };
	uint8_t id[4];

	if (block_read_bytes(disk, DISK_ID_AT, id, sizeof(id), NULL) == KEEL_OK && load_le32(id))
		text_format(out->partition_uuid, sizeof(out->partition_uuid), "%08x-%02x",
			    load_le32(id), number);
}
