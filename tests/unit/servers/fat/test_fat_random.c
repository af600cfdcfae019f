/* test_fat_random.c - random operations against a model, also while memory and the device fail. */
#include "unit/servers/fat/leftovers.h"
#include "unit/servers/fat/model.h"

/* Free clusters hold junk, so that any that reaches a file or a directory shows. */
static void soil(const struct image *image)
{
	struct layout layout = layout_of(image);

	for (uint64_t done = 0; done < 400 << 10; done += 8192)
		image_write(image, cluster_at(&layout, FIRST_CLUSTER + 1) + done,
			    noise(done, 8192));
}

static void play(struct recipe recipe, uint64_t seed, uint64_t leave_bytes)
{
	struct rig rig = FAT_RIG;
	struct image image;
	struct model model;
	uint64_t digest;
	fs_node top;

	fat_format(&image, recipe);
	soil(&image);
	rig_mount(&rig, &image.device);
	top = leave_bytes || seed % 2 ? rig_create(&rig, rig.fs->root, KEEL_DIRECTORY, "top")
				      : rig.fs->root;
	if (leave_bytes) {
		fs_node filler = rig_create(&rig, rig.fs->root, KEEL_FILE, "filler");

		DO(&rig, truncate, filler, rig_usage(&rig).free_bytes - leave_bytes);
	}
	model_start(&model, &rig, top, seed);
	model.may_defer = top != rig.fs->root;
	for (size_t step = 1; step <= effort(1000, 4000); step++) {
		model_step(&model);
		if (step % 50 == 0)
			model_verify(&model);
	}
	REQUIRE(!leave_bytes || recipe.kibibytes > 4000 || model.excused, "it never filled up");
	digest = rig_digest(&rig);
	rig_unmount(&rig);
	assert_int_equal(digest_by_keel(&image), digest);
	expect_tools_agree(&image);
	image_free(&image);
	model_free(&model);
}

static void test_every_layout_follows_the_model(void **state)
{
	const struct recipe recipes[] = {
		fat12,
		fat16,
		fat32,
		{ 720, "-F 12 -s 1 -r 16" },
		{ 1440, "-F 12 -s 8 -f 1" },
		{ 20000, "-F 16 -S 4096 -s 1" },
		{ 40000, "-F 32 -s 1 -f 1" },
	};

	for (uint64_t seed = 0; seed < effort(2, 20); seed++)
		for (size_t i = 0; i < ARRAY_LEN(recipes); i++)
			play(recipes[i], seed + 100 * i, 0);
}

static void test_a_nearly_full_volume_follows_the_model(void **state)
{
	for (uint64_t seed = 0; seed < effort(1, 12); seed++) {
		play(fat12, seed, 20 << 10);
		play(fat16, seed, 8 << 10);
		if (run_is_long())
			play(fat32, seed, 1);
	}
}

/* Returns the image's digest. `table_seed` stands for the host's random numbers. */
static uint64_t churn(struct recipe recipe, uint64_t seed, uint64_t table_seed, bool keeps_removed)
{
	CLEANUP(image_free) struct image image;
	struct rig rig = FAT_RIG;
	struct model model;

	fat_format(&image, recipe);
	image.device.keeps_removed = keeps_removed;
	rig.seed = table_seed;
	rig_mount(&rig, &image.device);
	model_start(&model, &rig, rig_create(&rig, rig.fs->root, KEEL_DIRECTORY, "top"), seed);
	model.may_defer = true;
	for (size_t step = 0; step < effort(300, 2000); step++)
		model_step(&model);
	rig_unmount(&rig);
	model_free(&model);
	assert_int_equal(find_leftover(&image) >= 0, keeps_removed);
	return image_digest(&image);
}

static void test_nothing_is_left_of_what_was_removed_or_of_chance(void **state)
{
	const struct recipe recipes[] = { fat12, fat16, fat32, { 1440, "-F 12 -s 16" } };

	for (uint64_t seed = 0; seed < effort(4, 60); seed++) {
		struct recipe recipe = recipes[seed % ARRAY_LEN(recipes)];

		assert_int_equal(churn(recipe, seed, 1, false), churn(recipe, seed, 2, false));
	}
	churn(fat12, 0, 1, true);
}

/*
 * Returns whether the fault happened. A failure must change nothing, and whatever the volume then
 * accepts or refuses, its disk must hold a tree that it had.
 */
static bool survive(const struct image *fresh, size_t fail_allocation, size_t fail_call)
{
	enum { STEPS = 60 };
	struct rig rig = FAT_RIG;
	uint64_t digests[STEPS + 1] = { 0 }, found;
	size_t steps = 0;
	struct image image;
	struct model model;
	bool happened;
	int rc;

	image_copy(&image, fresh->fd);
	rig.meter.fail_allocation = fail_allocation;
	image.fail_call = fail_call;
	rc = rig_try_mount(&rig, &image.device);
	if (rc == KEEL_OK) {
		model_start(&model, &rig, rig.fs->root, 7);
		model.excuse = fail_call ? KEEL_EIO : KEEL_ENOMEM;
		while (steps < STEPS) {
			CLEANUP(snapshot_free) struct snapshot now = { .contents_only = true };

			model_step(&model);
			model_snapshot(&model, "", &now);
			digests[++steps] = snapshot_digest(&now);
		}
		rc = rig_try_unmount(&rig);
		model_free(&model);
	}
	happened = fail_call ? image.reads + image.writes + image.flushes >= fail_call
			     : rig.meter.allocations >= fail_allocation;
	image.fail_call = 0;
	found = digest_by_keel(&image);
	assert_true(rc ? rc == (fail_call ? KEEL_EIO : KEEL_ENOMEM) : found == digests[STEPS]);
	while (digests[steps] != found)
		REQUIRE(steps--, "allocation %zu, call %zu: a tree that never was", fail_allocation,
			fail_call);
	rig = FAT_RIG;
	rig_mount(&rig, &image.device);
	rig_unmount(&rig);
	expect_fsck_silent(&image);
	assert_int_equal(find_leftover(&image), -1);
	image_free(&image);
	return happened;
}

static void test_each_allocation_may_fail(void **state)
{
	CLEANUP(image_free) struct image image;
	size_t count = 1;

	fat_format(&image, fat12);
	while (survive(&image, count, 0))
		count++;
	assert_true(count > 40);
}

static void test_each_device_call_may_fail(void **state)
{
	CLEANUP(image_free) struct image image;
	size_t count = 1;

	fat_format(&image, fat12);
	while (survive(&image, 0, count))
		count += effort(3, 1);
	assert_true(count > 40);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_every_layout_follows_the_model),
		cmocka_unit_test(test_a_nearly_full_volume_follows_the_model),
		cmocka_unit_test(test_nothing_is_left_of_what_was_removed_or_of_chance),
		cmocka_unit_test(test_each_allocation_may_fail),
		cmocka_unit_test(test_each_device_call_may_fail),
	};

	return cmocka_run_group_tests(tests, fat_setup, images_teardown);
}
