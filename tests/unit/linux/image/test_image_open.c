/* test_image_open.c - the image tree and the image lock, with the real helper on real images. */
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "linux/image/image.h"
#include "linux/sys/runtime.h"
#include "support/child.h"
#include "tree/image.h"
#include "tree/walk.h"
#include "unit/servers/squashfs/source_tree.h"
#include "unit/vfs/fixture.h"

enum { FILES = 6, FILE_BYTES = 300000 };

static struct keel_image_options options;
static struct keel_error err;
static unsigned calls, waits;

/* The linker sends every send() here, and each is one call to a server. */
ssize_t real_send(int fd, const void *data, size_t bytes, int flags) __asm__("__real_send");
ssize_t counted_send(int fd, const void *data, size_t bytes, int flags) __asm__("__wrap_send");

ssize_t counted_send(int fd, const void *data, size_t bytes, int flags)
{
	__atomic_add_fetch(&calls, 1, __ATOMIC_RELAXED);
	return real_send(fd, data, bytes, flags);
}

static void pack(void)
{
	struct buf image = source_pack("-comp lz4");

	buf_free(&image);
}

static int setup(void **state)
{
	options = (struct keel_image_options){ .version = 1, .helper = HELPER_PATH };
	TRY(source_setup(state));
	for (unsigned i = 0; i < FILES; i++)
		source_file(i, FILE_BYTES, "tree/%u", i);
	if (mkdir("tree/d", 0755) < 0 || symlink("/../1", "tree/d/link") < 0)
		return -1;
	pack();
	return 0;
}

/* No test leaves a helper behind, alive or dead. */
static int teardown(void **state)
{
	return source_teardown(state) == 0 && wait(NULL) < 0 && errno == ECHILD ? 0 : -1;
}

static int keep_entry(void *context, const struct tree_entry *entry, struct keel_error *unused)
{
	*(struct tree_entry *)context = *entry;
	return KEEL_OK;
}

static struct tree *open_tree(const char *inside, bool follow, struct tree_entry *root)
{
	struct tree *tree = NULL;

	REQUIRE(tree_image_open("image", inside, follow, &options, &tree, &err) == KEEL_OK, "%s",
		err.message);
	assert_ok(tree->ops->root(tree, 0, keep_entry, root, &err));
	return tree;
}

static void test_the_root_may_be_a_file_or_a_symlink(void **state)
{
	CLEANUP(buf_free) struct buf want = source_load("tree/1");
	struct tree_entry root = { 0 };
	struct tree *tree = open_tree("d/link", false, &root);
	struct tree_piece piece = { .file.path = "", .offset = 5, .bytes = FILE_BYTES - 5 };
	struct tree_reader *reader;

	assert_true(root.stat.kind == KEEL_SYMLINK && root.target.len == strlen("/../1"));
	tree->ops->close(tree);

	tree = open_tree("d/link", true, &root);
	piece.file.node = root.node;
	assert_ok(tree->ops->open_reader(tree, &reader, &err));
	assert_ok(reader->ops->read(reader, &piece, 1, &err));
	assert_memory_equal(piece.data, want.ptr + 5, piece.bytes);
	piece.bytes++;
	assert_status(reader->ops->read(reader, &piece, 1, &err), KEEL_ECORRUPT);
	reader->ops->close(reader);
	tree->ops->close(tree);
}

static int cancel_at_once(void *context)
{
	return 1;
}

