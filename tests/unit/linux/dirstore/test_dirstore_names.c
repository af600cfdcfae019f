/*
 * test_dirstore_names.c - the directory store's lookups, reads, writes and renames, on every
 * filesystem.
 */
#include <limits.h>
#include <linux/fs.h>
#include <sys/ioctl.h>

#include "linux/sys/fd.h"
#include "unit/linux/dirstore/store_calls.h"

static void test_open_dir_follows_nothing_and_never_climbs(void **state)
{
	static const char *const links[] = { "in", "in/b", "a/out", "a/out/root", "abs" };

	make_tree(ROOT, "a/ a/b/ a/out>../.. abs>/ f=x in>a");
	open_store(ROOT);
	assert_ok(reach("a/b"));
	for (size_t i = 0; i < ARRAY_LEN(links); i++) {
		int rc = reach(links[i]);

		REQUIRE(rc == KEEL_ELOOP || rc == KEEL_ENOTDIR, "%s gave %d", links[i], rc);
	}
	assert_status(reach("f"), KEEL_ENOTDIR);
	assert_status(reach("a/none"), KEEL_ENOENT);
	assert_status(reach(".."), KEEL_EINVAL);
	assert_status(reach("a/../.."), KEEL_EINVAL);
	assert_status(reach("/tmp"), KEEL_EINVAL);
}

static void test_a_path_may_be_far_longer_than_path_max(void **state)
{
	enum { LEVELS = 40, STEP = NAME_MAX + 1 };
	static char path[LEVELS * STEP];
	int fd = open(ROOT, O_PATH);
	struct keel_stat found;
	struct stat deepest;
	store_handle dir;

	memset(path, 'n', sizeof(path));
	for (size_t end = NAME_MAX; end < sizeof(path); end += STEP) {
		CLEANUP(fd_drop) int parent = fd;

		path[end] = 0;
		MUST(mkdirat(parent, path + end - NAME_MAX, 0755));
		fd = openat(parent, path + end - NAME_MAX, O_PATH);
		path[end] = end + 1 < sizeof(path) ? '/' : 0;
	}
	MUST(fstat(fd, &deepest));
	close(fd);

	open_store(ROOT);
	assert_ok(CALL(open_dir, env.store->root, path, &dir, &found, NULL));
	CALL(close, dir);
	assert_int_equal(found.inode, deepest.st_ino);
}

static void test_an_identity_outlasts_a_rename_and_is_never_reused(void **state)
{
	const struct attrs attrs = { .mask = KEEL_ATTR_MODE, .mode = 0600 };
	struct keel_stat before, after;

	make_tree(ROOT, "a=1");
	open_store(ROOT);
	before = identify("a");
	assert_int_equal(before.inode, stat_of(ROOT "/a").st_ino);
	assert_ok(CALL(rename, at("a"), at("b"), STORE_NOREPLACE, NULL));
	after = identify("b");
	assert_int_equal(after.inode, before.inode);
	assert_int_equal(after.generation, before.generation);
	if (env.kind & (ON_HOST | ON_OVERLAY))
		return;

	assert_ok(CALL(remove, at("b"), KEEL_FILE, NULL));
	make_tree(ROOT, "b=2");
	after = identify("b");
	assert_int_not_equal(after.generation, before.generation);
	before.inode = after.inode;
	assert_status(CALL(set_attrs, at("b"), identity_of(&before), &attrs, NULL, NULL),
		      KEEL_ECONFLICT);
	assert_int_equal(stat_of(ROOT "/b").st_mode & 0777, 0644);
}

static void test_ext4_and_xfs_give_the_generation_that_is_on_the_disk(void **state)
{
	CLEANUP(fd_drop) int fd = open(ROOT, O_RDONLY);
	uint32_t generation[2] = { 0 }; /* the call is declared for a long */

	open_store(ROOT);
	MUST(ioctl(fd, FS_IOC_GETVERSION, generation));
	assert_int_equal(identify(NULL).generation, generation[0]);
}

