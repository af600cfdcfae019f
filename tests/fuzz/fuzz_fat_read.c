/* fuzz_fat_read.c - fuzzes recognizing, mounting and reading a FAT volume. */
#include "block/byte_io.h"
#include "fuzz/bounded_walk.h"
#include "fuzz/sparse.h"
#include "unit/servers/fat/fixture.h"

static void identify(struct block_device *device)
{
	struct volume_identity identity = { 0 };
	uint8_t head[PROBE_HEAD_BYTES];

	assert_ok(block_read_bytes(device, 0, head, sizeof(head), NULL));
	if (fat_probe(span_of(head, sizeof(head)), device) == PROBE_SUPERBLOCK)
		fat_identify(span_of(head, sizeof(head)), device, &identity);
	assert_int_equal(identity.label[sizeof(identity.label) - 1], 0);
}

int fuzz(struct span input, struct keel_error *err)
{
	CLEANUP(image_free) struct image image;
	struct rig rig = FAT_RIG;
	uint64_t digest;
	int rc;

	sparse_image(input, &image);
	image.device.read_only = true;
	identify(&image.device);
	rc = rig_try_mount(&rig, &image.device);
	*err = rig.err;
	if (rc == KEEL_OK) {
		rc = bounded_walk(rig.fs, &digest, err);
		rig_unmount(&rig);
	}
	assert_in_range(rig.meter.peak_bytes, 0, FUZZ_PEAK_BYTES);
	return require_cause(rc, err);
}
