/* test_ext_fallocate.c - reserving, zeroing and punching, judged by e2fsck and by Linux. */
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "unit/servers/ext/fixture.h"

#define BLOCK ((uint64_t)1024)

static uint64_t allocated(struct rig *rig, const char *path)
{
	return rig_find(rig, path).stat.allocated_bytes;
}

static void fill_volume(struct rig *rig)
{
	fs_node filler = rig_create(rig, rig->fs->root, KEEL_FILE, "filler");

	assert_status(CALL(rig, write, filler, 0, noise(0, 4 * MIB)), KEEL_ENOSPC);
	assert_int_equal(rig_usage(rig).free_bytes, 0);
}

static void expect_contents(struct rig *rig, fs_node file, const uint8_t *want, size_t bytes)
{
	static uint8_t got[4 * MIB + 1];
	size_t done;

	DO(rig, read, file, 0, got, sizeof(got), &done);
	assert_int_equal(done, bytes);
	assert_memory_equal(got, want, bytes);
}

static void test_reserved_blocks_hide_old_data_and_go_with_truncation(void **state)
{
	static const uint8_t zeros[MIB];
	struct image image;
	struct rig rig;
	fs_node file;

	rig_begin(&rig, &image, 4 * MIB, "-t ext4 -b 1024");
	file = rig_create(&rig, rig.fs->root, KEEL_FILE, "f");
	fill_volume(&rig);
	DO(&rig, unlink, rig.fs->root, span_str("filler"));

	DO(&rig, fallocate, file, FS_FALLOCATE_RESERVE, 0, MIB - 5);
	DO(&rig, fallocate, file, FS_FALLOCATE_RESERVE_KEEP_SIZE, MIB, 100 * BLOCK);
	expect_contents(&rig, file, zeros, MIB - 5);
	assert_int_equal(allocated(&rig, "f"), MIB + 100 * BLOCK);
	rig_unmount(&rig);
	expect_all_agree(&image);

	rig_mount(&rig, &image.device);
	DO(&rig, truncate, file, MIB - 5);
	assert_int_equal(allocated(&rig, "f"), MIB);
	rig_end(&rig, &image);
}

static void test_an_open_file_keeps_its_reservation_when_unlinked(void **state)
{
	struct fs_entry entry;
	struct image image;
	struct rig rig;
	fs_node file;

	rig_begin(&rig, &image, 4 * MIB, "-t ext4 -b 1024");
	file = rig_create(&rig, rig.fs->root, KEEL_FILE, "f");
	DO(&rig, open, file);
	DO(&rig, fallocate, file, FS_FALLOCATE_RESERVE_KEEP_SIZE, 0, MIB);
	DO(&rig, unlink, rig.fs->root, span_str("f"));
	DO(&rig, stat, file, &entry);
	assert_int_equal(entry.stat.allocated_bytes, MIB);
	rig_end(&rig, &image);
}

static void test_a_range_that_cannot_fit_changes_nothing(void **state)
{
	struct image image;
	struct rig rig;
	fs_node file;

	rig_begin(&rig, &image, 4 * MIB, "-t ext4 -b 1024");
	file = rig_create(&rig, rig.fs->root, KEEL_FILE, "f");
	DO(&rig, write, file, 0, noise(1, 3 * BLOCK));
	assert_status(CALL(&rig, fallocate, file, FS_FALLOCATE_ZERO, 0, 4 * MIB), KEEL_ENOSPC);
	assert_status(CALL(&rig, fallocate, file, FS_FALLOCATE_RESERVE, INT64_MAX - 1, 1),
		      KEEL_ELIMIT);
	assert_status(CALL(&rig, fallocate, rig.fs->root, FS_FALLOCATE_PUNCH, 0, 1), KEEL_EISDIR);
	DO(&rig, fallocate, file, FS_FALLOCATE_PUNCH, INT64_MAX - 1, 1);
	expect_contents(&rig, file, noise(1, 3 * BLOCK).ptr, 3 * BLOCK);
	assert_int_equal(allocated(&rig, "f"), 3 * BLOCK);
	rig_end(&rig, &image);
}

