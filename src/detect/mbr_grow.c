/*
 * mbr_grow.c - plans the growth of a partition in a DOS table, and keeps a GPT disk's MBR in step.
 *
 * A logical partition has up to three entries around one another: the extended partition, the link
 * to its boot record, and its own. They grow from the outside in, after the disk, with a flush
 * between any two. So the table is sound at every point, and needs no recovery.
 */
#include "detect/mbr.h"
#include "detect/table_growth.h"

/* Linux numbers no more partitions than this. A longer list of boot records is a cycle. */
enum { MAX_RECORDS = 256 };

enum { MAX_CYLINDER = 1023, MAX_HEADS = 255, MAX_SECTORS = 63, CHS_BYTES = 3 };

struct geometry {
	uint32_t heads, sectors;
};

/* An entry, and where it is stored. */
struct placed_entry {
	struct mbr_entry entry; /* its start counts from that of the disk */
	uint64_t at; /* 0 if there is none */
	uint8_t raw[MBR_ENTRY_BYTES];
};

enum { EXTENDED, LINK, OWN, NESTING };

struct survey {
	const struct table_growth *growth;
	struct partition_room room;
	struct placed_entry around[NESTING];
};

/* A sector that is out of reach gets the last address that there is. */
static void encode_chs(struct geometry geometry, uint64_t sector, uint8_t *out)
{
	uint64_t per_cylinder = (uint64_t)geometry.heads * geometry.sectors, cylinder;

	sector = MIN(sector, (MAX_CYLINDER + 1) * per_cylinder - 1);
	cylinder = sector / per_cylinder;
	out[0] = (uint8_t)(sector / geometry.sectors % geometry.heads);
	out[1] = (uint8_t)((sector % geometry.sectors + 1) | (cylinder >> 2 & 0xc0));
	out[2] = (uint8_t)cylinder;
}

static bool chs_matches(struct geometry geometry, uint64_t sector, const uint8_t *stored)
{
	uint8_t chs[CHS_BYTES];

	encode_chs(geometry, sector, chs);
	return span_equal(span_of(chs, CHS_BYTES), span_of(stored, CHS_BYTES));
}

/* A table does not state its geometry. Take one that explains the entry, or else the usual one. */
static struct geometry find_geometry(const uint8_t *raw, uint64_t first, uint64_t last)
{
	struct geometry tried;

	for (tried.sectors = MAX_SECTORS; tried.sectors; tried.sectors--)
		for (tried.heads = MAX_HEADS; tried.heads; tried.heads--)
			if (chs_matches(tried, first, raw + MBR_FIRST_CHS_AT) &&
			    chs_matches(tried, last, raw + MBR_LAST_CHS_AT))
				return tried;
	return (struct geometry){ MAX_HEADS, MAX_SECTORS };
}

/* Make the stored `entry` end at the byte `end`, or as near to it as 32 bits allow. */
static void set_end(uint8_t *raw, struct mbr_entry entry, uint64_t end, uint32_t sector_bytes)
{
	uint64_t first = entry.start_bytes / sector_bytes,
		 old_last = mbr_end_of(entry) / sector_bytes - 1;
	uint64_t sectors = MIN((end - entry.start_bytes) / sector_bytes, UINT32_MAX);
	uint8_t *chs = raw + MBR_LAST_CHS_AT;

	/* All ones, which no geometry gives, is how UEFI says that it is out of reach. */
	if ((chs[0] & chs[1] & chs[2]) != UINT8_MAX)
		encode_chs(find_geometry(raw, first, old_last), first + sectors - 1, chs);
	store_le32(raw + MBR_SIZE_AT, (uint32_t)sectors);
}

static struct placed_entry place(const struct survey *survey, const uint8_t *record,
				 uint64_t record_at, size_t index, uint64_t origin)
{
	struct placed_entry placed = { mbr_entry_of(record, index,
						    survey->growth->volume.sector_bytes),
				       .at = record_at + mbr_entry_at(index) };

	placed.entry.start_bytes += origin;
	mem_copy(placed.raw, record + mbr_entry_at(index), MBR_ENTRY_BYTES);
	return placed;
}

static bool is_volume(const struct table_growth *growth, struct mbr_entry entry)
{
	return entry.start_bytes == growth->volume.offset_bytes &&
	       entry.size_bytes == growth->volume.size_bytes && !mbr_is_extended(entry);
}

