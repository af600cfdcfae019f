/*
 * test_image_write.c - writes to a partition through the jail, and checks the result with
 * e2fsprogs.
 */
#include <fcntl.h>
#include <sched.h>
#include <spawn.h>
#include <stdio.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "linux/image/image.h"
#include "linux/sys/fd.h"
#include "linux/sys/proc_lines.h"
#include "unit/servers/squashfs/source_tree.h"
#include "unit/vfs/fixture.h"

/* A disk of noise, but for its table and for two volumes that touch. */
enum { MIB = 1 << 20, FIRST_AT = MIB, SECOND_AT = 9 * MIB, SECOND_END = 17 * MIB };
enum { DISK_BYTES = 18 * MIB };

#define SECOND "disk?offset=9437184"
#define RUN(...) run((const char *const[]){ __VA_ARGS__, NULL })

static struct keel_image_options options;
static struct keel_error err;

/* The exit status. What it prints is in the file "said". */
static int run(const char *const *words)
{
	posix_spawn_file_actions_t actions;
	int status = -1;
	pid_t pid;

	posix_spawn_file_actions_init(&actions);
	posix_spawn_file_actions_addopen(&actions, 1, "said", O_WRONLY | O_CREAT | O_TRUNC, 0600);
	posix_spawn_file_actions_addopen(&actions, 2, "/dev/null", O_WRONLY, 0);
	if (posix_spawnp(&pid, words[0], &actions, NULL, (char *const *)words, environ) == 0)
		waitpid(pid, &status, 0);
	posix_spawn_file_actions_destroy(&actions);
	return status;
}

static void assert_said(const char *text)
{
	CLEANUP(buf_free) struct buf said = source_load("said");

	assert_string_equal(buf_str(&said), text);
}

static int setup(void **state)
{
	uint8_t table[512] = { [450] = 0x83, [466] = 0x83, [510] = 0x55, [511] = 0xaa };
	CLEANUP(fd_drop) int fd = -1;

	options =
		(struct keel_image_options){ .version = 1, .partition = 2, .helper = HELPER_PATH };
	TRY(source_setup(state));
	source_file(1, DISK_BYTES, "disk");
	store_le32(table + 454, FIRST_AT / 512);
	store_le32(table + 458, (SECOND_AT - FIRST_AT) / 512);
	store_le32(table + 470, SECOND_AT / 512);
	store_le32(table + 474, (SECOND_END - SECOND_AT) / 512);
	fd = open("disk", O_WRONLY | O_CLOEXEC);
	return -(write(fd, table, sizeof(table)) < 0 ||
		 RUN("mke2fs", "-qFt", "ext2", "-E", "nodiscard,offset=1048576", "disk", "8M") ||
		 RUN("mke2fs", "-qFt", "ext4", "-E", "nodiscard,offset=9437184", "disk", "8M"));
}

static struct image *open_for_writing(void)
{
	struct image *image = NULL;

	REQUIRE(image_open("disk", true, &options, &image, &err) == KEEL_OK, "%s", err.message);
	return image;
}

static int create(struct image *image, const char *path, uint32_t kind, struct span data)
{
	struct fs_call call = {
		.request = { .op = FS_CREATE, .data_bytes = data.len, .made.kind = kind },
		.from = data.ptr
	};

	return vfs_call_at(image->user, image->root, path, NULL, 0, &call, &err);
}

static void test_a_full_partition_leaves_its_neighbours_alone(void **state)
{
	static const uint8_t filler[64 << 10] = { 1, [sizeof(filler) - 1] = 1 };
	CLEANUP(buf_free) struct buf before = source_load("disk");
	CLEANUP(buf_free) struct buf after = { 0 };
	struct image *image = open_for_writing();
	unsigned files = 0;
	char path[32];

	assert_ok(create(image, "d", KEEL_DIRECTORY, span_str("")));
	assert_ok(create(image, "d/f", KEEL_FILE, span_str("text")));
	do
		snprintf(path, sizeof(path), "d/%u", files++);
	while (create(image, path, KEEL_FILE, span_of(filler, sizeof(filler))) == KEEL_OK);
	assert_true(err.code == KEEL_ENOSPC && files > 50);
	assert_ok(image_unmount(image, &err));
	image_close(image);

	assert_int_equal(RUN("e2fsck", "-fn", SECOND), 0);
	assert_int_equal(RUN("debugfs", "-R", "cat d/f", SECOND), 0);
	assert_said("text");
	after = source_load("disk");
	assert_int_equal(after.len, DISK_BYTES);
	assert_memory_equal(after.ptr, before.ptr, SECOND_AT);
	assert_memory_equal(after.ptr + SECOND_END, before.ptr + SECOND_END, MIB);
}

