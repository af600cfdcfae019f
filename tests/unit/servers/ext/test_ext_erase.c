/*
 * test_ext_erase.c - what is removed or undone leaves no byte in the image, and a sweep after a
 * crash takes nothing that is in use. test_ext_random and test_ext_crash check the free space too.
 */
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/xattrs.h"
#include "linux/sys/runtime.h"
#include "unit/servers/ext/fixture.h"
#include "unit/servers/ext/leftovers.h"
#include "unit/servers/ext/recording_device.h"

#define SECRET "s3cr3t"

static const char *const kinds[] = { "-t ext4 -b 1024", "-t ext3 -b 1024", "-t ext2 -b 1024",
				     "-t ext4 -b 4096 -O ^has_journal" };

/* SECRET, over and over. */
static struct span secret(size_t bytes)
{
	static uint8_t data[1 << 16];

	for (size_t i = 0; i < bytes; i++)
		data[i] = (uint8_t)SECRET[i % strlen(SECRET)];
	return span_of(data, bytes);
}

static fs_node make_file(struct rig *rig, const char *name, struct span data)
{
	fs_node file = rig_create(rig, rig->fs->root, KEEL_FILE, "%s", name);

	DO(rig, write, file, 0, data);
	return file;
}

static int make_symlink(struct rig *rig, fs_node dir, const char *name, struct span target)
{
	struct fs_new_node node = { .kind = KEEL_SYMLINK, .target = target };
	struct fs_entry entry;

	return CALL(rig, create, dir, span_str(name), &node, &entry);
}

static void set_xattr(struct rig *rig, fs_node node, struct span value)
{
	CLEANUP(buf_free) struct buf set = buf_on(HOST_HEAP);

	assert_ok(xattrs_add(&set, span_str("user." SECRET), value, &rig->err));
	DO(rig, set_attrs, node, &(struct attrs){ KEEL_ATTR_XATTRS, .xattrs = buf_span(&set) });
}

/* A directory with SECRET in every place that an entry has. */
static fs_node plant(struct rig *rig)
{
	fs_node dir = rig_create(rig, rig->fs->root, KEEL_DIRECTORY, SECRET);
	fs_node file = rig_create(rig, dir, KEEL_FILE, "scattered");

	for (uint64_t i = 0; i < 20; i++)
		DO(rig, write, file, i * 100000, secret(3000));
	set_xattr(rig, file, secret(20));
	set_xattr(rig, dir, secret(600));
	assert_ok(make_symlink(rig, dir, "fast", secret(30)));
	assert_ok(make_symlink(rig, dir, "slow", secret(300)));
	for (unsigned i = 0; i < 25; i++)
		rig_create(rig, dir, KEEL_FIFO, SECRET "%0200u", i);
	return dir;
}

static void remove_planted(struct rig *rig)
{
	assert_ok(rig_empty(rig, rig_find(rig, SECRET).node));
	DO(rig, rmdir, rig->fs->root, span_str(SECRET));
}

static void expect_gone(const struct image *image)
{
	assert_false(image_contains(image, SECRET));
	image_check_erased(image);
	image_check(image);
}

static void end_and_expect_gone(struct rig *rig, struct image *image)
{
	rig_unmount(rig);
	expect_gone(image);
	image_free(image);
}

static void recover(struct block_device *device)
{
	struct rig rig = { 0 };

	rig_mount(&rig, device);
	rig_unmount(&rig);
}

/* End the mount as a kill would, after all that it has written so far. */
static void crash(struct rig *rig, struct image *image)
{
	struct image crashed;

	image_copy(&crashed, image->fd);
	rig_unmount(rig);
	image_free(image);
	*image = crashed;
}

static void test_the_opt_out_keeps_the_data_and_the_journal(void **state)
{
	struct image image;
	struct rig rig = { 0 };

	image_format(&image, 4 * MIB, "-t ext4 -b 1024");
	image.device.keeps_removed = true;
	rig_mount(&rig, &image.device);
	rig_create(&rig, rig.fs->root, KEEL_FIFO, SECRET);
	DO(&rig, fsync, rig.fs->root);
	assert_false(image_has_erase_mark(&image));
	DO(&rig, unlink, rig.fs->root, span_str(SECRET));
	rig_unmount(&rig);
	assert_string_equal(image_find_leftover(&image), "the journal");

	/* One commit, shorter than those two. */
	image.device.keeps_removed = false;
	rig_mount(&rig, &image.device);
	rig_create(&rig, rig.fs->root, KEEL_FIFO, "f");
	rig_unmount(&rig);
	expect_gone(&image);

	image.device.keeps_removed = true;
	rig_mount(&rig, &image.device);
	plant(&rig);
	remove_planted(&rig);
	rig_unmount(&rig);
	assert_true(image_contains(&image, SECRET SECRET));
	assert_string_equal(image_find_leftover(&image), "a free block");
	image_check(&image);
	image_free(&image);
}

