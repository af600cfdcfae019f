/* fuzz_erofs.c - fuzzes mounting and reading an EROFS image. */
#include "fuzz/rig_image.h"

int fuzz(struct span input, struct keel_error *err)
{
	return fuzz_rig_image(input, err);
}
