/*
 * gpt_grow.c - plans the growth of a partition in a GPT, and the recovery of one that was
 * interrupted.
 *
 * Linux reads only the primary GPT, whose header has a checksum of entries in another sector. No
 * order of writes can change both. So the header first switches to the new backup's entries, and
 * switches back once its own have been changed. A flush follows each of these steps:
 *
 *   1  Add the intent, at the stage BEGUN, to the primary header's sector.
 *   2  Grow the disk.
 *   3  Erase the old backup, and write the new one.
 *   4  Give the header its new sizes and the backup's entries, at the stage SWITCHED. The commit.
 *   5  Copy the entries to their usual place, and write the MBR's.
 *   6  Write the final header, which removes the intent.
 *
 * GPTGROW-1  The old backup is erased before the commit. After it, that place may hold files.
 * GPTGROW-2  An intent holds for one header, whose checksum it has. If another program has changed
 *            that, no entry and no size is changed.
 * GPTGROW-3  An intent is as untrusted as the table. It is checked as a new request would be, and
 *            never makes the disk grow.
 */
#include "detect/gpt.h"
#include "detect/mbr.h"
#include "detect/table_growth.h"

#define INTENT_MAGIC "KGR1"

enum { INTENT_AT = 256, MBR_TABLE_BYTES = MBR_ENTRIES * MBR_ENTRY_BYTES };
enum { PRIMARY_SECTOR = 1 };
enum { HEAD, TAIL }; /* the regions: before the usable sectors, and after them */

/* The layout is in docs/formats.md. */
struct intent {
	enum { NO_INTENT, BEGUN, SWITCHED } stage;
	uint32_t header_crc, old_mbr_crc, partition;
	uint64_t volume_bytes, disk_bytes; /* the new ones */
	uint64_t home_sector, old_backup_sector; /* of the two arrays of entries */
	uint8_t mbr[MBR_TABLE_BYTES]; /* the new entries */
};

struct gpt_growth {
	struct table_growth table;
	struct partition_room room;
	struct gpt_header header; /* as it is on the disk */
	uint8_t boot[MBR_RECORD_BYTES];
	struct intent intent;
	bool has_stray_entry;
};

static void encode_intent(const struct intent *intent, uint8_t *sector)
{
	struct buf out = buf_fixed(sector + INTENT_AT, DISK_SECTOR_BYTES - INTENT_AT);

	buf_put(&out, span_str(INTENT_MAGIC));
	buf_u32(&out, intent->stage);
	buf_u32(&out, load_le32(sector + GPT_HEADER_CRC_AT));
	buf_u32(&out, intent->old_mbr_crc);
	buf_u32(&out, intent->partition);
	buf_u64(&out, intent->volume_bytes);
	buf_u64(&out, intent->disk_bytes);
	buf_u64(&out, intent->home_sector);
	buf_u64(&out, intent->old_backup_sector);
	buf_put(&out, span_of(intent->mbr, sizeof(intent->mbr)));
	buf_u32(&out, crc32_ieee(0, buf_span(&out)));
}

static void decode_intent(const struct gpt_header *header, struct intent *out)
{
	struct span all = span_after(span_of(header->raw, sizeof(header->raw)), INTENT_AT);
	struct cursor in = { .rest = all };
	bool has_magic = span_starts_with(cursor_span(&in, 4), INTENT_MAGIC);
	uint32_t stage = cursor_u32(&in), crc;
	struct span mbr;

	out->header_crc = cursor_u32(&in);
	out->old_mbr_crc = cursor_u32(&in);
	out->partition = cursor_u32(&in);
	out->volume_bytes = cursor_u64(&in);
	out->disk_bytes = cursor_u64(&in);
	out->home_sector = cursor_u64(&in);
	out->old_backup_sector = cursor_u64(&in);
	mbr = cursor_span(&in, sizeof(out->mbr));
	mem_copy(out->mbr, mbr.ptr, mbr.len);
	crc = crc32_ieee(0, span_of(all.ptr, all.len - in.rest.len));
	out->stage = stage;
	if (!has_magic || stage > SWITCHED || crc != cursor_u32(&in) || header->bytes > INTENT_AT)
		*out = (struct intent){ .stage = NO_INTENT };
}