static void test_nothing_is_overwritten_or_made_through_a_symlink(void **state)
{
	make_tree(".", "root/a=1 root/b=2 root/d/ root/d/x= root/l>../victim");
	open_store(ROOT);
	for (uint32_t kind = KEEL_FILE; kind <= KEEL_SOCKET; kind++) {
		struct store_item item = item_of("l", kind, 0644);

		assert_status(create(&item), KEEL_EEXIST);
	}
	assert_status(CALL(rename, at("a"), at("b"), STORE_NOREPLACE, NULL), KEEL_EEXIST);
	assert_status(CALL(rename, at("a"), at("c"), STORE_EXCHANGE, NULL), KEEL_ENOENT);
	assert_status(CALL(link, at("a"), at("b"), NULL), KEEL_EEXIST);
	assert_status(CALL(remove, at("d"), KEEL_DIRECTORY, NULL), KEEL_ENOTEMPTY);
	assert_status(CALL(remove, at("d"), KEEL_FILE, NULL), KEEL_EISDIR);
	assert_ok(CALL(rename, at("a"), at("b"), STORE_EXCHANGE, NULL));
	assert_ok(CALL(link, at("l"), at("m"), NULL));
	assert_tree(".",
		    "root/ root/a=2 root/b=1 root/d/ root/d/x= root/l>../victim root/m>../victim");
}

static void test_a_batch_stops_at_its_first_failure(void **state)
{
	struct store_item items[3];
	size_t done;

	make_tree(ROOT, "b=old");
	open_store(ROOT);
	items[0] = item_of("a", KEEL_FILE, 0644);
	items[1] = item_of("b", KEEL_FILE, 0644);
	items[2] = item_of("c", KEEL_FILE, 0644);
	assert_status(CALL(create, items, ARRAY_LEN(items), &done, NULL), KEEL_EEXIST);
	assert_int_equal(done, 1);
	assert_tree(ROOT, "a=data b=old");
}

static void test_only_a_regular_file_is_opened(void **state)
{
	static const char *const others[] = { "d", "l", "p" };
	char target[KEEL_TARGET_MAX + 1];
	store_handle file;

	make_tree(ROOT, "d/ f=text l>f p|");
	open_store(ROOT);
	/* Opening the FIFO would block until the test's time is up. */
	for (size_t i = 0; i < ARRAY_LEN(others); i++)
		assert_status(CALL(open_file, at(others[i]), false, &file, NULL), KEEL_EFILETYPE);
	assert_ok(CALL(flush_entry, at("p"), NULL));
	assert_ok(CALL(readlink, at("l"), target, NULL));
	assert_string_equal(target, "f");

	assert_ok(CALL(open_file, at("f"), true, &file, NULL));
	assert_ok(CALL(write, file, 2, span_str("nth"), NULL));
	CALL(close, file);
	assert_tree(ROOT, "d/ f=tenth l>f p|");
}

static void test_an_open_file_keeps_its_identity_when_its_name_is_taken(void **state)
{
	struct keel_stat named, opened;
	store_handle file;

	make_tree(ROOT, "f=text g=other");
	open_store(ROOT);
	assert_ok(CALL(identify, at("f"), &named, NULL));
	assert_ok(CALL(open_file, at("f"), false, &file, NULL));
	MUST(rename(ROOT "/g", ROOT "/f"));
	assert_ok(CALL(identify, (struct store_dentry){ file, NULL }, &opened, NULL));
	CALL(close, file);
	assert_int_equal(opened.inode, named.inode);
	assert_int_equal(opened.generation, named.generation);
	assert_int_equal(opened.size_bytes, 4);
}

static void test_a_streamed_file_keeps_its_holes_and_needs_no_directory(void **state)
{
	const uint64_t island = (uint64_t)5 << 30, size = island + (1 << 22);
	struct store_item item;
	struct keel_stat stat;
	uint64_t start, end;
	store_handle file;
	char data[8];
	size_t got;

	make_tree(ROOT, "d/");
	open_store(ROOT);
	item = item_of("f", KEEL_FILE, 04400);
	item.flags = STORE_ITEM_STREAM;
	assert_ok(CALL(open_dir, env.store->root, "d", &item.dentry.dir, &stat, NULL));
	assert_ok(create(&item));
	CALL(close, item.dentry.dir);
	assert_ok(CALL(write, item.file, island, span_str("island"), NULL));
	assert_status(CALL(write, item.file, UINT64_MAX - 1, span_str("far"), NULL), KEEL_ELIMIT);
	assert_ok(CALL(finish, &item, size, NULL));

	MUST(rename(ROOT "/d/f", ROOT "/f"));
	stat = identify("f");
	assert_true(stat.flags & KEEL_STAT_SPARSE);
	assert_int_equal(stat.mode, 04400);
	assert_ok(CALL(open_file, at("f"), false, &file, NULL));
	assert_ok(CALL(next_data, file, 0, &start, &end, NULL));
	assert_true(start == island && end > island && end < size);
	assert_ok(CALL(next_data, file, end, &start, &end, NULL));
	assert_int_equal(start, end);
	assert_ok(CALL(read, file, island, data, sizeof(data), &got, NULL));
	assert_memory_equal(data, "island\0", sizeof(data));
	assert_ok(CALL(read, file, size - 3, data, sizeof(data), &got, NULL));
	assert_int_equal(got, 3);
	assert_ok(CALL(read, file, UINT64_MAX, data, sizeof(data), &got, NULL));
	assert_int_equal(got, 0);
	CALL(close, file);
}

