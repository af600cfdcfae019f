/* test_squashfs_read.c - what mksquashfs packs reads back equal, and for the least work. */
#include <dirent.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "base/sort.h"
#include "base/xattrs.h"
#include "linux/sys/runtime.h"
#include "support/unit.h"
#include "unit/servers/rig.h"
#include "unit/servers/squashfs/source_tree.h"

enum { BLOCK = 4096 };

/* Into a buffer of the exact size, so that a sanitizer sees any write past it. */
static void check_range(struct rig *rig, fs_node node, struct span file, size_t at, size_t bytes)
{
	size_t want = at < file.len ? MIN(bytes, file.len - at) : 0, got;
	uint8_t *data = heap_alloc(HOST_HEAP, bytes);

	memset(data, 0xaa, bytes);
	assert_ok(CALL(rig, read, node, at, data, bytes, &got));
	assert_int_equal(got, want);
	if (want)
		assert_true(span_equal(span_of(data, got), span_of(file.ptr + at, want)));
	heap_free(HOST_HEAP, data);
}

static void check_holes_are_zeros(struct rig *rig, fs_node node, struct span file)
{
	uint64_t start, end;

	for (uint64_t at = 0; at < file.len; at = end) {
		assert_ok(CALL(rig, next_data, node, at, &start, &end));
		if (start == end)
			start = end = file.len;
		assert_true(at <= start && start <= end && end <= file.len);
		for (; at < start; at++)
			REQUIRE(!file.ptr[at], "byte %ju is data, not a hole", (uintmax_t)at);
	}
}

static void check_file(struct rig *rig, const struct fs_entry *entry, const char *path)
{
	CLEANUP(buf_free) struct buf want = source_load(path);
	uint64_t seed = want.len;

	assert_int_equal(entry->stat.size_bytes, want.len);
	check_range(rig, entry->node, buf_span(&want), 0, want.len);
	for (int i = 0; i < 6; i++) {
		size_t at = draw(&seed, want.len + 2);

		check_range(rig, entry->node, buf_span(&want), at, draw(&seed, want.len + 2));
	}
	check_holes_are_zeros(rig, entry->node, buf_span(&want));
}

static void check_symlink(struct rig *rig, const struct fs_entry *entry, const char *path)
{
	CLEANUP(buf_free) struct buf got = buf_on(HOST_HEAP);
	char want[PATH_MAX] = "";

	assert_int_equal(readlink(path, want, sizeof(want) - 1), entry->stat.size_bytes);
	assert_ok(CALL(rig, readlink, entry->node, &got));
	assert_string_equal(buf_str(&got), want);
}

static void check_xattrs(struct rig *rig, const struct fs_entry *entry, const char *path)
{
	CLEANUP(buf_free) struct buf got = buf_on(HOST_HEAP);
	CLEANUP(buf_free) struct buf want = buf_on(HOST_HEAP);
	char names[1024], value[1024];
	ssize_t names_bytes = llistxattr(path, names, sizeof(names));

	for (const char *name = names; name - names < names_bytes; name += strlen(name) + 1) {
		ssize_t bytes = lgetxattr(path, name, value, sizeof(value));

		assert_ok(xattrs_add(&want, span_str(name), span_of(value, (size_t)bytes), NULL));
	}
	assert_ok(xattrs_sort(&want, NULL));
	assert_ok(CALL(rig, get_xattrs, entry->node, &got));
	REQUIRE(span_equal(buf_span(&got), buf_span(&want)), "%s has other xattrs", path);
	assert_int_equal(!!(entry->stat.flags & KEEL_STAT_NO_XATTRS), !want.len);
}

