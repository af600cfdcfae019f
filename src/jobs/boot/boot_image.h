/*
 * boot_image.h - opens a file for a boot, and asks its jailed helper where a volume is.
 *
 * A raw file that is named without a selector needs no helper. Unless it is seen to have
 * partitions, it goes to the guest whole, and the guest's server says what is wrong with it.
 */
#ifndef JOBS_BOOT_BOOT_IMAGE_H
#define JOBS_BOOT_BOOT_IMAGE_H

#include "linux/image/image.h"
#include "location/location.h"

/* Open and lock the location's file. Close `*out` if it was set, even after a failure. */
MUST_CHECK int boot_image_open(const struct location *location, bool writable,
			       const struct keel_image_options *given, struct image **out,
			       struct keel_error *err);

/* Unless it `is_required`, a file with several volumes and no selector is taken whole too. */
MUST_CHECK int boot_image_find_volume(struct image *image, const struct location *location,
				      bool is_required, struct keel_volume *out,
				      struct keel_error *err);

/* Whether offsets are in a disk that the helper decodes. A volume has been found. */
bool boot_image_is_encoded(const struct image *image);

/* Have the helper serve all of that disk, as HELPER_RAW_FILE. No volume can be found afterwards. */
MUST_CHECK int boot_image_mount_disk(struct image *image, struct keel_error *err);

#endif
