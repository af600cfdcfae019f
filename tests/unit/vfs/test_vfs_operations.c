/*
 * test_vfs_operations.c - every operation of the protocol, and batches and groups, between a
 * correct client and a correct server.
 */
#include <stdio.h>

#include "base/xattrs.h"
#include "linux/sys/runtime.h"
#include "unit/vfs/fixture.h"

static struct fs_call new_file(const char *name, const char *text)
{
	return (struct fs_call){ .request = { .op = FS_CREATE,
					      .node = MEMFS_ROOT,
					      .name = span_str(name),
					      .data_bytes = strlen(text),
					      .made.kind = KEEL_FILE },
				 .from = text };
}

static void test_a_new_entry_has_all_that_was_sent(void **state)
{
	CLEANUP(buf_free) struct buf xattrs = buf_on(HOST_HEAP);
	CLEANUP(buf_free) struct buf got = buf_on(HOST_HEAP);
	struct fs_call file = new_file("f", "text"), device = new_file("null", "");
	struct keel_stat stat;

	assert_ok(xattrs_add(&xattrs, span_str("user.a"), span_of("\0\1", 2), NULL));
	file.request.made.attrs = (struct attrs){
		ATTR_ALL, 04751, 70000, 80000, { -5, 999999999 }, buf_span(&xattrs)
	};
	assert_ok(call_at(stack.root, "f", &file));
	stat = entry_at("f").stat;
	assert_memory_equal(&stat, &file.entry.stat, sizeof(stat));
	assert_true(stat.mode == 04751 && stat.uid == 70000 && stat.gid == 80000);
	assert_true(stat.mtime.sec == -5 && stat.mtime.nsec == 999999999 && stat.size_bytes == 4);
	assert_ok(call_at(stack.root, "f",
			  &(struct fs_call){ .request.op = FS_GET_XATTRS, .out = &got }));
	assert_true(span_equal(buf_span(&got), buf_span(&xattrs)));

	device.request.made = (struct fs_new_node){ KEEL_CHAR_DEVICE, 300, .dev_minor = 70000 };
	assert_ok(call_at(stack.root, "null", &device));
	stat = entry_at("null").stat;
	assert_true(stat.kind == KEEL_CHAR_DEVICE && stat.dev_major == 300 &&
		    stat.dev_minor == 70000);
}

static void test_a_file_that_does_not_fit_is_not_left_behind(void **state)
{
	struct fs_call call = new_file("f", "too long");

	stack.top->memfs->largest_file_bytes = 4;
	assert_status(call_at(stack.root, "f", &call), KEEL_ENOSPC);
	assert_text(stack.root, "f", "not_found");
}

static void test_names_are_linked_moved_and_removed(void **state)
{
	plant("d/ a=1 b=2 l>a");
	assert_status(move(FS_RENAME, "a", "b", FS_RENAME_NOREPLACE), KEEL_EEXIST);
	assert_ok(move(FS_RENAME, "a", "b", FS_RENAME_EXCHANGE));
	assert_ok(move(FS_LINK, "d/c", "a", 0));
	assert_ok(move(FS_LINK, "d/l", "l", 0));
	assert_int_equal(entry_at("d/c").stat.links, 2);
	assert_int_equal(entry_at("d/l").stat.kind, KEEL_SYMLINK);
	assert_text(stack.root, "d/c", "2");
	assert_ok(move(FS_RENAME, "b", "d/c", FS_RENAME_REPLACE));
	assert_text(stack.root, "d/c", "1");
	assert_status(op_at(stack.root, FS_RMDIR, "d"), KEEL_ENOTEMPTY);
	assert_ok(op_at(stack.root, FS_UNLINK, "l"));
	assert_text(stack.root, "a", "2");
}

