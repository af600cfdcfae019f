/* test_create.c - the arithmetic of sizes, and what only a program can ask of keel_create(). */
#include <keel/create.h>
#include <keel/root.h>

#include "jobs/create/mkfs.h"
#include "linux/image/options.h"
#include "support/random.h"
#include "support/unit.h"

static const char *const type_names[] = { "ext4", "ext3", "ext2", "fat" };

/* Small and large numbers are equally likely. */
static uint64_t draw_scaled(uint64_t *seed, unsigned most_bits)
{
	return draw(seed, (uint64_t)1 << draw(seed, most_bits + 1));
}

static struct mkfs draw_volume(uint64_t *seed)
{
	const uint64_t files = draw_scaled(seed, 22), data_bytes = draw_scaled(seed, 36);
	struct mkfs mkfs = { .contents = { files, .root_slots = draw_scaled(seed, 16) } };

	assert_ok(mkfs_init(&mkfs, type_names[draw(seed, ARRAY_LEN(type_names))], NULL));
	mkfs.is_partition = draw(seed, 2);
	mkfs.contents.needs_large_blocks = !draw(seed, 4);
	mkfs.free_bytes = draw(seed, 2) ? draw_scaled(seed, 34) : 0;
	for (unsigned unit = 0; unit < MKFS_UNIT_SIZES; unit++)
		mkfs.contents.bytes[unit] = data_bytes + files * ((uint64_t)SECTOR_BYTES << unit);
	return mkfs;
}

/* A partition of the size auto gets more than that if the disk has a size. */
static void test_every_size_from_auto_on_fits(void **state)
{
	for (uint64_t trial = 0; trial < 2000; trial++) {
		uint64_t seed = trial;
		const struct mkfs mkfs = draw_volume(&seed);
		const uint64_t auto_bytes = mkfs_auto_bytes(&mkfs);
		const uint64_t step_bytes = mkfs.is_partition ? MIB : 128 * KIB;

		assert_int_equal(auto_bytes % step_bytes, 0);
		for (uint64_t more = 0; more < 200 && auto_bytes < mkfs.type->most_bytes; more++) {
			uint64_t size_bytes =
				auto_bytes +
				step_bytes * (more < 150 ? more : draw_scaled(&seed, 16));
			struct fit fit = mkfs.type->family->fit(&mkfs, size_bytes, true);

			if (fit.offered_bytes < fit.needed_bytes)
				fail_msg("trial %ju: %s fits in %ju bytes, but not in %ju",
					 (uintmax_t)trial, mkfs.type->name, (uintmax_t)auto_bytes,
					 (uintmax_t)size_bytes);
		}
	}
}

static void test_sizes_that_a_hostile_source_claims_are_past_the_limit(void **state)
{
	for (size_t i = 0; i < ARRAY_LEN(type_names); i++) {
		struct mkfs mkfs = { .contents.inodes = 1, .free_bytes = INT64_MAX };

		assert_ok(mkfs_init(&mkfs, type_names[i], NULL));
		memset(mkfs.contents.bytes, 0xff, sizeof(mkfs.contents.bytes));
		assert_true(mkfs_auto_bytes(&mkfs) > mkfs.type->most_bytes);
	}
}

static void test_what_a_later_version_may_mean_is_refused(void **state)
{
	const struct keel_create_options later = { .version = 2 }, flagged = { 1, .flags = 1 << 9 };
	const struct keel_new_volume plain[2] = { 0 }, with_flag = { .flags = 1 << 9 },
				     with_field = { .reserved[3] = 1 };

	assert_int_equal(keel_create("/no/new", plain, 1, &later, NULL, NULL), KEEL_EINVAL);
	assert_int_equal(keel_create("/no/new", plain, 1, &flagged, NULL, NULL), KEEL_EINVAL);
	assert_int_equal(keel_create("/no/new", &with_flag, 1, NULL, NULL, NULL), KEEL_EINVAL);
	assert_int_equal(keel_create("/no/new", &with_field, 1, NULL, NULL, NULL), KEEL_EINVAL);
	assert_int_equal(keel_create("/no/new", plain, 2, NULL, NULL, NULL), KEEL_EINVAL);
	assert_int_equal(keel_create("/no/new", NULL, 0, NULL, NULL, NULL), KEEL_EINVAL);
	assert_int_equal(keel_create("/no/new", plain, 1, NULL, NULL, NULL), KEEL_ENOENT);
}

static void test_a_caller_cannot_turn_flushing_off(void **state)
{
	const struct keel_image_options image = { .version = 1, .flags = IMAGE_DRAFT };
	const struct keel_sync_options sync = { .version = 1, .image = &image };
	struct keel_tx *tx;

	assert_int_equal(keel_image_begin("/no/image", &image, NULL, &tx, NULL), KEEL_EINVAL);
	assert_int_equal(keel_sync("/no/source", "/no/image:/", &sync, NULL, NULL), KEEL_EINVAL);
}

static void note_number(void *context, const struct keel_volume *volume,
			const struct keel_volume_names *names)
{
	uint32_t *digits = context;

	*digits = *digits * 10 + volume->partition;
}

static void test_each_volume_is_reported_with_its_number(void **state)
{
	const struct keel_image_options image = { .version = 1, .helper = HELPER_PATH };
	const struct keel_sync_options fill = { .version = 1, .image = &image };
	const struct keel_new_volume fat = { "fat", .label = "A" };
	const struct keel_new_volume volumes[] = { fat, { 0 }, fat, fat, fat };
	uint32_t digits = 0;
	const struct keel_create_options options = { 1,	      KEEL_CREATE_DRY_RUN,
						     "mbr",   .fill = &fill,
						     &digits, note_number };
	struct keel_create_result result;

	assert_ok(keel_create("new.img", volumes, ARRAY_LEN(volumes), &options, &result, NULL));
	assert_int_equal(digits, 12356);
	assert_int_equal(result.size_bytes, (1 + 9 + 4 + 2) * MIB);
}

int main(void)
{
	static const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_every_size_from_auto_on_fits),
		cmocka_unit_test(test_sizes_that_a_hostile_source_claims_are_past_the_limit),
		cmocka_unit_test(test_what_a_later_version_may_mean_is_refused),
		cmocka_unit_test(test_a_caller_cannot_turn_flushing_off),
		cmocka_unit_test(test_each_volume_is_reported_with_its_number),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
