/* test_index_limits.c - the limits, the memory that an entry takes, and running out of memory. */
#include <stdio.h>
#include <string.h>

#include "base/xattrs.h"
#include "support/long_run.h"
#include "unit/archive/index/fixture.h"

static void assert_limit(struct index_options options, const char *script, enum keel_reason reason)
{
	struct rig rig = { .options = options };

	assert_status(rig_load(&rig, span_str(script)), reason ? KEEL_ELIMIT : KEEL_OK);
	assert_int_equal(rig.err.reason, reason);
	rig_free(&rig);
}

static void test_every_member_counts_as_an_entry(void **state)
{
	struct index_options options = { .max_entries = 3 };

	assert_limit(options, "d:. f:a/b/c d:a/b d:a", KEEL_REASON_NONE);
	assert_limit(options, "f:a/b/c/d", KEEL_REASON_MAX_ENTRIES);
	assert_limit(options, "f:a f:a f:a f:a", KEEL_REASON_MAX_ENTRIES);
	assert_limit(options, "d:. d:. d:. d:. d:.", KEEL_REASON_MAX_ENTRIES);
	options.mode = INDEX_MERGED_LAYERS;
	assert_limit(options, "f:.wh.a f:.wh.a f:.wh..wh..opq f:.wh..wh.x",
		     KEEL_REASON_MAX_ENTRIES);
	options = (struct index_options){ .max_entries = 3, .strip_components = 1 };
	assert_limit(options, "d:a d:a d:a d:a", KEEL_REASON_MAX_ENTRIES);
}

static void test_a_stream_that_repeats_itself_ends_early(void **state)
{
	for (uint64_t max_entries = 0; max_entries <= 600000; max_entries += 600000) {
		struct rig rig = { .options.max_entries = max_entries };

		assert_ok(rig_start(&rig));
		while (rig_add_script(&rig, span_str("f:a")) == KEEL_OK)
			assert_in_range(rig.meter.peak_bytes, 0, 40 << 20);
		assert_int_equal(rig.err.reason, KEEL_REASON_MAX_ENTRIES);
		assert_int_equal(index_summarize(rig.index).entry_count,
				 max_entries ? 600001 : 500010);
		rig_free(&rig);
	}
}

static void test_depth_is_that_of_the_tree(void **state)
{
	struct index_options options = { .mode = INDEX_MERGED_LAYERS, .max_depth = 2 };

	assert_limit(options, "f:./a/./b", KEEL_REASON_NONE);
	assert_limit(options, "f:a/b/c", KEEL_REASON_MAX_DEPTH);
	assert_limit(options, "l:l:a/b f:l/c", KEEL_REASON_MAX_DEPTH);
}

static void test_data_that_is_passed_over_is_limited(void **state)
{
	struct index_options options = { .mode = INDEX_MERGED_LAYERS, .max_replaced_bytes = 100 };

	assert_limit(options, "f:a:100 f:a:900 h:b:a h:a:a f:a", KEEL_REASON_NONE);
	assert_limit(options, "f:a:60 f:a:41 f:a", KEEL_REASON_MAX_SPOOL);
	assert_limit(options, "f:d/a:101 | f:.wh.d", KEEL_REASON_MAX_SPOOL);
	assert_limit(options, "f:.wh.a:101", KEEL_REASON_MAX_SPOOL);
	options = (struct index_options){ .strip_components = 1, .max_replaced_bytes = 100 };
	assert_limit(options, "f:a:101", KEEL_REASON_MAX_SPOOL);
}

/* Add it until that is refused. Each time uses `bytes` of the 64 MiB, and earns 1 KiB more. */
static void assert_endless_repeat_is_refused(struct rig *rig, struct member member, size_t bytes)
{
	size_t count = 0;

	while (rig_add(rig, &member) == KEEL_OK)
		assert_in_range(++count, 0, ((size_t)65 << 20) / (bytes - 1024));
	assert_in_range(count, ((size_t)63 << 20) / bytes, SIZE_MAX);
	assert_int_equal(rig->err.reason, KEEL_REASON_MAX_ENTRIES);
	rig_free(rig);
}

static void test_metadata_is_limited(void **state)
{
	static struct extent extents[1 << 16];
	CLEANUP(buf_free) struct buf set = buf_on(HOST_HEAP);
	struct member member = { .path = span_str("a"), .kind = KEEL_FILE, .size_bytes = 1 };
	struct rig with_xattrs = { 0 }, with_extents = { 0 };

	assert_ok(xattrs_add(&set, span_str("user.a"), span_of(extents, KEEL_XATTR_MAX), NULL));
	member.xattrs = buf_span(&set);
	assert_ok(rig_start(&with_xattrs));
	assert_endless_repeat_is_refused(&with_xattrs, member, set.len);

	member.xattrs.len = 0;
	member.is_sparse = true;
	member.extents = extents;
	member.extent_count = ARRAY_LEN(extents);
	assert_ok(rig_start(&with_extents));
	assert_endless_repeat_is_refused(&with_extents, member, sizeof(extents));
}

