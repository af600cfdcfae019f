/* test_ext_reproducible.c - under an epoch, the bytes depend only on the image and the writes. */
#include <stdio.h>

#include "base/bytes.h"
#include "unit/servers/ext/workload.h"

/*
 * What differs from run to run is the random numbers, the ticks, the reads, and the name and
 * contents of a workspace that is removed again. Returns a digest of the image.
 */
static uint64_t run(const struct image *empty, bool has_epoch, uint64_t variant)
{
	struct workload work = { .seed = 1, .rig = { .seed = variant, .has_epoch = has_epoch } };
	struct rig *rig = &work.rig;
	struct image image;
	uint64_t digest;
	fs_node workspace;

	image_copy(&image, empty->fd);
	workload_start(&work, &image.device);
	while (work.steps < effort(600, 6000)) {
		workload_step(&work);
		if (work.steps % 97 == 0)
			DO(rig, fsync, rig->fs->root);
		if (draw(&variant, 3) == 0)
			rig->fs->ops->tick(rig->fs);
		if (draw(&variant, 200) == 0) {
			CLEANUP(snapshot_free) struct snapshot tree = { 0 };

			rig_snapshot(rig, &tree);
		}
	}
	assert_ok(rig_empty(rig, rig->fs->root));
	workspace = rig_create(rig, rig->fs->root, KEEL_DIRECTORY, ".keel");
	DO(rig, write, rig_create(rig, workspace, KEEL_FILE, "%016jx", (uintmax_t)variant), 0,
	   noise(variant, 5000));
	rig_create_striped(rig, "kept", 5000, 50);
	DO(rig, fsync, workspace);
	assert_ok(rig_empty(rig, workspace));
	DO(rig, rmdir, rig->fs->root, span_str(".keel"));
	workload_unmount(&work);
	model_free(&work.model);
	digest = image_digest(&image);
	image_free(&image);
	return digest;
}

static void test_the_same_writes_give_the_same_bytes(void **state)
{
	static const char *const kinds[] = { "-t ext4 -b 1024 -N 1000", "-t ext3 -b 1024 -N 1000",
					     "-t ext2 -b 1024 -N 1000",
					     "-t ext4 -b 4096 -O ^has_journal" };

	for (size_t i = 0; i < ARRAY_LEN(kinds); i++) {
		struct image empty;

		image_format(&empty, 4 * MIB, kinds[i]);
		assert_int_equal(run(&empty, true, 1), run(&empty, true, 2));
		if (!i)
			assert_int_not_equal(run(&empty, false, 1), run(&empty, false, 2));
		image_free(&empty);
	}
}

/* Each round ends with a tree and free counts like those before it. */
static void test_a_reused_inode_gets_a_new_generation(void **state)
{
	for (unsigned journaled = 0; journaled < 2; journaled++) {
		struct rig rig = { .has_epoch = true };
		uint64_t seen[6];
		struct image image;

		image_format(&image, 2 * MIB, journaled ? "-t ext4 -b 1024" : "-t ext2");
		rig_mount(&rig, &image.device);
		for (size_t round = 0; round < ARRAY_LEN(seen); round++) {
			struct image crashed;

			assert_int_equal(rig_create(&rig, rig.fs->root, KEEL_FILE, "f"), 12);
			seen[round] = rig_find(&rig, "f").stat.generation;
			assert_int_not_equal(seen[round], 0);
			for (size_t earlier = 0; earlier < round; earlier++)
				assert_int_not_equal(seen[earlier], seen[round]);
			DO(&rig, unlink, rig.fs->root, span_str("f"));
			if (round % 3 == 0)
				continue;
			DO(&rig, fsync, rig.fs->root);
			image_copy(&crashed, image.fd);
			rig_unmount(&rig);
			if (round % 3 == 1) {
				image_free(&image);
				image_copy(&image, crashed.fd);
			}
			image_free(&crashed);
			rig_mount(&rig, &image.device);
		}
		rig_end(&rig, &image);
	}
}

static void test_the_write_time_is_the_epoch(void **state)
{
	struct rig rig = { .has_epoch = true, .now.sec = 1234567890 };
	struct image image;
	uint8_t time[4];

	image_format(&image, 2 * MIB, "-t ext4 -b 1024");
	rig_mount(&rig, &image.device);
	rig_create(&rig, rig.fs->root, KEEL_FILE, "f");
	rig_unmount(&rig);
	image_read(&image, 1024 + 0x30, time, sizeof(time));
	assert_int_equal(load_le32(time), 1234567890);
	image_free(&image);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_the_same_writes_give_the_same_bytes),
		cmocka_unit_test(test_a_reused_inode_gets_a_new_generation),
		cmocka_unit_test(test_the_write_time_is_the_epoch),
	};

	return cmocka_run_group_tests(tests, images_setup, images_teardown);
}
