/*
 * test_dirstore_mounts.c - the guarantee reported for each filesystem and mount option, and the
 * store's behaviour with mounts inside the tree, btrfs subvolumes, overlayfs and full disks.
 */
#include <limits.h>
#include <linux/btrfs.h>
#include <sys/ioctl.h>

#include "linux/sys/fd.h"
#include "unit/linux/dirstore/store_calls.h"

static void assert_guarantee(const char *root, const char *filesystem, enum keel_guarantee want)
{
	const struct keel_tx_options strict = { .version = 1, .flags = KEEL_TX_REQUIRE_POWER_SAFE };
	struct keel_root_info info;

	assert_ok(keel_inspect(root, NULL, NULL, &info, NULL));
	assert_string_equal(info.filesystem, filesystem);
	assert_int_equal(info.guarantee, want);
	assert_status(keel_tx_begin(root, &strict, &env.tx, NULL),
		      want == KEEL_GUARANTEE_POWER_CUT ? KEEL_OK : KEEL_EFILESYSTEM);
	end();
	assert_int_equal(open_store(root)->guarantee, want);
	end();
}

static void test_each_filesystem_states_its_guarantee(void **state)
{
	static const struct {
		const char *name;
		uint32_t kind;
		enum keel_guarantee guarantee;
	} cases[] = {
		{ "ext4", ON_EXT4, KEEL_GUARANTEE_POWER_CUT },
		{ "ext4", ON_EXT4_UNJOURNALED, KEEL_GUARANTEE_KILL },
		{ "xfs", ON_XFS, KEEL_GUARANTEE_POWER_CUT },
		{ "btrfs", ON_BTRFS, KEEL_GUARANTEE_POWER_CUT },
		{ "tmpfs", ON_TMPFS, KEEL_GUARANTEE_VOLATILE },
		{ "overlay", ON_OVERLAY, KEEL_GUARANTEE_POWER_CUT },
	};

	for (size_t i = 0; i < ARRAY_LEN(cases); i++)
		if (cases[i].kind == env.kind)
			assert_guarantee(ROOT, cases[i].name, cases[i].guarantee);
}

static void mount_overlay(const char *layers, const char *point, const char *more)
{
	char top[PATH_MAX], options[4 * PATH_MAX];

	assert_non_null(realpath(layers, top));
	make_tree(layers, "u/ w/");
	snprintf(options, sizeof(options), "lowerdir=%s/l,upperdir=%s/u,workdir=%s/w,%s", top, top,
		 top, more);
	mount_here("overlay", "overlay", point, options);
}

static void test_a_mount_that_never_flushes_survives_only_kills(void **state)
{
	mount_fresh(ON_EXT4, "ext4", "nobarrier");
	assert_guarantee("ext4", "ext4", KEEL_GUARANTEE_KILL);
	assert_true(RUN("mkfs.ext4", "-q", "image", "8M") &&
		    RUN("tune2fs", "-onobarrier", "image"));
	mount_here("ext4", "image", "by-default", "rw");
	assert_guarantee("by-default", "ext4", KEEL_GUARANTEE_KILL);
	mount_fresh(ON_BTRFS, "btrfs", "nobarrier");
	assert_guarantee("btrfs", "btrfs", KEEL_GUARANTEE_KILL);

	make_tree(".", "a/ a/l/");
	mount_overlay("a", "volatile", "volatile");
	assert_guarantee("volatile", "overlay", KEEL_GUARANTEE_KILL);
	mount_fresh(ON_EXT4_UNJOURNALED, "b", "rw");
	make_tree("b", "l/");
	mount_overlay("b", "unjournaled", "rw");
	assert_guarantee("unjournaled", "overlay", KEEL_GUARANTEE_KILL);
}

static void test_a_fuse_mount_is_refused_without_the_flag(void **state)
{
	const struct keel_tx_options create = { .version = 1, .flags = KEEL_TX_CREATE_ROOT };
	struct keel_error err;

	enter_root();
	assert_true(RUN("truncate", "-s8M", "image") && RUN("mkfs.ext2", "-q", "image"));
	mount_here("fuse.fuse2fs", "image", ROOT, "rw");
	assert_int_equal(open_store(ROOT)->guarantee, KEEL_GUARANTEE_UNTESTED);
	end();
	assert_status(keel_tx_begin(ROOT "/new", &create, &env.tx, &err), KEEL_EFILESYSTEM);
	assert_non_null(strstr(err.message, "fuse"));
	assert_tree(ROOT, "lost+found/");
	begin(ROOT, KEEL_TX_ALLOW_UNTESTED_FS);
}

