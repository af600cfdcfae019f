/* test_ext_replay.c - journals and orphans that Linux and debugfs left behind. */
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "unit/servers/ext/fixture.h"
#include "unit/servers/ext/sample_tree.h"

static void expect_recovery_to(struct image *image, struct snapshot *want)
{
	struct rig rig = { 0 };

	expect_from_keel(image, want);
	rig_mount(&rig, &image->device);
	assert_string_equal(rig_describe(&rig).read_only, "");
	rig_unmount(&rig);
	expect_from_all(image, want);
}

static void commit(int fd)
{
	MUST(fchmod(fd, 0755));
	MUST(fsync(fd));
}

/* Journal the blocks of directories, free them, and let files have them. */
static void churn(int root_fd, unsigned rounds)
{
	char path[64];

	for (unsigned round = 0; round < rounds; round++) {
		for (unsigned i = 0; i < 60; i++) {
			snprintf(path, sizeof(path), LINUX_MOUNT "/dir-%u", i);
			MUST(round % 2 ? rmdir(path) : mkdir(path, 0755));
		}
		commit(root_fd);
		sample_write(0, noise(round, 20000), LINUX_MOUNT "/file-%u", round % 8);
	}
}

static void test_journals_that_linux_wrote(void **state)
{
	static const struct {
		const char *mke2fs, *mount;
		unsigned rounds;
	} cases[] = {
		{ "-t ext4 -b 1024 -J size=4", "", 4 },
		{ "-t ext4 -b 1024 -J size=1", "", 40 },
		{ "-t ext4 -b 4096 -O ^64bit,metadata_csum_seed,orphan_file", "", 4 },
		{ "-t ext3 -b 1024 -J size=4", "", 4 },
		{ "-t ext3 -b 2048", "journal_checksum", 4 },
		{ "-t ext4 -b 1024 -J size=4", "data=writeback,journal_async_commit", 4 },
		{ "-t ext4 -b 4096 -J size=16", "data=journal", 4 },
		{ "-t ext4 -b 4096 -O fast_commit", "", 4 },
	};
	/* How much of its journal Linux has retired is a matter of timing. */
	size_t with_revokes = 0;

	skip_unless_linux_can_mount();
	for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
		CLEANUP(snapshot_free) struct snapshot want = { 0 };
		struct image image;
		int fd;

		print_message("%s, mounted with \"%s\"\n", cases[i].mke2fs, cases[i].mount);
		image_format(&image, 48 * MIB, cases[i].mke2fs);
		linux_mount(&image, cases[i].mount);
		MUST(fd = open(LINUX_MOUNT, O_RDONLY | O_CLOEXEC));
		sample_build(LINUX_MOUNT "/tree", 100, 0);
		churn(fd, cases[i].rounds);
		sample_write(0, span_str("\xc0\x3b\x39\x98 is escaped"), LINUX_MOUNT "/magic");
		/* Data that is journaled needs no sync, which would empty the journal. */
		if (strcmp(cases[i].mount, "data=journal") != 0)
			MUST(syncfs(fd));
		snapshot_of_host(&want, LINUX_MOUNT);
		linux_crash(fd);

		image.device.read_only = true;
		assert_non_null(strstr(image_debug(&image, "logdump"), "(commit block)"));
		with_revokes += strstr(tool_output(), "(revoke table)") != NULL;
		image.device.read_only = false;
		expect_recovery_to(&image, &want);
		image_free(&image);
	}
	assert_true(with_revokes >= ARRAY_LEN(cases) / 2);
}

