/*
 * fuzz_indexed.c - fuzzes the readers of xz's indexes and zstd's seek table, and the decoding of
 * single blocks. A read must give the same bytes and status however often it is made.
 */
#include "block/byte_io.h"
#include "disks/indexed/indexed.h"
#include "fuzz/fuzz.h"
#include "support/memory_device.h"
#include "unit/disks/indexed/metered_runtime.h"

/* A larger disk only takes longer. */
enum { MOST_DISK_BYTES = 4 << 20, SAMPLES = 8, SAMPLE_BYTES = 3000 };

static int sample(struct block_device *disk, struct keel_error *err)
{
	for (unsigned i = SAMPLES; i--;) {
		const uint64_t at = disk->size_bytes * i / SAMPLES;
		uint8_t first[SAMPLE_BYTES], again[SAMPLE_BYTES];
		int rc = require_cause(block_read_bytes(disk, at, first, sizeof(first), err), err);

		assert_int_equal(block_read_bytes(disk, at, again, sizeof(again), err), rc);
		TRY(rc);
		assert_memory_equal(first, again, sizeof(first));
	}
	return KEEL_OK;
}

int fuzz(struct span input, struct keel_error *err)
{
	struct memory_device file = memory_device_on((uint8_t *)input.ptr, input.len, 1);
	struct decoded_disk *disk;
	int rc = require_cause(indexed_disk_open(&runtime, &file.device, NULL, &disk, err), err);

	if (rc == KEEL_OK && (!disk || disk->device.size_bytes > MOST_DISK_BYTES))
		rc = FAIL(err, KEEL_EFORMAT, "no index of a small disk");
	if (rc == KEEL_OK)
		rc = sample(&disk->device, err);
	if (disk)
		disk->free(disk);
	assert_int_equal(meter.live_bytes, 0);
	return rc;
}
