/* test_ext_grow.c - growing a volume, judged by e2fsprogs and by Linux. */
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/bytes.h"
#include "unit/servers/ext/growing.h"
#include "unit/servers/ext/sample_tree.h"

static void begin(struct image *image, uint64_t bytes, const char *options, struct snapshot *tree)
{
	struct rig rig;

	rig_begin(&rig, image, bytes, options);
	rig_populate(&rig, "old");
	rig_snapshot(&rig, tree);
	rig_unmount(&rig);
}

static bool has_feature(struct image *image, const char *name)
{
	struct rig rig = { 0 };
	bool has;

	rig_mount(&rig, &image->device);
	has = strstr(rig_describe(&rig).features, name);
	rig_unmount(&rig);
	return has;
}

static uint32_t super_u32(const struct image *image, size_t field)
{
	uint8_t raw[4];

	image_read(image, 1024 + field, raw, sizeof(raw));
	return load_le32(raw);
}

static void expect_sound(struct image *image, struct snapshot *tree)
{
	image_check(image);
	expect_backups(image, true);
	expect_from_keel(image, tree);
}

/* Linux spreads directories over the groups, so this makes it use many of the new ones. */
static void write_with_linux(struct image *image)
{
	if (!linux_can_mount())
		return;
	linux_mount(image, "errors=remount-ro");
	for (unsigned i = 0; i < 20; i++) {
		char path[64];

		snprintf(path, sizeof(path), LINUX_MOUNT "/linux-%u", i);
		MUST(mkdir(path, 0755));
		sample_write(0, noise(i, 20000), "%s/file", path);
	}
	linux_unmount();
	image_check(image);
}

static void grow_with_resize2fs(struct image *image, uint64_t bytes)
{
	image_extend(image, bytes);
	REQUIRE(run_tool("resize2fs -f %s", image->path) == 0, "%s", tool_output());
	image_check(image);
}

enum { QUICK_SERIES = 6 };

static const struct series {
	const char *options;
	uint64_t kib[5]; /* the first size, and those that it grows to */
} matrix[] = {
	{ "-t ext4 -b 1024 -g 1024 -E resize=60000", { 3000, 3050, 9000, 64 << 10, 100001 } },
	{ "-t ext3 -b 1024 -g 2048 -E resize=70000", { 4097, 20000, 140000 } },
	{ "-t ext2 -b 2048 -g 512 -O ^resize_inode,^sparse_super", { 1500, 60000, 70000 } },
	{ "-t ext4 -b 4096 -g 512 -O ^has_journal,^flex_bg,^64bit", { 3000, 4096, 300000 } },
	{ "-t ext4 -b 1024 -g 1024 -O sparse_super2 -E resize=60000", { 1000, 2000, 5000, 90000 } },
	{ "-t ext4 -b 1024 -g 1024 -O meta_bg,^resize_inode,^metadata_csum,uninit_bg",
	  { 4000, 16385, 17500, 40000 } },
	{ "-t ext4", { 64 << 10, 1 << 20, 3 << 20 } },
	{ "-t ext3", { 64 << 10, 1 << 20, 70 << 20 } },
	{ "-t ext2", { 8 << 10, 100001, 9 << 20 } },
	{ "-t ext4 -b 4096", { 100 << 10, 130 << 10, 1 << 20, 200 << 20 } },
	{ "-t ext4 -b 2048 -O ^64bit,orphan_file,fast_commit", { 50000, 70000, 3 << 20 } },
	{ "-t ext4 -b 8192 -g 1024 -O ^resize_inode", { 30000, 50000, 2 << 20 } },
	{ "-t ext4 -b 16384 -O ^has_journal", { 30000, 50000, 20 << 20 } },
	{ "-t ext3 -b 32768 -N 512", { 100000, 3 << 20, 30 << 20 } },
	{ "-t ext4 -b 1024 -O ^metadata_csum,^uninit_bg", { 9000, 17000, 1 << 20 } },
	{ "-t ext4 -b 1024 -O ^flex_bg,metadata_csum_seed -I 128", { 8193, 1 << 20 } },
	{ "-t ext4 -b 1024 -G 256 -g 1024 -O ^resize_inode", { 9000, 30000, 400000 } },
	{ "-t ext4 -b 1024 -G 2 -E desc_size=128", { 9000, 30000, 400000 } },
	{ "-t ext4 -b 1024 -g 1024 -I 1024 -i 1600 -O ^resize_inode,^has_journal",
	  { 4097, 9000, 50000 } },
	{ "-t ext4 -b 1024 -O sparse_super2", { 30000, 60000, 500000 } },
	{ "-t ext4 -b 1024 -O sparse_super2 -E num_backup_sb=0", { 30000, 60000 } },
	{ "-t ext4 -b 1024 -O sparse_super2,meta_bg,^resize_inode", { 30000, 60000, 500000 } },
	{ "-t ext4 -b 1024 -O ^sparse_super,^resize_inode", { 30000, 500000, 600000 } },
	{ "-t ext2 -b 1024 -r 0", { 4000, 200000, 300000 } },
};