static void test_what_cannot_be_opened_is_named(void **state)
{
	struct image *image;
	struct tree *tree;

	assert_status(tree_image_open("image", "d/none", true, &options, &tree, &err), KEEL_ENOENT);
	assert_string_equal(err.path, "");
	assert_status(tree_image_open("none", "", true, &options, &tree, &err), KEEL_ENOENT);
	assert_string_equal(err.path, "none");
	assert_status(tree_image_open("tree", "", true, &options, &tree, &err), KEEL_EISDIR);
	assert_status(tree_image_open("tree/0", "", true, &options, &tree, &err), KEEL_EFORMAT);
	assert_status(tree_image_open("/dev/null", "", true, &options, &tree, &err),
		      KEEL_EFILETYPE);

	/* A FIFO may bring an archive, but the wait for its writer can be canceled. */
	assert_int_equal(mkfifo("fifo", 0600), 0);
	assert_status(image_open("fifo", true, &options, &image, &err), KEEL_EFILETYPE);
	options.canceled = cancel_at_once;
	assert_status(tree_image_open("fifo", "", true, &options, &tree, &err), KEEL_ECANCELED);
	options.canceled = NULL;

	options.helper = "none";
	assert_status(tree_image_open("image", "", true, &options, &tree, &err), KEEL_ESERVER);
	assert_says(err.message, "cannot find the helper: none");
	options.helper = "tree/0";
	assert_status(tree_image_open("image", "", true, &options, &tree, &err), KEEL_ESERVER);
	assert_says(err.message, "cannot run /");
}

static void test_a_walk_takes_few_calls(void **state)
{
	CLEANUP(walk_free) struct walk walk = { 0 };
	size_t entries = 0, targets = 0;
	struct tree_entry root;
	struct tree *tree;
	char path[64];

	/* A thousand directories in three levels, and one more that needs several pages. */
	for (unsigned i = 0; i < 10000; i++) {
		int len = sprintf(path, "tree/d");

		for (unsigned unit = 1000; unit > 1; unit /= 10) {
			len += sprintf(path + len, "/%u", i / unit % 10);
			assert_true(i % unit || mkdir(path, 0755) == 0);
		}
		sprintf(path + len, "/%u", i);
		assert_int_equal(symlink(path + strlen("tree/d/"), path), 0);
		sprintf(path, "tree/d/0/wide-%u", i);
		assert_true(i % 2 || link("tree/0", path) == 0);
	}
	pack();
	tree = open_tree("d", true, &root);
	walk = walk_on(tree, TREE_WITH_XATTRS, (struct walk_limits){ 0 });
	calls = 0;
	for (; walk_next(&walk, &err) == KEEL_OK && walk.entry; entries++)
		targets += span_equal(walk.entry->target, span_str(walk.path)) && entries;
	tree->ops->close(tree);
	assert_int_equal(entries, 2 + 1110 + 10000 + 5000);
	assert_int_equal(targets, 10000);
	assert_in_range(calls, 1, 50);
}

struct reading {
	struct tree_reader *reader;
	fs_node node;
	struct buf want;
	bool right;
};

static int find_files(void *context, const struct tree_entry *entry, struct keel_error *unused)
{
	if (entry->stat.kind == KEEL_FILE)
		((struct reading *)context)[entry->name[0] - '0'].node = entry->node;
	return KEEL_OK;
}

static void *read_often(void *context)
{
	struct reading *reading = context;

	reading->right = true;
	for (uint64_t offset = 0; offset < 100 && reading->right; offset++) {
		struct tree_piece piece = { { reading->node, "" }, offset, FILE_BYTES - 100, NULL };

		reading->right =
			reading->reader->ops->read(reading->reader, &piece, 1, NULL) == 0 &&
			sched_yield() == 0 &&
			memcmp(piece.data, reading->want.ptr + offset, piece.bytes) == 0;
	}
	return NULL;
}

static void test_readers_may_outnumber_replicas(void **state)
{
	struct reading readings[FILES];
	pthread_t threads[FILES];
	struct tree_entry root = { 0 };
	struct tree *tree;

	options.jobs = 2;
	tree = open_tree("", true, &root);
	assert_ok(tree->ops->list(tree, (struct tree_ref){ root.node, "" }, 0, find_files, readings,
				  &err));
	for (size_t i = 0; i < FILES; i++) {
		readings[i].want =
			source_load((char[]){ 't', 'r', 'e', 'e', '/', (char)('0' + i), 0 });
		assert_ok(tree->ops->open_reader(tree, &readings[i].reader, &err));
		assert_int_equal(pthread_create(&threads[i], NULL, read_often, &readings[i]), 0);
	}
	for (size_t i = 0; i < FILES; i++) {
		pthread_join(threads[i], NULL);
		readings[i].reader->ops->close(readings[i].reader);
		buf_free(&readings[i].want);
	}
	tree->ops->close(tree);
	for (size_t i = 0; i < FILES; i++)
		assert_true(readings[i].right);
}

