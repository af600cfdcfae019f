/*
 * fuzz_ext_replay.c - fuzzes the replay of an ext journal: first in memory, then on the disk
 * together with orphan clean-up.
 */
#include "fuzz/ext.h"

int fuzz(struct span input, struct keel_error *err)
{
	CLEANUP(image_free) struct image image;
	struct ext_summary in_memory = { 0 }, on_disk = { 0 };
	int rc;

	sparse_image(input, &image);
	rc = ext_walk(&image, true, &in_memory, err);
	TRY(ext_walk(&image, false, &on_disk, err));
	TRY(ext_walk(&image, true, &on_disk, err));

	/* Only the orphans can make a difference, by what they free. */
	if (in_memory.usage.free_inodes == on_disk.usage.free_inodes &&
	    in_memory.usage.free_bytes == on_disk.usage.free_bytes)
		REQUIRE(rc == KEEL_OK && in_memory.digest == on_disk.digest, "the replays differ");
	return KEEL_OK;
}