static void run_series(const struct series *series)
{
	CLEANUP(snapshot_free) struct snapshot tree = { 0 };
	struct image image;
	uint64_t bytes = 0;

	print_message("%s\n", series->options);
	begin(&image, series->kib[0] * KIB, series->options, &tree);
	for (size_t i = 1; i < ARRAY_LEN(series->kib) && series->kib[i]; i++) {
		uint64_t before = image_volume_bytes(&image);

		bytes = image_grow(&image, series->kib[i] * KIB);
		assert_in_range(bytes, before + 1, series->kib[i] * KIB);
		expect_sound(&image, &tree);
	}
	expect_rescue_from_backup(&image, &tree);
	if (super_u32(&image, 0x18) <= 2) { /* Linux needs blocks no larger than a page. */
		expect_from_linux(&image, &tree);
		write_with_linux(&image);
	}
	grow_with_resize2fs(&image, bytes * 3 / 2 / 4096 * 4096);
	image_grow(&image, 2 * bytes);
	image_check(&image);
	image_free(&image);
}

static void test_every_feature_set(void **state)
{
	for (size_t i = 0; i < effort(QUICK_SERIES, ARRAY_LEN(matrix)); i++)
		run_series(&matrix[i]);
}

/* Sizes near the end of a group are where a tail is kept or left out. */
static void test_seeded_geometries_and_sizes(void **state)
{
	static const char *const features[] = { "has_journal",	 "flex_bg",   "64bit",
						"metadata_csum", "uninit_bg", "sparse_super2" };
	static const char *const growth[] = { "resize_inode", "^resize_inode",
					      "^resize_inode,meta_bg",
					      "^resize_inode,^sparse_super" };

	for (uint64_t round = 0; round < effort(3, 300); round++) {
		CLEANUP(snapshot_free) struct snapshot tree = { 0 };
		uint64_t seed = round, block = KIB << draw(&seed, 3);
		uint64_t group = block * (512 + 256 * draw(&seed, 3)), bytes = 2048 * block;
		struct image image;
		char options[300];
		int len = sprintf(options, "-t ext4 -b %ju -g %ju -i %u -O %s", block,
				  group / block, 4096U << draw(&seed, 3), growth[draw(&seed, 4)]);

		for (size_t i = 0; i < ARRAY_LEN(features); i++)
			len += sprintf(options + len, ",%s%s", draw(&seed, 2) ? "^" : "",
				       features[i]);
		if (!strstr(options, "^resize_inode"))
			sprintf(options + len, " -E resize=%ju", 20000 + draw(&seed, 40000));
		bytes += draw(&seed, 2048) * block;
		print_message("seed %ju: %s\n", round, options);
		begin(&image, bytes, options, &tree);
		for (unsigned i = 0; i < 4; i++) {
			bytes += group * draw(&seed, 2U << (2 * i));
			bytes += draw(&seed, 2) ? group - bytes % group + 512 * draw(&seed, 300)
						: 512 * draw(&seed, group / 512);
			assert_in_range(image_grow(&image, bytes), bytes - group, bytes);
			image_check(&image);
		}
		expect_sound(&image, &tree);
		image_free(&image);
	}
}

static uint64_t stored_bytes(const struct image *image)
{
	struct stat info;

	MUST(fstat(image->fd, &info));
	return (uint64_t)info.st_blocks * 512;
}