/* ROOT/d/m is another mount or subvolume, and holds "kept=1 sub/". */
static void assert_out_of_reach(void)
{
	open_store(ROOT "/d");
	assert_true(identify("m").flags & KEEL_STAT_MOUNT);
	assert_false(identify(NULL).flags & KEEL_STAT_MOUNT);
	assert_status(reach("m"), KEEL_EXDEV);
	assert_status(reach("m/sub"), KEEL_EXDEV);
	assert_status(set_attrs("m", (struct attrs){ .mask = KEEL_ATTR_MODE }, NULL), KEEL_EXDEV);
	end();

	assert_status(keel_tx_write(begin(ROOT, 0), "d/m/f", "x", 1, NULL, NULL), KEEL_EXDEV);
	assert_ok(keel_tx_remove_all(env.tx, "d", NULL));
	commit(KEEL_EXDEV);
	assert_tree(ROOT, "d/ d/m/ d/m/kept=1 d/m/sub/");

	/* It is a root like any other, which a lock above it does not concern. */
	open_store(ROOT);
	assert_ok(keel_tx_remove(begin(ROOT "/d/m", 0), "sub", NULL));
	commit(KEEL_OK);
	assert_tree(ROOT "/d/m", "kept=1");
}

static void test_a_bind_mount_of_the_same_device_is_not_entered(void **state)
{
	make_tree(".", "other/ other/kept=1 other/sub/ root/d/");
	mount_here("none", "other", ROOT "/d/m", "bind");
	assert_out_of_reach();
}

static void test_a_mounted_file_is_not_replaced(void **state)
{
	int rc;

	make_tree(".", "hosts=outer root/hosts=inner root/other=old");
	mount_here("none", "hosts", ROOT "/hosts", "bind");
	assert_ok(keel_tx_write(begin(ROOT, 0), "other", "new", 3, NULL, NULL));
	rc = keel_tx_write(env.tx, "hosts", "new", 3, NULL, NULL);
	assert_status(rc < 0 ? rc : keel_tx_commit(env.tx, NULL), KEEL_EXDEV);
	end();
	assert_tree(ROOT, "hosts=outer other=old");
}

static void test_a_mounted_file_is_not_opened(void **state)
{
	store_handle file;

	make_tree(".", "hosts=outer root/hosts=inner");
	mount_here("none", "hosts", ROOT "/hosts", "bind");
	open_store(ROOT);
	assert_status(CALL(open_file, at("hosts"), false, &file, NULL), KEEL_EXDEV);
}

static void test_a_subvolume_is_not_entered(void **state)
{
	struct btrfs_ioctl_vol_args subvolume = { .name = "m" };
	CLEANUP(fd_drop) int fd = -1;

	make_tree(ROOT, "d/");
	fd = open(ROOT "/d", O_RDONLY);
	MUST(ioctl(fd, BTRFS_IOC_SUBVOL_CREATE, &subvolume));
	make_tree(ROOT "/d/m", "kept=1 sub/");
	assert_out_of_reach();
}

#define LOWER "a/ a/f=1 a/s/ a/s/g=2 b/ b/h=3 c/ c/i=4 f=old"

static struct keel_tx *begin_on_lower_tree(void)
{
	make_tree(".", "layers/ layers/l/");
	make_tree("layers/l", LOWER);
	mount_overlay("layers", ROOT, "redirect_dir=off");
	assert_int_equal(rename(ROOT "/a", ROOT "/z"), -1);
	return begin(ROOT, 0);
}

static void test_lower_directories_are_renamed_removed_and_replaced(void **state)
{
	struct keel_tx *tx = begin_on_lower_tree();

	assert_ok(keel_tx_rename(tx, "a", "z", NULL));
	assert_ok(keel_tx_remove_all(tx, "b", NULL));
	assert_ok(keel_tx_remove_all(tx, "c", NULL));
	assert_ok(keel_tx_mkdir(tx, "c", NULL, NULL));
	assert_ok(keel_tx_write(tx, "c/j", "5", 1, NULL, NULL));
	assert_ok(keel_tx_write(tx, "f", "new", 3, NULL, NULL));
	commit(KEEL_OK);
	assert_tree(ROOT, "c/ c/j=5 f=new z/ z/f=1 z/s/ z/s/g=2");
	assert_tree("layers/l", LOWER);
}

static void test_lower_directories_are_swapped(void **state)
{
	struct keel_tx *tx = begin_on_lower_tree();

	assert_ok(keel_tx_rename(tx, "a", "t", NULL));
	assert_ok(keel_tx_rename(tx, "b", "a", NULL));
	assert_ok(keel_tx_rename(tx, "t", "b", NULL));
	commit(KEEL_OK);
	assert_tree(ROOT, "a/ a/h=3 b/ b/f=1 b/s/ b/s/g=2 c/ c/i=4 f=old");
}

static void test_a_file_cannot_replace_a_lower_directory(void **state)
{
	struct keel_tx *tx = begin_on_lower_tree();

	assert_ok(keel_tx_write(tx, "f", "new", 3, NULL, NULL));
	assert_ok(keel_tx_remove_all(tx, "a", NULL));
	assert_ok(keel_tx_write(tx, "a", "file", 4, NULL, NULL));
	commit(KEEL_EXDEV);
	assert_tree(ROOT, LOWER);
}