static uint64_t array_sectors(const struct gpt_header *header)
{
	return ((uint64_t)header->entry_count * GPT_ENTRY_BYTES + header->sector_bytes - 1) /
	       header->sector_bytes;
}

/* The sectors from `first` up to `end`. */
static struct disk_range bytes_of(const struct gpt_header *header, uint64_t first, uint64_t end)
{
	return (struct disk_range){ first * header->sector_bytes, end * header->sector_bytes };
}

static struct disk_range array_at(const struct gpt_header *header, uint64_t sector)
{
	return bytes_of(header, sector, sector + array_sectors(header));
}

/* Whether an array fits at `sector`, and lies after the sector `after` and before `before`. */
static bool array_fits(const struct gpt_header *header, uint64_t sector, uint64_t after,
		       uint64_t before)
{
	return after < sector && sector < before && array_sectors(header) <= before - sector;
}

static uint32_t mbr_crc(const uint8_t *boot)
{
	return crc32_ieee(0, span_of(boot + MBR_ENTRIES_AT, MBR_TABLE_BYTES));
}

/* `intent` may be NULL. */
static void write_header(struct growth_plan *plan, const struct gpt_header *header,
			 const struct intent *intent)
{
	uint8_t raw[DISK_SECTOR_BYTES] = { 0 };

	mem_copy(raw, header->raw, header->bytes);
	store_le64(raw + GPT_OWN_SECTOR_AT, header->own_sector);
	store_le64(raw + GPT_OTHER_SECTOR_AT, header->other_sector);
	store_le64(raw + GPT_LAST_USABLE_AT, header->last_usable);
	store_le64(raw + GPT_ARRAY_SECTOR_AT, header->array_sector);
	store_le32(raw + GPT_ARRAY_CRC_AT, header->array_crc);
	store_le32(raw + GPT_HEADER_CRC_AT, crc32_ieee(0, span_of(raw, header->bytes)));
	if (intent)
		encode_intent(intent, raw);
	growth_plan_write(plan, header->own_sector == PRIMARY_SECTOR ? HEAD : TAIL,
			  header->own_sector * header->sector_bytes, span_of(raw, sizeof(raw)));
}

/* Steps 5 and 6. `mbr` may be NULL. */
static void plan_switch_back(struct growth_plan *plan, struct gpt_header header,
			     uint64_t home_sector, const uint8_t *mbr)
{
	growth_plan_copy(plan, HEAD, array_at(&header, header.array_sector),
			 home_sector * header.sector_bytes);
	if (mbr)
		growth_plan_write(plan, HEAD, MBR_ENTRIES_AT, span_of(mbr, MBR_TABLE_BYTES));
	growth_plan_flush(plan, HEAD);
	header.array_sector = home_sector;
	write_header(plan, &header, NULL);
	growth_plan_flush(plan, HEAD);
}

static uint64_t new_last_sector(const struct gpt_growth *growth)
{
	return growth_new_end(&growth->table) / growth->header.sector_bytes - 1;
}

static void grow_entry(void *context, uint8_t *entry, uint32_t number)
{
	const struct gpt_growth *growth = context;

	if (number == growth->intent.partition)
		store_le64(entry + GPT_LAST_SECTOR_AT, new_last_sector(growth));
}

/* The backup stays where it is if that is the end of the disk, and the partition fits before it. */
static bool backup_moves(const struct gpt_growth *growth)
{
	const struct gpt_header *header = &growth->header;

	return header->other_sector != growth->table.plan->disk_bytes / header->sector_bytes - 1 ||
	       new_last_sector(growth) > header->last_usable;
}

/* The primary header of step 4. */
static int build_switched(struct gpt_growth *growth, struct gpt_header *out, struct keel_error *err)
{
	*out = growth->header;
	out->array_sector = growth->intent.old_backup_sector;
	if (backup_moves(growth)) {
		out->other_sector = growth->table.plan->disk_bytes / out->sector_bytes - 1;
		out->array_sector = out->other_sector - array_sectors(out);
		out->last_usable = out->array_sector - 1;
	}
	return gpt_read_array(&growth->header, grow_entry, growth, &out->array_crc, err);
}