static int stat_through(struct image *image, vfs_handle root)
{
	struct fs_call call = { .request.op = FS_STAT };

	return vfs_call_at(image->user, root, "d/link", NULL, 0, &call, &err);
}

static void test_replicas_start_when_needed_and_fail_alone(void **state)
{
	struct image_lease leases[4];
	struct image *image;

	options.jobs = 3;
	assert_ok(image_open("image", false, &options, &image, &err));
	for (size_t i = 0; i < 3; i++) {
		assert_true((image->replicas[i].session != NULL) == (i == 0));
		assert_ok(image_lease_take(image, &leases[i], &err));
		assert_ptr_equal(leases[i].exclusive, &image->replicas[i]);
	}
	assert_ok(image_lease_take(image, &leases[3], &err));
	assert_true(!leases[3].exclusive && !image->replicas[3].session);

	child_signal(image->replicas[1].session->process.pid, SIGKILL);
	assert_status(stat_through(image, leases[1].root), KEEL_ESERVER);
	assert_string_equal(err.message, "the squashfs server was killed by SIGKILL");
	child_signal(image->replicas[2].session->process.pid, SIGSTOP);
	image->replicas[2].session->client.timeout_ms = 20;
	assert_status(stat_through(image, leases[2].root), KEEL_ESERVER);
	assert_says(err.message, "the squashfs server made no progress");
	assert_ok(stat_through(image, leases[0].root));
	image_close(image);
}

static void test_squashfs_refuses_writes(void **state)
{
	struct fs_call unlink = { .request.op = FS_UNLINK };
	struct image *image;

	for (int writable = 0; writable < 2; writable++) {
		assert_ok(image_open("image", writable, &options, &image, &err));
		assert_int_equal(fcntl(image->file.fd, F_GETFL) & O_ACCMODE,
				 writable ? O_RDWR : O_RDONLY);
		assert_status(vfs_call_at(image->user, image->root, "1", NULL, 0, &unlink, &err),
			      KEEL_EROFS);
		assert_ok(image_unmount(image, &err));
		image_close(image);
	}
}

static void count_wait(void *context, const char *path)
{
	waits++;
}

static int close_holder(void *holder)
{
	image_close(*(struct image **)holder);
	*(struct image **)holder = NULL;
	return 0;
}

static void test_one_writer_or_many_readers(void **state)
{
	struct image *first, *second, *refused;

	options.lock_timeout_ms = -1;
	assert_ok(image_open("image", false, &options, &first, &err));
	assert_ok(image_open("image", false, &options, &second, &err));
	image_close(first);
	assert_status(image_open("image", true, &options, &refused, &err), KEEL_EBUSY);
	image_close(second);

	assert_ok(image_open("image", true, &options, &first, &err));
	assert_status(image_open("image", true, &options, &refused, &err), KEEL_EBUSY);
	options.lock_timeout_ms = 30;
	assert_status(image_open("image", false, &options, &refused, &err), KEEL_EBUSY);
	assert_string_equal(err.message, "another process is writing to the image");

	options.lock_timeout_ms = 0;
	options.on_wait = count_wait;
	options.canceled = close_holder;
	options.context = &first;
	assert_ok(image_open("image", false, &options, &second, &err));
	assert_true(waits == 1 && !first);
	image_close(second);
}

static void log_record(void *log, const struct keel_audit_record *record)
{
	char line[128];

	snprintf(line, sizeof(line), "%ju %s: %s %s %ju+%ju\n", (uintmax_t)record->sequence,
		 record->server, record->operation, record->path, (uintmax_t)record->offset,
		 (uintmax_t)record->bytes);
	buf_put(log, span_str(line));
}

