/* fuzz_ext_replay.c - replaying a journal in memory, and then on the disk with its orphans. */
#include "fuzz/ext.h"

int fuzz(struct span input, struct keel_error *err)
{
	CLEANUP(image_free) struct image image;
	struct sight in_memory = { 0 }, on_disk = { 0 };
	int rc;

	sparse_image(input, &image);
	rc = ext_tour(&image, true, &in_memory, err);
	TRY(ext_tour(&image, false, &on_disk, err));
	TRY(ext_tour(&image, true, &on_disk, err));

	/* Only the orphans can make a difference, by what they free. */
	if (in_memory.usage.free_inodes == on_disk.usage.free_inodes &&
	    in_memory.usage.free_bytes == on_disk.usage.free_bytes)
		REQUIRE(rc == KEEL_OK && in_memory.digest == on_disk.digest, "the replays differ");
	return KEEL_OK;
}
