/* test_fat_volumes.c - other programs' volumes, unusual and damaged ones, times and space. */
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "base/bytes.h"
#include "linux/sys/fd.h"
#include "servers/fat/dirent.h"
#include "servers/fat/timestamp.h"
#include "unit/servers/fat/fixture.h"

#define ROOT (rig.fs->root)

static void poke(const struct image *image, uint64_t at, const void *bytes, size_t count)
{
	image_write(image, at, span_of(bytes, count));
}

static enum probe_result probe(struct image *image, struct volume_identity *identity)
{
	uint8_t head[PROBE_HEAD_BYTES];
	enum probe_result result;

	image_read(image, 0, head, sizeof(head));
	result = fat_probe(span_of(head, sizeof(head)), &image->device);
	*identity = (struct volume_identity){ 0 };
	if (result == PROBE_SUPERBLOCK)
		fat_identify(span_of(head, sizeof(head)), &image->device, identity);
	return result;
}

static void test_it_reads_what_mtools_wrote(void **state)
{
	const struct recipe recipes[] = { fat12, fat16, fat32, { 40000, "-F 16 -S 2048 -s 4" } };
	CLEANUP(snapshot_free) struct snapshot want = { .contents_only = true };
	struct keel_error err;
	struct snapshot got;
	struct image image;

	MUST_RUN("mkdir", "-p", "tree/Sub directory/empty");
	put_host_file("tree/Sub directory/ωμέγα.bin", noise(1, 200000));
	put_host_file("tree/été.txt", noise(2, 512));
	put_host_file("tree/ÕSAKA.TXT", noise(3, 513)); /* starts with 0xe5 in code page 850 */
	put_host_file("tree/none", span_str(""));
	snapshot_of_host(&want, "tree");
	for (size_t i = 0; i < ARRAY_LEN(recipes); i++) {
		fat_format(&image, recipes[i]);
		MTOOL(&image, "mcopy", "-s", "tree/Sub directory", "tree/été.txt", "tree/ÕSAKA.TXT",
		      "tree/none", "::");
		image_set_sector(&image, i % 2 ? 4096 : 512);
		assert_ok(read_with_keel(&image, &got, &err));
		snapshot_require_equal(&want, &got, recipes[i].options);
		snapshot_free(&got);
		image_free(&image);
	}
}

static void test_other_peoples_volumes_are_read_and_written(void **state)
{
	static const char *const cases[][3] = {
		{ "fat12.img.zst", "Test!", "1234-5678" },
		{ "fat32_xp_label1.img.xz", "LABEL1", "a420-9304" },
		{ "small-fat32.img.xz", "TESTVFAT", "1423-AAE1" },
		{ "fat32_cp850_O_tilde.img.xz", "ÕÕÕ", "2826-F9B3" },
	};
	struct volume_identity identity;
	struct rig rig = FAT_RIG;
	struct image image;

	if (!getenv("KEEL_CORPUS"))
		skip_because("optional: KEEL_CORPUS is not set");
	for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
		CLEANUP(fd_drop) int fd = -1;

		assert_int_equal(run_tool("zstd -qdf --sparse %s/fat/%s -o whole",
					  getenv("KEEL_CORPUS"), cases[i][0]),
				 0);
		MUST(fd = open("whole", O_RDONLY | O_CLOEXEC));
		image_copy(&image, fd);
		assert_int_equal(probe(&image, &identity), PROBE_SUPERBLOCK);
		assert_string_equal(identity.label, cases[i][1]);
		assert_int_equal(strcasecmp(identity.uuid, cases[i][2]), 0);
		if (i == 0)
			expect_tools_agree(&image);
		rig_mount(&rig, &image.device);
		rig_put(&rig, rig_create(&rig, ROOT, KEEL_DIRECTORY, "New"), "file",
			noise(0, 9000));
		rig_unmount(&rig);
		digest_by_keel(&image);
		REQUIRE(run_tool("fsck.fat -n %s", image.path) == 0 ||
				strstr(tool_output(), "label"),
			"%s", tool_output());
		image_free(&image);
	}
}