static void note_obstacle(struct survey *survey, struct mbr_entry entry, uint32_t number)
{
	if (entry.size_bytes)
		growth_note_obstacle(survey->growth,
				     (struct disk_range){ entry.start_bytes, mbr_end_of(entry) },
				     number, &survey->room);
}

/* `link` led to the record. The last two entries count only if they fit it, as in Linux. */
static void survey_record(struct survey *survey, const uint8_t *record,
			  const struct placed_entry *extended, const struct placed_entry *link)
{
	uint64_t at = link->entry.start_bytes;

	note_obstacle(survey, (struct mbr_entry){ .start_bytes = at, MBR_RECORD_BYTES }, 0);
	for (size_t i = 0; i < MBR_ENTRIES; i++) {
		struct placed_entry logical = place(survey, record, at, i, at);

		if (mbr_is_extended(logical.entry) ||
		    (i >= 2 && !mbr_lies_in(logical.entry, link->entry)))
			continue;
		if (survey->around[OWN].at || !is_volume(survey->growth, logical.entry)) {
			note_obstacle(survey, logical.entry, 0);
			continue;
		}
		survey->around[EXTENDED] = *extended;
		if (link->at != extended->at)
			survey->around[LINK] = *link;
		survey->around[OWN] = logical;
	}
}

static bool find_link(const struct survey *survey, const uint8_t *record, uint64_t origin,
		      struct placed_entry *link)
{
	uint64_t record_at = link->entry.start_bytes;

	for (size_t i = 0; i < MBR_ENTRIES; i++) {
		*link = place(survey, record, record_at, i, origin);
		if (mbr_is_extended(link->entry) && link->entry.start_bytes != origin)
			return true;
	}
	return false;
}

static int survey_extended(struct survey *survey, const struct placed_entry *extended,
			   struct keel_error *err)
{
	struct placed_entry link = *extended;
	uint8_t record[MBR_RECORD_BYTES];

	for (int count = 0; count < MAX_RECORDS; count++) {
		TRY(block_read_bytes(survey->growth->disk, link.entry.start_bytes, record,
				     sizeof(record), err));
		if (!mbr_has_signature(record))
			return KEEL_OK;
		survey_record(survey, record, extended, &link);
		if (!find_link(survey, record, extended->entry.start_bytes, &link))
			return KEEL_OK;
		if (!mbr_lies_in(link.entry, extended->entry))
			return TABLE_DAMAGED(err, "a link leads out of its extended partition");
	}
	return TABLE_DAMAGED(err, "its list of logical partitions does not end");
}

static int survey_table(struct survey *survey, struct keel_error *err)
{
	const struct table_growth *growth = survey->growth;
	uint8_t boot[MBR_RECORD_BYTES];

	TRY(block_read_bytes(growth->disk, 0, boot, sizeof(boot), err));
	note_obstacle(survey, (struct mbr_entry){ .size_bytes = sizeof(boot) }, 0);
	for (uint32_t i = 0; i < MBR_ENTRIES; i++) {
		struct placed_entry primary = place(survey, boot, 0, i, 0);

		if (mbr_is_extended(primary.entry) && primary.entry.start_bytes)
			TRY(survey_extended(survey, &primary, err));
		if (growth->volume.partition == i + 1 && !survey->around[OWN].at)
			survey->around[OWN] = primary;
		else if (survey->around[EXTENDED].at != primary.at)
			note_obstacle(survey, primary.entry, i + 1);
	}
	return KEEL_OK;
}

/* The region that an entry is in may be the boot sector, or a record between partitions. */
static void plan_edits(struct survey *survey)
{
	const struct table_growth *growth = survey->growth;
	uint64_t end = growth_new_end(growth);
	struct growth_plan *plan = growth->plan;
	uint8_t region = 0;

	if (plan->disk_bytes > growth->disk->size_bytes)
		growth_plan_grow(plan);
	growth_plan_flush(plan, region); /* the disk's size, and what a killed run has written */
	for (struct placed_entry *next = survey->around; next < survey->around + NESTING; next++) {
		if (!next->at || mbr_end_of(next->entry) >= end)
			continue;
		set_end(next->raw, next->entry, end, growth->volume.sector_bytes);
		growth_plan_write(plan, region, next->at, span_of(next->raw, MBR_ENTRY_BYTES));
		growth_plan_flush(plan, region++);
	}
}