static void test_64_mib_to_100_gib_and_on(void **state)
{
	CLEANUP(snapshot_free) struct snapshot tree = { 0 };
	struct image image;
	size_t requests;
	struct rig rig = { 0 };

	begin(&image, 64 * MIB, "-t ext4 -b 1024 -J size=1", &tree);
	image_extend(&image, 100 * GIB);
	rig_mount(&rig, &image.device);
	assert_ok(rig_try_grow(&rig, 100 * GIB, &requests));
	rig_unmount(&rig);
	assert_in_range(requests, 2, 100);
	assert_int_equal(image_volume_bytes(&image), 100 * GIB);
	assert_true(has_feature(&image, "meta_bg") && !has_feature(&image, "resize_inode"));
	assert_int_equal(super_u32(&image, 0x104), 1 + 256); /* the reserve was used first */
	assert_int_equal(super_u32(&image, 0x08), 3276 * 1600); /* still 5% for root */
	assert_in_range(stored_bytes(&image), 0, 32 * MIB);
	expect_sound(&image, &tree);
	if (run_is_long()) {
		write_with_linux(&image);
		image_grow(&image, 150 * GIB);
		image_check(&image);
		grow_with_resize2fs(&image, 200 * GIB);
	}
	image_free(&image);
}

/* It has 1,024 reserved blocks, and a journal of as many. */
static void test_more_reserved_blocks_than_the_journal_holds(void **state)
{
	CLEANUP(snapshot_free) struct snapshot tree = { 0 };
	struct image image;

	begin(&image, 200 * MIB, "-t ext4 -b 4096 -N 64 -J size=4 -E resize=4000000000", &tree);
	assert_int_equal(super_u32(&image, 0xcc) >> 16, 1024);
	image_grow(&image, GIB);
	assert_true(has_feature(&image, "resize_inode"));
	expect_sound(&image, &tree);
	image_free(&image);
}

/* Until the volume is out of blocks and of inodes. Returns the number of files. */
static unsigned fill(struct rig *rig, const char *name)
{
	fs_node dir = rig_create(rig, rig->fs->root, KEEL_DIRECTORY, "%s", name);
	fs_node file = rig_create(rig, dir, KEEL_FILE, "large");
	unsigned count = 0;

	while (rig_usage(rig).free_inodes)
		rig_create(rig, dir, KEEL_FILE, "%u", count++);
	for (uint64_t at = 0, step = 64 * KIB; step >= KIB;)
		if (CALL(rig, write, file, at, noise(at, step)) == KEEL_OK)
			at += step;
		else
			step /= 2;
	assert_status(rig->err.code, KEEL_ENOSPC);
	return count;
}

static void test_a_full_volume_grows_and_fills_again_in_one_mount(void **state)
{
	static const char *const options[] = {
		"-t ext4 -b 1024 -g 1024 -N 32 -E resize=17000",
		"-t ext2 -b 1024 -g 512 -N 32 -E resize=17000",
	};

	for (size_t i = 0; i < ARRAY_LEN(options); i++) {
		struct image image;
		struct rig rig = { 0 };

		image_format(&image, 2500 * KIB, options[i]);
		image_extend(&image, 40 * MIB);
		rig_mount(&rig, &image.device);
		fill(&rig, "first");
		DO(&rig, open, rig_find(&rig, "first/0").node);
		DO(&rig, unlink, rig_find(&rig, "first").node, span_str("0"));
		assert_ok(rig_try_grow(&rig, 5 * MIB, NULL));
		assert_true(fill(&rig, "second") > 10);
		assert_ok(rig_try_grow(&rig, 40 * MIB, NULL));
		assert_true(fill(&rig, "third") > 200);
		assert_in_range(rig_find(&rig, "third/large").stat.size_bytes, 33 * MIB, 35 * MIB);
		rig_end(&rig, &image);
	}
}

/* With a block log and no spare device, the record has only the new space to go to. */
static void test_a_volume_that_another_program_filled(void **state)
{
	struct image image;

	image_format(&image, 2 * MIB, "-t ext2 -b 1024 -g 1024 -E resize=70000");
	sample_write(0, noise(1, 2 * MIB), "too-large");
	image_debug(&image, "write too-large file\n");
	assert_in_range(run_tool("e2fsck -fy %s", image.path), 0, 1);
	assert_int_equal(super_u32(&image, 0x0c), 0);
	image_grow(&image, 8 * MIB);
	expect_all_agree(&image);
	image_free(&image);
}