static void test_the_audit_log_has_paths_in_the_image(void **state)
{
	CLEANUP(buf_free) struct buf log = buf_on(HOST_HEAP);
	struct reading readings[FILES];
	struct tree_entry root = { 0 };
	struct tree_piece piece = { .file.path = "2", .offset = 7, .bytes = 9 };
	struct tree_reader *reader;
	struct tree *tree;

	options.on_audit = log_record;
	options.context = &log;
	tree = open_tree("d/..", true, &root);
	assert_ok(tree->ops->list(tree, (struct tree_ref){ root.node, "" }, 0, find_files, readings,
				  &err));
	piece.file.node = readings[2].node;
	assert_ok(tree->ops->open_reader(tree, &reader, &err));
	assert_ok(reader->ops->read(reader, &piece, 1, &err));
	reader->ops->close(reader);
	tree->ops->close(tree);
	assert_string_equal(buf_str(&log), "1 the squashfs server: stat /d/.. 0+0\n"
					   "2 the squashfs server: statfs  0+0\n"
					   "3 the squashfs server: stat /d/.. 0+0\n"
					   "4 the squashfs server: readdir /d/.. 0+0\n"
					   "5 the squashfs server: read /d/../2 7+9\n");
}

static void test_an_image_is_described_with_its_jail(void **state)
{
	struct keel_image_info *info;

	for (int jailed = 0; jailed < 2; jailed++) {
		options.flags = jailed ? 0 : KEEL_IMAGE_NO_SANDBOX;
		assert_ok(keel_image_describe("image", &options, &info, &err));
		assert_int_equal(info->jail, jailed ? 15 : 0);
		assert_true(info->volume_count == 1 && info->volumes->readable);
		assert_says(info->filesystem->features, "compression=lz4");
		keel_image_info_free(info);
	}
	options.partition = 2;
	assert_status(keel_image_describe("image", &options, &info, &err), KEEL_ENOENT);
	options.version = 5;
	assert_status(keel_image_describe("image", &options, &info, &err), KEEL_EINVAL);
}

static void test_options_of_version_2_end_before_the_label(void **state)
{
	struct keel_image_info *info;

	options.version = 3;
	options.label = "none";
	assert_status(keel_image_describe("image", &options, &info, &err), KEEL_ENOENT);
	options.version = 2;
	assert_ok(keel_image_describe("image", &options, &info, &err));
	keel_image_info_free(info);
}

static int count_and_stop(void *context, const struct keel_found_volume *found,
			  struct keel_error *error)
{
	++*(int *)context;
	return FAIL(error, KEEL_EREFUSED, "%s", found->volume.type);
}

static void test_a_scan_is_stopped_by_either_callback(void **state)
{
	int count = 0;

	assert_status(keel_image_scan("image", &options, count_and_stop, &count, &err),
		      KEEL_EREFUSED);
	assert_says(err.message, "squashfs");
	options.canceled = cancel_at_once;
	assert_status(keel_image_scan("image", &options, count_and_stop, &count, &err),
		      KEEL_ECANCELED);
	assert_int_equal(count, 1);
}

#define IMAGE_TEST(test) cmocka_unit_test_setup_teardown(test, setup, teardown)

int main(void)
{
	const struct CMUnitTest tests[] = {
		IMAGE_TEST(test_the_root_may_be_a_file_or_a_symlink),
		IMAGE_TEST(test_what_cannot_be_opened_is_named),
		IMAGE_TEST(test_a_walk_takes_few_calls),
		IMAGE_TEST(test_readers_may_outnumber_replicas),
		IMAGE_TEST(test_replicas_start_when_needed_and_fail_alone),
		IMAGE_TEST(test_squashfs_refuses_writes),
		IMAGE_TEST(test_one_writer_or_many_readers),
		IMAGE_TEST(test_the_audit_log_has_paths_in_the_image),
		IMAGE_TEST(test_an_image_is_described_with_its_jail),
		IMAGE_TEST(test_options_of_version_2_end_before_the_label),
		IMAGE_TEST(test_a_scan_is_stopped_by_either_callback),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
