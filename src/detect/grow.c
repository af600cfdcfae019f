/* grow.c - finds what holds a volume, has that table's code plan the growth, and makes edits. */
#include "detect/grow.h"

#include "detect/table_growth.h"
#include "proto/fs.h"

enum { BUFFER_BYTES = 16 << 10 };

/* A filesystem that fills its room ends on a multiple of this, as its blocks do. */
#define VOLUME_UNIT_BYTES 4096U

/* Partitioning tools align to this. A disk that grows by such units keeps its free tail. */
#define DISK_UNIT_BYTES ((uint64_t)1 << 20)

static uint64_t round_down(uint64_t bytes, uint64_t unit)
{
	return bytes - bytes % unit;
}

static int fail_in_the_way(const struct partition_room *room, uint64_t start_bytes,
			   struct keel_error *err)
{
	uintmax_t most = room->obstacle_at - start_bytes;

	if (room->obstacle)
		return FAIL_REASON(err, KEEL_EREFUSED, KEEL_REASON_REBUILD_IMAGE,
				   "partition %u follows it, so it can have at most %ju bytes",
				   room->obstacle, most);
	return FAIL_REASON(err, KEEL_EREFUSED, KEEL_REASON_REBUILD_IMAGE,
			   "another partition follows it, so it can have at most %ju bytes", most);
}

int growth_choose_sizes(const struct table_growth *growth, const struct partition_room *room,
			struct keel_error *err)
{
	uint64_t start = growth->volume.offset_bytes, wanted = growth->wanted_bytes, end;
	uint64_t limit = MIN(room->max_disk_bytes, growth->disk->size_bytes);
	struct growth_plan *plan = growth->plan;

	limit = round_down(limit, growth->volume.sector_bytes);
	limit = MIN(limit - MIN(limit, room->tail_bytes), room->obstacle_at);
	if (!wanted)
		wanted = round_down(limit - MIN(limit, start), VOLUME_UNIT_BYTES);
	plan->volume_bytes =
		MAX(plan->volume_bytes, round_down(wanted, growth->volume.sector_bytes));
	if (!growth_is_needed(growth))
		return KEEL_OK;
	end = start + plan->volume_bytes;
	if (end > room->obstacle_at)
		return fail_in_the_way(room, start, err);
	if (end > room->max_disk_bytes - room->tail_bytes)
		return FAIL(err, KEEL_ELIMIT, "%s, so the partition can have at most %ju bytes",
			    room->why_max,
			    (uintmax_t)(room->max_disk_bytes -
					MIN(room->max_disk_bytes, room->tail_bytes + start)));
	if (end > limit)
		plan->disk_bytes = MIN(
			round_down(end + room->tail_bytes + DISK_UNIT_BYTES - 1, DISK_UNIT_BYTES),
			room->max_disk_bytes);
	return KEEL_OK;
}

static void plan_bare(const struct disk_request *request, struct growth_plan *plan)
{
	uint64_t old_bytes = plan->disk_bytes;

	plan->claims[0] = (struct disk_range){ MIN(request->used_bytes, old_bytes), old_bytes };
	plan->disk_bytes = MAX(old_bytes, round_down(request->volume_bytes, DISK_SECTOR_BYTES));
	plan->volume_bytes = plan->disk_bytes;
	if (plan->disk_bytes > old_bytes)
		growth_plan_grow(plan);
}

static const struct detect_volume *find_volume(const struct detect_layout *layout, uint64_t at)
{
	for (size_t i = 0; i < layout->count; i++)
		if (layout->volumes[i].offset_bytes == at)
			return &layout->volumes[i];
	return NULL;
}

/* DISKGROW-1 */
static int check_spares_partitions(const struct growth_plan *plan,
				   const struct detect_layout *layout, struct keel_error *err)
{
	for (size_t i = 0; i < layout->count; i++) {
		const struct detect_volume *volume = &layout->volumes[i];
		const struct disk_range range = { volume->offset_bytes,
						  volume->offset_bytes + volume->size_bytes };

		if (volume->table && volume->size_bytes && growth_plan_touches(plan, range))
			return TABLE_DAMAGED(err, "a part of it lies inside a partition");
	}
	return KEEL_OK;
}

static int plan_volume(const struct detect_image *image, const struct disk_request *request,
		       struct growth_plan *plan, struct keel_error *err)
{
	struct table_growth growth = { image->device, .wanted_bytes = request->volume_bytes, plan };
	const struct detect_volume *volume;
	struct detect_layout layout;
	int rc = detect_layout(image, &layout, err);

	if (rc < 0 && rc != KEEL_EFORMAT)
		return rc;
	volume = rc == KEEL_OK ? find_volume(&layout, request->offset_bytes) : NULL;
	if (volume && !layout.container[0]) {
		plan_bare(request, plan);
		return KEEL_OK;
	}
	if (!volume || volume->table == TABLE_NONE)
		return FAIL_REASON(err, KEEL_EREFUSED, KEEL_REASON_REBUILD_IMAGE,
				   "the filesystem at byte %ju is part of a larger file, and no "
				   "partition table says what follows it",
				   (uintmax_t)request->offset_bytes);
	if (volume->is_cut_off)
		return FAIL(err, KEEL_ECORRUPT, "the partition runs past the end of the disk");
	growth.volume = *volume;
	plan->volume_bytes = volume->size_bytes;
	TRY((volume->table == TABLE_GPT ? gpt_plan_growth : mbr_plan_growth)(&growth, err));
	return check_spares_partitions(plan, &layout, err);
}

