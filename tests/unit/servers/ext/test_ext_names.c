/* test_ext_names.c - large directories, full volumes, groups, and what is refused. */
#include <stdio.h>

#include "base/xattrs.h"
#include "linux/sys/runtime.h"
#include "servers/ext/dir_hash.h"
#include "unit/servers/ext/fixture.h"
#include "unit/servers/ext/sample_tree.h"

#define NAME(text) span_str(text)

static struct span numbered(int width, unsigned number)
{
	static char name[KEEL_NAME_MAX + 1];

	snprintf(name, sizeof(name), "%0*u", width, number);
	return span_str(name);
}

static void test_100000_names_in_one_directory(void **state)
{
	enum { NAMES = 100000 };
	struct fs_entry entry;
	struct image image;
	struct rig rig;
	fs_node dir;

	rig_begin(&rig, &image, 256 * MIB, "-t ext4 -b 4096 -N 110000");
	dir = rig_create(&rig, rig.fs->root, KEEL_DIRECTORY, "wide");
	for (unsigned i = 0; i < NAMES; i++)
		rig_create(&rig, dir, KEEL_FIFO, "%024u", i);
	rig_unmount(&rig);
	assert_in_range(rig.meter.peak_bytes, 0, 40 * MIB);
	expect_all_agree(&image);

	/* Root, node and leaf, their extents, and two blocks of inodes. */
	rig_mount(&rig, &image.device);
	image.reads = 0;
	DO(&rig, lookup, dir, numbered(24, NAMES / 2), &entry);
	assert_in_range(image.reads, 3, 6);
	for (unsigned i = 0; i < NAMES; i++)
		DO(&rig, unlink, dir, numbered(24, i));
	DO(&rig, rmdir, rig.fs->root, NAME("wide"));
	rig_end(&rig, &image);
}

/* Three such names fill a leaf. Returns how many there was room for. */
static unsigned add_long_names(const char *options, unsigned most)
{
	unsigned count = 0;
	struct image image;
	struct rig rig;
	fs_node file;
	int rc = KEEL_OK;

	rig_begin(&rig, &image, 48 * MIB, options);
	file = rig_create(&rig, rig.fs->root, KEEL_FIFO, "fifo");
	while (rc == KEEL_OK && count < most)
		rc = CALL(&rig, link, file, rig.fs->root, numbered(255, count++));
	assert_status(rc, count < most ? KEEL_ELIMIT : KEEL_OK);
	rig_unmount(&rig);
	image_check(&image);
	if (run_is_long())
		expect_all_agree(&image);
	image_free(&image);
	return count;
}

static void test_an_index_has_two_levels_or_three_with_large_dir(void **state)
{
	assert_in_range(add_long_names("-t ext4 -b 1024", 40000), 15000, 39999);
	assert_int_equal(add_long_names("-t ext4 -b 1024 -O large_dir", 40000), 40000);
}

static int by_value(const void *a, const void *b)
{
	return COMPARE(*(const uint64_t *)a, *(const uint64_t *)b);
}

/* Pairs of long names that collide, among the many tried, come to straddle leaves. */
static void test_names_with_one_hash(void **state)
{
	enum { TRIED = 400000, WIDTH = 255 };
	static uint64_t hashes[TRIED];
	static struct volume volume;
	CLEANUP(snapshot_free) struct snapshot by_hash = { 0 };
	struct image image;
	struct rig rig;

	rig_begin(&rig, &image, 4 * MIB, "-t ext4 -b 1024");
	image_read(&image, SUPER_AT, volume.super, SUPER_BYTES);
	for (unsigned i = 0; i < TRIED; i++)
		hashes[i] = (uint64_t)ext_hash_name(&volume, HASH_HALF_MD4, numbered(WIDTH, i))
				    << 32 |
			    i;
	qsort(hashes, TRIED, sizeof(*hashes), by_value);
	for (unsigned i = 0; i + 1 < TRIED; i++)
		for (unsigned j = i; j < i + 2 && hashes[i] >> 32 == hashes[i + 1] >> 32; j++)
			rig_create(&rig, rig.fs->root, KEEL_FIFO, "%0*u", WIDTH,
				   (unsigned)hashes[j]);
	rig_snapshot(&rig, &by_hash);
	rig_unmount(&rig);
	assert_non_null(strstr(image_debug(&image, "htree /"), "(**)"));
	expect_from_all(&image, &by_hash);
	image_free(&image);
}

static void test_more_subdirectories_than_links_can_count(void **state)
{
	struct image image;
	struct rig rig;

	rig_begin(&rig, &image, 128 * MIB, "-t ext4 -b 1024 -N 66000");
	for (unsigned i = 0; i < 65010; i++)
		rig_create(&rig, rig.fs->root, KEEL_DIRECTORY, "%u", i);
	assert_int_equal(rig_find(&rig, "").stat.links, 1);
	rig_unmount(&rig);
	image_check(&image);
	image_free(&image);
}