static void test_the_probe_knows_fat_from_its_lookalikes(void **state)
{
	static const struct {
		uint64_t at;
		const char *bytes;
		enum probe_result want;
	} cases[] = {
		{ 510, "xx", PROBE_SUPERBLOCK }, { 3, "NTFS    ", PROBE_NO },
		{ 3, "EXFAT   ", PROBE_NO },	 { 3, "-FVE-FS-", PROBE_NO },
		{ 54, "HPFS    ", PROBE_NO },	 { 11, "\x33\xc0", PROBE_NO },
		{ 13, "\3", PROBE_NO },		 { 512, "no FAT", PROBE_MAGIC_ONLY },
	};
	struct volume_identity identity;
	struct image image;

	for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
		fat_format(&image, (struct recipe){ 720, "-R 1 -a" });
		poke(&image, cases[i].at, cases[i].bytes, strlen(cases[i].bytes));
		assert_int_equal(probe(&image, &identity), cases[i].want);
		image_free(&image);
	}
}

static void test_the_label_is_the_root_directorys(void **state)
{
	CLEANUP(image_free) struct image image;
	struct volume_identity identity;

	fat_format(&image, (struct recipe){ 34000, "-F 32 -s 1 -n BOOT -i 00c0ffee" });
	poke(&image, layout_of(&image).data_at, "\x90t\x82 2", 5);
	probe(&image, &identity);
	assert_string_equal(identity.label, "Été 2");
	assert_string_equal(identity.uuid, "00C0-FFEE");
	poke(&image, layout_of(&image).data_at, "\xe5", 1);
	probe(&image, &identity);
	assert_string_equal(identity.label, "");
}

static int32_t host_offset(const struct runtime *rt, int64_t sec)
{
	struct tm local;

	return (int32_t)localtime_r(&(time_t){ sec }, &local)->tm_gmtoff;
}

static void test_times_are_local_as_the_c_library_has_them(void **state)
{
	const struct runtime rt = { .utc_offset = host_offset };
	struct fs_times range;
	uint64_t seed = 1;

	setenv("TZ", "CET-1CEST,M3.5.0,M10.5.0/3", 1);
	tzset();
	range = fat_time_range(&rt);
	for (int i = 0; i < 50000; i++) {
		time_t sec = range.first_sec +
			     (time_t)draw(&seed, (uint64_t)(range.last_sec - range.first_sec));
		uint32_t stamp = fat_time_encode(&rt, (struct keel_time){ sec, 0 });
		int64_t error = sec - sec % 2 - fat_time_decode(&rt, stamp).sec;
		struct tm t;

		localtime_r(&sec, &t);
		assert_int_equal(stamp >> 16,
				 (t.tm_year - 80) << 9 | (t.tm_mon + 1) << 5 | t.tm_mday);
		assert_int_equal(stamp & 0xffff, t.tm_hour << 11 | t.tm_min << 5 | t.tm_sec / 2);
		assert_true(!error || (error == 3600 && t.tm_mon == 9 && t.tm_hour == 2));
	}
	assert_int_equal(fat_time_encode(&rt, (struct keel_time){ INT64_MIN, 0 }), 0x00210000);
	assert_int_equal(fat_time_encode(&rt, (struct keel_time){ INT64_MAX, 0 }), 0xff9fbf7d);
	assert_int_equal(fat_time_decode(&rt, 0).sec, range.first_sec);
	setenv("TZ", "UTC", 1);
}

static void test_attributes_and_creation_times_are_kept(void **state)
{
	uint8_t before[SLOT_BYTES], after[SLOT_BYTES];
	struct rig rig = FAT_RIG;
	struct image image;

	fat_format(&image, fat16);
	put_host_file("old", span_str("data"));
	MTOOL(&image, "mcopy", "old", "::");
	MTOOL(&image, "mattrib", "+h", "+s", "+r", "::old");
	image_read(&image, layout_of(&image).root_at, before, sizeof(before));
	rig_mount(&rig, &image.device);
	DO(&rig, write, rig_find(&rig, "old").node, 4, span_str("more"));
	DO(&rig, rename, ROOT, span_str("old"), ROOT, span_str("new"), FS_RENAME_NOREPLACE);
	DO(&rig, fsync, ROOT);
	image_read(&image, layout_of(&image).root_at, after, sizeof(after));
	assert_memory_equal(before + ENTRY_ATTRIBUTES, after + ENTRY_ATTRIBUTES,
			    ENTRY_MODIFIED - ENTRY_ATTRIBUTES);
	assert_int_equal(rig_find(&rig, "new").stat.mtime.sec, rig.now.sec);
	fat_end(&rig, &image);
}