static void test_the_new_space_may_hold_anything(void **state)
{
	static const char *const options[] = { "-t ext4 -b 1024 -g 1024 -E resize=17000",
					       "-t ext2 -b 4096 -g 512" };

	for (size_t i = 0; i < ARRAY_LEN(options); i++) {
		CLEANUP(snapshot_free) struct snapshot tree = { 0 };
		struct image image;

		begin(&image, 3 * MIB, options[i], &tree);
		for (uint64_t at = 3 * MIB; at < 20 * MIB; at += MIB)
			image_write(&image, at, noise(1, MIB));
		image_grow(&image, 20 * MIB);
		expect_sound(&image, &tree);
		expect_rescue_from_backup(&image, &tree);
		image_free(&image);
	}
}

static void test_large_files_get_long_extents(void **state)
{
	struct image image;
	struct rig rig = { 0 };
	size_t extents = 0;
	fs_node file;

	image_format(&image, 16 * MIB, "-t ext4 -b 1024");
	image_grow(&image, GIB);
	rig_mount(&rig, &image.device);
	file = rig_create(&rig, rig.fs->root, KEEL_FILE, "large");
	DO(&rig, fallocate, file, FS_FALLOCATE_RESERVE, 0, 800 * MIB);
	rig_unmount(&rig);
	for (const char *at = image_debug(&image, "ex -l large\n"); (at = strstr(at, "Uninit"));
	     at++)
		extents++;
	/* One for each of its 100 groups without packing, and none is longer than four groups. */
	assert_in_range(extents, 25, 45);
	image_free(&image);
}

/* A device that cannot punch holes, or tell where they are, is written 32 MiB at a time. */
static void test_each_request_is_bounded_and_others_may_come_between(void **state)
{
	struct fs_growth growth = { .more = true };
	const struct block_ops *plain_ops;
	struct image image;
	struct rig rig = { 0 };
	unsigned requests = 0;

	image_format(&image, 8 * MIB, "-t ext4 -b 1024 -i 1024");
	plain_ops = image.device.ops;
	image_extend(&image, 400 * MIB);
	image.device.ops = plain_ops;
	rig_mount(&rig, &image.device);
	for (; growth.more; requests++) {
		uint64_t before = stored_bytes(&image);

		DO(&rig, grow, 400 * MIB, &growth);
		assert_int_equal(growth.old_bytes, 8 * MIB);
		assert_in_range(stored_bytes(&image) - before, 0, 36 * MIB);
		DO(&rig, write, rig_create(&rig, rig.fs->root, KEEL_FILE, "%u", requests), 3 * GIB,
		   noise(requests, 5000));
	}
	assert_in_range(requests, 4, 6);
	rig_end(&rig, &image);
}

static void test_an_unfinished_growth_can_be_left_or_changed(void **state)
{
	struct fs_growth growth;
	struct image image;
	struct rig rig = { 0 };

	image_format(&image, 16 * MIB, "-t ext4 -b 1024");
	image_extend(&image, 50 * GIB);
	for (unsigned i = 0; i < 2; i++) {
		rig_mount(&rig, &image.device);
		DO(&rig, grow, 50 * GIB, &growth);
		assert_true(growth.more);
		if (i)
			assert_ok(rig_try_grow(&rig, 300 * MIB, NULL));
		rig_unmount(&rig);
		image_check(&image);
		assert_int_equal(image_volume_bytes(&image), i ? 300 * MIB : 16 * MIB);
	}
	expect_backups(&image, true);
	image_free(&image);
}

static void test_the_bytes_do_not_depend_on_chance(void **state)
{
	static const char *const options[] = { "-t ext4 -b 1024", "-t ext2 -b 1024" };

	for (size_t i = 0; i < ARRAY_LEN(options); i++) {
		struct image empty, copies[2];

		image_format(&empty, 8 * MIB, options[i]);
		for (size_t run = 0; run < 2; run++) {
			struct rig rig = { .seed = run };

			image_copy(&copies[run], empty.fd);
			image_extend(&copies[run], 30 * MIB);
			rig_mount(&rig, &copies[run].device);
			assert_ok(rig_try_grow(&rig, 30 * MIB, NULL));
			rig_unmount(&rig);
		}
		REQUIRE(run_tool("cmp %s %s", copies[0].path, copies[1].path) == 0, "%s",
			tool_output());
		image_free(&copies[0]);
		image_free(&copies[1]);
		image_free(&empty);
	}
}

