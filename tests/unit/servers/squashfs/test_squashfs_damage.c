/*
 * test_squashfs_damage.c - no image, node or failing host makes the server misbehave.
 *
 * Compression would catch most mutations first, so most are made in plain images.
 * Each round's seed is its number, which a failure prints.
 */
#include <string.h>

#include "base/bytes.h"
#include "linux/sys/runtime.h"
#include "support/long_run.h"
#include "support/unit.h"
#include "unit/servers/rig_walk.h"
#include "unit/servers/squashfs/source_tree.h"

#define PLAIN "-noI -noD -noF -noX "
#define REPEATABLE "-b 4K -nopad -all-root -all-time 1 -mkfs-time 1 -always-use-fragments"

enum { BLOCK = 4096, INODES_AT = 64 };

static uint64_t round_now;

/* Tables are a small part of an image, and get most of the damage. */
static void mutate(uint64_t *seed, struct buf *image, size_t tables_at)
{
	const struct {
		size_t from, to;
	} areas[] = {
		{ 0, 96 }, /* the superblock */
		{ 0, SIZE_MAX },
		{ tables_at, SIZE_MAX },
		{ tables_at, SIZE_MAX },
		{ tables_at, tables_at + 1000 }, /* inodes */
		{ tables_at, tables_at + 4000 },
		{ image->len - 250, SIZE_MAX }, /* ids and xattrs */
		{ image->len - 1200, SIZE_MAX },
	};
	uint64_t area = draw(seed, ARRAY_LEN(areas));
	uint8_t *at = image->ptr + areas[area].from +
		      draw(seed, MIN(areas[area].to, image->len) - areas[area].from - 3);

	walk_spoil(seed, at);
}

static void run_mutations(struct span good, uint64_t rounds, size_t peak_bytes)
{
	CLEANUP(buf_free) struct buf image = buf_on(HOST_HEAP);
	uint64_t refused = 0;

	if (run_is_long())
		rounds *= 50;
	for (round_now = 1; round_now <= rounds; round_now++) {
		uint64_t seed = round_now;
		struct walk walk = { 0 };

		buf_reset(&image);
		buf_put(&image, good);
		for (uint64_t left = 1 + draw(&seed, 6); left; left--)
			mutate(&seed, &image, load_le64(good.ptr + INODES_AT));
		walk.rig.image = buf_span(&image);
		walk_tree(&walk, 0);
		assert_in_range(walk.rig.meter.peak_bytes, 0, peak_bytes);
		assert_true(walk.status == KEEL_OK || walk.status == KEEL_ECORRUPT ||
			    walk.status == KEEL_EFORMAT || walk.status == KEEL_ELIMIT ||
			    walk.status == KEEL_ENOENT);
		refused += walk.failures > 0;
	}
	round_now = 0;
	assert_in_range(refused, rounds / 4, rounds);
}

static void test_mutated_plain_images_are_survived(void **state)
{
	CLEANUP(buf_free) struct buf image = source_pack(PLAIN REPEATABLE);

	run_mutations(buf_span(&image), 4000, 2 << 20);
}

static void test_mutated_compressed_images_are_survived(void **state)
{
	static const char *const options[] = {
		REPEATABLE " -comp gzip", REPEATABLE " -comp zstd", REPEATABLE " -comp lz4",
		REPEATABLE " -comp xz",	  REPEATABLE " -comp lzma", REPEATABLE " -comp lzo",
	};

	for (size_t i = 0; i < ARRAY_LEN(options); i++) {
		CLEANUP(buf_free) struct buf image = source_pack(options[i]);

		run_mutations(buf_span(&image), 150, 20 << 20);
	}
}

static void test_every_address_is_safe_as_a_node(void **state)
{
	CLEANUP(buf_free) struct buf image = source_pack(PLAIN REPEATABLE);

	for (round_now = 1; round_now < 4096 + 64; round_now++) {
		struct walk walk = { .rig.image = buf_span(&image) };

		walk_tree(&walk, round_now < 4096 ? round_now : UINT64_MAX >> (round_now - 4096));
		assert_in_range(walk.rig.meter.peak_bytes, 0, 2 << 20);
	}
	round_now = 0;
}

static void test_every_truncation_is_named(void **state)
{
	CLEANUP(buf_free) struct buf image = source_pack(REPEATABLE);

	for (size_t len = 0; len < image.len; len++) {
		struct rig rig = { .image = span_of(image.ptr, len) };

		assert_status(rig_mount(&rig), KEEL_ECORRUPT);
		assert_non_null(strstr(rig.err.message, "truncated"));
	}
}

static void test_a_failed_allocation_or_read_spoils_nothing(void **state)
{
	static const char *const options[] = { REPEATABLE " -comp zstd", REPEATABLE " -comp xz" };

	for (size_t i = 0; i < ARRAY_LEN(options); i++) {
		CLEANUP(buf_free) struct buf image = source_pack(options[i]);

		walk_with_each_failure(buf_span(&image));
	}
}

static int make_sample(void **state)
{
	TRY(source_setup(state));
	source_sample(BLOCK, 70); /* enough for an index */
	source_file(1, 34 * BLOCK + 1, "tree/mapped");
	return 0;
}

static int report_round(void **state)
{
	if (round_now)
		print_error("in round %ju\n", (uintmax_t)round_now);
	round_now = 0;
	return 0;
}

#define TEST(test) cmocka_unit_test_teardown(test, report_round)

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(test_mutated_plain_images_are_survived),
		TEST(test_mutated_compressed_images_are_survived),
		TEST(test_every_address_is_safe_as_a_node),
		TEST(test_every_truncation_is_named),
		TEST(test_a_failed_allocation_or_read_spoils_nothing),
	};

	return cmocka_run_group_tests(tests, make_sample, source_teardown);
}