static void test_the_top_four_bits_and_bad_clusters_are_left_alone(void **state)
{
	struct rig rig = FAT_RIG;
	struct image image;
	uint8_t entries[12];

	fat_format(&image, fat32);
	set_fat_entry(&image, 3, 0xa0000000);
	set_fat_entry(&image, 4, 0x0ffffff7);
	rig_mount(&rig, &image.device);
	rig_put(&rig, ROOT, "file", noise(0, 1000));
	DO(&rig, fsync, ROOT);
	image_read(&image, layout_of(&image).fat_at + 12, entries, sizeof(entries));
	assert_memory_equal(entries, "\5\0\0\xa0\xf7\xff\xff\x0f\xff\xff\xff\x0f", 12);
	rig_unmount(&rig);
	expect_fsck_silent(&image);
	image_free(&image);
}

static void test_without_mirroring_only_copies_that_agree_are_written(void **state)
{
	struct rig rig = FAT_RIG;
	struct image image;
	uint8_t entries[8];

	fat_format(&image, fat32);
	poke(&image, 40, "\x81", 1);
	poke(&image, 6 * 512 + 40, "\x81", 1);
	rig_mount(&rig, &image.device);
	rig_put(&rig, ROOT, "one", noise(0, 1000));
	rig_unmount(&rig);
	expect_tools_agree(&image);

	poke(&image, layout_of(&image).fat_at + 12, "junkjunk\0\0\0\0", 12);
	rig_mount(&rig, &image.device);
	rig_put(&rig, ROOT, "two", span_str("two"));
	expect_data(&rig, rig_find(&rig, "one").node, noise(0, 1000));
	rig_unmount(&rig);
	image_read(&image, layout_of(&image).fat_at + 16, entries, sizeof(entries));
	assert_memory_equal(entries, "junk\0\0\0\0", 8);
	assert_string_equal(mtype(&image, "::two"), "two");
	image_free(&image);
}

/* "FILE" has clusters 3 to 5, and "DIR" has cluster 2. */
static void make_sample(struct image *image)
{
	fat_format(image, fat16);
	put_host_file("FILE", noise(0, 1500));
	MTOOL(image, "mmd", "::DIR");
	MTOOL(image, "mcopy", "FILE", "::");
}

static void test_a_damaged_volume_is_never_written(void **state)
{
	static const struct {
		uint32_t cluster, next;
		bool is_readable;
		const char *words;
	} cases[] = {
		{ 4, 3, false, "loop" },	 { 2, 2, false, "loop" },
		{ 4, 0, false, "free cluster" }, { 4, 0xfff7, false, "bad cluster" },
		{ 4, 0xf000, false, "leaves" },	 { 4, 0xffff, false, "too few" },
		{ 2, 5, true, "in use twice" },
	};
	CLEANUP(image_free) struct image sample;
	struct rig rig = FAT_RIG;
	struct snapshot tree;
	struct image image;

	make_sample(&sample);
	for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
		image_copy(&image, sample.fd);
		set_fat_entry(&image, cases[i].cluster, cases[i].next);
		poke(&image, layout_of(&image).state_at, i % 2 ? "\1" : "", 1);
		assert_status(read_with_keel(&image, &tree, &rig.err),
			      cases[i].is_readable ? KEEL_OK : KEEL_ECORRUPT);
		snapshot_free(&tree);
		rig_mount(&rig, &image.device);
		assert_status(try_create(&rig, ROOT, KEEL_FILE, "new"), KEEL_EROFS);
		REQUIRE(strstr(rig.err.message, cases[i].words) &&
				strstr(rig.err.message, "run fsck.fat"),
			"%s", rig.err.message);
		rig_unmount(&rig);
		assert_int_equal(image.writes, 0);
		image_free(&image);
	}
}

static void test_a_volume_that_was_pulled_out_is_written_and_stays_dirty(void **state)
{
	CLEANUP(image_free) struct image image;
	struct rig rig = FAT_RIG;

	make_sample(&image);
	poke(&image, layout_of(&image).state_at, "\1", 1);
	set_fat_entry(&image, 6, 0xffff);
	set_fat_entry(&image, 5, 9); /* the size had not caught up with the chain */
	set_fat_entry(&image, 9, 0xffff);
	rig_mount(&rig, &image.device);
	rig_put(&rig, ROOT, "new", noise(0, 1000));
	rig_unmount(&rig);
	assert_int_equal(run_tool("fsck.fat -n %s", image.path), 1);
	assert_true(strstr(tool_output(), "Dirty bit") && strstr(tool_output(), "Reclaimed 1 ") &&
		    strstr(tool_output(), "Truncating file to 1500 bytes"));

	poke(&image, layout_of(&image).root_at, "FILE", 4);
	rig_mount(&rig, &image.device);
	assert_non_null(strstr(rig_describe(&rig).read_only, "one name twice"));
	rig_unmount(&rig);
}