/* Each of these splits extents, which takes blocks for the tree that the volume does not have. */
static void test_a_full_volume_still_writes_zeroes_and_punches(void **state)
{
	static uint8_t want[MIB];
	struct image image;
	struct rig rig;
	fs_node file;

	rig_begin(&rig, &image, 4 * MIB, "-t ext4 -b 1024");
	file = rig_create(&rig, rig.fs->root, KEEL_FILE, "f");
	DO(&rig, fallocate, file, FS_FALLOCATE_RESERVE, 0, MIB);
	fill_volume(&rig);
	for (uint64_t at = 5000; at < MIB - 9000; at += 9000) {
		DO(&rig, write, file, at, noise(at, 3000));
		memcpy(want + at, noise(at, 3000).ptr, 3000);
	}
	for (uint64_t at = 4000; at < 200000; at += 18000) {
		DO(&rig, fallocate, file, FS_FALLOCATE_ZERO, at, 3500);
		memset(want + at, 0, 3500);
	}
	assert_int_equal(rig_usage(&rig).free_bytes, 0);
	for (uint64_t at = 300 * BLOCK; at < 600 * BLOCK; at += 30 * BLOCK) {
		uint64_t free_bytes;

		DO(&rig, fallocate, file, FS_FALLOCATE_PUNCH, at, 10 * BLOCK);
		memset(want + at, 0, 10 * BLOCK);
		free_bytes = rig_usage(&rig).free_bytes;
		assert_in_range(free_bytes, 8 * BLOCK, 10 * BLOCK);
		assert_status(CALL(&rig, write,
				   rig_create(&rig, rig.fs->root, KEEL_FILE, "%ju", at), 0,
				   noise(1, MIB)),
			      KEEL_ENOSPC);
		assert_int_equal(rig_usage(&rig).free_bytes, 0);
	}
	expect_contents(&rig, file, want, MIB);
	rig_end(&rig, &image);
}

/* 1,500 pieces make a tree two levels deep, and need tables two deep without extents. */
static void test_punching_everything_frees_the_whole_map(void **state)
{
	static const char *const options[] = { "-t ext4 -b 1024", "-t ext3 -b 1024" };

	for (size_t i = 0; i < ARRAY_LEN(options); i++) {
		struct image image;
		struct rig rig;
		fs_node file;

		rig_begin(&rig, &image, 16 * MIB, options[i]);
		file = rig_create_striped(&rig, "f", 64 * BLOCK, 1500);
		DO(&rig, fallocate, file, FS_FALLOCATE_PUNCH, 20 * MIB + 1, 60 * MIB);
		rig_unmount(&rig);
		expect_all_agree(&image);

		rig_mount(&rig, &image.device);
		DO(&rig, fallocate, file, FS_FALLOCATE_PUNCH, BLOCK, INT64_MAX - BLOCK);
		assert_int_equal(allocated(&rig, "f"), BLOCK);
		DO(&rig, fallocate, file, FS_FALLOCATE_PUNCH, 0, BLOCK);
		assert_int_equal(allocated(&rig, "f"), 0);
		rig_end(&rig, &image);
	}
}

static void test_extents_join_as_a_reserved_file_is_written(void **state)
{
	struct image image;
	struct rig rig;
	fs_node file;

	rig_begin(&rig, &image, 16 * MIB, "-t ext4 -b 1024");
	file = rig_create(&rig, rig.fs->root, KEEL_FILE, "f");
	DO(&rig, fallocate, file, FS_FALLOCATE_RESERVE, 0, 512 * BLOCK);
	for (uint64_t i = 0; i < 512; i++)
		DO(&rig, write, file, i * 37 % 512 * BLOCK, noise(i, BLOCK));
	assert_int_equal(allocated(&rig, "f"), 512 * BLOCK);
	rig_end(&rig, &image);
}

