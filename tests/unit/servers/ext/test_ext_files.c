/* test_ext_files.c - where data goes, and block maps in every shape. */
#include <stdio.h>
#include <sys/stat.h>

#include "base/bytes.h"
#include "unit/servers/ext/fixture.h"

/* How many extents debugfs lists, and how deep they are. */
static size_t count_extents(struct image *image, const char *path, unsigned *depth)
{
	const char *at = strstr(image_debug(image, "extents -l %s", path), "Flags\n");
	size_t lines = 0;

	REQUIRE(at, "debugfs: %s", tool_output());
	*depth = (unsigned)strtoul(at + strlen("Flags\n"), NULL, 10);
	for (; (at = strchr(at, '\n')); at++)
		lines++;
	return lines - 1;
}

static void test_files_are_contiguous_and_the_image_stays_sparse(void **state)
{
	fs_node alone, pair[2];
	struct image image;
	struct stat st;
	struct rig rig;
	unsigned depth;

	rig_begin(&rig, &image, 2048 * MIB, "-t ext4 -b 4096");
	alone = rig_create(&rig, rig.fs->root, KEEL_FILE, "alone");
	for (uint64_t at = 0; at < 20 * MIB; at += 100000)
		DO(&rig, write, alone, at, noise(at, 100000));
	pair[0] = rig_create(&rig, rig.fs->root, KEEL_FILE, "left");
	pair[1] = rig_create(&rig, rig.fs->root, KEEL_FILE, "right");
	for (uint64_t i = 0; i < 512; i++)
		DO(&rig, write, pair[i % 2], i / 2 * 32768, noise(i, 32768));
	rig_unmount(&rig);

	assert_int_equal(count_extents(&image, "alone", &depth), 1);
	assert_in_range(count_extents(&image, "left", &depth), 1, 9);
	MUST(fstat(image.fd, &st));
	assert_in_range(st.st_blocks * 512, 36 * MIB, 39 * MIB);
	expect_all_agree(&image);
	image_free(&image);
}

static void test_small_files_share_writes_and_a_commit_takes_two_flushes(void **state)
{
	struct image image;
	struct rig rig;

	rig_begin(&rig, &image, 512 * MIB, "-t ext4 -b 4096");
	for (unsigned i = 0; i < 100; i++) {
		fs_node dir = rig_create(&rig, rig.fs->root, KEEL_DIRECTORY, "%u", i);

		for (unsigned j = 0; j < 10; j++)
			DO(&rig, write, rig_create(&rig, dir, KEEL_FILE, "%u", j), 0,
			   noise(j, 3000));
	}
	DO(&rig, fsync, rig.fs->root);
	assert_in_range(image.writes, 1, 30);

	image.flushes = 0;
	DO(&rig, fsync, rig.fs->root);
	assert_int_equal(image.flushes, 0);
	rig_create(&rig, rig.fs->root, KEEL_FILE, "one more");
	DO(&rig, fsync, rig.fs->root);
	assert_int_equal(image.flushes, 2);

	/* A change that nobody syncs is committed within five ticks. */
	rig_create(&rig, rig.fs->root, KEEL_FILE, "and another");
	for (int i = 0; i < 5; i++)
		rig.fs->ops->tick(rig.fs);
	assert_int_equal(image.flushes, 4);
	rig_end(&rig, &image);
}

enum { STRIDE = 2 * CHUNK_BYTES };

/* Every other block, so that each is an extent. `step` and `count` have no common factor. */
static fs_node scatter(struct rig *rig, uint64_t count, uint64_t step)
{
	fs_node file = rig_create(rig, rig->fs->root, KEEL_FILE, "f");

	for (uint64_t i = 0, at = 0; i < count; i++) {
		at = (at + step) % count;
		DO(rig, write, file, at * STRIDE, noise(at, CHUNK_BYTES));
	}
	return file;
}

static void expect_scattered(struct image *image, uint64_t count)
{
	CLEANUP(snapshot_free) struct snapshot want = { .contents_only = true };
	struct entry_info info = { .stat = { .kind = KEEL_FILE, .size_bytes = count * STRIDE } };

	for (uint64_t at = 0; at < count; at++)
		info.digest += digest_data(at * STRIDE, noise(at, CHUNK_BYTES));
	snapshot_add(&want, "/f", &info);
	expect_from_keel(image, &want);
	expect_from_linux(image, &want);
}