static void expect_refusal(struct image *image, uint64_t bytes, int status, const char *message)
{
	uint64_t digest = image_digest(image);
	struct fs_growth growth;
	struct rig rig = { 0 };

	for (unsigned writes = 0; writes < 2; writes++) {
		image->device.read_only = !writes;
		rig_mount(&rig, &image->device);
		assert_status(writes ? CALL(&rig, grow, bytes, &growth)
				     : CALL(&rig, check_grow, bytes, &growth),
			      status);
		REQUIRE(strstr(rig.err.message, message), "%s", rig.err.message);
		DO(&rig, check_grow, 0, &growth);
		assert_int_equal(growth.old_bytes, image_volume_bytes(image));
		rig_unmount(&rig);
	}
	assert_int_equal(image_digest(image), digest);
}

static void test_a_refusal_names_its_cause_and_changes_nothing(void **state)
{
	static const struct {
		const char *options, *damage;
		uint64_t bytes;
		int status;
		const char *message;
	} cases[] = {
		{ "", "", MIB, KEEL_EINVAL, "has 4194304 bytes, and cannot shrink" },
		{ "-O ^64bit -N 16", "", 5000 * GIB, KEEL_ELIMIT,
		  "at most 4398046510080 bytes, since its block numbers have 32 bits" },
		{ "-N 2048", "", 17000 * GIB, KEEL_ELIMIT,
		  "at most 17592177656832 bytes, since its inode numbers" },
		{ "", "", INT64_MAX, KEEL_ELIMIT, "at most" },
		{ "-O quota", "", GIB, KEEL_EROFS, "quota" },
		{ "", "ssv state 2", GIB, KEEL_EROFS, "errors" },
		{ "", "feature -resize_inode", GIB, KEEL_ECORRUPT, "reserved descriptor blocks" },
		{ "", "feature meta_bg\nssv first_meta_bg 1", GIB, KEEL_ECORRUPT, "its features" },
		{ "", "feature -sparse_super", GIB, KEEL_ECORRUPT, "its features" },
		{ "", "ssv reserved_gdt_blocks 9", GIB, KEEL_ECORRUPT, "does not map" },
		{ "", "sif <7> block[DIND] 0", GIB, KEEL_ECORRUPT, "resize inode" },
		{ "", "sif <7> block[DIND] 2", GIB, KEEL_ECORRUPT, "holds metadata" },
		{ "", "sif <7> block[DIND] 4000", GIB, KEEL_ECORRUPT, "does not map" },
		{ "", "sif <7> block[DIND] 4096", GIB, KEEL_ECORRUPT, "outside the volume" },
		{ "", "set_bg 0 free_blocks_count 5\nset_bg 0 checksum calc", GIB, KEEL_ECORRUPT,
		  "free blocks" },
	};

	for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
		struct image image;
		char options[100];

		snprintf(options, sizeof(options), "-t ext4 -b 1024 %s", cases[i].options);
		image_format(&image, 4 * MIB, options);
		if (cases[i].damage[0])
			image_debug(&image, "%s\n", cases[i].damage);
		image_extend(&image, GIB);
		expect_refusal(&image, cases[i].bytes, cases[i].status, cases[i].message);
		image_free(&image);
	}
}

static void test_what_cannot_grow_just_now(void **state)
{
	struct fs_growth growth;
	struct image image;
	struct rig rig = { 0 };

	image_format(&image, 8 * MIB, "-t ext2 -b 2048 -g 4096");
	image_extend(&image, 16 * MIB);
	rig_mount(&rig, &image.device);
	assert_status(CALL(&rig, grow, 17 * MIB, &growth), KEEL_EINVAL);
	DO(&rig, grow, 8300 * KIB, &growth); /* too short for a group */
	assert_true(growth.new_bytes == 8 * MIB && !growth.more && image.writes == 0);
	assert_ok(rig.fs->ops->group_begin(rig.fs, &rig.err));
	assert_status(CALL(&rig, grow, 16 * MIB, &growth), KEEL_EINVAL);
	DO(&rig, group_end, true);
	assert_ok(rig.fs->ops->defer_commit(rig.fs, &rig.err));
	assert_status(CALL(&rig, grow, 16 * MIB, &growth), KEEL_EBUSY);
	assert_ok(rig.fs->ops->resume_commits(rig.fs, &rig.err));
	assert_ok(rig_try_grow(&rig, 16 * MIB, NULL));
	rig_end(&rig, &image);
}

