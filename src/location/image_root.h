/* image_root.h - the volume store over an image on the Linux host. */
#ifndef LOCATION_IMAGE_ROOT_H
#define LOCATION_IMAGE_ROOT_H

#include "linux/image/image.h"
#include "tx/store.h"

/*
 * Lock and mount an image, for writing unless `options` ask for a dry run. The store's
 * release() unmounts and unlocks it. Until then `*image`, unless that is NULL, may be read.
 * A failure names no path.
 */
MUST_CHECK int image_root_open(const char *path, const struct keel_image_options *image_options,
			       const struct keel_tx_options *options, struct store **out,
			       struct image **image, struct keel_error *err);

#endif