static void test_following_symlinks_is_limited(void **state)
{
	char target[KEEL_TARGET_MAX];
	struct member link = { .path = span_str("l"),
			       .kind = KEEL_SYMLINK,
			       .target = span_of(target, sizeof(target)) };
	struct rig rig = { .options.mode = INDEX_MERGED_LAYERS };

	memset(target, 'x', sizeof(target));
	memcpy(target + sizeof(target) - 4, (char[]){ '/', '.', '.', '/' }, 4);
	assert_ok(rig_start(&rig));
	assert_ok(rig_add(&rig, &link));
	assert_endless_repeat_is_refused(
		&rig, (struct member){ .path = span_str("l/l/l/a"), .kind = KEEL_FIFO },
		3 * sizeof(target));
}

static void add_numbered(struct rig *rig, const char *prefix, size_t count)
{
	for (size_t i = 0; i < count; i++) {
		char word[64];

		snprintf(word, sizeof(word), "%s%07zu", prefix, i);
		assert_ok(rig_add_script(rig, span_str(word)));
	}
}

/* Just past a power of two, the hash table has doubled and is at its emptiest. */
static void test_an_entry_takes_70_bytes_and_its_name(void **state)
{
	const size_t count = ((size_t)1 << (run_is_long() ? 20 : 17)) + 1, name_bytes = 7;
	struct rig rig = { 0 };

	assert_ok(rig_start(&rig));
	add_numbered(&rig, "f:dir/", count);
	assert_ok(rig_mount(&rig));
	print_message("%zu bytes an entry at the peak, beside its name\n",
		      rig.meter.peak_bytes / count - name_bytes);
	assert_in_range(rig.meter.peak_bytes, 0, count * (70 + name_bytes));
	assert_in_range(index_summarize(rig.index).memory_bytes, rig.meter.live_bytes / 100 * 99,
			rig.meter.live_bytes);
	rig_find(&rig, "dir/0000000");
	rig_find(&rig, "dir/0131072");
	rig_free(&rig);
}

/* If each marker walked the directory, this would take ten billion steps. */
static void test_repeated_markers_do_not_walk_a_directory_again(void **state)
{
	enum { COUNT = 60000 };
	struct rig rig = { .options.mode = INDEX_MERGED_LAYERS };
	struct fs_usage usage;

	assert_ok(rig_start(&rig));
	add_numbered(&rig, "f:d/old", COUNT);
	index_begin_layer(rig.index);
	add_numbered(&rig, "f:d/.wh..wh..opq f:.wh.d f:.wh..wh..opq f:d/new", COUNT);
	assert_ok(rig_mount(&rig));
	rig.fs->ops->usage(rig.fs, &usage);
	assert_int_equal(usage.total_inodes, COUNT + 2);
	rig_free(&rig);
}

static void test_a_deep_tree_is_cleared_and_removed_without_recursion(void **state)
{
	enum { DEPTH = 200000 };
	CLEANUP(buf_free) struct buf script = buf_on(HOST_HEAP);
	struct rig rig = { .options = { .mode = INDEX_MERGED_LAYERS, .max_depth = DEPTH } };
	char *listing;

	buf_put(&script, span_str("d:"));
	for (size_t i = 0; i < DEPTH; i++)
		buf_put(&script, span_str("a/"));
	buf_put(&script, span_str(" f:.wh..wh..opq | f:a"));
	assert_ok(rig_load(&rig, buf_span(&script)));
	listing = rig_list(&rig);
	assert_string_equal(listing, "a=3");
	free(listing);
	rig_free(&rig);
}

static int load_everything(struct rig *rig)
{
	const struct member sparse = {
		.path = span_str("sparse"),
		.kind = KEEL_FILE,
		.size_bytes = 1,
		.is_sparse = true,
		.extents = (struct extent[4096]){ { 0, 1 } },
		.extent_count = 4096,
	};

	TRY(rig_start(rig));
	TRY(rig_add_script(rig, span_str("f:a/b f:a/c l:l:x/y | f:l/z h:h:a/b f:.wh.a")));
	TRY(rig_add(rig, &sparse));
	for (uint32_t i = 0; i < 1100; i++) {
		char word[128];

		snprintf(word, sizeof(word), "f:%080u:%u", i, i);
		TRY(rig_add_script(rig, span_str(word)));
	}
	return rig_mount(rig);
}

static void test_each_allocation_may_fail(void **state)
{
	for (size_t nth = 1;; nth++) {
		struct rig rig = { .options.mode = INDEX_MERGED_LAYERS,
				   .meter.fail_allocation = nth };
		int rc = load_everything(&rig);

		rig_free(&rig);
		assert_status(rc, rig.meter.allocations < nth ? KEEL_OK : KEEL_ENOMEM);
		if (rc == KEEL_OK)
			break;
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_every_member_counts_as_an_entry),
		cmocka_unit_test(test_a_stream_that_repeats_itself_ends_early),
		cmocka_unit_test(test_depth_is_that_of_the_tree),
		cmocka_unit_test(test_data_that_is_passed_over_is_limited),
		cmocka_unit_test(test_metadata_is_limited),
		cmocka_unit_test(test_following_symlinks_is_limited),
		cmocka_unit_test(test_an_entry_takes_70_bytes_and_its_name),
		cmocka_unit_test(test_repeated_markers_do_not_walk_a_directory_again),
		cmocka_unit_test(test_a_deep_tree_is_cleared_and_removed_without_recursion),
		cmocka_unit_test(test_each_allocation_may_fail),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