/* The crash is a copy of the disk, since unmounting would need the files to be closed. */
static void test_orphans_that_linux_left(void **state)
{
	static const char *const options[] = { "-t ext3", "-t ext4", "-t ext4 -O orphan_file" };

	skip_unless_linux_can_mount();
	for (size_t i = 0; i < ARRAY_LEN(options); i++) {
		CLEANUP(snapshot_free) struct snapshot nothing = { 0 };
		struct image image, crashed;
		struct fs_usage empty;
		struct rig rig;
		int fds[5];

		rig_begin(&rig, &image, 16 * MIB, options[i]);
		empty = rig_usage(&rig);
		rig_unmount(&rig);
		linux_mount(&image, "");
		for (size_t j = 0; j < ARRAY_LEN(fds); j++) {
			if (j)
				sample_write(j * 100000, noise(j, 50000), LINUX_MOUNT "/x");
			else
				MUST(mkdir(LINUX_MOUNT "/x", 0755));
			MUST(fds[j] = open(LINUX_MOUNT "/x", O_RDONLY | O_CLOEXEC));
			MUST(remove(LINUX_MOUNT "/x"));
		}
		MUST(syncfs(fds[1]));
		image_copy(&crashed, image.fd);
		for (size_t j = 0; j < ARRAY_LEN(fds); j++)
			MUST(close(fds[j]));
		linux_unmount();
		image_free(&image);

		crashed.device.read_only = true;
		rig_mount(&rig, &crashed.device);
		assert_int_equal(rig_usage(&rig).free_inodes, empty.free_inodes - ARRAY_LEN(fds));
		rig_unmount(&rig);
		crashed.device.read_only = false;
		rig_mount(&rig, &crashed.device);
		assert_int_equal(rig_usage(&rig).free_inodes, empty.free_inodes);
		assert_int_equal(rig_usage(&rig).free_bytes, empty.free_bytes);
		rig_unmount(&rig);
		expect_from_all(&crashed, &nothing);
		assert_null(strstr(image_debug(&crashed, "features"), "orphan_present"));
		image_free(&crashed);
	}
}

static int mount_after_fsync(struct rig *rig)
{
	struct image image, crashed;
	int fd, rc;

	image_format(&image, 48 * MIB, "-t ext4 -b 4096 -O fast_commit");
	linux_mount(&image, "");
	MUST(fd = open(LINUX_MOUNT "/f", O_WRONLY | O_CREAT | O_CLOEXEC, 0644));
	MUST(syncfs(fd));
	assert_int_equal(write(fd, "data", 4), 4);
	MUST(fsync(fd));
	image_copy(&crashed, image.fd);
	MUST(close(fd));
	linux_unmount();
	rc = rig_try_mount(rig, &crashed.device);
	if (rc == KEEL_OK) {
		assert_int_equal(rig_find(rig, "f").stat.size_bytes, 4);
		rig_unmount(rig);
	}
	image_free(&crashed);
	image_free(&image);
	return rc;
}

/* Somebody else's sync can turn Linux's fast commit into a full one. */
static void test_fast_commits_are_refused(void **state)
{
	struct rig rig = { 0 };
	int rc = KEEL_OK;

	skip_unless_linux_can_mount();
	for (int tries = 0; tries < 10 && rc == KEEL_OK; tries++)
		rc = mount_after_fsync(&rig);
	assert_status(rc, KEEL_EFORMAT);
	assert_non_null(strstr(rig.err.message, "fast commits"));
}

static unsigned long block_of(const struct image *image, const char *file)
{
	return strtoul(strstr(image_debug(image, "bmap %s 0", file), " 0\n") + 3, NULL, 10);
}

/* Turn a contiguous journal of 1,024 blocks with no checksums, so that it starts 2 from its end. */
static void wrap_journal(struct image *image)
{
	static uint8_t ring[1023][1024];
	uint64_t at = block_of(image, "<8>") * 1024;

	image_read(image, at + 1024, ring, sizeof(ring));
	image_write(image, at + 1024, span_of(ring[2], 1021 * sizeof(ring[0])));
	image_write(image, at + 1022 * sizeof(ring[0]), span_of(ring, 2 * sizeof(ring[0])));
	image_write(image, at + 0x1c, span_of("\0\0\x03\xfe", 4));
}