static void check_stat(const struct keel_stat *got, const char *path)
{
	static const mode_t types[] = {
		[KEEL_FILE] = S_IFREG, [KEEL_DIRECTORY] = S_IFDIR, [KEEL_SYMLINK] = S_IFLNK,
		[KEEL_FIFO] = S_IFIFO, [KEEL_SOCKET] = S_IFSOCK,   [KEEL_BLOCK_DEVICE] = S_IFBLK
	};
	struct stat want;

	REQUIRE(lstat(path, &want) == 0, "%s is not in the source", path);
	assert_int_equal(types[got->kind] | got->mode, want.st_mode);
	assert_int_equal(got->uid, want.st_uid);
	assert_int_equal(got->gid, want.st_gid);
	assert_int_equal(got->mtime.sec, want.st_mtime);
	if (got->kind != KEEL_DIRECTORY)
		assert_int_equal(got->links, want.st_nlink);
}

static size_t count_entries(const char *path)
{
	DIR *dir = opendir(path);
	size_t count = 0;

	REQUIRE(dir, "cannot list %s", path);
	while (readdir(dir))
		count++;
	closedir(dir);
	return count - 2;
}

/* NOLINTNEXTLINE(misc-no-recursion): the sample is three levels deep */
static void check_directory(struct rig *rig, fs_node dir, const char *path)
{
	CLEANUP(listing_free) struct listing listing = { 0 };
	char below[PATH_MAX];

	assert_ok(rig_list(rig, dir, 0, SIZE_MAX, &listing));
	assert_int_equal(listing.entries.count, count_entries(path));
	for (size_t i = 0; i < listing.entries.count; i++) {
		const struct named_entry *child = &listing.entries.at[i];
		struct fs_entry found;

		snprintf(below, sizeof(below), "%s/%s", path, child->name);
		assert_ok(CALL(rig, lookup, dir, span_str(child->name), &found));
		assert_int_equal(found.node, child->entry.node);
		check_stat(&child->entry.stat, below);
		check_xattrs(rig, &child->entry, below);
		if (found.stat.kind == KEEL_FILE)
			check_file(rig, &child->entry, below);
		else if (found.stat.kind == KEEL_SYMLINK)
			check_symlink(rig, &child->entry, below);
		else if (found.stat.kind == KEEL_DIRECTORY)
			check_directory(rig, found.node, below);
	}
}

static void check_packed_with(const char *options, uint32_t sector_bytes)
{
	CLEANUP(buf_free) struct buf image = source_pack(options);
	struct rig rig = { .image = buf_span(&image), .sector_bytes = sector_bytes };

	print_message("%s\n", options);
	if (!KEEL_LZO && strstr(options, "lzo")) {
		assert_status(rig_mount(&rig), KEEL_EFORMAT);
		return;
	}
	REQUIRE(rig_mount(&rig) == KEEL_OK, "%s", rig.err.message);
	check_directory(&rig, rig.fs->root, "tree");
	assert_int_equal(rig_find(&rig, "noise").stat.inode,
			 rig_find(&rig, "deep/link").stat.inode);
	assert_int_not_equal(rig_find(&rig, "size-1").stat.inode,
			     rig_find(&rig, "deep/er/duplicate-1").stat.inode);
	rig_unmount(&rig);
}

static void test_every_way_of_packing_reads_back(void **state)
{
	static const char *const options[] = {
		"-b 4K -comp gzip",
		"-b 4K -comp gzip -Xcompression-level 1 -Xwindow-size 9 -Xstrategy huffman_only,fixed",
		"-b 8K -comp xz -Xbcj x86,arm -Xdict-size 8K",
		"-b 4K -comp zstd -Xcompression-level 2 -always-use-fragments",
		"-b 4K -comp lz4 -no-fragments -no-sparse",
		"-b 4K -comp lzo -Xalgorithm lzo1x_1 -no-duplicates -no-exports",
		"-b 4K -comp lzma -nopad",
		"-b 4K -noI -noD -noF -noX -nopad",
		"-b 1M -comp lz4 -Xhc -noId",
	};

	source_sample(BLOCK, 300);
	for (size_t i = 0; i < ARRAY_LEN(options); i++)
		check_packed_with(options[i], i % 2 ? 512 : 4096);
}