struct seen_names {
	uint8_t seen[40];
	uint64_t cursor;
	bool took;
};

static bool take_one(void *context, struct span name, const struct fs_entry *entry, uint64_t next)
{
	struct seen_names *seen_names = context;

	if (seen_names->took)
		return false;
	if (name.len == 2)
		seen_names->seen[(name.ptr[0] - '0') * 10 + name.ptr[1] - '0']++;
	seen_names->cursor = next;
	return seen_names->took = true;
}

static void test_a_listing_has_each_old_name_once_while_the_directory_grows(void **state)
{
	static const char *const options[] = { "-t ext4 -b 1024", "-t ext2 -b 1024 -O ^dir_index" };

	for (size_t i = 0; i < ARRAY_LEN(options); i++) {
		struct seen_names seen_names = { 0 };
		struct image image;
		struct rig rig;
		fs_node dir;

		rig_begin(&rig, &image, 8 * MIB, options[i]);
		dir = rig_create(&rig, rig.fs->root, KEEL_DIRECTORY, "d");
		for (unsigned n = 0; n < ARRAY_LEN(seen_names.seen); n++)
			rig_create(&rig, dir, KEEL_FILE, "%02u", n);
		for (unsigned n = 0; n == 0 || seen_names.took; n++) {
			seen_names.took = false;
			DO(&rig, readdir, dir, seen_names.cursor, take_one, &seen_names);
			if (n < 300)
				rig_create(&rig, dir, KEEL_FILE, "%0100u", n);
		}
		for (size_t n = 0; n < ARRAY_LEN(seen_names.seen); n++)
			assert_int_equal(seen_names.seen[n], 1);
		rig_end(&rig, &image);
	}
}

static void use_up_everything(struct rig *rig, fs_node dir)
{
	fs_node file = rig_create(rig, rig->fs->root, KEEL_FILE, "ballast");
	struct fs_new_node node = { .kind = KEEL_FILE };
	struct fs_entry entry;
	int rc = KEEL_OK;

	for (unsigned i = 0; rc == KEEL_OK; i++)
		rc = CALL(rig, create, dir, numbered(60, i), &node, &entry);
	assert_status(rc, KEEL_ENOSPC);
	assert_status(CALL(rig, write, file, 0, noise(1, 4 * MIB)), KEEL_ENOSPC);
	for (unsigned i = 0; rig_usage(rig).free_bytes; i++) {
		DO(rig, lookup, dir, numbered(60, i), &entry);
		DO(rig, write, entry.node, 0, noise(i, 1));
	}
	assert_int_equal(rig_usage(rig).free_inodes, 0);
}

static void test_a_full_volume_can_be_rearranged_and_emptied(void **state)
{
	static const char *const options[] = { "-t ext4 -b 1024 -N 128", "-t ext3 -b 1024 -N 128",
					       "-t ext2 -b 1024 -N 128 -O ^dir_index" };

	for (size_t i = 0; i < ARRAY_LEN(options); i++) {
		CLEANUP(image_free) struct image outside;
		struct block_spare spare = { .device = &outside.device };
		struct fs_usage empty;
		struct image image;
		struct rig rig = { 0 };
		fs_node root, dir;

		/* Without a journal, so large a group can be logged only outside the volume. */
		image_format(&image, 4 * MIB, options[i]);
		image_create(&outside, MIB);
		image.device.spare = &spare;
		rig_mount(&rig, &image.device);
		root = rig.fs->root;
		empty = rig_usage(&rig);
		dir = rig_create(&rig, root, KEEL_DIRECTORY, "d");
		use_up_everything(&rig, dir);
		DO(&rig, fsync, root);
		DO(&rig, rename, root, NAME("ballast"), root, NAME("a longer name"),
		   FS_RENAME_NOREPLACE);
		DO(&rig, rename, root, NAME("a longer name"), dir, numbered(60, 7),
		   FS_RENAME_EXCHANGE);

		assert_ok(rig.fs->ops->group_begin(rig.fs, &rig.err));
		assert_ok(rig_empty(&rig, root));
		DO(&rig, group_end, true);
		assert_int_equal(rig_usage(&rig).free_bytes, empty.free_bytes);
		assert_int_equal(rig_usage(&rig).free_inodes, empty.free_inodes);

		/* What was freed can be had at once, with no fsync in between. */
		DO(&rig, write, rig_create(&rig, root, KEEL_FILE, "again"), 0, noise(2, 2 * MIB));
		rig_end(&rig, &image);
	}
}