/* Step 3. GPTGROW-1 */
static void plan_backup(const struct gpt_growth *growth, const struct gpt_header *switched)
{
	const struct gpt_header *old = &growth->header;
	uint64_t array = switched->array_sector * old->sector_bytes;
	struct growth_plan *plan = growth->table.plan;
	struct gpt_header backup = *switched;
	uint8_t last[sizeof(uint64_t)];

	backup.own_sector = switched->other_sector;
	backup.other_sector = PRIMARY_SECTOR;
	store_le64(last, new_last_sector(growth));
	growth_plan_zero(plan, TAIL, array_at(old, growth->intent.old_backup_sector));
	growth_plan_zero(plan, TAIL, bytes_of(old, old->other_sector, old->other_sector + 1));
	growth_plan_zero(plan, TAIL, bytes_of(old, backup.own_sector, backup.own_sector + 1));
	growth_plan_copy(plan, TAIL, array_at(old, old->array_sector), array);
	growth_plan_write(plan, TAIL,
			  array + (uint64_t)(growth->intent.partition - 1) * GPT_ENTRY_BYTES +
				  GPT_LAST_SECTOR_AT,
			  span_of(last, sizeof(last)));
	write_header(plan, &backup, NULL);
	growth_plan_flush(plan, TAIL);
}

/* Steps 3 to 6. */
static int plan_from_backup(struct gpt_growth *growth, struct keel_error *err)
{
	struct growth_plan *plan = growth->table.plan;
	struct intent intent = growth->intent;
	struct gpt_header switched;

	TRY(build_switched(growth, &switched, err));
	plan_backup(growth, &switched);
	intent.stage = SWITCHED;
	write_header(plan, &switched, &intent);
	growth_plan_flush(plan, HEAD);
	plan_switch_back(plan, switched, intent.home_sector, intent.mbr);
	return KEEL_OK;
}

static void survey_entry(void *context, uint8_t *entry, uint32_t number)
{
	uint64_t first = load_le64(entry + GPT_FIRST_SECTOR_AT);
	uint64_t last = load_le64(entry + GPT_LAST_SECTOR_AT);
	struct gpt_growth *growth = context;
	const struct gpt_header *header = &growth->header;

	if (!gpt_entry_is_used(entry) || number == growth->table.volume.partition)
		return;
	if (first < header->first_usable || last > header->last_usable || first > last + 1)
		growth->has_stray_entry = true;
	else
		growth_note_obstacle(&growth->table, bytes_of(header, first, last + 1), number,
				     &growth->room);
}

/* Set the plan's sizes. */
static int survey(struct gpt_growth *growth, struct keel_error *err)
{
	const struct gpt_header *header = &growth->header;
	uint32_t crc;

	growth->room = (struct partition_room){
		.obstacle_at = UINT64_MAX,
		.tail_bytes = (array_sectors(header) + 1) * header->sector_bytes,
		.max_disk_bytes = TABLE_MAX_DISK_BYTES,
		.why_max = "no disk can be larger",
	};
	TRY(gpt_read_array(header, survey_entry, growth, &crc, err));
	if (crc != header->array_crc)
		return TABLE_DAMAGED(err, "its primary GPT is damaged");
	return growth_choose_sizes(&growth->table, &growth->room, err);
}

/* DISKGROW-1. The intent says where the arrays are. */
static int check_layout(const struct gpt_growth *growth, struct keel_error *err)
{
	const struct gpt_header *header = &growth->header;
	const struct intent *intent = &growth->intent;

	if (growth->has_stray_entry)
		return TABLE_DAMAGED(err, "a partition lies outside its usable sectors");
	if (growth->room.is_overlapped)
		return TABLE_DAMAGED(err, "the partition overlaps another");
	if (header->bytes > INTENT_AT)
		return TABLE_DAMAGED(err, "its header is of an unknown size");
	if (!array_fits(header, intent->home_sector, PRIMARY_SECTOR, header->first_usable))
		return TABLE_DAMAGED(err, "its entries are not before its usable sectors");
	if (header->other_sector >= header->disk->size_bytes / header->sector_bytes ||
	    !array_fits(header, intent->old_backup_sector, header->last_usable,
			header->other_sector))
		return TABLE_DAMAGED(err, "its backup is not between its usable sectors and the "
					  "end of the disk");
	return KEEL_OK;
}