static void test_a_lower_file_with_two_links_is_replaced(void **state)
{
	make_tree(".", "layers/ layers/l/ layers/l/a=old");
	MUST(link("layers/l/a", "layers/l/b"));
	mount_overlay("layers", ROOT, "index=off");
	assert_ok(keel_tx_write(begin(ROOT, 0), "a", "new", 3, NULL, NULL));
	commit(KEEL_OK);
	assert_tree(ROOT, "a=new b=old");
}

static void test_a_full_disk_leaves_the_old_tree_and_its_space(void **state)
{
	static const char chunk[1 << 20] = { 1 };
	uint64_t offset = 0;
	struct keel_writer *writer;
	int rc;

	make_tree(ROOT, "f=old");
	assert_ok(keel_tx_open_writer(begin(ROOT, 0), "f", NULL, &writer, NULL));
	while ((rc = keel_writer_write(writer, offset, chunk, sizeof(chunk), NULL)) == KEEL_OK)
		offset += sizeof(chunk);
	keel_writer_abandon(writer);
	assert_status(rc, KEEL_ENOSPC);
	commit(KEEL_ENOSPC);
	assert_tree(ROOT, "f=old");

	assert_ok(keel_tx_write(begin(ROOT, 0), "f", chunk, sizeof(chunk), NULL, NULL));
	commit(KEEL_OK);
}

static void test_free_space_is_counted_or_unbounded(void **state)
{
	uint64_t bytes;

	mount_fresh(ON_TMPFS, "small", "size=3m");
	assert_ok(keel_tx_space(begin("small", 0), &bytes, NULL));
	assert_int_equal(bytes, 3 << 20);
	end();
	mount_fresh(ON_TMPFS, "endless", "size=0");
	assert_ok(keel_tx_space(begin("endless", 0), &bytes, NULL));
	assert_int_equal(bytes, UINT64_MAX);
}

/* Each run has one inode or page more than the last, so the disk fills up at every step. */
static void test_running_out_at_any_step_leaves_the_old_tree(void **state)
{
	static const char *const limits[] = { "nr_inodes", "nr_blocks" };

	for (size_t i = 0; i < ARRAY_LEN(limits); i++) {
		int rc = KEEL_ENOSPC, room;

		for (room = i ? 1 : 3; rc == KEEL_ENOSPC; room++) {
			char point[32];

			snprintf(point, sizeof(point), "%s=%d", limits[i], room);
			mount_fresh(ON_TMPFS, point, point);
			make_tree(point, "d/ d/f=old");
			rc = keel_tx_write(begin(point, 0), "d/f", "new", 3, NULL, NULL);
			if (rc == KEEL_OK)
				rc = keel_tx_commit(env.tx, NULL);
			end();
			assert_tree(point, rc < 0 ? "d/ d/f=old" : "d/ d/f=new");
		}
		assert_ok(rc);
		assert_true(room > (i ? 2 : 4));
	}
}

int main(void)
{
	static const struct CMUnitTest everywhere[] = {
		cmocka_unit_test(test_each_filesystem_states_its_guarantee),
		cmocka_unit_test(test_a_bind_mount_of_the_same_device_is_not_entered),
		cmocka_unit_test(test_a_mounted_file_is_not_replaced),
		cmocka_unit_test(test_a_mounted_file_is_not_opened),
	};
	static const struct CMUnitTest on_btrfs[] = {
		cmocka_unit_test(test_a_subvolume_is_not_entered),
	};
	static const struct CMUnitTest on_disks[] = {
		cmocka_unit_test(test_a_full_disk_leaves_the_old_tree_and_its_space),
	};
	static const struct CMUnitTest on_ext4[] = {
		cmocka_unit_test(test_a_mount_that_never_flushes_survives_only_kills),
		cmocka_unit_test(test_a_fuse_mount_is_refused_without_the_flag),
		cmocka_unit_test(test_lower_directories_are_renamed_removed_and_replaced),
		cmocka_unit_test(test_lower_directories_are_swapped),
		cmocka_unit_test(test_a_file_cannot_replace_a_lower_directory),
		cmocka_unit_test(test_a_lower_file_with_two_links_is_replaced),
		cmocka_unit_test(test_free_space_is_counted_or_unbounded),
		cmocka_unit_test(test_running_out_at_any_step_leaves_the_old_tree),
	};

	return FS_MATRIX_RUN(ON_ALL & ~ON_HOST, everywhere) | FS_MATRIX_RUN(ON_BTRFS, on_btrfs) |
	       FS_MATRIX_RUN(ON_EXT4 | ON_XFS | ON_BTRFS, on_disks) |
	       FS_MATRIX_RUN(ON_EXT4, on_ext4);
}