static void test_a_removed_tree(void **state)
{
	for (size_t i = 0; i < ARRAY_LEN(kinds); i++) {
		struct image image;
		struct rig rig;

		rig_begin(&rig, &image, 4 * MIB, kinds[i]);
		plant(&rig);
		rig_unmount(&rig);
		assert_true(image_contains(&image, SECRET));
		rig_mount(&rig, &image.device);
		remove_planted(&rig);
		end_and_expect_gone(&rig, &image);
	}
}

static void test_what_is_replaced_cut_off_punched_out_or_orphaned(void **state)
{
	for (size_t i = 0; i < ARRAY_LEN(kinds); i++) {
		fs_node root, cut, holed, orphan;
		struct image image;
		struct rig rig;

		rig_begin(&rig, &image, 4 * MIB, kinds[i]);
		root = rig.fs->root;
		make_file(&rig, "old", secret(5000));
		make_file(&rig, SECRET, noise(1, 10));
		cut = make_file(&rig, "cut", secret(9000));
		holed = make_file(&rig, "holed", secret(40000));
		orphan = make_file(&rig, "orphan", secret(9000));
		set_xattr(&rig, cut, secret(20));
		set_xattr(&rig, holed, secret(600));
		DO(&rig, fsync, root);

		DO(&rig, rename, root, span_str(SECRET), root, span_str("old"), FS_RENAME_REPLACE);
		DO(&rig, truncate, cut, 3);
		DO(&rig, fallocate, holed, FS_FALLOCATE_PUNCH, 3, 20000);
		DO(&rig, fallocate, holed,
		   strstr(kinds[i], "ext4") ? FS_FALLOCATE_ZERO : FS_FALLOCATE_PUNCH, 20000, 20000);
		DO(&rig, set_attrs, cut, &(struct attrs){ .mask = KEEL_ATTR_XATTRS });
		DO(&rig, set_attrs, holed, &(struct attrs){ .mask = KEEL_ATTR_XATTRS });
		DO(&rig, open, orphan);
		DO(&rig, unlink, root, span_str("orphan"));
		end_and_expect_gone(&rig, &image);
	}
}

/* The undone removal leaves its blocks listed as freed, and the undone append is in a live block.
 */
static void test_an_undone_group_loses_its_own_data_and_no_other(void **state)
{
	for (size_t i = 0; i < ARRAY_LEN(kinds); i++) {
		CLEANUP(snapshot_free) struct snapshot want = { 0 };
		bool defers;
		struct image image;
		struct rig rig;
		fs_node kept;

		rig_begin(&rig, &image, 4 * MIB, kinds[i]);
		defers = rig_describe(&rig).defers_commits;
		if (defers)
			assert_ok(rig.fs->ops->defer_commit(rig.fs, &rig.err));
		kept = make_file(&rig, "kept", noise(1, 5000));
		rig_snapshot(&rig, &want);

		assert_ok(rig.fs->ops->group_begin(rig.fs, &rig.err));
		DO(&rig, write, kept, 5000, secret(9000));
		plant(&rig);
		DO(&rig, unlink, rig.fs->root, span_str("kept"));
		DO(&rig, group_end, false);
		if (defers)
			assert_ok(rig.fs->ops->resume_commits(rig.fs, &rig.err));
		rig_unmount(&rig);
		expect_gone(&image);
		expect_from_keel(&image, &want);
		image_free(&image);
	}
}