/*
 * Free space often holds what is left of a deleted partition, so only data in the last sector is
 * taken for something that was appended: a signature, or the footer of a VHD file.
 */
static struct disk_range trailer_of(const struct table_growth *growth)
{
	uint64_t end = growth->disk->size_bytes;

	return (struct disk_range){ MAX(growth_old_end(growth), end - MIN(end, DISK_SECTOR_BYTES)),
				    end };
}

int mbr_plan_growth(const struct table_growth *growth, struct keel_error *err)
{
	struct survey survey = {
		growth,
		.room = { .obstacle_at = UINT64_MAX,
			  .max_disk_bytes = (uint64_t)UINT32_MAX * growth->volume.sector_bytes,
			  .why_max = growth->volume.sector_bytes == 512
					     ? "an MBR describes less than 2 TiB"
					     : "an MBR describes less than 16 TiB" },
	};

	TRY(survey_table(&survey, err));
	if (!survey.around[OWN].at)
		return FAIL_REASON(err, KEEL_EREFUSED, KEEL_REASON_REBUILD_IMAGE,
				   "it is in a BSD disklabel, which keel does not change");
	TRY(growth_choose_sizes(growth, &survey.room, err));
	if (!growth_is_needed(growth))
		return KEEL_OK;
	if (survey.room.is_overlapped)
		return TABLE_DAMAGED(err, "the partition overlaps another, or the table itself");
	if (growth_new_end(growth) > trailer_of(growth).start)
		growth->plan->claims[0] = trailer_of(growth);
	plan_edits(&survey);
	return KEEL_OK;
}

static bool is_hybrid(const uint8_t *boot)
{
	for (size_t i = 0; i < MBR_ENTRIES; i++) {
		struct mbr_entry entry = mbr_entry_of(boot, i, 1);

		if (entry.type && entry.type != MBR_TYPE_GPT && entry.size_bytes)
			return true;
	}
	return false;
}

/* Where an entry of a hybrid MBR is to end. 0 if it cannot be kept right. */
static uint64_t hybrid_end(const struct table_growth *growth, uint64_t usable_end,
			   struct mbr_entry entry)
{
	const struct mbr_entry old = { .start_bytes = growth->volume.offset_bytes,
				       growth->volume.size_bytes };
	uint64_t end = mbr_end_of(entry), new_end = growth_new_end(growth);
	bool is_apart = end <= old.start_bytes || entry.start_bytes >= new_end;

	if (entry.type == MBR_TYPE_GPT && !is_apart && !mbr_lies_in(old, entry))
		return 0;
	if (entry.type == MBR_TYPE_GPT && end > usable_end)
		return growth->plan->disk_bytes;
	if (entry.type == MBR_TYPE_GPT)
		return is_apart ? end : MAX(end, new_end);
	if (is_volume(growth, entry))
		return new_end / growth->volume.sector_bytes <= UINT32_MAX ? new_end : 0;
	return is_apart && end <= usable_end ? end : 0;
}

int mbr_follow_gpt(const struct table_growth *growth, uint64_t usable_end, uint8_t *boot,
		   struct keel_error *err)
{
	uint32_t sector_bytes = growth->volume.sector_bytes;
	bool hybrid = is_hybrid(boot);

	for (uint32_t i = 0; i < MBR_ENTRIES; i++) {
		struct mbr_entry entry = mbr_entry_of(boot, i, sector_bytes);
		uint64_t end;

		if (!entry.type || !entry.size_bytes)
			continue;
		if (hybrid)
			end = hybrid_end(growth, usable_end, entry);
		else
			end = entry.start_bytes == sector_bytes ? growth->plan->disk_bytes
								: mbr_end_of(entry);
		if (!end)
			return FAIL_REASON(err, KEEL_EREFUSED, KEEL_REASON_REBUILD_IMAGE,
					   "entry %u of the hybrid MBR cannot be made to agree "
					   "with the larger partition",
					   i + 1);
		if (end > mbr_end_of(entry))
			set_end(boot + mbr_entry_at(i), entry, end, sector_bytes);
	}
	return KEEL_OK;
}
