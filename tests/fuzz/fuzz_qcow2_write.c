/*
 * fuzz_qcow2_write.c - fuzzes writing to a qcow2 image, and growing it.
 *
 * An image that is refused must be unchanged. In one that is accepted, writing and zeroing must
 * change only their own bytes of the disk, and leave the next writer nothing to refuse, repair or
 * erase.
 */
#include "fuzz/qcow2.h"
#include "support/random.h"

enum { WATCHED_BYTES = 128 << 10, MAX_WRITE_BYTES = 3000, MAX_ZERO_BYTES = 40000, WRITES = 12 };
enum { GROWN_BYTES = 3 << 20 };

static int write_randomly(struct rig *rig, uint8_t *model, size_t bytes, uint64_t seed)
{
	for (int i = 0; bytes && i < WRITES; i++) {
		size_t at = (size_t)draw(&seed, bytes);
		size_t most = i % 8 ? MAX_WRITE_BYTES : MAX_ZERO_BYTES;
		size_t len = 1 + (size_t)draw(&seed, MIN(most, bytes - at));

		__builtin_memset(model + at, i % 4, len);
		TRY(i % 8 ? rig_write(rig, at, span_of(model + at, len)) : rig_zero(rig, at, len));
		if (i % 5 == 0)
			TRY(rig_flush(rig));
	}
	return rig_flush(rig);
}

/* The new part must read as zeros, whatever the tables had there. */
static int grow(struct rig *rig, uint8_t *model, size_t *bytes)
{
	TRY(rig->disk->grow(rig->disk, add_saturating(rig->disk->device.size_bytes, GROWN_BYTES),
			    &rig->err));
	mem_zero(model + *bytes, WATCHED_BYTES - *bytes);
	*bytes = WATCHED_BYTES;
	return KEEL_OK;
}

static void require_intact(struct span file, struct span model)
{
	static uint8_t disk[WATCHED_BYTES];
	CLEANUP(rig_free) struct rig rig;

	rig_init(&rig, file, true);
	REQUIRE(rig_open(&rig) == KEEL_OK && rig_read(&rig, 0, model.len, disk) == KEEL_OK, "%s",
		rig.err.message);
	assert_int_equal(rig.writes, 0);
	assert_true(span_equal(span_of(disk, model.len), model));
}

int fuzz(struct span input, struct keel_error *err)
{
	static uint8_t model[WATCHED_BYTES];
	CLEANUP(rig_free) struct rig rig;
	int rc = open_input(&rig, input, true, err);
	size_t bytes;

	if (rc < 0) {
		assert_int_equal(rig.writes, 0);
		return rc;
	}
	bytes = (size_t)MIN(rig.disk->device.size_bytes, sizeof(model));
	rc = rig_read(&rig, 0, bytes, model);
	if (rc == KEEL_OK && input.len % 3 == 0)
		rc = grow(&rig, model, &bytes);
	if (rc == KEEL_OK)
		rc = write_randomly(&rig, model, bytes, input.len);
	if (rc == KEEL_OK)
		require_intact(blob_span(rig.bytes), span_of(model, bytes));
	*err = rig.err;
	return rc;
}
