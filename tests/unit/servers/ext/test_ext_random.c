/* test_ext_random.c - long seeded runs against the model, judged by e2fsck and by Linux. */
#include "unit/servers/ext/leftovers.h"
#include "unit/servers/ext/workload.h"

struct setting {
	const char *options;
	uint64_t bytes;
	uint32_t sector_bytes;
	bool fills_up;
};

static const struct setting settings[] = {
	{ "-t ext2 -b 1024", 64 * MIB, 512, false },
	{ "-t ext2 -b 4096 -I 128 -O ^dir_index,^filetype,^large_file,^ext_attr", 96 * MIB, 512,
	  false },
	{ "-t ext2 -b 1024 -N 2000", MIB + MIB / 2, 4096, true },
	{ "-t ext3 -b 2048", 64 * MIB, 4096, false },
	{ "-t ext3 -b 1024 -I 128 -N 2000", 3 * MIB, 512, true },
	{ "-t ext4 -b 4096", 300 * MIB, 4096, false },
	{ "-t ext4 -b 1024 -g 1024 -N 3000 -O metadata_csum_seed,orphan_file", 64 * MIB, 512,
	  false },
	{ "-t ext4 -b 1024 -g 512 -N 3000 -O meta_bg,^resize_inode,^flex_bg", 64 * MIB, 1024,
	  false },
	{ "-t ext4 -b 2048 -g 1024 -O ^metadata_csum,uninit_bg,^64bit,sparse_super2", 64 * MIB, 512,
	  false },
	{ "-t ext4 -b 4096 -I 1024 -O ^has_journal,large_dir", 96 * MIB, 512, false },
	{ "-t ext4 -b 1024 -N 2000", 3 * MIB, 512, true },
	{ "-t ext4 -b 4096 -N 96 -O fast_commit", 32 * MIB, 512, true },
};

static void check(struct workload *work, struct image *image, bool was_made_on_zeros)
{
	CLEANUP(snapshot_free) struct snapshot want = { 0 };

	model_snapshot(&work->model, &want);
	rig_expect(&work->rig, &want);
	workload_unmount(work);
	if (was_made_on_zeros)
		image_check_erased(image);
	expect_from_all(image, &want);
}

static void run(const struct setting *setting, uint64_t seed, size_t steps)
{
	struct workload work = { .seed = seed, .coarse_times = strstr(setting->options, "-I 128") };
	struct image image;

	print_message("%s, seed %ju\n", setting->options, seed);
	image_format(&image, setting->bytes, setting->options);
	image_set_sector(&image, setting->sector_bytes);
	workload_start(&work, &image.device);
	while (work.steps < steps) {
		workload_step(&work);
		if (work.steps % 97 == 0)
			DO(&work.rig, fsync, work.rig.fs->root);
		if (work.steps % (steps / 2) == 0) {
			check(&work, &image, true);
			rig_mount(&work.rig, &image.device);
		}
	}
	rig_unmount(&work.rig);
	assert_true(!setting->fills_up || work.out_of_space > 10);
	model_free(&work.model);
	image_free(&image);
}

static void test_random_operations_agree_with_the_model(void **state)
{
	for (uint64_t round = 0; round < effort(1, 5); round++)
		for (size_t i = 0; i < ARRAY_LEN(settings); i++)
			run(&settings[i], round * 100 + i, effort(3000, 12000));
}

/* mke2fs leaves most bitmaps, the inode tables and the journal as it finds them. */
static void test_a_volume_that_was_made_over_old_data(void **state)
{
	struct workload work = { .seed = 1 };
	struct image image;

	image_create(&image, 12 * MIB);
	for (uint64_t at = 0; at < 12 * MIB; at += MIB)
		image_write(&image, at, noise(at, MIB));
	assert_int_equal(run_tool("mke2fs -qF -t ext4 -b 1024 -g 512 -N 900 -O ^resize_inode -E "
				  "nodiscard,lazy_itable_init=1,lazy_journal_init=1 %s",
				  image.path),
			 0);
	workload_start(&work, &image.device);
	while (work.steps < 2000)
		workload_step(&work);
	check(&work, &image, false);
	model_free(&work.model);
	image_free(&image);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_random_operations_agree_with_the_model),
		cmocka_unit_test(test_a_volume_that_was_made_over_old_data),
	};

	return cmocka_run_group_tests(tests, images_setup, images_teardown);
}