static void test_a_group_that_is_not_kept_changes_nothing(void **state)
{
	static const char *const options[] = { "-t ext4 -b 1024 -d tree",
					       "-t ext2 -b 1024 -d tree" };
	CLEANUP(snapshot_free) struct snapshot want = { 0 };

	sample_build("tree", 100, SAMPLE_HOLES);
	snapshot_of_host(&want, "tree");
	for (size_t i = 0; i < ARRAY_LEN(options); i++) {
		struct image image;
		struct rig rig;

		rig_begin(&rig, &image, 8 * MIB, options[i]);
		assert_ok(rig.fs->ops->group_begin(rig.fs, &rig.err));
		assert_ok(rig_empty(&rig, rig.fs->root));
		DO(&rig, write, rig_create(&rig, rig.fs->root, KEEL_FILE, "new"), 0, noise(1, MIB));
		DO(&rig, group_end, false);
		rig_expect(&rig, &want);
		rig_end(&rig, &image);
	}
}

static void test_a_group_cannot_outgrow_the_journal(void **state)
{
	struct fs_new_node node = { .kind = KEEL_DIRECTORY };
	struct fs_entry entry;
	struct image image;
	struct rig rig;
	unsigned count = 0;

	rig_begin(&rig, &image, 8 * MIB, "-t ext4 -b 1024 -J size=1");
	assert_ok(rig.fs->ops->group_begin(rig.fs, &rig.err));
	while (CALL(&rig, create, rig.fs->root, numbered(1, count), &node, &entry) == KEEL_OK)
		count++;
	assert_status(rig.err.code, KEEL_ELIMIT);
	assert_in_range(count, 750, 1024);
	assert_int_equal(image.writes, 0);
	DO(&rig, group_end, true);
	DO(&rig, lookup, rig.fs->root, numbered(1, count - 1), &entry);
	rig_end(&rig, &image);
}

/* Linux shares one block among inodes with equal xattrs. */
static void test_a_tree_that_linux_wrote_can_be_changed_and_removed(void **state)
{
	static const char *const options[] = { "-t ext4 -b 1024", "-t ext3 -b 4096 -I 128" };

	skip_unless_linux_can_mount();
	for (size_t i = 0; i < ARRAY_LEN(options); i++) {
		struct fs_usage empty;
		struct image image;
		struct rig rig;

		rig_begin(&rig, &image, 32 * MIB, options[i]);
		empty = rig_usage(&rig);
		rig_unmount(&rig);
		linux_mount(&image, "");
		sample_build(LINUX_MOUNT "/tree", 1000,
			     SAMPLE_HOLES | (i ? 0 : SAMPLE_PREALLOCATED));
		linux_unmount();

		rig_mount(&rig, &image.device);
		DO(&rig, set_attrs, rig_find(&rig, "tree/size-1023").node,
		   &(struct attrs){ .mask = KEEL_ATTR_XATTRS });
		assert_false(rig_find(&rig, "tree/size-12289").stat.flags & KEEL_STAT_NO_XATTRS);
		rig_unmount(&rig);
		expect_all_agree(&image);
		rig_mount(&rig, &image.device);
		assert_ok(rig_empty(&rig, rig.fs->root));
		assert_int_equal(rig_usage(&rig).free_bytes, empty.free_bytes);
		rig_end(&rig, &image);
	}
}

static int try_xattr(struct rig *rig, fs_node node, const char *name, struct span value)
{
	CLEANUP(buf_free) struct buf set = buf_on(HOST_HEAP);

	assert_ok(xattrs_add(&set, span_str(name), value, NULL));
	return CALL(rig, set_attrs, node,
		    &(struct attrs){ .mask = KEEL_ATTR_XATTRS, .xattrs = buf_span(&set) });
}

static void test_what_ext_cannot_hold_is_refused(void **state)
{
	struct fs_new_node link = { .kind = KEEL_SYMLINK, .target = noise(1, 1024) };
	struct fs_new_node device = { .kind = KEEL_CHAR_DEVICE, .dev_major = 4096 };
	struct sample_acl acl = sample_acl(7, 0751);
	struct fs_entry entry;
	struct image image;
	struct rig rig;
	fs_node file;

	rig_begin(&rig, &image, 4 * MIB, "-t ext3 -b 1024");
	file = rig_create(&rig, rig.fs->root, KEEL_FILE, "f");
	assert_status(CALL(&rig, create, rig.fs->root, NAME("x"), &link, &entry),
		      KEEL_ENAMETOOLONG);
	assert_status(CALL(&rig, create, rig.fs->root, NAME("x"), &device, &entry), KEEL_EINVAL);
	assert_status(try_xattr(&rig, file, "user.big", noise(1, 1000)), KEEL_ELIMIT);
	assert_status(try_xattr(&rig, file, "btrfs.compression", noise(1, 4)), KEEL_ENOTSUP);
	assert_status(try_xattr(&rig, file, XATTR_ACL_ACCESS, span_of(&acl, 36)), KEEL_EINVAL);
	assert_status(try_xattr(&rig, file, XATTR_ACL_DEFAULT, span_of(&acl, 44)), KEEL_EINVAL);
	assert_ok(try_xattr(&rig, file, XATTR_ACL_ACCESS, span_of(&acl, 44)));
	assert_int_equal(rig_find(&rig, "f").stat.mode, 0751);

	assert_status(CALL(&rig, write, file, 17247252480, noise(1, 1)), KEEL_ELIMIT);
	assert_status(CALL(&rig, write, file, UINT64_MAX, noise(1, 2)), KEEL_ELIMIT);
	DO(&rig, write, file, 17247252479, noise(1, 1));
	for (fs_node node = 3; node < 11; node++)
		assert_status(CALL(&rig, truncate, node, 0), KEEL_EBADF);
	assert_status(CALL(&rig, stat, file + 1, &entry), KEEL_EBADF);
	assert_status(CALL(&rig, stat, file + ((fs_node)1 << 32), &entry), KEEL_EBADF);
	rig_end(&rig, &image);
}