static const int linux_modes[] = {
	[FS_FALLOCATE_RESERVE] = 0,
	[FS_FALLOCATE_RESERVE_KEEP_SIZE] = FALLOC_FL_KEEP_SIZE,
	[FS_FALLOCATE_ZERO] = FALLOC_FL_ZERO_RANGE,
	[FS_FALLOCATE_ZERO_KEEP_SIZE] = FALLOC_FL_ZERO_RANGE | FALLOC_FL_KEEP_SIZE,
	[FS_FALLOCATE_PUNCH] = FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
};

/* Small ranges in one file, so that its tree grows deep and loses entries everywhere. */
static void run_beside_linux(const char *options, uint64_t seed)
{
	static uint8_t want[4 * MIB];
	struct image ours, theirs;
	struct rig rig;
	fs_node file;
	int fd;

	rig_begin(&rig, &ours, 16 * MIB, options);
	file = rig_create(&rig, rig.fs->root, KEEL_FILE, "f");
	image_format(&theirs, 16 * MIB, options);
	linux_mount(&theirs, "");
	MUST(fd = open(LINUX_MOUNT "/f", O_RDWR | O_CREAT | O_CLOEXEC, 0644));
	for (unsigned i = 0; i < 4000; i++) {
		uint64_t bytes = 1 + draw(&seed, draw(&seed, 200) ? 4000 : 300000);
		uint64_t at = draw(&seed, 2 * MIB), how = draw(&seed, ARRAY_LEN(linux_modes) + 3);

		if (how >= ARRAY_LEN(linux_modes)) {
			DO(&rig, write, file, at, noise(i, bytes));
			MUST(pwrite(fd, noise(i, bytes).ptr, bytes, (off_t)at));
			continue;
		}
		assert_status(CALL(&rig, fallocate, file, (enum fs_fallocate)how, at, bytes),
			      fallocate(fd, linux_modes[how], (off_t)at, (off_t)bytes) == 0
				      ? KEEL_OK
				      : KEEL_ENOTSUP);
	}
	expect_contents(&rig, file, want, (size_t)pread(fd, want, sizeof(want), 0));
	close(fd);
	linux_unmount();
	image_free(&theirs);
	rig_end(&rig, &ours);
}

static void test_random_ranges_do_what_they_do_on_linux(void **state)
{
	skip_unless_linux_can_mount();
	for (uint64_t seed = 0; seed < effort(2, 100); seed++) {
		run_beside_linux("-t ext4 -b 1024", seed);
		run_beside_linux("-t ext3 -b 1024", seed);
	}
}

static void test_linux_reads_an_access_time(void **state)
{
	const struct keel_time time = { 5000000000, 123456789 };
	struct image image;
	struct stat st;
	struct rig rig;

	skip_unless_linux_can_mount();
	rig_begin(&rig, &image, 4 * MIB, "-t ext4 -I 256");
	DO(&rig, set_atime, rig_create(&rig, rig.fs->root, KEEL_FILE, "f"), time);
	rig_unmount(&rig);
	linux_mount(&image, "");
	MUST(stat(LINUX_MOUNT "/f", &st));
	linux_unmount();
	assert_int_equal(st.st_atim.tv_sec, time.sec);
	assert_int_equal(st.st_atim.tv_nsec, time.nsec);
	assert_int_not_equal(st.st_mtim.tv_sec, time.sec);
	image_free(&image);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_reserved_blocks_hide_old_data_and_go_with_truncation),
		cmocka_unit_test(test_an_open_file_keeps_its_reservation_when_unlinked),
		cmocka_unit_test(test_a_range_that_cannot_fit_changes_nothing),
		cmocka_unit_test(test_a_full_volume_still_writes_zeroes_and_punches),
		cmocka_unit_test(test_punching_everything_frees_the_whole_map),
		cmocka_unit_test(test_extents_join_as_a_reserved_file_is_written),
		cmocka_unit_test(test_random_ranges_do_what_they_do_on_linux),
		cmocka_unit_test(test_linux_reads_an_access_time),
	};

	return cmocka_run_group_tests(tests, images_setup, images_teardown);
}