/* The target takes the last block, and then the name finds none. */
static void test_a_symlink_that_fails_after_its_target_is_written(void **state)
{
	struct image image;
	struct rig rig;
	fs_node dir, ballast;
	char name[KEEL_NAME_MAX + 1];

	rig_begin(&rig, &image, 2 * MIB, "-t ext4 -b 1024");
	dir = rig_create(&rig, rig.fs->root, KEEL_DIRECTORY, "d");
	for (unsigned i = 0; i < 3; i++)
		rig_create(&rig, dir, KEEL_FIFO, "%0255u", i);
	ballast = rig_create(&rig, rig.fs->root, KEEL_FILE, "ballast");
	for (uint64_t at = 0; rig_usage(&rig).free_bytes > 1024; at += 1024)
		DO(&rig, write, ballast, at, noise(at, 1024));
	assert_int_equal(rig_usage(&rig).free_bytes, 1024);
	snprintf(name, sizeof(name), "%0255u", 9);
	assert_status(make_symlink(&rig, dir, name, secret(300)), KEEL_ENOSPC);
	end_and_expect_gone(&rig, &image);
}

static void test_a_deferred_commit_that_is_dropped(void **state)
{
	CLEANUP(snapshot_free) struct snapshot want = { 0 };
	struct image image;
	struct rig rig;

	rig_begin(&rig, &image, 4 * MIB, "-t ext2 -b 1024");
	make_file(&rig, "kept", noise(1, 5000));
	DO(&rig, fsync, rig.fs->root);
	rig_snapshot(&rig, &want);
	assert_ok(rig.fs->ops->defer_commit(rig.fs, &rig.err));
	DO(&rig, write, rig_find(&rig, "kept").node, 5000, secret(9000));
	DO(&rig, unlink, rig.fs->root, span_str("kept"));
	plant(&rig);
	assert_true(image_contains(&image, SECRET));
	rig_unmount(&rig);
	expect_gone(&image);
	expect_from_keel(&image, &want);
	image_free(&image);
}

/* Write SECRET near the end of each of the first blocks of the directory "d". */
static void plant_in_directory(struct image *image, uint64_t blocks)
{
	char script[8192], *end = script;
	const char *line;

	for (uint64_t block = 0; block < blocks; block++)
		end += sprintf(end, "bmap d %ju\n", (uintmax_t)block);
	line = image_debug(image, "%s", script);
	while (blocks--) {
		line = strchr(strstr(line, "bmap"), '\n');
		image_write(image, strtoull(line, NULL, 10) * 1024 + 1016, span_str(SECRET));
	}
}

/* As Linux before 5.13 leaves them. Without checksums, so that the test can write them. */
static void test_old_copies_of_a_name_in_every_kind_of_directory_block(void **state)
{
	CLEANUP(snapshot_free) struct snapshot want = { 0 };
	struct image image;
	struct rig rig;
	uint64_t blocks;
	fs_node dir;

	rig_begin(&rig, &image, 4 * MIB, "-t ext4 -b 1024 -O ^metadata_csum");
	dir = rig_create(&rig, rig.fs->root, KEEL_DIRECTORY, "d");
	for (unsigned i = 0; i < 400; i++)
		rig_create(&rig, dir, KEEL_FIFO, "%0255u", i);
	rig_create(&rig, dir, KEEL_FIFO, SECRET);
	blocks = rig_find(&rig, "d").stat.size_bytes / 1024;
	rig_unmount(&rig);
	assert_in_range(blocks, 130, 400); /* more than a root can point at */
	plant_in_directory(&image, blocks);
	image_check(&image);

	rig_mount(&rig, &image.device);
	DO(&rig, unlink, dir, span_str(SECRET));
	rig_snapshot(&rig, &want);
	rig_unmount(&rig);
	assert_false(image_contains(&image, SECRET));
	expect_from_all(&image, &want);
	image_free(&image);
}

/* debugfs unlinks a name by lengthening the entry before it, or by clearing its inode number. */
static void test_a_name_that_another_program_had_removed_once_before(void **state)
{
	for (size_t i = 0; i < ARRAY_LEN(kinds); i++) {
		struct image image;
		struct rig rig = { 0 };

		image_format(&image, 4 * MIB, kinds[i]);
		image_debug(&image, "mknod first p\nmknod second p\nexpand_dir /\n"
				    "ln second a-long-way-to-" SECRET "\n"
				    "unlink a-long-way-to-" SECRET "\n");
		assert_true(image_contains(&image, SECRET));
		rig_mount(&rig, &image.device);
		DO(&rig, unlink, rig.fs->root, span_str("first"));
		end_and_expect_gone(&rig, &image);
	}
}