static void test_groups_are_whole_through_a_crash(void **state)
{
	struct fs_call calls[4] = { [3].request.op = FS_FSYNC };
	struct image *image = open_for_writing();
	size_t done;

	for (size_t i = 0; i < 3; i++)
		calls[i].request = (struct fs_request){ .op = FS_CREATE,
							.node = 2,
							.name = span_of(&"abb"[i], 1),
							.made.kind = KEEL_DIRECTORY };
	assert_status(vfs_submit(image->user, image->root, calls, 3, FS_RUN_GROUP, &done, &err),
		      KEEL_EEXIST);
	assert_ok(vfs_submit(image->user, image->root, calls, 2, FS_RUN_GROUP, &done, &err));
	calls[3].request.node = 2;
	assert_ok(vfs_submit(image->user, image->root, &calls[3], 1, FS_RUN_ALL, &done, &err));
	image_close(image);

	image = open_for_writing();
	assert_status(create(image, "a", KEEL_FIFO, span_str("")), KEEL_EEXIST);
	assert_ok(create(image, "b/fifo", KEEL_FIFO, span_str("")));
	assert_ok(image_unmount(image, &err));
	image_close(image);
	assert_int_equal(RUN("e2fsck", "-fn", SECOND), 0);
}

static void test_a_disk_with_two_filesystems_needs_a_choice(void **state)
{
	struct keel_image_info *info;
	struct image *image;

	options.partition = 0;
	assert_status(image_open("disk", false, &options, &image, &err), KEEL_EINVAL);
	assert_says(err.message, "p1");
	assert_says(err.message, "p2");
	assert_ok(keel_image_describe("disk", &options, &info, &err));
	assert_true(info->volume_count == 2 && !info->filesystem);
	assert_string_equal(info->container, "mbr");
	keel_image_info_free(info);

	options.flags = KEEL_IMAGE_AT_OFFSET;
	options.offset_bytes = FIRST_AT;
	assert_ok(keel_image_describe("disk", &options, &info, &err));
	assert_int_equal(info->filesystem->volume.size_bytes, SECOND_AT - FIRST_AT);
	assert_false(info->filesystem->journaled);
	keel_image_info_free(info);
}

static int try_open(const char *path, bool writable)
{
	struct image *image = NULL;
	int rc = image_open(path, writable, &options, &image, &err);

	image_close(image);
	return rc;
}

/* The mount is in a namespace of this process, so it and its loop device end with the test. */
static void test_what_is_mounted_is_not_written(void **state)
{
	CLEANUP(proc_lines_close) struct proc_lines said = { 0 };
	int results[4];
	const char *device;

	if (unshare(CLONE_NEWNS) < 0 || mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) < 0 ||
	    RUN("mount", "-o", "ro,loop,offset=9437184,sizelimit=8388608", "disk", "tree"))
		skip_because("needs the right to mount a loop device");
	RUN("findmnt", "-no", "SOURCE", "tree");
	said = proc_lines_open("said");
	device = proc_lines_next(&said);
	results[0] = try_open("disk", true);
	results[1] = try_open("disk", false);
	options.partition = 0;
	results[2] = try_open(device, true);
	results[3] = try_open(device, false);
	assert_int_equal(umount("tree"), 0);
	assert_memory_equal(results, ((int[]){ KEEL_EBUSY, KEEL_OK, KEEL_EBUSY, KEEL_OK }),
			    sizeof(results));
}

#define DISK_TEST(test) cmocka_unit_test_setup_teardown(test, setup, source_teardown)

int main(void)
{
	const struct CMUnitTest tests[] = {
		DISK_TEST(test_a_full_partition_leaves_its_neighbours_alone),
		DISK_TEST(test_groups_are_whole_through_a_crash),
		DISK_TEST(test_a_disk_with_two_filesystems_needs_a_choice),
		DISK_TEST(test_what_is_mounted_is_not_written),
	};

	/* An ordinary user's PATH lacks e2fsprogs. */
	setenv("PATH", "/usr/sbin:/usr/bin:/sbin:/bin", 1);
	return cmocka_run_group_tests(tests, NULL, NULL);
}
