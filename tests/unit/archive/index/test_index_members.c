/* test_index_members.c - a member's values: which are refused, and how the others are served. */
#include <string.h>

#include "base/acl.h"
#include "support/random.h"
#include "unit/archive/index/fixture.h"

#define TEXT(literal) span_of(literal, sizeof(literal) - 1)

static struct member file_at(const char *path, uint64_t size_bytes)
{
	return (struct member){ .path = span_str(path),
				.kind = KEEL_FILE,
				.mode = 0644,
				.has_owner = true,
				.uid = 9,
				.size_bytes = size_bytes };
}

static struct member sparse_file(uint64_t size_bytes, const struct extent *extents, size_t count)
{
	struct member member = file_at("a", size_bytes);

	member.is_sparse = true;
	member.extents = extents;
	member.extent_count = count;
	return member;
}

static void assert_refused(struct member member, const char *cause)
{
	struct rig rig = { 0 };

	assert_ok(rig_start(&rig));
	assert_status(rig_add(&rig, &member), KEEL_ECORRUPT);
	REQUIRE(strstr(rig.err.message, cause), "%s lacks %s", rig.err.message, cause);
	rig_free(&rig);
}

static void mount_one(struct rig *rig, struct member member)
{
	assert_ok(rig_start(rig));
	assert_ok(rig_add(rig, &member));
	assert_ok(rig_mount(rig));
}

static void test_invalid_values_are_refused(void **state)
{
	const struct member link = { .path = TEXT("a"), .kind = KEEL_SYMLINK };
	static char long_text[4096];
	struct member member;

	memset(long_text, 'x', sizeof(long_text));
	assert_refused((struct member){ .path = TEXT("a") }, "unknown kind");
	assert_refused((struct member){ .path = TEXT("a\0b"), .kind = KEEL_FIFO }, "NUL");
	assert_refused((struct member){ .path = span_of(long_text, 256), .kind = KEEL_FIFO },
		       "255");
	assert_refused(file_at("a", (uint64_t)INT64_MAX + 1), "larger than any file");
	assert_refused(link, "needs a target");
	member = link;
	member.target = span_of(long_text, 4096);
	assert_refused(member, "needs a target");
	member = file_at("a", 0);
	member.mtime.nsec = 1000000000;
	assert_refused(member, "invalid time");
	member = file_at("a", 0);
	member.xattrs = TEXT("junk");
	assert_refused(member, "invalid xattrs");
	assert_refused(sparse_file(10, (struct extent[]){ { 4, 7 } }, 1), "past its size");
	assert_refused(sparse_file(10, (struct extent[]){ { 4, UINT64_MAX } }, 1), "past its size");
	assert_refused(sparse_file(10, (struct extent[]){ { 0, 3 }, { 2, 1 } }, 2), "overlaps");
}

static struct member with_xattr(struct buf *set, const char *name, struct span value)
{
	struct member member = file_at("a", 0);

	buf_reset(set);
	assert_ok(xattrs_add(set, span_str(name), value, NULL));
	member.xattrs = buf_span(set);
	return member;
}

static void test_an_acl_is_checked_and_sets_the_mode(void **state)
{
	CLEANUP(buf_free) struct buf set = buf_on(HOST_HEAP), got = buf_on(HOST_HEAP);
	uint8_t storage[ACL_MINIMAL_BYTES];
	struct span acl = acl_of_mode(0751, storage);
	struct rig rig = { 0 };

	mount_one(&rig, with_xattr(&set, XATTR_ACL_ACCESS, acl));
	assert_int_equal(rig_find(&rig, "a").stat.mode, 0751);
	assert_int_equal(rig_find(&rig, "a").stat.flags, 0);
	assert_ok(rig.fs->ops->get_xattrs(rig.fs, rig.added.node, &got, NULL));
	assert_true(span_equal(buf_span(&got), buf_span(&set)));
	rig_free(&rig);

	assert_refused(with_xattr(&set, XATTR_ACL_DEFAULT, acl), "only a directory");
	for (size_t bytes = 0; bytes < acl.len; bytes++)
		assert_refused(with_xattr(&set, XATTR_ACL_ACCESS, span_of(storage, bytes)), "ACL");
	storage[12] = ACL_TAG_OWNER;
	assert_refused(with_xattr(&set, XATTR_ACL_ACCESS, acl), "invalid ACL");
}