static void test_holes_are_found_exactly(void **state)
{
	static const struct {
		const char *name;
		uint64_t from, start, end;
	} cases[] = {
		{ "islands", 0, 2 * BLOCK, 3 * BLOCK },
		{ "islands", 2 * BLOCK + 9, 2 * BLOCK + 9, 3 * BLOCK },
		{ "islands", 3 * BLOCK, 5 * BLOCK, 5 * BLOCK + 100 },
		{ "islands", UINT64_MAX, UINT64_MAX, UINT64_MAX },
		{ "holes", 0, 3 * BLOCK + 5, 3 * BLOCK + 5 },
		{ "noise", 7, 7, BLOCK + 300 },
	};
	CLEANUP(buf_free) struct buf image = { 0 };
	struct rig rig = { 0 };
	uint64_t start, end;

	source_sample(BLOCK, 0);
	image = source_pack("-b 4K");
	rig.image = buf_span(&image);
	assert_ok(rig_mount(&rig));
	for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
		fs_node node = rig_find(&rig, cases[i].name).node;

		assert_ok(CALL(&rig, next_data, node, cases[i].from, &start, &end));
		assert_int_equal(start, cases[i].start);
		assert_int_equal(end, cases[i].end);
	}
	rig_unmount(&rig);
}

/* The cursors and nodes come from one mount, and are used on others. */
static void test_a_replica_finds_any_entry_through_the_index(void **state)
{
	CLEANUP(listing_free) struct listing all = { 0 };
	CLEANUP(buf_free) struct buf image = { 0 };
	struct rig first = { 0 };
	fs_node dir;

	source_sample(BLOCK, 1500); /* a listing of 25 blocks */
	image = source_pack("-b 4K -comp lz4");
	first.image = buf_span(&image);
	assert_ok(rig_mount(&first));
	dir = rig_find(&first, "wide").node;
	for (uint64_t cursor = 0; !all.room; cursor = all.entries.at[all.entries.count - 1].next)
		assert_ok(rig_list(&first, dir, cursor, 7, &all));
	assert_int_equal(all.entries.count, 1500);
	rig_unmount(&first);

	for (size_t i = 1; i < all.entries.count; i++) {
		CLEANUP(listing_free) struct listing one = { 0 };
		struct rig replica = { .image = first.image };
		struct span name = span_str(all.entries.at[i].name);
		size_t before = rig_unpacked();
		struct fs_entry found;

		assert_ok(rig_mount(&replica));
		assert_ok(rig_list(&replica, dir, all.entries.at[i - 1].next, 1, &one));
		assert_string_equal(one.entries.at[0].name, all.entries.at[i].name);
		assert_ok(CALL(&replica, lookup, dir, name, &found));
		assert_int_equal(found.node, all.entries.at[i].entry.node);
		assert_status(CALL(&replica, lookup, dir, span_str("00x"), &found), KEEL_ENOENT);
		assert_in_range(rig_unpacked() - before, 1, 12);
		rig_unmount(&replica);
	}
}

static int by_order(const void *a, const void *b)
{
	const struct named_entry *x = a, *y = b;

	return COMPARE(x->entry.order, y->entry.order);
}

/* More fragments than the cache holds, each with a duplicate far away and a larger file's tail. */
static void test_reading_in_order_unpacks_each_fragment_once(void **state)
{
	enum { FRAGMENTS = 200, PART = BLOCK / 2 - 8 };
	CLEANUP(listing_free) struct listing all = { 0 };
	CLEANUP(buf_free) struct buf image = { 0 };
	uint8_t data[2 * BLOCK];
	struct rig rig = { 0 };
	size_t before, got;

	for (unsigned i = 0; i < FRAGMENTS; i++) {
		source_file(i, PART, "tree/a%03u-small", i);
		source_file(FRAGMENTS + i, BLOCK + PART, "tree/a%03u-tailed", i);
		source_file(i, PART, "tree/z%03u-duplicate", i);
	}
	image = source_pack("-b 4K -noI -always-use-fragments");
	rig.image = buf_span(&image);
	assert_ok(rig_mount(&rig));
	assert_ok(rig_list(&rig, rig.fs->root, 0, SIZE_MAX, &all));
	sort(all.entries.at, all.entries.count, sizeof(*all.entries.at), by_order);

	before = rig_unpacked();
	for (size_t i = 0; i < all.entries.count; i++)
		assert_ok(CALL(&rig, read, all.entries.at[i].entry.node, 0, data, sizeof(data),
			       &got));
	assert_int_equal(rig_unpacked() - before, FRAGMENTS + FRAGMENTS); /* and the whole blocks */
	rig_unmount(&rig);
}

