/*
 * image_root.h - opens an image file as the root of a transaction, by starting its filesystem
 * server and putting an imagestore on top.
 */
#ifndef LOCATION_IMAGE_ROOT_H
#define LOCATION_IMAGE_ROOT_H

#include "location/grow.h"
#include "tx/store.h"

/*
 * Lock and mount an image, for writing unless `options` ask for a dry run. The store's release()
 * unmounts and unlocks it. If `image` is not NULL, it receives the open image, which may be read
 * until then. A failure leaves the error's path empty.
 */
MUST_CHECK int image_root_open(const char *path, const struct keel_image_options *image_options,
			       const struct keel_tx_options *options, struct store **out,
			       struct image **image, struct keel_error *err);

/* The same, but the store may only be read until image_start_writer(). */
MUST_CHECK int image_root_open_deferred(const char *path,
					const struct keel_image_options *image_options,
					const struct keel_tx_options *options, struct store **out,
					struct image **image, struct keel_error *err);

/* The same, only to look at the volume, which may be one that cannot be written. */
MUST_CHECK int image_root_open_to_read(const char *path, const struct keel_image_options *options,
				       struct store **out, struct image **image,
				       struct keel_error *err);

/* For a store that one of those has opened. */
struct grower *image_root_grower(struct store *store);

/*
 * `rc` came from opening `path` to write it. If that is an archive or a compressed disk, make it
 * KEEL_EROFS and say so.
 */
MUST_CHECK int image_root_explain(const char *path, const struct keel_image_options *options,
				  int rc, struct keel_error *err);

#endif