/* A damaged backup is no obstacle, since it is replaced. */
static int find_backup_array(const struct gpt_header *header, uint64_t *out, struct keel_error *err)
{
	struct gpt_header backup;
	bool valid;

	TRY(gpt_read_header(header->disk, header->sector_bytes, header->other_sector, &backup,
			    &valid, err));
	valid = valid &&
		array_fits(header, backup.array_sector, header->last_usable, header->other_sector);
	*out = valid ? backup.array_sector : header->other_sector - array_sectors(header);
	return KEEL_OK;
}

/* All that is past the usable sectors, but for the backup. */
static void claim_tail(const struct gpt_growth *growth)
{
	const struct gpt_header *header = &growth->header;
	uint64_t array = growth->intent.old_backup_sector;
	struct disk_range *claims = growth->table.plan->claims;

	claims[0] = bytes_of(header, header->last_usable + 1, array);
	claims[1] = bytes_of(header, array + array_sectors(header), header->other_sector);
	claims[2] = (struct disk_range){ (header->other_sector + 1) * header->sector_bytes,
					 header->disk->size_bytes };
}

/* Check that the table can be changed, and complete the intent. */
static int prepare(struct gpt_growth *growth, struct keel_error *err)
{
	const struct gpt_header *header = &growth->header;
	struct intent *intent = &growth->intent;

	TRY(check_layout(growth, err));
	intent->stage = BEGUN;
	intent->old_mbr_crc = mbr_crc(growth->boot);
	intent->partition = growth->table.volume.partition;
	intent->volume_bytes = growth->table.plan->volume_bytes;
	intent->disk_bytes = growth->table.plan->disk_bytes;
	TRY(mbr_follow_gpt(&growth->table, (header->last_usable + 1) * header->sector_bytes,
			   growth->boot, err));
	mem_copy(intent->mbr, growth->boot + MBR_ENTRIES_AT, MBR_TABLE_BYTES);
	return KEEL_OK;
}

static int load(struct gpt_growth *growth, bool *valid, struct keel_error *err)
{
	struct block_device *disk = growth->table.disk;

	TRY(block_read_bytes(disk, 0, growth->boot, sizeof(growth->boot), err));
	TRY(gpt_read_header(disk, growth->table.volume.sector_bytes, PRIMARY_SECTOR,
			    &growth->header, valid, err));
	if (*valid)
		decode_intent(&growth->header, &growth->intent);
	return KEEL_OK;
}

/* Only a dry run meets an intent here. It gets the sizes, and recovery would see to the rest. */
int gpt_plan_growth(const struct table_growth *table, struct keel_error *err)
{
	struct gpt_growth growth = { .table = *table };
	struct growth_plan *plan = table->plan;
	bool valid, is_pending;

	TRY(load(&growth, &valid, err));
	if (!valid)
		return TABLE_DAMAGED(err, "its primary GPT is damaged");
	TRY(survey(&growth, err));
	if (!growth_is_needed(table))
		return KEEL_OK;
	is_pending = growth.intent.stage != NO_INTENT;
	if (growth.intent.stage != SWITCHED)
		growth.intent.home_sector = growth.header.array_sector;
	TRY(find_backup_array(&growth.header, &growth.intent.old_backup_sector, err));
	TRY(prepare(&growth, err));
	if (backup_moves(&growth) && !is_pending)
		claim_tail(&growth);

	write_header(plan, &growth.header, &growth.intent);
	growth_plan_flush(plan, HEAD);
	if (plan->disk_bytes > table->disk->size_bytes) {
		growth_plan_grow(plan);
		growth_plan_flush(plan, HEAD);
	}
	return plan_from_backup(&growth, err);
}

