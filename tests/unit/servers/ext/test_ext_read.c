/* test_ext_read.c - volumes that mke2fs and Linux wrote must read back unchanged. */
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/xattr.h>

#include "base/xattrs.h"
#include "linux/sys/fd.h"
#include "unit/servers/ext/fixture.h"
#include "unit/servers/ext/sample_tree.h"

static const char *const feature_sets[] = {
	"-t ext2 -b 1024",
	"-t ext2 -b 2048 -I 128 -O ^dir_index,^filetype,^sparse_super,^resize_inode",
	"-t ext3 -b 1024 -I 128",
	"-t ext3 -b 4096",
	"-t ext4 -b 1024 -g 1024",
	"-t ext4 -b 2048 -O ^64bit,^flex_bg",
	"-t ext4 -b 4096 -O metadata_csum_seed,orphan_file",
	"-t ext4 -b 1024 -g 256 -O meta_bg,^resize_inode",
	"-t ext4 -b 4096 -g 1024 -O ^metadata_csum,uninit_bg,sparse_super2",
	"-t ext4 -b 1024 -I 128",
	"-t ext4 -b 4096 -I 1024 -O large_dir,ea_inode",
	"-t ext4 -b 4096 -O inline_data",
	"-t ext4 -b 1024 -C 4096 -O bigalloc",
};

static void format_from(struct image *image, const char *options, const char *dir)
{
	char all[256];

	print_message("%s\n", options);
	snprintf(all, sizeof(all), "%s -N 2000 -d %s", options, dir);
	image_format(image, 48 * MIB, all);
}

static void test_images_that_mke2fs_filled(void **state)
{
	CLEANUP(snapshot_free) struct snapshot holes = { 0 };
	CLEANUP(snapshot_free) struct snapshot dense = { 0 };
	struct image image;

	sample_build("holes", 200, SAMPLE_HOLES);
	sample_build("dense", 200, 0);
	snapshot_of_host(&holes, "holes");
	snapshot_of_host(&dense, "dense");
	for (size_t i = 0; i < ARRAY_LEN(feature_sets); i++) {
		/* With inline_data, mke2fs itself loses a hole at the end of a file. */
		bool loses_holes = strstr(feature_sets[i], "inline_data");

		format_from(&image, feature_sets[i], loses_holes ? "dense" : "holes");
		image_set_sector(&image, i % 2 ? 4096 : 512);
		expect_from_keel(&image, loses_holes ? &dense : &holes);
		image_free(&image);
	}
	format_from(&image, "-t ext4 -b 65536 -O ^has_journal", "dense");
	expect_from_keel(&image, &dense);
	image_free(&image);
}

static void test_images_that_linux_filled(void **state)
{
	skip_unless_linux_can_mount();
	for (size_t i = 0; i < ARRAY_LEN(feature_sets); i++) {
		CLEANUP(snapshot_free) struct snapshot want = { 0 };
		const char *options = feature_sets[i];
		struct image image;

		format_from(&image, options, LINUX_MOUNT);
		linux_mount(&image, "");
		sample_build(LINUX_MOUNT, 1000,
			     SAMPLE_HOLES | SAMPLE_FINE_TIMES |
				     (strstr(options, "ext4") ? SAMPLE_PREALLOCATED : 0));
		if (strstr(options, "ea_inode"))
			MUST(setxattr(LINUX_MOUNT "/few", "user.huge", noise(1, 60000).ptr, 60000,
				      0));
		snapshot_of_host(&want, LINUX_MOUNT);
		linux_unmount();
		expect_from_keel(&image, &want);
		image_free(&image);
	}
}

/* e2fsck builds the index that keel searches, and then checks the names that keel adds. */
static void test_every_hash_signed_and_unsigned(void **state)
{
	static const char *const hashes[] = { "legacy", "half_md4", "tea" };
	CLEANUP(snapshot_free) struct snapshot want = { 0 };

	sample_build("hashed", 300, 0);
	snapshot_of_host(&want, "hashed");
	for (unsigned i = 0; i < 2 * ARRAY_LEN(hashes); i++) {
		struct rig rig = { 0 };
		struct image image;

		format_from(&image, "-t ext4 -b 1024", "hashed");
		image_debug(&image, "ssv def_hash_version %s\nssv flags %u\n%s", hashes[i / 2],
			    1 + i % 2, i == 2 ? "ssv hash_seed null\n" : "");
		assert_in_range(run_tool("e2fsck -fyD %s", image.path), 0, 1);
		assert_non_null(strstr(image_debug(&image, "htree wide"), "Root node dump"));
		rig_mount(&rig, &image.device);
		rig_expect(&rig, &want);
		for (int n = 0; n < 200; n++)
			rig_create(&rig, rig_find(&rig, "wide").node, KEEL_FIFO, "\x80%0*d\xfe", n,
				   n);
		rig_unmount(&rig);
		image_check(&image);
		image_free(&image);
	}
}