static void test_the_dirty_mark_of_windows_is_seen_and_kept(void **state)
{
	CLEANUP(image_free) struct image image;
	struct rig rig = FAT_RIG;
	struct fs_usage usage;

	fat_format(&image, fat32);
	set_fat_entry(&image, 1, 0x07ffffff);
	poke(&image, layout_of(&image).info_at + 488, "\1\0\0\0", 4); /* a stale free count */
	image.device.read_only = true;
	rig_mount(&rig, &image.device);
	assert_non_null(strstr(rig_describe(&rig).features, "dirty"));
	usage = rig_usage(&rig);
	assert_int_equal(usage.free_bytes, usage.total_bytes - 512);
	rig_unmount(&rig);

	image.device.read_only = false;
	rig_mount(&rig, &image.device);
	rig_put(&rig, ROOT, "new", noise(0, 1000));
	rig_unmount(&rig);
	assert_int_equal(run_tool("fsck.fat -n %s", image.path), 1);
	set_fat_entry(&image, 1, 0x0fffffff);
	expect_tools_agree(&image);
}

/* Some programs give every empty file a cluster. */
static void test_surplus_clusters_go_when_their_file_changes(void **state)
{
	struct rig rig = FAT_RIG;
	struct image image;

	make_sample(&image);
	poke(&image, layout_of(&image).root_at + SLOT_BYTES + ENTRY_SIZE, "\0\0", 2);
	rig_mount(&rig, &image.device);
	DO(&rig, write, rig_find(&rig, "FILE").node, 2, span_str("x"));
	expect_data(&rig, rig_find(&rig, "FILE").node, span_of("\0\0x", 3));
	fat_end(&rig, &image);
}

static void test_a_truncated_image_is_read_as_far_as_it_goes(void **state)
{
	CLEANUP(image_free) struct image image;
	struct rig rig = FAT_RIG;
	struct layout layout;
	uint8_t data[1500];
	size_t got;

	make_sample(&image);
	layout = layout_of(&image);
	image.device.size_bytes = cluster_at(&layout, 5);
	image_set_sector(&image, 512);
	rig_mount(&rig, &image.device);
	assert_non_null(strstr(rig_describe(&rig).read_only, "truncated"));
	DO(&rig, read, rig_find(&rig, "FILE").node, 0, data, 1024, &got);
	assert_status(CALL(&rig, read, rig_find(&rig, "FILE").node, 0, data, 1025, &got),
		      KEEL_ECORRUPT);
	rig_unmount(&rig);
	image.device.size_bytes = 4096;
	assert_status(rig_try_mount(&rig, &image.device), KEEL_ECORRUPT);
}

static void test_an_image_that_lacks_only_free_space_is_written(void **state)
{
	struct rig rig = FAT_RIG;
	struct layout layout;
	struct image image;
	uint64_t free_bytes;
	fs_node file;

	make_sample(&image);
	layout = layout_of(&image);
	image.device.size_bytes = cluster_at(&layout, 1000);
	image_set_sector(&image, 512);
	rig_mount(&rig, &image.device);
	free_bytes = rig_usage(&rig).free_bytes;
	assert_in_range(free_bytes, 900 * 512, 994 * 512);
	file = rig_put(&rig, ROOT, "new", noise(0, free_bytes));
	assert_status(CALL(&rig, truncate, file, 995 * 512), KEEL_ENOSPC);
	fat_end(&rig, &image);
}

static void test_junk_after_a_directorys_end_stays_hidden(void **state)
{
	CLEANUP(image_free) struct image image;
	struct rig rig = FAT_RIG;

	fat_format(&image, fat16);
	poke(&image, layout_of(&image).root_at + 512, "GHOST      ", 11);
	rig_mount(&rig, &image.device);
	for (int i = 0; i < 16; i++)
		rig_create(&rig, ROOT, KEEL_FILE, "%d", i);
	rig_unmount(&rig);
	assert_true(image_find(&image, "GHOST") < 0);
}

