/* fuzz_ext_read.c - fuzzes mounting and reading an ext volume. */
#include "fuzz/ext.h"

int fuzz(struct span input, struct keel_error *err)
{
	CLEANUP(image_free) struct image image;
	struct ext_summary sight;

	sparse_image(input, &image);
	return ext_walk(&image, true, &sight, err);
}