/* This device has no holes, and the journal looks unused from its start. */
static void test_old_data_at_the_end_of_the_journal(void **state)
{
	struct image image;
	struct rig rig;
	const char *said;

	rig_begin(&rig, &image, 4 * MIB, "-t ext4 -b 1024 -J size=1");
	rig_unmount(&rig);
	said = strchr(strstr(image_debug(&image, "bmap <8> 1023"), "bmap"), '\n');
	image_write(&image, strtoull(said, NULL, 10) * 1024, span_str(SECRET));
	rig_mount(&rig, &image.device);
	rig_create(&rig, rig.fs->root, KEEL_FIFO, "f");
	end_and_expect_gone(&rig, &image);
}

/* The last mount finds the journal erased, and does not write its zeros again. */
static void test_what_linux_left_in_the_journal(void **state)
{
	struct image image;
	struct rig rig = { 0 };
	size_t writes;
	int fd;

	skip_unless_linux_can_mount();
	image_format(&image, 16 * MIB, "-t ext4 -b 1024 -J size=4");
	for (unsigned mounts = 0; mounts < 2; mounts++) {
		linux_mount(&image, "data=journal");
		MUST(fd = open(LINUX_MOUNT "/" SECRET, O_CREAT | O_WRONLY | O_CLOEXEC, 0644));
		for (unsigned i = 0; i < 10; i++)
			MUST(write(fd, secret(60000).ptr, 60000));
		MUST(close(fd));
		linux_unmount();
		rig_mount(&rig, &image.device);
		DO(&rig, unlink, rig.fs->root, span_str(SECRET));
		rig_unmount(&rig);
		expect_gone(&image);
	}

	writes = image.writes;
	rig_mount(&rig, &image.device);
	rig_create(&rig, rig.fs->root, KEEL_FIFO, "f");
	rig_unmount(&rig);
	assert_in_range(image.writes - writes, 1, 30);
	image_check_erased(&image);
	image_free(&image);
}

static void test_an_unclean_unmount_by_linux_is_no_reason_to_sweep(void **state)
{
	struct image image;

	image_format(&image, 4 * MIB, "-t ext4 -b 1024");
	image_debug(&image, "feature needs_recovery");
	image_write(&image, 4 * MIB - 1024, span_str(SECRET));
	recover(&image.device);
	assert_true(image_contains(&image, SECRET));
	image_free(&image);
}

/* The other program also deletes the orphan, and leaves its inode and blocks as they are. */
static void test_the_mark_survives_a_replay_by_others(void **state)
{
	for (unsigned i = 0; i < (linux_can_mount() ? 3 : 2); i++) {
		struct image image;
		struct rig rig;
		fs_node orphan;

		rig_begin(&rig, &image, 4 * MIB, i ? "-t ext4 -b 1024" : "-t ext2 -b 1024");
		orphan = make_file(&rig, "orphan", secret(9000));
		set_xattr(&rig, orphan, secret(20));
		DO(&rig, open, orphan);
		DO(&rig, unlink, rig.fs->root, span_str("orphan"));
		DO(&rig, fsync, orphan);
		crash(&rig, &image);
		if (i < 2) {
			REQUIRE(run_tool("e2fsck -fy %s", image.path) <= 1, "%s", tool_output());
		} else {
			linux_mount(&image, "");
			linux_unmount();
		}
		image_check(&image);
		assert_true(image_contains(&image, SECRET));
		recover(&image.device);
		expect_gone(&image);
		image_free(&image);
	}
}

struct outcome {
	struct snapshot tree; /* without the planted directory */
	size_t states, without_secret;
	bool crashes_again;
};

static void visit_crashed(void *context, struct image *crashed, size_t flushes)
{
	struct outcome *outcome = context;
	CLEANUP(recorder_free) struct recorder recovery = { .before.fd = -1 };
	struct fs_entry entry;
	struct rig rig = { 0 };
	bool is_there;

	recorder_start(&recovery, crashed);
	rig_mount(&rig, &recovery.device);
	is_there = CALL(&rig, lookup, rig.fs->root, span_str(SECRET), &entry) == KEEL_OK;
	rig_unmount(&rig);
	outcome->states++;
	assert_int_equal(image_contains(crashed, SECRET), is_there);
	if (is_there)
		return;
	expect_from_keel(crashed, &outcome->tree);
	if (outcome->crashes_again && outcome->without_secret++ % effort(8, 1) == 0) {
		outcome->crashes_again = false;
		recorder_explore(&recovery, 2, outcome->states, visit_crashed, outcome);
		outcome->crashes_again = true;
	}
}