static void test_the_free_space_can_be_written_and_any_file_removed(void **state)
{
	struct image image;
	fs_node files[2];
	struct rig rig;
	int rc = 0;

	fat_begin(&rig, &image, (struct recipe){ 8000, "-F 16 -s 1" });
	files[0] = rig_create(&rig, ROOT, KEEL_FILE, "even");
	files[1] = rig_create(&rig, ROOT, KEEL_FILE, "odd");
	assert_ok(rig.fs->ops->defer_commit(rig.fs, &rig.err));
	DO(&rig, truncate, files[0], rig_usage(&rig).free_bytes);
	assert_ok(rig.fs->ops->resume_commits(rig.fs, &rig.err));
	DO(&rig, fsync, ROOT);
	DO(&rig, write, files[0], 100, noise(0, 200000)); /* more than the log has room for */
	DO(&rig, truncate, files[0], 0);

	/* Each sector of the FAT has parts of both, so freeing one of them zeroes none. */
	for (uint64_t i = 0; rc == KEEL_OK; i++)
		rc = CALL(&rig, write, files[i % 2], i / 2 * 16384, noise(0, 16384));
	assert_status(rc, KEEL_ENOSPC);
	DO(&rig, fsync, ROOT);
	DO(&rig, unlink, ROOT, span_str("odd"));
	fat_end(&rig, &image);
}

struct host {
	struct block_spare spare;
	struct image image;
};

static void provide_spare(struct block_spare *spare)
{
	spare->device = &CONTAINER_OF(spare, struct host, spare)->image.device;
}

static void test_with_a_spare_device_every_cluster_can_be_used(void **state)
{
	struct host host = { .spare.request = provide_spare };
	struct rig rig = FAT_RIG;
	struct fs_usage usage;
	struct image image;
	fs_node file;

	image_create(&host.image, MIB);
	fat_format(&image, fat12);
	image.device.spare = &host.spare;
	rig_mount(&rig, &image.device);
	usage = rig_usage(&rig);
	assert_int_equal(usage.free_bytes, usage.total_bytes);
	file = rig_put(&rig, ROOT, "all", span_str("x"));
	DO(&rig, fsync, ROOT);
	assert_null(host.spare.device);
	DO(&rig, write, file, 0, noise(0, usage.total_bytes));
	assert_status(CALL(&rig, truncate, file, usage.total_bytes + 1), KEEL_ENOSPC);
	DO(&rig, write, file, 0, noise(1, usage.total_bytes));
	expect_data(&rig, file, noise(1, usage.total_bytes));
	fat_end(&rig, &image);
	image_free(&host.image);
}

static void test_reading_a_huge_volume_reads_little(void **state)
{
	CLEANUP(image_free) struct image image;
	struct rig rig;
	uint8_t byte;
	fs_node file;
	size_t got;

	fat_begin(&rig, &image, (struct recipe){ 1 << 20, "-F 32 -s 8" });
	DO(&rig, truncate, rig_create(&rig, ROOT, KEEL_FILE, "big"), 8 * MIB);
	rig_unmount(&rig);
	image.device.read_only = true;
	image.reads = 0;
	rig_mount(&rig, &image.device);
	assert_in_range(rig_usage(&rig).free_bytes, 1000 * MIB, 1016 * MIB);
	file = rig_find(&rig, "big").node;
	for (uint64_t i = 8; i--;)
		DO(&rig, read, file, i * MIB, &byte, 1, &got);
	assert_in_range(image.reads, 8, 24);
	rig_unmount(&rig);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_it_reads_what_mtools_wrote),
		cmocka_unit_test(test_other_peoples_volumes_are_read_and_written),
		cmocka_unit_test(test_the_probe_knows_fat_from_its_lookalikes),
		cmocka_unit_test(test_the_label_is_the_root_directorys),
		cmocka_unit_test(test_times_are_local_as_the_c_library_has_them),
		cmocka_unit_test(test_attributes_and_creation_times_are_kept),
		cmocka_unit_test(test_the_top_four_bits_and_bad_clusters_are_left_alone),
		cmocka_unit_test(test_without_mirroring_only_copies_that_agree_are_written),
		cmocka_unit_test(test_a_damaged_volume_is_never_written),
		cmocka_unit_test(test_a_volume_that_was_pulled_out_is_written_and_stays_dirty),
		cmocka_unit_test(test_the_dirty_mark_of_windows_is_seen_and_kept),
		cmocka_unit_test(test_surplus_clusters_go_when_their_file_changes),
		cmocka_unit_test(test_a_truncated_image_is_read_as_far_as_it_goes),
		cmocka_unit_test(test_an_image_that_lacks_only_free_space_is_written),
		cmocka_unit_test(test_junk_after_a_directorys_end_stays_hidden),
		cmocka_unit_test(test_the_free_space_can_be_written_and_any_file_removed),
		cmocka_unit_test(test_with_a_spare_device_every_cluster_can_be_used),
		cmocka_unit_test(test_reading_a_huge_volume_reads_little),
	};

	return cmocka_run_group_tests(tests, fat_setup, images_teardown);
}
