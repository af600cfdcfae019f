/*
 * disk.h - decides which disk format a file has, by its contents or by the name that the user
 * pinned, and opens it.
 *
 * DISK-1  A guest can write any header to sector 0 of a raw disk. So a format that is not pinned is
 *         believed only if the same bytes, read raw, lead to no filesystem.
 * DISK-2  Inside a disk format the bytes are the guest's, and are never decoded again.
 */
#ifndef DETECT_DISK_H
#define DETECT_DISK_H

#include "detect/detect.h"
#include "disks/formats.h"

/* What the user says that a file is. All zeros pins nothing. */
struct detect_pin {
	bool has_disk;
	const struct disk_format *disk; /* NULL for a raw disk */
	const struct format *filesystem;
};

/* `names` is a disk format or "raw", a filesystem, or one of each with a comma. */
MUST_CHECK int detect_pin_parse(const char *names, struct detect_pin *out, struct keel_error *err);

struct detect_disk {
	struct block_device *device; /* the file itself, for a raw disk */
	const struct disk_format *format; /* NULL for a raw disk, as is the next */
	struct decoded_disk *decoded; /* the caller frees it */
};

/*
 * `image->device` is the file. Open the disk in it, and leave `image` describing that. If the pin
 * has a disk format, nothing is detected. `*out` is set only on success.
 */
MUST_CHECK int detect_open_disk(const struct runtime *rt, const struct detect_pin *pin,
				struct detect_image *image, struct detect_disk *out,
				struct keel_error *err);

#endif