static void test_the_query_operations_are_answered(void **state)
{
	CLEANUP(buf_free) struct buf target = buf_on(HOST_HEAP);
	struct fs_description description;
	struct fs_call calls[] = {
		{ .request = { .op = FS_READLINK, .node = 3 }, .out = &target },
		{ .request = { .op = FS_SET_ATTRS,
			       .node = 2,
			       .made.attrs = { KEEL_ATTR_GID, 0777, .gid = 9 } } },
		{ .request = { .op = FS_TRUNCATE, .node = 2, .offset = 9 } },
		{ .request = { .op = FS_NEXT_DATA, .node = 2, .offset = 3 } },
		{ .request = { .op = FS_LOOKUP, .node = MEMFS_ROOT, .name = span_str("f") } },
		{ .request.op = FS_STATFS },
		{ .request.op = FS_DESCRIBE, .description = &description },
		{ .request = { .op = FS_FSYNC, .node = 2 } },
	};
	size_t done;

	plant("f=text l>f");
	stack.top->calls = 0;
	assert_ok(submit(calls, ARRAY_LEN(calls), FS_RUN_ALL, &done));
	assert_int_equal(stack.top->calls, 1);
	assert_string_equal(buf_str(&target), "f");
	assert_true(calls[3].range.start == 3 && calls[3].range.end == 9);
	assert_true(calls[4].entry.stat.gid == 9 && calls[4].entry.stat.mode == 0);
	assert_int_equal(calls[5].usage.total_inodes, MEMFS_SLOTS);
	assert_string_equal(description.features, "small slow");
	assert_int_equal(description.created.nsec, 8);
	assert_int_equal(stack.top->memfs->fsyncs, 1);
}

static void test_opening_creates_and_truncates_as_asked(void **state)
{
	const uint32_t exclusive = VFS_CREATE | VFS_EXCLUSIVE;
	vfs_handle file;

	plant("d/ f=text dangling>d/new");
	assert_status(open_at(stack.root, "f", VFS_WRITE, exclusive, &file), KEEL_EEXIST);
	assert_status(open_at(stack.root, "dangling", VFS_WRITE, exclusive, &file), KEEL_EEXIST);
	assert_status(open_at(stack.root, "d", VFS_WRITE, VFS_CREATE, &file), KEEL_EISDIR);
	assert_status(open_at(stack.root, "x/y", VFS_WRITE, VFS_CREATE, &file), KEEL_ENOENT);
	assert_status(open_at(stack.root, "f", VFS_READ, VFS_AS_ROOT, &file), KEEL_ENOTDIR);
	must_open("f", VFS_WRITE, VFS_CREATE);
	assert_text(stack.root, "f", "text");
	must_open("f", VFS_WRITE, VFS_TRUNCATE);
	assert_text(stack.root, "f", "");
	must_open("dangling", VFS_WRITE, VFS_CREATE);
	assert_text(stack.root, "d/new", "");
}

static void test_a_transfer_may_be_larger_than_the_window(void **state)
{
	static uint8_t sent[3 * STACK_DATA_BYTES + 5], got[sizeof(sent) + 1];
	vfs_handle writing = must_open("f", VFS_WRITE, VFS_CREATE);
	vfs_handle reading = must_open("f", VFS_READ, 0);
	struct fs_call one = { .request = { .op = FS_READ, .data_bytes = sizeof(got) },
			       .into = got };
	size_t done;

	for (size_t i = 0; i < sizeof(sent); i++)
		sent[i] = (uint8_t)(i % 251);
	assert_ok(op_at(stack.root, FS_UNLINK, "f"));
	assert_ok(vfs_write(stack.user, writing, sent, sizeof(sent), &done, NULL));
	assert_ok(vfs_read(stack.user, reading, got, 3, &done, NULL));
	assert_ok(vfs_read(stack.user, reading, got + 3, sizeof(got) - 3, &done, NULL));
	assert_int_equal(done, sizeof(sent) - 3);
	assert_memory_equal(got, sent, sizeof(sent));
	assert_status(vfs_call(stack.user, reading, &one, NULL), KEEL_ELIMIT);
}

