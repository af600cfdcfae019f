/*
 * grow.h - plans the edits that give a volume more room, and makes them (proto/growth_plan.h).
 *
 * DISKGROW-1  No edit changes a byte of any partition.
 * DISKGROW-2  Whichever writes since the last flush a crash keeps, Linux and keel find every
 *             partition, with its old size or its new one.
 * DISKGROW-3  After detect_plan_recovery()'s edits, the disk is byte for byte as it was or as it
 *             was to be, or else it has an MBR that is as sound as either.
 */
#ifndef DETECT_GROW_H
#define DETECT_GROW_H

#include "detect/disk.h"
#include "proto/growth_plan.h"

/*
 * Only reads. The plan has no edits if the volume has the room already. KEEL_EREFUSED if something
 * is in the way, KEEL_ELIMIT if the table or the disk's format cannot describe the size, and
 * KEEL_ECORRUPT for a table that keel reads, but that is too damaged to change.
 */
MUST_CHECK int detect_plan_growth(const struct detect_disk *disk, const struct detect_image *image,
				  const struct disk_request *request, struct growth_plan *out,
				  struct keel_error *err);

/* Only reads. The plan has no edits unless such a growth was interrupted. */
MUST_CHECK int detect_plan_recovery(struct block_device *disk, struct growth_plan *out,
				    struct keel_error *err);

/* A raw disk is grown by whoever owns the file, and is not passed a DISK_GROW. */
MUST_CHECK int detect_apply_edit(const struct detect_disk *disk, const struct disk_edit *edit,
				 struct keel_error *err);

/* Examine the start of a range that is not empty, and move `range->start` past that. */
MUST_CHECK int detect_examine(struct block_device *disk, struct disk_range *range,
			      enum disk_contents *out, struct keel_error *err);

#endif