/* The planting and the removal are a commit each, so the secret is either named or nowhere. */
static void test_recovery_from_every_crash_finishes_the_erasing(void **state)
{
	for (size_t i = 0; i < ARRAY_LEN(kinds); i++) {
		CLEANUP(recorder_free) struct recorder recorder = { .before.fd = -1 };
		struct outcome outcome = { .crashes_again = true };
		struct image image;
		struct rig rig;

		rig_begin(&rig, &image, 2 * MIB, kinds[i]);
		make_file(&rig, "kept", noise(1, 30000));
		rig_snapshot(&rig, &outcome.tree);
		rig_unmount(&rig);

		recorder_start(&recorder, &image);
		rig_mount(&rig, &recorder.device);
		plant(&rig);
		DO(&rig, fsync, rig.fs->root);
		remove_planted(&rig);
		end_and_expect_gone(&rig, &image);
		recorder_explore(&recorder, effort(3, 30), i, visit_crashed, &outcome);
		assert_true(outcome.without_secret > 10);
		snapshot_free(&outcome.tree);
	}
}

/* A volume with a file "f" of many pieces and an xattr block, on which keel was interrupted. */
static void make_interrupted(struct image *image, const char *options)
{
	struct rig rig;

	rig_begin(&rig, image, 4 * MIB, options);
	set_xattr(&rig, rig_create_striped(&rig, "f", 30 * 1024, 20), noise(1, 600));
	rig_unmount(&rig);
	image_write(image, 1024 + 0x3d8, span_str("KER1"));
}

static uint64_t number_in(const char *said, const char *label)
{
	REQUIRE(strstr(said, label), "no %s in %s", label, said);
	return strtoull(strstr(said, label) + strlen(label), NULL, 10);
}

/* The counts are put right too, so only the inodes show that the bitmap is wrong. */
static void test_a_sweep_trusts_no_bitmap_that_an_inode_contradicts(void **state)
{
	static const char ext4[] = "-t ext4 -b 1024 -O ^metadata_csum", ext3[] = "-t ext3 -b 1024";
	static const struct {
		const char *options, *script, *label;
	} cases[] = {
		{ ext4, "stat f", "(570):" },
		{ ext4, "stat f", "(ETB0):" },
		{ ext4, "stat f", "File ACL: " },
		{ ext3, "stat f", "(570):" },
		{ ext3, "stat f", "(IND):" },
		{ ext3, "stat f", "(DIND):" },
		{ ext3, "stat /", "(0):" },
		{ ext3, "stat <7>", "(DIND):" },
		{ ext3, "stat <8>", "(IND):" },
		{ ext3, "setb 4000\nsif <1> block[0] 4000\nstat <1>", "(0):" },
		{ ext3, "setb 4000\nsif <5> block[0] 4000\nstat <5>", "(0):" },
		{ ext3, "freei f\nseti <20>\nstat f", "(570):" },
		{ ext3, "stats", "inode table at " },
	};

	for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
		uint8_t before[1024], after[1024];
		struct image image;
		struct rig rig = { 0 };
		uint64_t block;

		make_interrupted(&image, cases[i].options);
		block = number_in(image_debug(&image, "%s", cases[i].script), cases[i].label);
		image_debug(&image, "freeb %ju\nsetb 4095%s", (uintmax_t)block,
			    block == 4000 ? "\nfreeb 4095" : "");
		if (block == 4000)
			image_write(&image, block * 1024, span_str(SECRET));
		image_read(&image, block * 1024, before, sizeof(before));
		assert_false(span_is_zeros(span_of(before, sizeof(before))));

		assert_status(rig_try_mount(&rig, &image.device), KEEL_ECORRUPT);
		REQUIRE(strstr(rig.err.message, "is marked free") ||
				strstr(rig.err.message, "holds metadata"),
			"case %zu: %s", i, rig.err.message);
		image_read(&image, block * 1024, after, sizeof(after));
		assert_memory_equal(before, after, sizeof(before));
		assert_true(image_has_erase_mark(&image));
		image_free(&image);
	}
}