static void test_data_read_in_place_outlasts_calls_that_copy(void **state)
{
	struct fs_call reads[] = {
		{ .request = { .op = FS_READ, .node = 2, .data_bytes = 4 } },
		{ .request = { .op = FS_READ, .node = 3, .offset = 1, .data_bytes = 9 } }
	};
	size_t done;

	plant("a=left b=right");
	stack.ms_per_glance = SERVE_SLICE_MS;
	assert_ok(submit(reads, 2, FS_RUN_ALL, &done));
	plant("c=overwritten");
	assert_text(stack.root, "c", "overwritten");
	assert_memory_equal(reads[0].read.data, "left", 4);
	assert_int_equal(reads[1].read.bytes, 4);
	assert_memory_equal(reads[1].read.data, "ight", 4);
}

enum { MANY = 3000 };
static struct fs_call many[MANY];

static void plan_many(void)
{
	static char names[MANY][12];

	for (int i = 0; i < MANY; i++) {
		snprintf(names[i], sizeof(names[i]), "%d", i);
		many[i] = new_file(names[i], names[i]);
	}
	stack.top->calls = 0;
}

/* List the root, checking that the names are 0, 1 and so on. Returns the number of pages. */
static unsigned count_pages(uint32_t limit, size_t entries, size_t xattr_bytes)
{
	CLEANUP(buf_free) struct buf items = buf_on(HOST_HEAP);
	struct fs_call call = {
		.request = { .op = FS_READDIR, .with = FS_WITH_XATTRS, .limit = limit },
		.out = &items
	};
	size_t seen = 0;
	unsigned pages = 0;
	struct fs_item item;
	char name[24];

	do {
		assert_ok(call_at(stack.root, "/", &call));
		call.request.offset = call.listing.next;
		pages++;
	} while (call.listing.more);
	for (struct span rest = buf_span(&items); fs_item_next(&rest, &item); seen++) {
		snprintf(name, sizeof(name), "%zu", seen);
		assert_true(span_equal(item.name, span_str(name)));
		assert_int_equal(item.xattrs.len, xattr_bytes);
	}
	assert_int_equal(seen, entries);
	return pages;
}

static void test_thousands_of_files_take_a_few_calls(void **state)
{
	size_t done;

	plan_many();
	assert_ok(submit(many, MANY, FS_RUN_ALL, &done));
	assert_int_equal(stack.top->calls, 3);
	assert_text(stack.root, "2999", "2999");
	assert_int_equal(count_pages(0, MANY, 0), 2);
	assert_int_equal(count_pages(1000, MANY, 0), 3);
}

static void test_the_largest_xattrs_fit_in_requests_and_replies(void **state)
{
	static const uint8_t value[KEEL_XATTR_MAX];
	CLEANUP(buf_free) struct buf set = buf_on(HOST_HEAP);
	size_t done;

	for (char name[] = "a"; name[0] <= 'd'; name[0]++)
		assert_ok(
			xattrs_add(&set, span_str(name), span_of(value, sizeof(value) - 7), NULL));
	assert_int_equal(set.len, XATTRS_MAX_BYTES);
	plan_many();
	for (size_t i = 0; i < 5; i++)
		many[i].request.made.attrs =
			(struct attrs){ KEEL_ATTR_XATTRS, .xattrs = buf_span(&set) };
	assert_ok(submit(many, 5, FS_RUN_ALL, &done));
	assert_int_equal(count_pages(0, 5, XATTRS_MAX_BYTES), 5);
}

static void test_a_batch_stops_at_its_first_failure(void **state)
{
	size_t done;

	plan_many();
	many[1500].request.name = span_str("0");
	many[2000].request.name = span_str("a/b");
	assert_status(submit(many, MANY, FS_RUN_ALL, &done), KEEL_EEXIST);
	assert_int_equal(done, 1500);
	assert_text(stack.root, "1501", "not_found");
	assert_status(submit(many + 1501, MANY - 1501, FS_RUN_ALL, &done), KEEL_EINVAL);
	assert_int_equal(done, 499);
}