static void test_only_a_marker_makes_a_layers_root_opaque(void **state)
{
	CLEANUP(buf_free) struct buf set = buf_on(HOST_HEAP), got = buf_on(HOST_HEAP);
	struct member root = with_xattr(&set, XATTR_OPAQUE, TEXT("y"));
	struct rig rig = { .options.mode = INDEX_ONE_LAYER };

	root.path = TEXT("./");
	root.kind = KEEL_DIRECTORY;
	mount_one(&rig, root);
	assert_ok(rig.fs->ops->get_xattrs(rig.fs, rig.fs->root, &got, NULL));
	assert_int_equal(got.len, 0);
	rig_free(&rig);
}

static void test_made_up_attributes_are_flagged(void **state)
{
	const struct member device = { .path = TEXT("a/b"),
				       .kind = KEEL_BLOCK_DEVICE,
				       .mode = 064755,
				       .uid = 5,
				       .dev_major = 8,
				       .dev_minor = 1,
				       .mtime = { -3, 7 } };
	struct rig rig = { 0 };
	struct keel_stat stat;

	mount_one(&rig, device);
	stat = rig_find(&rig, "a/b").stat;
	assert_int_equal(stat.flags, KEEL_STAT_NO_OWNER | KEEL_STAT_NO_XATTRS);
	assert_true(stat.mode == 04755 && !stat.uid && stat.dev_major == 8 && stat.dev_minor == 1);
	for (unsigned i = 0; i < 2; i++) {
		stat = rig_find(&rig, i ? "a" : "").stat;
		assert_int_equal(stat.flags,
				 KEEL_STAT_IMPLIED | KEEL_STAT_NO_OWNER | KEEL_STAT_NO_XATTRS);
		assert_true(stat.mode == 0755 && time_equal(stat.mtime, device.mtime));
	}
	rig_free(&rig);
}

enum { SPARSE_BYTES = 40 };

static void check_reads(struct rig *rig, const uint8_t *want, uint64_t offset)
{
	size_t bytes = offset % 7 * 6, got, from = MIN(offset, SPARSE_BYTES), start = from, end;
	struct filesystem *fs = rig->fs;
	uint8_t data[SPARSE_BYTES];
	uint64_t range[2];

	memset(data, 0xff, sizeof(data));
	assert_ok(fs->ops->read(fs, rig->added.node, offset, data, bytes, &got, NULL));
	assert_int_equal(got, MIN(bytes, SPARSE_BYTES - from));
	assert_memory_equal(data, want + from, got);

	while (start < SPARSE_BYTES && !want[start])
		start++;
	for (end = start; end < SPARSE_BYTES && want[end];)
		end++;
	assert_ok(fs->ops->next_data(fs, rig->added.node, offset, &range[0], &range[1], NULL));
	assert_int_equal(range[0], MAX(start, offset));
	assert_int_equal(range[1], MAX(end, offset));
}

static void check_sparse_file(uint64_t seed)
{
	uint8_t want[SPARSE_BYTES] = { 0 };
	size_t count = draw(&seed, 6);
	uint64_t at = 0, stored = 0;
	struct extent extents[5];
	struct rig rig = { 0 };

	for (size_t i = 0; i < count; i++) {
		at += draw(&seed, 3) * 2;
		extents[i] = (struct extent){ at, draw(&seed, 5) };
		while (at < extents[i].offset + extents[i].bytes)
			want[at++] = stored_byte(9, stored++);
	}
	mount_one(&rig, sparse_file(SPARSE_BYTES, extents, count));
	assert_true(rig.added.stored_bytes == stored && rig.added.takes_data == (stored > 0));
	assert_int_equal(rig_find(&rig, "a").stat.allocated_bytes, stored);
	assert_true(rig_find(&rig, "a").stat.flags & KEEL_STAT_SPARSE);
	for (uint64_t offset = 0; offset < SPARSE_BYTES + 2; offset++)
		check_reads(&rig, want, offset);
	check_reads(&rig, want, UINT64_MAX);
	rig_free(&rig);
}

static void test_holes_read_as_zeros(void **state)
{
	for (uint64_t seed = 0; seed < 300; seed++)
		check_sparse_file(seed);
}

static void assert_last_path(struct rig *rig, const char *want)
{
	CLEANUP(buf_free) struct buf path = buf_on(HOST_HEAP);

	index_last_path(rig->index, &path);
	assert_string_equal(buf_str(&path), want);
}

static void test_a_link_brings_data_once(void **state)
{
	for (unsigned is_stripped = 0; is_stripped < 2; is_stripped++) {
		struct member empty = file_at("x/d/a", 0),
			      link = file_at(is_stripped ? "b" : "x/b", 5);
		struct rig rig = { .options.strip_components = 1 };

		link.link_path = empty.path;
		assert_ok(rig_start(&rig));
		assert_ok(rig_add(&rig, &empty));
		assert_false(rig.added.takes_data);
		assert_ok(rig_add(&rig, &link));
		assert_true(rig.added.takes_data && rig.added.stored_bytes == 5);
		assert_last_path(&rig, is_stripped ? "d/a" : "b");
		link.size_bytes = 6;
		assert_ok(rig_add(&rig, &link));
		assert_false(rig.added.takes_data);
		assert_ok(rig_mount(&rig));
		assert_int_equal(rig_find(&rig, "d/a").stat.size_bytes, 5);
		rig_free(&rig);
	}
}

