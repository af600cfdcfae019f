/* table_growth.h - what the planners for an MBR and a GPT share. grow.h has their invariants. */
#ifndef DETECT_TABLE_GROWTH_H
#define DETECT_TABLE_GROWTH_H

#include "detect/partition_table.h"
#include "proto/growth_plan.h"

/* Far enough below 2^63 that no sum of two sizes overflows. */
#define TABLE_MAX_DISK_BYTES ((uint64_t)1 << 62)

#define TABLE_DAMAGED(err, why) \
	FAIL(err, KEEL_ECORRUPT, "the partition table cannot be changed, since " why)

struct table_growth {
	struct block_device *disk;
	struct detect_volume volume;
	uint64_t wanted_bytes; /* 0 for all the room that there is */
	struct growth_plan *plan; /* it starts with the present sizes */
};

/* What limits a partition, in bytes of the disk. */
struct partition_room {
	uint64_t obstacle_at; /* where the next one starts, or UINT64_MAX */
	uint32_t obstacle; /* its number, if that is known */
	bool is_overlapped;
	uint64_t tail_bytes; /* what the table needs at the end of the disk */
	uint64_t max_disk_bytes;
	const char *why_max;
};

static inline uint64_t growth_old_end(const struct table_growth *growth)
{
	return growth->volume.offset_bytes + growth->volume.size_bytes;
}

static inline uint64_t growth_new_end(const struct table_growth *growth)
{
	return growth->volume.offset_bytes + growth->plan->volume_bytes;
}

static inline bool growth_is_needed(const struct table_growth *growth)
{
	return growth->plan->volume_bytes > growth->volume.size_bytes;
}

/* Take into account that `other` is in use. */
static inline void growth_note_obstacle(const struct table_growth *growth, struct disk_range other,
					uint32_t number, struct partition_room *room)
{
	if (other.start < growth_old_end(growth)) {
		room->is_overlapped |= other.end > growth->volume.offset_bytes;
	} else if (other.start < room->obstacle_at) {
		room->obstacle_at = other.start;
		room->obstacle = number;
	}
}

/* Set the plan's sizes, or refuse. */
MUST_CHECK int growth_choose_sizes(const struct table_growth *growth,
				   const struct partition_room *room, struct keel_error *err);

MUST_CHECK int mbr_plan_growth(const struct table_growth *growth, struct keel_error *err);
MUST_CHECK int gpt_plan_growth(const struct table_growth *growth, struct keel_error *err);

/* Leaves the plan alone unless a GPT with such sectors has an intent. */
MUST_CHECK int gpt_plan_recovery(struct block_device *disk, uint32_t sector_bytes,
				 struct growth_plan *plan, struct keel_error *err);

/*
 * Make the entries of a GPT disk's MBR, whose sector is `boot`, fit the plan's sizes. The GPT's
 * usable sectors end at the byte `usable_end`. Fails for a hybrid MBR that cannot be kept right.
 */
MUST_CHECK int mbr_follow_gpt(const struct table_growth *growth, uint64_t usable_end, uint8_t *boot,
			      struct keel_error *err);

#endif