static void test_a_slow_batch_is_answered_in_parts(void **state)
{
	size_t done;

	plan_many();
	stack.ms_per_glance = SERVE_SLICE_MS / 4;
	assert_ok(submit(many, 10, FS_RUN_SOME, &done));
	assert_int_equal(done, 4);
	assert_ok(submit(many + 4, 8, FS_RUN_ALL, &done));
	assert_int_equal(stack.top->calls, 3);
	assert_ok(submit(many + 12, 100, FS_RUN_GROUP, &done));
	assert_int_equal(stack.top->calls, 4);
	assert_int_equal(count_pages(0, 112, 0), 1);
}

static int fail_to_commit(struct filesystem *fs, bool keep, struct keel_error *err)
{
	return FAIL(err, KEEL_EIO, "the journal failed");
}

static void test_a_group_happens_whole_or_not_at_all(void **state)
{
	struct fs_call mixed[] = { new_file("f", ""),
				   { .request = { .op = FS_STAT, .node = MEMFS_ROOT } } };
	size_t done;

	plan_many();
	assert_status(submit(many, MANY, FS_RUN_GROUP, &done), KEEL_ELIMIT);
	assert_status(submit(mixed, 2, FS_RUN_GROUP, &done), KEEL_EINVAL);
	many[9].request.name = span_str("0");
	assert_status(submit(many, 10, FS_RUN_GROUP, &done), KEEL_EEXIST);
	assert_int_equal(done, 9);
	count_pages(0, 0, 0);

	stack.top->memfs->ops.group_end = fail_to_commit;
	assert_status(submit(many, 2, FS_RUN_GROUP, &done), KEEL_EIO);
	assert_string_equal(stack.err.message, "the journal failed");
	stack.top->memfs->ops.group_begin = NULL;
	assert_status(submit(many + 2, 2, FS_RUN_GROUP, &done), KEEL_ENOTSUP);
}

static int use_much(struct buf *items)
{
	struct fs_call list = { .request = { .op = FS_READDIR, .with = FS_WITH_TARGET },
				.out = items };
	vfs_handle base, file;
	size_t done;

	TRY(open_at(stack.root, "l", ALL_RIGHTS, VFS_AS_ROOT, &base));
	TRY(open_at(base, "../new", VFS_WRITE, VFS_CREATE, &file));
	TRY(vfs_write(stack.user, file, "text", 4, &done, &stack.err));
	TRY(vfs_close(stack.user, file, &stack.err));
	return call_at(stack.root, "/", &list);
}

static void test_any_allocation_may_fail(void **state)
{
	bool failed = true;
	long nth = 0;

	while (failed) {
		CLEANUP(buf_free) struct buf items = buf_on(&stack.rt.heap);
		int rc;

		stack_teardown(NULL);
		assert_ok(stack_setup(NULL));
		plant("d/ l>d");
		stack.heap_countdown = ++nth;
		rc = use_much(&items);
		failed = stack.heap_countdown == 0;
		stack.heap_countdown = 0;
		assert_status(rc, failed ? KEEL_ENOMEM : KEEL_OK);
		assert_ok(use_much(&(struct buf){ .ptr = (uint8_t[1024]){ 0 }, .room = 1024 }));
	}
	assert_true(nth > 10);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		STACK_TEST(test_a_new_entry_has_all_that_was_sent),
		STACK_TEST(test_a_file_that_does_not_fit_is_not_left_behind),
		STACK_TEST(test_names_are_linked_moved_and_removed),
		STACK_TEST(test_the_query_operations_are_answered),
		STACK_TEST(test_opening_creates_and_truncates_as_asked),
		STACK_TEST(test_a_transfer_may_be_larger_than_the_window),
		STACK_TEST(test_data_read_in_place_outlasts_calls_that_copy),
		STACK_TEST(test_thousands_of_files_take_a_few_calls),
		STACK_TEST(test_the_largest_xattrs_fit_in_requests_and_replies),
		STACK_TEST(test_a_batch_stops_at_its_first_failure),
		STACK_TEST(test_a_slow_batch_is_answered_in_parts),
		STACK_TEST(test_a_group_happens_whole_or_not_at_all),
		STACK_TEST(test_any_allocation_may_fail),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