int detect_plan_growth(const struct detect_disk *disk, const struct detect_image *image,
		       const struct disk_request *request, struct growth_plan *out,
		       struct keel_error *err)
{
	struct decoded_disk *decoded = disk->decoded;

	*out = (struct growth_plan){ .disk_bytes = disk->device->size_bytes };
	if (request->volume_bytes > TABLE_MAX_DISK_BYTES)
		return FAIL(err, KEEL_ELIMIT, "no disk can be so large");
	TRY(plan_volume(image, request, out, err));
	if (!decoded || out->disk_bytes == disk->device->size_bytes)
		return KEEL_OK;
	if (!decoded->grow)
		return FAIL(err, KEEL_ENOTSUP, "a disk of the format %s cannot grow",
			    disk->format->name);
	return decoded->check_grow(decoded, out->disk_bytes, err);
}

/* An MBR is sound after each of its edits, so only a GPT has anything to recover. */
int detect_plan_recovery(struct block_device *disk, struct growth_plan *out, struct keel_error *err)
{
	*out = (struct growth_plan){ .disk_bytes = disk->size_bytes };
	TRY(gpt_plan_recovery(disk, 512, out, err));
	return out->recovery ? KEEL_OK : gpt_plan_recovery(disk, 4096, out, err);
}

static int copy(struct block_device *disk, const struct disk_edit *edit, struct keel_error *err)
{
	uint8_t buffer[BUFFER_BYTES];

	for (uint64_t done = 0; done < edit->bytes; done += sizeof(buffer)) {
		size_t len = (size_t)MIN(edit->bytes - done, sizeof(buffer));

		TRY(block_read_bytes(disk, edit->from + done, buffer, len, err));
		TRY(block_write_bytes(disk, edit->at + done, span_of(buffer, len), err));
	}
	return KEEL_OK;
}

int detect_apply_edit(const struct detect_disk *disk, const struct disk_edit *edit,
		      struct keel_error *err)
{
	struct block_device *device = disk->device;

	if (device->read_only)
		return FAIL_PLAIN(err, KEEL_EROFS);
	switch (edit->kind) {
	case DISK_FLUSH:
		return device->ops->flush(device, err);
	case DISK_GROW:
		if (!disk->decoded || !disk->decoded->grow)
			return FAIL(err, KEEL_ENOTSUP, "the disk cannot grow");
		return disk->decoded->grow(disk->decoded, edit->at, err);
	case DISK_WRITE:
		return block_write_bytes(device, edit->at, span_of(edit->data, (size_t)edit->bytes),
					 err);
	case DISK_COPY:
		return copy(device, edit, err);
	case DISK_ZERO:
		break;
	}
	return block_zero(device, edit->at, edit->bytes, err);
}

/* `data` starts on a sector, unless the range does not, and is not all zeros. */
static enum disk_contents classify_last_sector(struct span data)
{
	size_t at = (size_t)round_down(data.len - 1, DISK_SECTOR_BYTES);

	while (span_is_zeros(span_after(data, at)))
		at -= DISK_SECTOR_BYTES;
	return span_starts_with(span_after(data, at), FS_GROWTH_MARK) ? DISK_HAS_GROWTH
								      : DISK_HAS_DATA;
}

/* From the end, since only the last data counts. `*out` stays as it is if there is none. */
static int examine_run(struct block_device *disk, struct disk_range run, enum disk_contents *out,
		       struct keel_error *err)
{
	uint8_t buffer[BUFFER_BYTES];

	for (uint64_t at; run.start < run.end; run.end = at) {
		struct span data;

		at = MAX(round_down(run.end - 1, sizeof(buffer)), run.start);
		data = span_of(buffer, (size_t)(run.end - at));
		TRY(block_read_bytes(disk, at, buffer, data.len, err));
		if (!span_is_zeros(data)) {
			*out = classify_last_sector(data);
			break;
		}
	}
	return KEEL_OK;
}

int detect_examine(struct block_device *disk, struct disk_range *range, enum disk_contents *out,
		   struct keel_error *err)
{
	struct disk_range run;
	uint64_t end;

	*out = DISK_HAS_ZEROS;
	TRY(block_next_data(disk, range->start, range->end, &range->start, &end, err));
	end = MIN(range->end,
		  round_down(range->start, DISK_EXAMINED_BYTES) + 2 * DISK_EXAMINED_BYTES);
	for (; range->start < end; range->start = run.end) {
		TRY(block_next_data(disk, range->start, end, &run.start, &run.end, err));
		TRY(examine_run(disk, run, out, err));
	}
	return KEEL_OK;
}