static void test_an_extent_tree_stays_packed_as_it_grows_and_shrinks(void **state)
{
	static const uint64_t steps[] = { 1, 1199, 457 };
	static const unsigned sizes[][2] = { { 1200, 2 }, { 337, 2 }, { 336, 1 }, { 85, 1 },
					     { 5, 1 },	  { 4, 0 },   { 0, 0 } };

	for (size_t i = 0; i < ARRAY_LEN(steps); i++) {
		struct image image;
		struct rig rig;
		unsigned depth;
		fs_node file;

		rig_begin(&rig, &image, 8 * MIB, "-t ext4 -b 1024");
		file = scatter(&rig, 1200, steps[i]);
		for (size_t j = 0; j < ARRAY_LEN(sizes); j++) {
			DO(&rig, truncate, file, sizes[j][0] * STRIDE);
			rig_unmount(&rig);
			image_check(&image);
			expect_scattered(&image, sizes[j][0]);
			count_extents(&image, "f", &depth);
			assert_int_equal(depth, sizes[j][1]);
			rig_mount(&rig, &image.device);
		}
		rig_end(&rig, &image);
	}
}

/* Here e2fsck may offer to make the tree narrower, as it does for those that Linux makes. */
static void test_an_extent_tree_three_levels_deep(void **state)
{
	enum { COUNT = 30011 };
	static const uint64_t steps[] = { 1, 11467 };

	for (size_t i = 0; i < ARRAY_LEN(steps); i++) {
		struct image image;
		struct rig rig;
		unsigned depth;

		rig_begin(&rig, &image, 48 * MIB, "-t ext4 -b 1024 -J size=1");
		DO(&rig, truncate, scatter(&rig, COUNT, steps[i]), COUNT * STRIDE);
		rig_unmount(&rig);
		count_extents(&image, "f", &depth);
		assert_int_equal(depth, 3);
		assert_int_equal(run_tool("e2fsck -fn -E no_optimize_extents %s", image.path), 0);
		assert_null(strchr(tool_output(), '?'));
		expect_scattered(&image, COUNT);
		rig_mount(&rig, &image.device);
		DO(&rig, unlink, rig.fs->root, span_str("f"));
		rig_end(&rig, &image);
	}
}

static void test_writing_into_unwritten_extents(void **state)
{
	static uint8_t want[MIB], got[MIB];
	struct image image;
	struct rig rig;
	uint64_t seed = 1;
	fs_node file;
	size_t bytes;

	/* Leave old data wherever the extent will be. */
	rig_begin(&rig, &image, 4 * MIB, "-t ext4 -b 1024");
	file = rig_create(&rig, rig.fs->root, KEEL_FILE, "f");
	assert_status(CALL(&rig, write, file, 0, noise(0, 4 * MIB)), KEEL_ENOSPC);
	DO(&rig, truncate, file, 0);
	rig_unmount(&rig);
	image_debug(&image, "fallocate f 0 1023\nsif f size %ju", MIB);

	rig_mount(&rig, &image.device);
	for (unsigned i = 0; i < 600; i++) {
		struct span data = noise(i, 1 + draw(&seed, 3000));
		uint64_t at = i < 20 ? i * 1000 : draw(&seed, MIB - data.len + 1);

		DO(&rig, write, file, at, data);
		memcpy(want + at, data.ptr, data.len);
	}
	DO(&rig, read, file, 0, got, MIB, &bytes);
	assert_memory_equal(got, want, MIB);
	rig_end(&rig, &image);
}

static void test_bytes_past_the_end_never_come_back(void **state)
{
	static const uint8_t zeros[100];
	uint8_t got[sizeof(zeros)];
	struct image image;
	struct rig rig;
	size_t bytes;

	rig_begin(&rig, &image, 4 * MIB, "-t ext4 -b 1024");
	for (int i = 0; i < 3; i++)
		DO(&rig, write, rig_create(&rig, rig.fs->root, KEEL_FILE, "%d", i), 0,
		   noise(1, 1000));
	DO(&rig, truncate, rig_find(&rig, "0").node, 10);
	rig_unmount(&rig);

	/* One is shrunk by keel and grown by another; the rest the other way round. */
	image_debug(&image, "sif /0 size 1000\nsif /1 size 10\nsif /2 size 10");
	rig_mount(&rig, &image.device);
	DO(&rig, truncate, rig_find(&rig, "1").node, 1000);
	DO(&rig, write, rig_find(&rig, "2").node, 5000, noise(1, 1));
	for (char name[] = "0"; name[0] <= '2'; name[0]++) {
		DO(&rig, read, rig_find(&rig, name).node, 10, got, sizeof(got), &bytes);
		assert_memory_equal(got, zeros, sizeof(got));
	}
	rig_end(&rig, &image);
}

