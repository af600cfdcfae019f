/* fuzz_qcow2_read.c - fuzzes reading a qcow2 image: the first runs of data, and the disk's end. */
#include "fuzz/qcow2.h"

enum { MAX_RUNS = 200, READ_BYTES = 20000 };

static int read_runs(struct rig *rig)
{
	static uint8_t data[READ_BYTES];
	struct block_device *disk = &rig->disk->device;
	uint64_t at = 0, start, end;
	size_t bytes;

	for (int i = 0; i < MAX_RUNS && at < disk->size_bytes; i++, at = end) {
		TRY(disk->ops->next_data(disk, at, &start, &end, &rig->err));
		assert_true(at <= start && start <= end && at < end && end <= disk->size_bytes);
		bytes = (size_t)MIN(end - at, sizeof(data));
		TRY(rig_read(rig, at, bytes, data));
		assert_true(span_is_zeros(span_of(data, (size_t)MIN(start - at, bytes))));
		TRY(rig_read(rig, end - 1, 1, data));
	}
	bytes = (size_t)MIN(disk->size_bytes, sizeof(data));
	return rig_read(rig, disk->size_bytes - bytes, bytes, data);
}

int fuzz(struct span input, struct keel_error *err)
{
	CLEANUP(rig_free) struct rig rig;
	int rc;

	TRY(open_input(&rig, input, false, err));
	rc = read_runs(&rig);
	assert_in_range(rig.meter.peak_bytes, 0, FUZZ_PEAK_BYTES);
	*err = rig.err;
	return rc;
}
