/* ext.h - mounts and walks an ext image within a memory limit, for the three ext fuzz targets. */
#ifndef TESTS_FUZZ_EXT_H
#define TESTS_FUZZ_EXT_H

#include "fuzz/bounded_walk.h"
#include "fuzz/sparse.h"
#include "unit/servers/ext/fixture.h"

struct ext_summary {
	uint64_t digest; /* as bounded_walk() gives it */
	struct fs_usage usage;
};

/* Mount, walk and unmount. */
static inline int ext_walk(struct image *image, bool read_only, struct ext_summary *out,
			   struct keel_error *err)
{
	struct rig rig = { 0 };
	int rc;

	image->device.read_only = read_only;
	rc = rig_try_mount(&rig, &image->device);
	*err = rig.err;
	if (rc == KEEL_OK) {
		rc = bounded_walk(rig.fs, &out->digest, err);
		out->usage = rig_usage(&rig);
		require_cause(rig_try_unmount(&rig), &rig.err);
	}
	assert_in_range(rig.meter.peak_bytes, 0, FUZZ_PEAK_BYTES);
	return require_cause(rc, err);
}

#endif
