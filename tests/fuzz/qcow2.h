/* qcow2.h - what the two fuzz targets for qcow2 share: an input as a file in a rig. */
#ifndef TESTS_FUZZ_QCOW2_H
#define TESTS_FUZZ_QCOW2_H

#include "fuzz/sparse.h"
#include "unit/disks/qcow2/rig.h"

static inline int open_input(struct rig *rig, struct span input, bool writable,
			     struct keel_error *err)
{
	CLEANUP(blob_free) struct blob file = { 0 };
	int rc;

	for (struct piece piece; sparse_next(&input, &piece);)
		blob_write(&file, piece.offset, piece.data);
	rig_init(rig, blob_span(file), writable);
	rc = rig_open(rig);
	*err = rig->err;
	assert_in_range(rig->meter.peak_bytes, 0, FUZZ_PEAK_BYTES);
	return rc;
}

#endif
