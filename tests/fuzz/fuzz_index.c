/*
 * fuzz_index.c - fuzzes the tree that an archive's members make. The first byte chooses the mode
 * and how much to strip, and the rest is a script as in unit/archive/index/fixture.h.
 */
#include "fuzz/bounded_walk.h"
#include "fuzz/fuzz.h"
#include "unit/archive/index/model.h"

/* The model is slow, and has no limit on depth. */
#define SCRIPT_BYTES 600

int fuzz(struct span input, struct keel_error *err)
{
	struct cursor in = { .rest = span_of(input.ptr, MIN(input.len, SCRIPT_BYTES)) };
	uint8_t choice = cursor_u8(&in);
	struct rig rig = { .options = { .mode = choice % 3, .max_depth = UINT32_MAX } };
	uint64_t digest;
	int rc;

	if (rig.options.mode != INDEX_MERGED_LAYERS)
		rig.options.strip_components = choice / 3 % 3;
	rc = rig.options.mode == INDEX_ONE_LAYER ? rig_load(&rig, in.rest)
						 : model_compare(&rig, in.rest);
	*err = rig.err;
	if (rc == KEEL_OK) {
		free(rig_list(&rig));
		assert_ok(bounded_walk(rig.fs, &digest, err));
	}
	rig_free(&rig);
	return rc;
}
