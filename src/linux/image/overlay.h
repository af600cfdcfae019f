/*
 * overlay.h - stacks read-only images under a writable overlay, which is served by a jailed helper
 * that holds no disk.
 *
 * The overlay is itself a writable image, and is used, unmounted and closed as one. Its requests to
 * a layer go through that image's VFS. So they can only read, they are audited, and they reach a
 * new server if the last one died.
 */
#ifndef LINUX_IMAGE_OVERLAY_H
#define LINUX_IMAGE_OVERLAY_H

#include "linux/image/image.h"

struct overlay_layers {
	/* The lowest first, so layer N of a struct fs_mapping is `images[N - 1]`. */
	struct image *images[FS_MAX_LAYERS];
	size_t count;
	/* These two are as in struct overlay_options. */
	uint64_t oci_layers;
	bool resumes_top;
};

/*
 * The images are read-only, and are borrowed until image_close(). A budget of 0 is a quarter
 * of the machine's memory. `options` may be NULL; `partition` and `offset_bytes` mean nothing.
 */
MUST_CHECK int overlay_image_open(const struct overlay_layers *layers, uint64_t budget_bytes,
				  const struct keel_image_options *options, struct image **out,
				  struct keel_error *err);

/* An overlay that was opened with this budget cannot hold more names than this. */
uint64_t overlay_most_entries(uint64_t budget_bytes);

#endif