/* A file of four blocks, and the first of them. */
static unsigned long make_target(struct image *image, const char *options)
{
	struct rig rig;

	rig_begin(&rig, image, 8 * MIB, options);
	DO(&rig, write, rig_create(&rig, rig.fs->root, KEEL_FILE, "f"), 0, noise(0, 4096));
	rig_unmount(&rig);
	sample_write(0, noise(1, 4096), "one");
	sample_write(0, noise(2, 4096), "two");
	sample_write(0, span_str("\xc0\x3b\x39\x98"), "two");
	return block_of(image, "f");
}

static void test_a_revoke_beats_all_but_later_copies(void **state)
{
	static const char *const cases[][2] = {
		{ "-t ext3 -b 1024", "" },
		{ "-t ext4 -b 1024", "-c -v 2" },
		{ "-t ext4 -b 1024 -O ^64bit", "-c -v 2" },
		{ "-t ext4 -b 1024", "-c -v 3" },
		{ "-t ext4 -b 1024 -O ^metadata_csum,^flex_bg", "" },
	};
	CLEANUP(snapshot_free) struct snapshot want = { .contents_only = true };
	struct entry_info info = { .stat = { .kind = KEEL_FILE, .size_bytes = 4096 } };
	uint8_t data[4096];
	char last[100];

	/* Revoked, then journaled; revoked; journaled; never committed. */
	memcpy(data, noise(0, 4096).ptr, 4096);
	memcpy(data, noise(2, 1024).ptr, 1024);
	mem_copy(data, "\xc0\x3b\x39\x98", 4);
	memcpy(data + 2048, noise(1, 4096).ptr + 2048, 1024);
	info.digest = digest_data(0, span_of(data, sizeof(data)));
	snapshot_add(&want, "/f", &info);

	for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
		struct image image;
		unsigned long at = make_target(&image, cases[i][0]);

		print_message("%s, journal_open %s\n", cases[i][0], cases[i][1]);
		/* debugfs can put a copy and a revoke together only in its last transaction. */
		if (i % 2)
			snprintf(last, sizeof(last), "jw -b %lu -r %lu two", at + 1, at + 1);
		else
			snprintf(last, sizeof(last), "jw -r %lu\njw -c -b %lu one", at + 1, at + 3);
		image_debug(&image, "jo %s\njw -b %lu-%lu one\njw -r %lu\njw -b %lu two\n%s\njc",
			    cases[i][1], at, at + 2, at, at, last);
		if (strstr(cases[i][0], "^metadata_csum"))
			wrap_journal(&image);
		expect_recovery_to(&image, &want);
		image_free(&image);
	}
}

static void test_a_damaged_journal_is_not_replayed(void **state)
{
	static const struct {
		unsigned journal_block;
		const char *fault;
	} cases[] = {
		{ 0, "the journal's superblock has a bad checksum" },
		{ 1, "of the journal is damaged" },
		{ 2, "has a bad checksum" },
		{ 3, "of the journal is damaged" },
	};

	for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
		struct rig rig = { 0 };
		struct image image;
		unsigned long at = make_target(&image, "-t ext4 -b 1024");

		image_debug(&image, "jo -c\njw -b %lu one\njw -b %lu two\njc", at, at + 1);
		image_debug(&image, "zap_block -f <8> -o 600 -l 1 -p 7 %u", cases[i].journal_block);
		image.writes = 0;
		assert_status(rig_try_mount(&rig, &image.device), KEEL_ECORRUPT);
		REQUIRE(strstr(rig.err.message, cases[i].fault), "%s", rig.err.message);
		assert_int_equal(image.writes, 0);
		image_free(&image);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_journals_that_linux_wrote),
		cmocka_unit_test(test_orphans_that_linux_left),
		cmocka_unit_test(test_fast_commits_are_refused),
		cmocka_unit_test(test_a_revoke_beats_all_but_later_copies),
		cmocka_unit_test(test_a_damaged_journal_is_not_replayed),
	};

	return cmocka_run_group_tests(tests, images_setup, images_teardown);
}