static void test_times_that_do_not_fit_become_the_nearest_that_do(void **state)
{
	static const struct {
		const char *options;
		struct keel_time set, kept;
	} cases[] = {
		{ "-I 128", { 5, 7 }, { 5, 0 } },
		{ "-I 128", { 4000000000, 7 }, { INT32_MAX, 0 } },
		{ "-I 256", { INT64_MIN, 7 }, { INT32_MIN, 0 } },
		{ "-I 256", { INT64_MAX, 7 }, { 15032385535, 0 } },
	};

	for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
		struct image image;
		struct rig rig;

		rig_begin(&rig, &image, MIB, cases[i].options);
		DO(&rig, set_attrs, rig.fs->root,
		   &(struct attrs){ .mask = KEEL_ATTR_MTIME, .mtime = cases[i].set });
		assert_int_equal(rig_find(&rig, "").stat.mtime.sec, cases[i].kept.sec);
		assert_int_equal(rig_find(&rig, "").stat.mtime.nsec, cases[i].kept.nsec);
		rig_unmount(&rig);
		image_free(&image);
	}
}

/* The second case is 4 ms into a second, when time(2) may still give the one before. */
static void test_the_last_write_is_never_in_the_future_to_e2fsck(void **state)
{
	static const struct {
		struct keel_time now;
		const char *checked_at;
		uint32_t written;
	} cases[] = {
		{ { 2000000000, 500000000 }, "2000000000", 2000000000 },
		{ { 2000000000, 4000000 }, "1999999999", 1999999999 },
	};

	for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
		struct image image;
		struct rig rig;
		uint8_t written[4];

		rig_begin(&rig, &image, MIB, "");
		rig.now = cases[i].now;
		rig_create(&rig, rig.fs->root, KEEL_FILE, "f");
		rig_unmount(&rig);
		setenv("E2FSCK_TIME", cases[i].checked_at, 1);
		image_check(&image);
		unsetenv("E2FSCK_TIME");
		image_read(&image, 1024 + 0x30, written, sizeof(written));
		assert_int_equal(load_le32(written), cases[i].written);
		image_free(&image);
	}
}

static void test_an_fsync_does_not_end_a_deferral(void **state)
{
	struct image image;
	struct rig rig;
	size_t flushes;

	rig_begin(&rig, &image, 2 * MIB, "-t ext2");
	assert_ok(rig.fs->ops->defer_commit(rig.fs, &rig.err));
	rig_create(&rig, rig.fs->root, KEEL_FILE, "half");
	flushes = image.flushes;
	assert_status(CALL(&rig, fsync, rig.fs->root), KEEL_EBUSY);
	assert_int_equal(image.flushes, flushes);
	assert_ok(rig.fs->ops->resume_commits(rig.fs, &rig.err));
	DO(&rig, fsync, rig.fs->root);
	assert_true(image.flushes > flushes);
	rig_end(&rig, &image);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_files_are_contiguous_and_the_image_stays_sparse),
		cmocka_unit_test(test_small_files_share_writes_and_a_commit_takes_two_flushes),
		cmocka_unit_test(test_an_extent_tree_stays_packed_as_it_grows_and_shrinks),
		cmocka_unit_test(test_an_extent_tree_three_levels_deep),
		cmocka_unit_test(test_writing_into_unwritten_extents),
		cmocka_unit_test(test_bytes_past_the_end_never_come_back),
		cmocka_unit_test(test_times_that_do_not_fit_become_the_nearest_that_do),
		cmocka_unit_test(test_the_last_write_is_never_in_the_future_to_e2fsck),
		cmocka_unit_test(test_an_fsync_does_not_end_a_deferral),
	};

	return cmocka_run_group_tests(tests, images_setup, images_teardown);
}