static int tally(void *context, const char *name, uint32_t kind)
{
	size_t *counts = context;

	counts[kind]++;
	return KEEL_OK;
}

static void test_a_listing_is_whole_and_current_every_time(void **state)
{
	enum { FILES = 150 };
	size_t counts[KEEL_BLOCK_DEVICE + 1] = { 0 };
	char word[NAME_MAX];

	make_tree(ROOT, "d/ l>d");
	open_store(ROOT);
	assert_ok(CALL(list, env.store->root, tally, counts, NULL));
	for (int i = 0; i < FILES; i++) {
		snprintf(word, sizeof(word), "%0200d=", i);
		make_tree(ROOT, word);
	}
	assert_ok(CALL(list, env.store->root, tally, counts, NULL));
	assert_int_equal(counts[KEEL_FILE], FILES);
	assert_int_equal(counts[KEEL_DIRECTORY], 2);
	assert_int_equal(counts[KEEL_SYMLINK], 2);
}

static void test_an_unreadable_directory_can_be_used_and_flushed(void **state)
{
	size_t counts[KEEL_BLOCK_DEVICE + 1] = { 0 };
	struct store_item item;
	struct keel_stat stat;

	make_tree(ROOT, "d/ d/e/");
	MUST(chmod(ROOT "/d", 0300));
	open_store(ROOT);
	assert_ok(reach("d/e"));
	item = item_of("f", KEEL_FILE, 0644);
	assert_ok(CALL(open_dir, env.store->root, "d", &item.dentry.dir, &stat, NULL));
	assert_ok(create(&item));
	assert_ok(CALL(flush_dir, item.dentry.dir, NULL));
	assert_ok(CALL(barrier, BARRIER_WAVE, NULL));
	assert_status(CALL(list, item.dentry.dir, tally, counts, NULL),
		      env.is_root ? KEEL_OK : KEEL_EACCES);

	MUST(chmod(ROOT "/d", 0500));
	assert_ok(CALL(list, item.dentry.dir, tally, counts, NULL));
	assert_int_equal(counts[KEEL_FILE], 1 + env.is_root);
	CALL(close, item.dentry.dir);
	assert_status(CALL(check_writable, at("d"), NULL), env.is_root ? KEEL_OK : KEEL_EACCES);
	assert_ok(CALL(check_writable, at(NULL), NULL));
}

int main(void)
{
	static const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_open_dir_follows_nothing_and_never_climbs),
		cmocka_unit_test(test_a_path_may_be_far_longer_than_path_max),
		cmocka_unit_test(test_an_identity_outlasts_a_rename_and_is_never_reused),
		cmocka_unit_test(test_nothing_is_overwritten_or_made_through_a_symlink),
		cmocka_unit_test(test_a_batch_stops_at_its_first_failure),
		cmocka_unit_test(test_only_a_regular_file_is_opened),
		cmocka_unit_test(test_an_open_file_keeps_its_identity_when_its_name_is_taken),
		cmocka_unit_test(test_a_streamed_file_keeps_its_holes_and_needs_no_directory),
		cmocka_unit_test(test_a_listing_is_whole_and_current_every_time),
		cmocka_unit_test(test_an_unreadable_directory_can_be_used_and_flushed),
	};
	static const struct CMUnitTest on_some[] = {
		cmocka_unit_test(test_ext4_and_xfs_give_the_generation_that_is_on_the_disk),
	};

	return FS_MATRIX_RUN(ON_ALL, tests) | FS_MATRIX_RUN(ON_EXT4 | ON_XFS, on_some);
}
