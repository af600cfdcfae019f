/*
 * fuzz_patch.c - fuzzes parsing patches and applying them to a tree in the simulator.
 *
 * The input is a byte of options, a patch that creates the tree, a form feed, and a patch to that
 * tree. The linker substitutes the three functions below for the real ones.
 */
#include <keel/patch.h>
#include <libdeflate.h>

#include "fuzz/fuzz.h"
#include "location/location.h"
#include "support/sim/sim.h"
#include "tx/engine.h"

enum { ZLIB_HEADER_BYTES = 2, MAX_BYTES = 1 << 20 };

static struct sim *sim;

__typeof__(location_begin) begin_in_sim __asm__("__wrap_location_begin");
bool has_any_id(struct span contents, struct span id) __asm__("__wrap_binary_has_id");
bool has_true_id(struct span contents, struct span id) __asm__("__real_binary_has_id");
__typeof__(libdeflate_zlib_decompress)
	inflate_unsummed __asm__("__wrap_libdeflate_zlib_decompress");

int begin_in_sim(struct location *location, const struct keel_image_options *image,
		 const struct keel_tx_options *options, struct location_tx *out,
		 struct keel_error *err)
{
	*out = (struct location_tx){ 0 };
	return tx_begin(&sim->rt, &sim->store, options, &out->tx, err);
}

/* An id that starts with "f" is held to the contents. Any other matches. */
bool has_any_id(struct span contents, struct span id)
{
	return has_true_id(contents, id) || !span_starts_with(id, "f");
}

enum libdeflate_result inflate_unsummed(struct libdeflate_decompressor *inflater, const void *in,
					size_t in_bytes, void *out, size_t room, size_t *got)
{
	if (in_bytes < ZLIB_HEADER_BYTES)
		return LIBDEFLATE_BAD_DATA;
	return libdeflate_deflate_decompress(inflater, (const uint8_t *)in + ZLIB_HEADER_BYTES,
					     in_bytes - ZLIB_HEADER_BYTES, out, room, got);
}

static void on_file(void *context, const struct keel_patch_file *file)
{
	touch(span_str(file->path));
	touch(span_str(file->from ? file->from : ""));
}

static void on_hunk(void *context, const struct keel_patch_hunk *hunk)
{
	touch(span_str(hunk->path));
	touch(span_of(hunk->expected, hunk->expected_bytes));
	touch(span_of(hunk->actual, hunk->actual_bytes));
}

static int apply(struct span text, uint8_t choices, struct keel_error *err)
{
	const struct keel_patch_options options = { 1,
						    .flags = choices & 7U,
						    .strip = choices >> 3 & 3U,
						    .fuzz = choices >> 5 & 3U,
						    .max_bytes = MAX_BYTES,
						    .on_file = on_file,
						    .on_hunk = on_hunk };
	const struct keel_patch_input input = { "input", text.ptr, text.len };
	const struct sim_ignore blur = { .dir_times = true };
	uint64_t before = sim_digest(sim, &blur);
	int rc = keel_patch("root", &input, 1, &options, NULL, err);

	REQUIRE(rc == KEEL_OK || sim_digest(sim, &blur) == before, "a failure changed the tree");
	REQUIRE(!sim_lookup(sim, ".keel"), "the transaction was left behind");
	REQUIRE(!sim->misuse, "%s", sim->misuse);
	assert_int_equal(sim->live_blocks + sim->open_handles, 0);
	return require_cause(rc, err);
}

int fuzz(struct span input, struct keel_error *err)
{
	struct cursor in = { .rest = input };
	uint8_t choices = cursor_u8(&in);
	struct span creation = cursor_span(&in, span_find(in.rest, '\f'));
	int rc;

	cursor_u8(&in);
	sim = sim_new(&(struct sim_config){ .umask = 022 });
	apply(creation, 0, err);
	rc = apply(in.rest, choices, err);
	sim_free(sim);
	return rc;
}
