/* rig_image.c - mounts an input in the rig, and walks it. */
#include "fuzz/rig_image.h"

#include "fuzz/bounded_walk.h"
#include "fuzz/sparse.h"
#include "unit/servers/rig.h"

static int read_image(struct span image, struct keel_error *err)
{
	struct rig rig = { .image = image };
	int rc = rig_mount(&rig);
	uint64_t digest;

	*err = rig.err;
	TRY(rc);
	rc = bounded_walk(rig.fs, &digest, err);
	rig_unmount(&rig);
	assert_in_range(rig.meter.peak_bytes, 0, FUZZ_PEAK_BYTES);
	return rc;
}

int fuzz_rig_image(struct span input, struct keel_error *err)
{
	size_t bytes = sparse_bytes(input);
	uint8_t *image = calloc(1, bytes + 1);
	int rc;

	for (struct piece piece; sparse_next(&input, &piece);)
		mem_copy(image + piece.offset, piece.data.ptr, piece.data.len);
	rc = read_image(span_of(image, bytes), err);
	free(image);
	return rc;
}
