/*
 * oci_layer.h - saves the changes in an overlay as an OCI image layer, which is a tar archive with
 * whiteout entries for what was removed.
 */
#ifndef JOBS_EXPORT_OCI_LAYER_H
#define JOBS_EXPORT_OCI_LAYER_H

#include "jobs/export/type.h"
#include "linux/image/image.h"

/*
 * Choose the compression by the name of the layer's file, and check that it can be written. Call
 * this before anything is written to the overlay, so that a failure loses no changes.
 */
MUST_CHECK int layer_choose_type(const char *name, struct export_type *out, struct keel_error *err);

struct layer_options {
	keel_warning_fn *warn; /* called for each entry that is not saved whole; may be NULL */
	void *context;
	uint64_t most_entries; /* from overlay_most_entries(), or 0 for a walk's usual limit */
	bool salvages; /* last resort: skip what cannot be read, and keep holes */
	struct export_type type; /* a tar, with any compression */
};

/*
 * Write the layer to `fd`. `overlay` is from overlay_image_open(); it is still mounted,
 * and nothing is writing to it. `output_failed`, which may be NULL, says whether a failure came
 * from writing to `fd`.
 */
MUST_CHECK int layer_save(struct image *overlay, int fd, const struct layer_options *options,
			  bool *output_failed, struct keel_error *err);

#endif