static void test_a_revision_0_volume(void **state)
{
	struct rig rig = { 0 };
	struct image image;
	fs_node file;

	image_format(&image, 4 * MIB, "-t ext2 -O none -I 128");
	image_debug(&image, "ssv rev_level 0");
	rig_mount(&rig, &image.device);
	assert_string_equal(rig_describe(&rig).format, "ext2");
	file = rig_create(&rig, rig_create(&rig, rig.fs->root, KEEL_DIRECTORY, "d"), KEEL_FILE,
			  "f");
	DO(&rig, write, file, 100000, noise(1, 5000));
	assert_status(CALL(&rig, truncate, file, 2048 * MIB), KEEL_ENOTSUP);
	rig_unmount(&rig);
	image_check(&image);
	image_free(&image);
}

static void test_mounting_reads_no_bitmap(void **state)
{
	struct rig rig = { 0 };
	struct image image;

	image_format(&image, 65536 * MIB, "-t ext4 -J size=4 -T largefile4");
	image.device.read_only = true;
	rig_mount(&rig, &image.device);
	assert_string_equal(rig_describe(&rig).format, "ext4");
	assert_true(rig_describe(&rig).journaled);
	assert_non_null(strstr(rig_describe(&rig).features, " metadata_csum"));
	rig_unmount(&rig);
	assert_int_equal(image.reads, 3);

	/* Its 512 groups have eight blocks of descriptors. */
	image.device.read_only = false;
	rig_mount(&rig, &image.device);
	rig_unmount(&rig);
	assert_in_range(image.reads, 3 + 8, 3 + 8 + 5);
	assert_int_equal(image.writes + image.flushes, 0);
	image_free(&image);
}

static void test_an_encrypted_directory_is_an_error_for_itself_only(void **state)
{
	struct rig rig = { 0 };
	struct fs_entry entry;
	struct image image;

	image_format(&image, 4 * MIB, "-t ext4 -O encrypt");
	image_debug(&image, "mkdir secret\nmkdir secret/x\nmkdir open\nmkdir open/x\n"
			    "sif secret flags 0x80800");
	rig_mount(&rig, &image.device);
	assert_status(CALL(&rig, lookup, rig_find(&rig, "secret").node, span_str("x"), &entry),
		      KEEL_ENOTSUP);
	assert_string_equal(rig.err.message, "the directory is encrypted");
	assert_int_equal(rig_find(&rig, "open/x").stat.kind, KEEL_DIRECTORY);
	rig_unmount(&rig);
	image_free(&image);
}

static void test_the_corpus_agrees_with_debugfs(void **state)
{
	static const struct {
		const char *name;
		uint64_t offset;
		size_t paths;
	} files[] = {
		{ "ext4view-test_disk1", 0, 11025 },
		{ "ext4view-test_disk_ext3", 0, 1001 },
		{ "ratarmount-10M", 0, 4 },
		{ "dfvfs-mbr", 180224, 0 }, /* only lost+found */
	};

	if (!getenv("KEEL_CORPUS"))
		skip_because("optional: KEEL_CORPUS is not set");
	for (size_t i = 0; i < ARRAY_LEN(files); i++) {
		CLEANUP(snapshot_free) struct snapshot want = { .contents_only = true };
		struct image image;

		image_from_corpus(&image, files[i].name, files[i].offset);
		MUST(mkdir(files[i].name, 0755));
		image_debug(&image, "rdump / %s", files[i].name);
		/* debugfs dumps ciphertext. */
		run_tool("find %s/encrypted_dir -mindepth 1 -delete", files[i].name);
		snapshot_of_host(&want, files[i].name);
		assert_int_equal(want.lines.count, files[i].paths);
		expect_from_keel(&image, &want);
		image_free(&image);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_images_that_mke2fs_filled),
		cmocka_unit_test(test_images_that_linux_filled),
		cmocka_unit_test(test_every_hash_signed_and_unsigned),
		cmocka_unit_test(test_a_revision_0_volume),
		cmocka_unit_test(test_mounting_reads_no_bitmap),
		cmocka_unit_test(test_an_encrypted_directory_is_an_error_for_itself_only),
		cmocka_unit_test(test_the_corpus_agrees_with_debugfs),
	};

	return cmocka_run_group_tests(tests, images_setup, images_teardown);
}
