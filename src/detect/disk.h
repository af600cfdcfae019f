/*
 * disk.h - decides which disk formats a file has, by its contents or by the names that the user
 * pinned, and opens them.
 *
 * DISK-1  A guest can write any header to sector 0 of a raw disk. So a format that is not pinned is
 *         believed only if the same bytes, read raw, lead to no filesystem.
 * DISK-2  Only compression may hold a further format. Inside any other, the bytes are the guest's.
 */
#ifndef DETECT_DISK_H
#define DETECT_DISK_H

#include "detect/detect.h"
#include "disks/formats.h"

/* What the user says that a file is. All zeros pins nothing. */
struct detect_pin {
	const struct disk_format *disks[DISK_MAX_DEPTH]; /* from the file inwards */
	size_t disk_count;
	bool ends_raw; /* no further format follows those */
	const struct format *filesystem;
};

/* `names` has disk formats, then "raw", then a filesystem, with commas. Each is optional. */
MUST_CHECK int detect_pin_parse(const char *names, struct detect_pin *out, struct keel_error *err);

/*
 * `image->device` is the file. Open its disk formats in `stack`, and leave `image` describing the
 * decoded disk. Compression that has no index is left as it is, and detect_layout() names it. Call
 * disk_stack_free() whatever the result.
 */
MUST_CHECK int detect_disk(const struct runtime *rt, const struct detect_pin *pin,
			   struct detect_image *image, struct disk_stack *stack,
			   struct keel_error *err);

/* Open the `formats` of a struct disk_description on `file`, and detect nothing. */
MUST_CHECK int detect_reopen_disk(const struct runtime *rt, const char *formats,
				  struct block_device *file, struct disk_stack *stack,
				  struct keel_error *err);

#endif