static void test_immutable_and_append_only_inodes(void **state)
{
	struct rig rig = { 0 };
	struct fs_entry fixed, log;
	struct image image;

	image_format(&image, 4 * MIB, "-t ext2");
	image_debug(&image, "write /dev/null fixed\nwrite /dev/null log\n"
			    "sif fixed flags 0x10\nsif log flags 0x20");
	rig_mount(&rig, &image.device);
	fixed = rig_find(&rig, "fixed");
	log = rig_find(&rig, "log");
	assert_true(fixed.stat.flags & KEEL_STAT_IMMUTABLE &&
		    log.stat.flags & KEEL_STAT_APPEND_ONLY);
	assert_status(CALL(&rig, write, fixed.node, 0, noise(1, 1)), KEEL_EPERM);
	assert_status(CALL(&rig, unlink, rig.fs->root, NAME("fixed")), KEEL_EPERM);
	assert_int_equal(image.writes, 0);
	DO(&rig, write, log.node, 0, noise(1, 100000));
	assert_status(CALL(&rig, write, log.node, 0, noise(1, 1)), KEEL_EPERM);
	assert_status(CALL(&rig, truncate, log.node, 0), KEEL_EPERM);
	assert_status(CALL(&rig, rename, rig.fs->root, NAME("log"), rig.fs->root, NAME("x"),
			   FS_RENAME_REPLACE),
		      KEEL_EPERM);
	rig_end(&rig, &image);
}

static void test_a_feature_that_cannot_be_written_is_named(void **state)
{
	static const char *const features[] = {
		"bigalloc", "quota", "inline_data",   "ea_inode",
		"project",  "mmp",   "shared_blocks", "FEATURE_R29",
	};

	for (size_t i = 0; i < ARRAY_LEN(features); i++) {
		bool by_debugfs = i + 2 >= ARRAY_LEN(features);
		struct rig rig = { 0 };
		struct image image;
		char options[64];

		snprintf(options, sizeof(options), "-t ext4 -O %s",
			 by_debugfs ? "extent" : features[i]);
		image_format(&image, 16 * MIB, options);
		if (by_debugfs)
			image_debug(&image, "feature %s", features[i]);
		rig_mount(&rig, &image.device);
		assert_non_null(strstr(rig_describe(&rig).read_only, features[i]));
		assert_status(CALL(&rig, rmdir, rig.fs->root, NAME("lost+found")), KEEL_EROFS);
		assert_non_null(strstr(rig.err.message, features[i]));
		assert_int_equal(rig_find(&rig, "lost+found").stat.mode, 0700);
		rig_unmount(&rig);
		assert_int_equal(image.writes, 0);
		image_free(&image);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_100000_names_in_one_directory),
		cmocka_unit_test(test_an_index_has_two_levels_or_three_with_large_dir),
		cmocka_unit_test(test_names_with_one_hash),
		cmocka_unit_test(test_more_subdirectories_than_links_can_count),
		cmocka_unit_test(test_a_listing_has_each_old_name_once_while_the_directory_grows),
		cmocka_unit_test(test_a_full_volume_can_be_rearranged_and_emptied),
		cmocka_unit_test(test_a_group_that_is_not_kept_changes_nothing),
		cmocka_unit_test(test_a_group_cannot_outgrow_the_journal),
		cmocka_unit_test(test_a_tree_that_linux_wrote_can_be_changed_and_removed),
		cmocka_unit_test(test_what_ext_cannot_hold_is_refused),
		cmocka_unit_test(test_immutable_and_append_only_inodes),
		cmocka_unit_test(test_a_feature_that_cannot_be_written_is_named),
	};

	return cmocka_run_group_tests(tests, images_setup, images_teardown);
}
