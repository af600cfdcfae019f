/* layer.h - what has changed in an overlay, as an OCI layer. */
#ifndef JOBS_EXPORT_LAYER_H
#define JOBS_EXPORT_LAYER_H

#include "linux/image/image.h"

/* Whether layer_save() will find the library that it needs. Ask before there is work to lose. */
MUST_CHECK int layer_check(struct keel_error *err);

/*
 * Write an uncompressed tar to `fd`. `overlay` is from stack_open(); it is still mounted, and
 * nothing is writing to it. `warn`, which may be NULL, hears of each entry that no layer can hold.
 */
MUST_CHECK int layer_save(struct image *overlay, int fd, keel_warning_fn *warn, void *context,
			  struct keel_error *err);

#endif