/* The list of its blocks is larger than the cache, so every rescan would show. */
static void test_a_large_file_is_read_without_rescanning(void **state)
{
	enum { BLOCKS = 300000, LIST_BLOCKS = BLOCKS / 2048 + 1, TEXT = 100 * BLOCK, READS = 500 };
	CLEANUP(buf_free) struct buf image = { 0 };
	CLEANUP(buf_free) struct buf text = { 0 };
	uint64_t seed = 0, start, end;
	struct rig rig = { 0 };
	size_t before, got;
	uint8_t byte;
	fs_node node;

	source_file(1, TEXT, "tree/file");
	text = source_load("tree/file");
	assert_int_equal(truncate("tree/file", (off_t)BLOCKS * BLOCK), 0);
	image = source_pack("-b 4K -comp lz4");
	rig.image = buf_span(&image);
	assert_ok(rig_mount(&rig));
	node = rig_find(&rig, "file").node;

	before = rig_unpacked();
	for (uint64_t at = TEXT; at < (uint64_t)BLOCKS * BLOCK; at += 50 * BLOCK)
		assert_ok(CALL(&rig, read, node, at, &byte, 1, &got));
	assert_in_range(rig_unpacked() - before, LIST_BLOCKS - 2, LIST_BLOCKS + 2);

	before = rig_unpacked();
	for (int i = 0; i < READS; i++) {
		assert_ok(CALL(&rig, read, node, (BLOCKS - 1 - draw(&seed, 1000)) * BLOCK, &byte, 1,
			       &got));
		check_range(&rig, node, buf_span(&text), draw(&seed, TEXT - BLOCK), BLOCK);
	}
	assert_in_range(rig_unpacked() - before, 1, 3 * READS);

	assert_ok(CALL(&rig, next_data, node, TEXT, &start, &end));
	assert_int_equal(start, end);
	assert_in_range(rig.meter.peak_bytes, 0, 2 << 20);
	rig_unmount(&rig);
}

static void test_mounting_is_cheap_and_kinds_are_checked(void **state)
{
	CLEANUP(buf_free) struct buf image = { 0 };
	struct rig rig = { 0 };
	struct fs_entry entry;
	size_t got;

	source_sample(BLOCK, 300);
	image = source_pack("-b 1M");
	rig.image = buf_span(&image);
	assert_ok(rig_mount(&rig));
	assert_in_range(rig.reads, 1, 3);
	assert_in_range(rig.meter.peak_bytes, 0, 64 << 10);

	entry = rig_find(&rig, "fifo");
	assert_status(CALL(&rig, read, rig.fs->root, 0, NULL, 0, &got), KEEL_EISDIR);
	assert_status(CALL(&rig, read, entry.node, 0, NULL, 0, &got), KEEL_EFILETYPE);
	assert_status(CALL(&rig, readlink, entry.node, NULL), KEEL_EFILETYPE);
	assert_status(CALL(&rig, lookup, entry.node, span_str("x"), &entry), KEEL_ENOTDIR);
	assert_status(CALL(&rig, stat, 0, &entry), KEEL_ECORRUPT);
	rig_unmount(&rig);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		SOURCE_TEST(test_every_way_of_packing_reads_back),
		SOURCE_TEST(test_holes_are_found_exactly),
		SOURCE_TEST(test_a_replica_finds_any_entry_through_the_index),
		SOURCE_TEST(test_reading_in_order_unpacks_each_fragment_once),
		cmocka_unit_test_setup_teardown(test_a_large_file_is_read_without_rescanning,
						source_setup_in_memory, source_teardown),
		SOURCE_TEST(test_mounting_is_cheap_and_kinds_are_checked),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
