/*
 * keel/resize.h - grow an ext volume, with its partition and the raw or qcow2 file that holds it.
 *
 * The filesystem, the partition table and the disk format are parsed and written only in the jail.
 */
#ifndef KEEL_RESIZE_H
#define KEEL_RESIZE_H

#include <keel/read.h>
#include <keel/tx.h>

struct keel_resize_sizes {
	uint64_t filesystem_bytes; /* with its metadata */
	uint64_t volume_bytes; /* of its partition; without one, of the disk */
	uint64_t disk_bytes; /* of the raw file or device, or of the disk inside a qcow2 file */
};

struct keel_resize_result {
	struct keel_resize_sizes before, after;
	uint32_t partition; /* its number, or 0 if it has none */
	uint64_t reserved[5];
};

enum keel_resize_flags {
	/* Give the same result or the same refusal, and write nothing. */
	KEEL_RESIZE_DRY_RUN = 1 << 0,
	/* Add `size_bytes` to the filesystem's present size. */
	KEEL_RESIZE_RELATIVE = 1 << 1,
};

struct keel_resize_options {
	uint32_t version;
	uint32_t flags; /* enum keel_resize_flags */
	/*
	 * The filesystem's new size. A tail that is too short to be of use is left out of it. 0,
	 * unless it is relative, fills the room that there is and leaves the disk's size alone.
	 */
	uint64_t size_bytes;
	const struct keel_browse_options *where; /* may be NULL */
	const struct keel_tx_options *tx; /* for recovery, and for warnings; may be NULL */
};

#define KEEL_RESIZE_OPTIONS_INIT \
	{                        \
		.version = 1     \
	}

/**
 * Grow the volume that `image` names, as IMAGE, IMAGE@pN or IMAGE@label=NAME. Its partition and
 * the disk grow as far as that needs. Whatever a crash interrupted there is recovered first.
 *
 * A refusal changes nothing. After another failure, a kill or a power cut, and then
 * keel_location_recover(), every file is there. The filesystem then has its old size or its new
 * one, and the partition and the disk may be larger already. Repeating the call finishes it.
 *
 * @param options  may be NULL, which fills the room that there is
 * @param result   may be NULL; untouched after a failure
 *
 * @retval KEEL_EINVAL    The size is less than the present one.
 * @retval KEEL_ENOTSUP   The filesystem is not ext.
 * @retval KEEL_EROFS     keel cannot write to this volume or disk; the message says why.
 * @retval KEEL_EREFUSED  Another partition or other data is in the way.
 * @retval KEEL_ELIMIT    The filesystem, the table or the disk format cannot describe the size.
 * @retval KEEL_ENOSPC    The device, or a file on this host, cannot be so large.
 * @retval KEEL_EBUSY     It is mounted, or the lock was not free within the timeout.
 */
KEEL_API KEEL_MUST_CHECK int keel_resize(const char *image,
					 const struct keel_resize_options *options,
					 struct keel_resize_result *result, struct keel_error *err);

#endif