static void test_up_to_and_past_32_bit_block_numbers(void **state)
{
	static const struct {
		const char *options;
		uint64_t bytes, result;
	} cases[] = {
		{ "-t ext4 -b 4096 -N 256 -O ^64bit", 16384 * GIB, 16384 * GIB - 4096 },
		{ "-t ext4 -b 4096 -N 256", 17000 * GIB, 17000 * GIB },
		{ "-t ext4 -b 32768 -N 256 -E resize=4294967295", 140000 * GIB, 140000 * GIB },
	};

	if (!run_is_long())
		skip_because("optional: needs KEEL_LONG=1");
	for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
		CLEANUP(snapshot_free) struct snapshot tree = { 0 };
		struct image image;

		begin(&image, 256 * MIB, cases[i].options, &tree);
		assert_int_equal(image_grow(&image, cases[i].bytes), cases[i].result);
		image_check(&image);
		expect_from_keel(&image, &tree);
		image_free(&image);
	}
}

static void test_the_corpus(void **state)
{
	static const char *const names[] = { "ext4view-test_disk1", "ext4view-test_disk_ext3",
					     "ratarmount-10M" };

	if (!getenv("KEEL_CORPUS"))
		skip_because("optional: KEEL_CORPUS is not set");
	for (size_t i = 0; i < ARRAY_LEN(names); i++) {
		CLEANUP(snapshot_free) struct snapshot tree = { 0 };
		struct image image;

		image_from_corpus(&image, names[i], 0);
		snapshot_of_image(&tree, &image);
		image_grow(&image, GIB);
		expect_sound(&image, &tree);
		image_free(&image);
	}
}

/* Linux asks for CAP_SYS_RESOURCE, which even root may lack in a container. */
static void test_linux_grows_the_result_while_mounted(void **state)
{
	static const uint64_t sizes[] = { 100 * MIB, 5 * GIB };

	skip_unless_linux_can_mount();
	for (size_t i = 0; i < ARRAY_LEN(sizes); i++) {
		uint64_t blocks = 2 * sizes[i] / KIB;
		struct image image;
		int root, error;

		image_format(&image, 16 * MIB, "-t ext4 -b 1024 -N 256 -E resize=150000");
		image_grow(&image, sizes[i]);
		image_extend(&image, blocks * KIB);
		linux_mount(&image, "");
		MUST(root = open(LINUX_MOUNT, O_RDONLY | O_CLOEXEC));
		error = ioctl(root, _IOW('f', 16, uint64_t), &blocks) < 0 ? errno : 0;
		MUST(close(root));
		linux_unmount();
		if (error == EPERM) {
			image_free(&image);
			skip_because("optional: needs CAP_SYS_RESOURCE");
		}
		assert_int_equal(error, 0);
		assert_int_equal(image_volume_bytes(&image), blocks * KIB);
		image_check(&image);
		image_free(&image);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_every_feature_set),
		cmocka_unit_test(test_seeded_geometries_and_sizes),
		cmocka_unit_test(test_64_mib_to_100_gib_and_on),
		cmocka_unit_test(test_more_reserved_blocks_than_the_journal_holds),
		cmocka_unit_test(test_a_full_volume_grows_and_fills_again_in_one_mount),
		cmocka_unit_test(test_a_volume_that_another_program_filled),
		cmocka_unit_test(test_the_new_space_may_hold_anything),
		cmocka_unit_test(test_large_files_get_long_extents),
		cmocka_unit_test(test_each_request_is_bounded_and_others_may_come_between),
		cmocka_unit_test(test_an_unfinished_growth_can_be_left_or_changed),
		cmocka_unit_test(test_the_bytes_do_not_depend_on_chance),
		cmocka_unit_test(test_a_refusal_names_its_cause_and_changes_nothing),
		cmocka_unit_test(test_what_cannot_grow_just_now),
		cmocka_unit_test(test_up_to_and_past_32_bit_block_numbers),
		cmocka_unit_test(test_the_corpus),
		cmocka_unit_test(test_linux_grows_the_result_while_mounted),
	};

	return cmocka_run_group_tests(tests, images_setup, images_teardown);
}