/* Unless the entry is a valid one, the volume stays empty. */
static void find_entry(void *context, uint8_t *entry, uint32_t number)
{
	uint64_t first = load_le64(entry + GPT_FIRST_SECTOR_AT);
	uint64_t last = load_le64(entry + GPT_LAST_SECTOR_AT);
	struct gpt_growth *growth = context;
	const struct gpt_header *header = &growth->header;
	struct detect_volume *volume = &growth->table.volume;

	if (number != growth->intent.partition || !gpt_entry_is_used(entry) ||
	    first < header->first_usable || last > header->last_usable || first > last)
		return;
	volume->partition = number;
	volume->offset_bytes = first * header->sector_bytes;
	volume->size_bytes = (last + 1 - first) * header->sector_bytes;
}

/* GPTGROW-2 and GPTGROW-3. If the disk has its old size, nothing but the intent was written. */
static bool can_resume(struct gpt_growth *growth)
{
	const struct intent *intent = &growth->intent;
	struct table_growth *table = &growth->table;

	if (intent->header_crc != growth->header.crc ||
	    intent->old_mbr_crc != mbr_crc(growth->boot) ||
	    intent->disk_bytes != table->disk->size_bytes || !table->volume.partition ||
	    intent->home_sector != growth->header.array_sector || !intent->volume_bytes ||
	    intent->volume_bytes > intent->disk_bytes)
		return false;
	table->wanted_bytes = intent->volume_bytes;
	table->plan->volume_bytes = table->volume.size_bytes;
	return survey(growth, NULL) == KEEL_OK && growth_is_needed(table) &&
	       table->plan->disk_bytes == table->disk->size_bytes &&
	       prepare(growth, NULL) == KEEL_OK;
}

/* sfdisk leaves the entries wherever it finds them, so this may hold after it has changed them. */
static bool borrows_entries(const struct gpt_growth *growth)
{
	const struct gpt_header *header = &growth->header;

	return growth->intent.stage == SWITCHED && header->array_sector >= header->first_usable &&
	       array_fits(header, header->array_sector, 0,
			  header->disk->size_bytes / header->sector_bytes) &&
	       array_fits(header, growth->intent.home_sector, PRIMARY_SECTOR, header->first_usable);
}

static int plan_recovery(struct gpt_growth *growth, struct keel_error *err)
{
	const struct intent *intent = &growth->intent;
	bool is_unchanged = intent->header_crc == growth->header.crc;
	bool has_old_mbr = intent->old_mbr_crc == mbr_crc(growth->boot);
	struct growth_plan *plan = growth->table.plan;

	growth_plan_flush(plan, HEAD); /* what a killed run has written */
	if (intent->stage == BEGUN && can_resume(growth)) {
		plan->recovery = DISK_GROWTH_FINISHED;
		return plan_from_backup(growth, err);
	}
	plan->disk_bytes = growth->table.disk->size_bytes;
	if (borrows_entries(growth)) {
		plan->recovery = is_unchanged ? DISK_GROWTH_FINISHED : DISK_GROWTH_DROPPED;
		plan_switch_back(plan, growth->header, intent->home_sector,
				 is_unchanged && has_old_mbr ? intent->mbr : NULL);
		return KEEL_OK;
	}
	plan->recovery = DISK_GROWTH_DROPPED;
	write_header(plan, &growth->header, NULL);
	growth_plan_flush(plan, HEAD);
	return KEEL_OK;
}

int gpt_plan_recovery(struct block_device *disk, uint32_t sector_bytes, struct growth_plan *plan,
		      struct keel_error *err)
{
	struct gpt_growth growth = { .table = { disk, .volume.sector_bytes = sector_bytes,
						.plan = plan } };
	const struct gpt_header *header = &growth.header;
	bool valid;
	uint32_t crc;

	TRY(load(&growth, &valid, err));
	if (!valid || !growth.intent.stage || !mbr_has_signature(growth.boot) ||
	    !mbr_protects_gpt(growth.boot) || header->first_usable <= PRIMARY_SECTOR)
		return KEEL_OK;
	TRY(gpt_read_array(header, find_entry, &growth, &crc, err));
	if (crc == header->array_crc)
		TRY(plan_recovery(&growth, err));
	plan->volume_bytes = 0;
	return KEEL_OK;
}
