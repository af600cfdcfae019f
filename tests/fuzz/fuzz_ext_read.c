/* fuzz_ext_read.c - mounting and reading an ext volume. */
#include "fuzz/ext.h"

int fuzz(struct span input, struct keel_error *err)
{
	CLEANUP(image_free) struct image image;
	struct sight sight;

	sparse_image(input, &image);
	return ext_tour(&image, true, &sight, err);
}