/* A descriptor from before the file was made has both its inode and its blocks as never used. */
static void test_a_sweep_trusts_no_descriptor_that_a_directory_contradicts(void **state)
{
	struct image image;
	struct rig rig;

	rig_begin(&rig, &image, 4 * MIB, "-t ext4 -b 1024 -N 1024 -O ^metadata_csum,uninit_bg");
	make_file(&rig, "f", secret(1000));
	rig_unmount(&rig);
	image_debug(&image,
		    "freeb %ju\nsetb 4095\nfreei f\nset_bg 0 free_inodes_count 1013\n"
		    "set_bg 0 itable_unused 1013\nset_bg 0 checksum calc",
		    (uintmax_t)number_in(image_debug(&image, "stat f"), "(0):"));
	image_write(&image, 1024 + 0x3d8, span_str("KER1"));
	assert_status(rig_try_mount(&rig, &image.device), KEEL_ECORRUPT);
	assert_non_null(strstr(rig.err.message, "inode 12 has a name, but is marked free"));
	assert_true(image_contains(&image, SECRET));
	image_free(&image);
}

/* Most groups are uninitialized, and there is more on the device than the volume. */
static void test_a_sweep_erases_free_blocks_and_nothing_else(void **state)
{
	static const uint64_t spared[] = { 0, 3000 * 1024, 4 * MIB };
	char text[sizeof(SECRET)] = "";
	struct image image;
	struct rig rig = { 0 };
	FILE *list = fopen("bad", "we");

	REQUIRE(list && fputs("3000\n", list) >= 0 && fclose(list) == 0, "cannot write a list");
	image_create(&image, 5 * MIB);
	assert_int_equal(
		run_tool("mke2fs -qF -t ext4 -b 1024 -g 512 -l bad -O ^resize_inode %s 4096",
			 image.path),
		0);
	MUST_RUN("dumpe2fs", image.path);
	assert_non_null(strstr(tool_output(), "BLOCK_UNINIT"));
	for (uint64_t block = 2500; block < 4096; block += 512)
		image_write(&image, block * 1024, span_str("free"));
	for (size_t i = 0; i < ARRAY_LEN(spared); i++)
		image_write(&image, spared[i], span_str(SECRET));
	assert_string_equal(image_find_leftover(&image), "a free block");

	rig_mount(&rig, &image.device);
	make_file(&rig, "f", noise(1, 10));
	crash(&rig, &image);
	recover(&image.device);
	image_check_erased(&image);
	image_check(&image);
	for (size_t i = 0; i < ARRAY_LEN(spared); i++) {
		image_read(&image, spared[i], text, strlen(SECRET));
		assert_string_equal(text, SECRET);
	}
	image_free(&image);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_the_opt_out_keeps_the_data_and_the_journal),
		cmocka_unit_test(test_a_removed_tree),
		cmocka_unit_test(test_what_is_replaced_cut_off_punched_out_or_orphaned),
		cmocka_unit_test(test_an_undone_group_loses_its_own_data_and_no_other),
		cmocka_unit_test(test_a_symlink_that_fails_after_its_target_is_written),
		cmocka_unit_test(test_a_deferred_commit_that_is_dropped),
		cmocka_unit_test(test_old_copies_of_a_name_in_every_kind_of_directory_block),
		cmocka_unit_test(test_a_name_that_another_program_had_removed_once_before),
		cmocka_unit_test(test_old_data_at_the_end_of_the_journal),
		cmocka_unit_test(test_what_linux_left_in_the_journal),
		cmocka_unit_test(test_an_unclean_unmount_by_linux_is_no_reason_to_sweep),
		cmocka_unit_test(test_the_mark_survives_a_replay_by_others),
		cmocka_unit_test(test_recovery_from_every_crash_finishes_the_erasing),
		cmocka_unit_test(test_a_sweep_trusts_no_bitmap_that_an_inode_contradicts),
		cmocka_unit_test(test_a_sweep_trusts_no_descriptor_that_a_directory_contradicts),
		cmocka_unit_test(test_a_sweep_erases_free_blocks_and_nothing_else),
	};

	return cmocka_run_group_tests(tests, images_setup, images_teardown);
}
