/*
 * fuzz_simg.c - fuzzes the reader of Android sparse images. It must read the same whether opening
 * has indexed the file or has left that to the reads.
 */
#include "block/byte_io.h"
#include "disks/simg.h"
#include "disks/simg_crc.h"
#include "fuzz/fuzz.h"
#include "support/memory_device.h"
#include "unit/disks/simg/simg_runtime.h"

enum { MOST_RUNS = 256, SAMPLE_BYTES = 8192 };

/* Read the start of each run of data, and hash that with its place. */
static int sample(struct block_device *disk, struct simg_crc *hash, struct keel_error *err)
{
	uint8_t data[SAMPLE_BYTES];
	uint64_t start, end = 0;

	for (int run = 0; run < MOST_RUNS && end < disk->size_bytes; run++) {
		size_t bytes;

		TRY(block_next_data(disk, end, disk->size_bytes, &start, &end, err));
		assert_true(start <= end && end <= disk->size_bytes);
		bytes = MIN(end - start, sizeof(data));
		TRY(block_read_bytes(disk, start, data, bytes, err));
		simg_crc_add_data(hash, span_of(&start, sizeof(start)));
		simg_crc_add_data(hash, span_of(data, bytes));
	}
	return KEEL_OK;
}

static int open_and_sample(struct span input, uint64_t step_ms, struct simg_crc *hash,
			   struct keel_error *err)
{
	struct memory_device file = memory_device_on((uint8_t *)input.ptr, input.len, 1);
	struct decoded_disk *disk;
	int rc;

	tick_ms = step_ms;
	TRY(simg_format.open(&runtime, &file.device, &disk, err));
	rc = sample(&disk->device, hash, err);
	disk->free(disk);
	return rc;
}

int fuzz(struct span input, struct keel_error *err)
{
	struct simg_crc late = { 0 }, early = { 0 };
	int late_rc = require_cause(open_and_sample(input, SLOW_TICK_MS, &late, err), err);
	int rc = open_and_sample(input, 0, &early, err);

	assert_int_equal(meter.live_bytes, 0);
	assert_in_range(meter.peak_bytes, 0, FUZZ_PEAK_BYTES);
	TRY(rc);
	assert_ok(late_rc);
	assert_int_equal(late.as_defined, early.as_defined);
	return KEEL_OK;
}
