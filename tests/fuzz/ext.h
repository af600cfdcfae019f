/* ext.h - what the three targets for ext share. */
#ifndef TESTS_FUZZ_EXT_H
#define TESTS_FUZZ_EXT_H

#include "fuzz/bounded_walk.h"
#include "fuzz/sparse.h"
#include "unit/servers/ext/fixture.h"

struct sight {
	uint64_t digest; /* as tour() gives it */
	struct fs_usage usage;
};

/* Mount, tour and unmount. */
static inline int ext_tour(struct image *image, bool read_only, struct sight *out,
			   struct keel_error *err)
{
	struct rig rig = { 0 };
	int rc;

	image->device.read_only = read_only;
	rc = rig_try_mount(&rig, &image->device);
	*err = rig.err;
	if (rc == KEEL_OK) {
		rc = tour(rig.fs, &out->digest, err);
		out->usage = rig_usage(&rig);
		explained(rig_try_unmount(&rig), &rig.err);
	}
	assert_in_range(rig.meter.peak_bytes, 0, FUZZ_PEAK_BYTES);
	return explained(rc, err);
}

#endif