static void test_the_last_path_has_its_symlinks_resolved(void **state)
{
	struct rig rig = { .options.mode = INDEX_MERGED_LAYERS };

	assert_ok(rig_start(&rig));
	assert_ok(rig_add_script(&rig, span_str("l:lib:usr/lib | f:./lib//a")));
	assert_last_path(&rig, "usr/lib/a");
	rig_free(&rig);
}

static void test_a_file_is_found_through_symlinks(void **state)
{
	static const char *const absent[] = { "none", "loop", "d/f/x", "none/f" };
	struct rig rig = { 0 };
	uint64_t position, size;

	assert_ok(rig_start(&rig));
	assert_ok(rig_add_script(&rig, span_str("l:loop:loop f:d/f h:h:d/f l:e/l:../../h")));
	assert_ok(index_find_file(rig.index, "./e/l", &position, &size, NULL));
	assert_true(position == 2 && size == 2);
	assert_status(index_find_file(rig.index, "d", &position, &size, NULL), KEEL_EFILETYPE);
	for (size_t i = 0; i < ARRAY_LEN(absent); i++)
		assert_status(index_find_file(rig.index, absent[i], &position, &size, NULL),
			      KEEL_ENOENT);
	rig_free(&rig);
}

static void test_stripping_must_leave_something(void **state)
{
	struct rig all = { .options.strip_components = 2 }, dotted = { 0 };
	struct rig merged = { .options = { .mode = INDEX_MERGED_LAYERS, .strip_components = 1 } };

	assert_status(rig_load(&all, span_str("d:a f:a/b")), KEEL_EINVAL);
	assert_status(rig_start(&merged), KEEL_EINVAL);
	assert_ok(rig_load(&dotted, span_str("d:./ f:./app/a")));
	assert_int_equal(index_summarize(dotted.index).next_strip, 2);
	rig_free(&all);
	rig_free(&merged);
	rig_free(&dotted);
}

static bool count_entry(void *context, struct span name, const struct fs_entry *entry,
			uint64_t next)
{
	++*(unsigned *)context;
	return true;
}

static void test_guessed_nodes_and_cursors_reach_nothing_that_is_gone(void **state)
{
	struct rig rig = { .options.mode = INDEX_MERGED_LAYERS };
	unsigned inodes = 0, listed = 0;
	struct fs_usage usage;
	struct fs_entry entry;

	assert_ok(rig_load(&rig, span_str("f:a/b h:c:a/b f:d f:e/f | f:.wh.a f:d")));
	for (fs_node node = 0; node < FIRST_NODE + 20; node++) {
		inodes += rig.fs->ops->stat(rig.fs, node, &entry, NULL) == KEEL_OK;
		for (uint64_t cursor = 0; cursor < 20; cursor++)
			IGNORE(rig.fs->ops->readdir(rig.fs, node, cursor, count_entry, &listed,
						    NULL));
	}
	assert_int_equal(inodes, 5);
	assert_int_equal(listed, 3 + 2 + 1 + 1); /* the root from each place, and "e" */
	assert_status(rig.fs->ops->stat(rig.fs, FIRST_NODE + (1ULL << 32), &entry, NULL),
		      KEEL_ENOENT);
	assert_status(
		rig.fs->ops->readdir(rig.fs, FIRST_NODE, 1ULL << 32, count_entry, &listed, NULL),
		KEEL_EINVAL);
	rig.fs->ops->usage(rig.fs, &usage);
	assert_true(usage.total_inodes == 5 && usage.total_bytes == 1 + 4 + 6);
	rig_free(&rig);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_invalid_values_are_refused),
		cmocka_unit_test(test_an_acl_is_checked_and_sets_the_mode),
		cmocka_unit_test(test_only_a_marker_makes_a_layers_root_opaque),
		cmocka_unit_test(test_made_up_attributes_are_flagged),
		cmocka_unit_test(test_holes_read_as_zeros),
		cmocka_unit_test(test_a_link_brings_data_once),
		cmocka_unit_test(test_the_last_path_has_its_symlinks_resolved),
		cmocka_unit_test(test_a_file_is_found_through_symlinks),
		cmocka_unit_test(test_stripping_must_leave_something),
		cmocka_unit_test(test_guessed_nodes_and_cursors_reach_nothing_that_is_gone),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
