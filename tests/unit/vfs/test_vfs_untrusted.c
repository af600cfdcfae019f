/* test_vfs_untrusted.c - CLIENT-1 to CLIENT-3, SERVE-1 and SERVE-2: servers that lie, and clients
 * that send nonsense. */
#include "base/entry.h"
#include "base/xattrs.h"
#include "linux/sys/runtime.h"
#include "proto/wire.h"
#include "support/long_run.h"
#include "unit/servers/squashfs/source_tree.h"
#include "unit/vfs/fixture.h"

#define TEXT(literal)                                           \
	{                                                       \
		(const uint8_t *)(literal), sizeof(literal) - 1 \
	}
#define FILE_STAT .entry.stat.kind = KEEL_FILE
#define LINK_STAT .entry.stat.kind = KEEL_SYMLINK

static uint8_t forged_storage[8192];
static struct buf forged;
static struct ipc_message forged_words;
static uint64_t seed;

static int forge(struct volume *volume, struct ipc_message *reply, struct keel_error *err)
{
	ipc_attach(volume->endpoint.window, reply, buf_span(&forged));
	reply->code = forged_words.code;
	reply->handle = forged_words.handle;
	reply->offset += forged_words.offset;
	reply->bytes += forged_words.bytes;
	return KEEL_OK;
}

/* The next reply is one result, and is what is put in the returned buffer. */
static struct buf *begin_forgery(void)
{
	stack_teardown(NULL);
	assert_ok(stack_setup(NULL));
	stack.top->meddle = forge;
	forged = buf_fixed(forged_storage, sizeof(forged_storage));
	forged_words = (struct ipc_message){ .handle = 1 };
	return &forged;
}

static int ask(struct fs_request request)
{
	struct fs_description description;
	struct fs_call call = { .request = request, .description = &description };
	size_t done;

	return submit(&call, 1, FS_RUN_ALL, &done);
}

/* CLIENT-3 */
static void assert_caught(struct fs_request request, const char *fault)
{
	for (int again = 0; again < 2; again++) {
		assert_status(ask(request), KEEL_ESERVER);
		assert_says(stack.err.message, "the top server broke the protocol");
		assert_says(stack.err.message, fault);
		assert_true(stack.top->stopped);
	}
}

static void forge_listing(const struct fs_item *item, size_t copies, bool more)
{
	struct buf *out = begin_forgery();

	buf_u32(out, 0);
	while (copies--)
		fs_item_encode(item, out);
	store_le32(out->ptr, (uint32_t)out->len - 4);
	buf_u8(out, more);
}

static void test_every_part_of_an_entry_is_checked(void **state)
{
	static uint8_t long_name[KEEL_NAME_MAX + 1];
	static const struct {
		struct fs_item item;
		const char *fault;
	} lies[] = {
		{ { TEXT(""), FILE_STAT }, "name" },
		{ { TEXT("."), FILE_STAT }, "name" },
		{ { TEXT(".."), FILE_STAT }, "name" },
		{ { TEXT("../../etc/passwd"), FILE_STAT }, "name" },
		{ { TEXT("a\0b"), FILE_STAT }, "name" },
		{ { { long_name, sizeof(long_name) }, FILE_STAT }, "name" },
		{ { TEXT("a"), .entry.stat.kind = 8 }, "kind" },
		{ { TEXT("a"), FILE_STAT, .entry.stat.mode = 010000 }, "mode" },
		{ { TEXT("a"), FILE_STAT, .entry.stat.flags = KEEL_STAT_MOUNT }, "mode" },
		{ { TEXT("a"), FILE_STAT, .entry.stat.size_bytes = 1ULL << 63 }, "size" },
		{ { TEXT("a"), FILE_STAT, .entry.stat.mtime.nsec = 1000000000 }, "time" },
		{ { TEXT("a"), FILE_STAT, .target = TEXT("b") }, "target" },
		{ { TEXT("a"), LINK_STAT }, "target" },
		{ { TEXT("a"), LINK_STAT, .target = TEXT("b\0c") }, "target" },
		{ { TEXT("a"), FILE_STAT, .xattrs = TEXT("\1\11\0\0\0a\0short") }, "xattrs" },
	};
	struct fs_request list = { .op = FS_READDIR,
				   .with = FS_WITH_TARGET | FS_WITH_XATTRS,
				   .limit = 1 };
	const struct fs_item honest = { TEXT("a"), LINK_STAT, .target = TEXT("b") };

	memset(long_name, 'n', sizeof(long_name));
	for (size_t i = 0; i < ARRAY_LEN(lies); i++) {
		forge_listing(&lies[i].item, 1, false);
		assert_caught(list, lies[i].fault);
	}
	forge_listing(&honest, 1, false);
	assert_ok(ask(list));
	forge_listing(&honest, 2, false);
	assert_caught(list, "malformed listing");
	forge_listing(&honest, 0, true);
	assert_caught(list, "does not advance");
	forge_listing(&honest, 1, true);
	assert_caught(list, "does not advance");
}

static void forge_growth(uint64_t old_bytes, uint64_t new_bytes)
{
	buf_u64(begin_forgery(), old_bytes);
	buf_u64(&forged, new_bytes);
	buf_u64(&forged, 0); /* free bytes that it adds */
	buf_u64(&forged, 0); /* and inodes */
	buf_u8(&forged, false);
}

/* A client would size a file and a partition by the answer. */
static void test_a_growth_stays_within_what_was_asked(void **state)
{
	const struct fs_request check = { .op = FS_CHECK_GROW, .offset = 20 };
	const struct fs_request present = { .op = FS_CHECK_GROW };

	forge_growth(10, 20);
	assert_ok(ask(check));
	forge_growth(10, 21);
	assert_caught(check, "invalid sizes");
	forge_growth(10, 9);
	assert_caught(check, "invalid sizes");
	forge_growth(10, 10);
	assert_ok(ask(present));
	forge_growth(10, 11);
	assert_caught(present, "invalid sizes");
}

static void test_every_length_is_checked(void **state)
{
	const struct fs_request read = { .op = FS_READ, .data_bytes = 10 };
	const struct fs_request seek = { .op = FS_NEXT_DATA, .offset = 10 };

	buf_u64(begin_forgery(), 10);
	assert_ok(ask(read));
	buf_u64(begin_forgery(), 11);
	assert_caught(read, "more data than was asked for");
	buf_u32(begin_forgery(), 10);
	assert_caught(read, "malformed");

	for (const uint64_t *range = (uint64_t[]){ 9, 20, 20, 15, 10, UINT64_MAX, 0 }; *range;
	     range += 2) {
		buf_u64(begin_forgery(), range[0]);
		buf_u64(&forged, range[1]);
		assert_caught(seek, "range");
	}
	fs_usage_encode(&(struct fs_usage){ 0 }, begin_forgery());
	assert_caught((struct fs_request){ .op = FS_STATFS }, "sizes");
	wire_put_span(begin_forgery(), span_str("a format with a name of 32 bytes"));
	assert_caught((struct fs_request){ .op = FS_DESCRIBE }, "malformed");
	wire_put_span(begin_forgery(), span_str(""));
	assert_caught((struct fs_request){ .op = FS_READLINK }, "target");
}

static void test_every_word_is_checked(void **state)
{
	static const struct {
		struct ipc_message words;
		const char *fault;
	} lies[] = {
		{ { .handle = 0 }, "count" },
		{ { .handle = 2 }, "count" },
		{ { .code = -KEEL_EIO, .handle = 1 }, "count" },
		{ { .handle = 1 }, "status" }, /* bytes are left over */
		{ { .code = -KEEL_EUNKNOWN }, "status" },
		{ { .code = -KEEL_ECANCELED }, "status" },
		{ { .code = -KEEL_ESANDBOX }, "status" },
		{ { .code = 1ULL << 32 }, "status" },
		{ { .offset = FS_CONTROL_BYTES }, "outside its window" },
		{ { .offset = UINT64_MAX }, "outside its window" },
		{ { .bytes = FS_CONTROL_BYTES }, "outside its window" },
	};
	const struct fs_request fsync = { .op = FS_FSYNC };

	for (size_t i = 0; i < ARRAY_LEN(lies); i++) {
		wire_put_span(begin_forgery(), span_str("the cause"));
		forged_words = lies[i].words;
		assert_caught(fsync, lies[i].fault);
	}
	wire_put_span(begin_forgery(), span_str("the cause"));
	forged_words = (struct ipc_message){ .code = -KEEL_ECORRUPT };
	assert_status(ask(fsync), KEEL_ECORRUPT);
	assert_string_equal(stack.err.message, "the cause");
}

/* An image can hold what the protocol forbids. That is damage, and the server lives on. */
static void test_a_bad_name_in_an_image_is_damage(void **state)
{
	plant("f=text");
	stack.top->memfs->now.names[0].name = span_str("../f");
	assert_status(ask((struct fs_request){ .op = FS_READDIR, .node = MEMFS_ROOT }),
		      KEEL_ECORRUPT);
	assert_string_equal(stack.err.message, "../f: an entry has an invalid name");
	assert_ok(op_at(stack.root, FS_STAT, "/"));
}

static void *scribbling_resize(const struct heap *heap, void *ptr, size_t bytes)
{
	memset(stack.top->endpoint.window.ptr, '/', FS_CONTROL_BYTES);
	return host_runtime.heap.resize(HOST_HEAP, ptr, bytes);
}

/* The first result's buffer grows after that is checked, and before it or the second is used. */
static void test_a_window_that_is_rewritten_during_a_reply_changes_nothing(void **state)
{
	const struct heap scribbling = { scribbling_resize };
	CLEANUP(buf_free) struct buf listing = buf_on(&scribbling);
	CLEANUP(buf_free) struct buf target = buf_on(&scribbling);
	struct fs_call calls[] = {
		{ .request = { .op = FS_READDIR, .node = MEMFS_ROOT }, .out = &listing },
		{ .request.op = FS_READLINK, .out = &target },
	};
	struct fs_item item;
	struct span rest;
	size_t done;

	plant("link>target");
	calls[1].request.node = MEMFS_ROOT + 1;
	assert_ok(fs_client_run(&stack.top->client, calls, 2, FS_RUN_ALL, &done, NULL));
	assert_int_equal(stack.top->endpoint.window.ptr[0], '/');
	rest = buf_span(&listing);
	assert_true(fs_item_next(&rest, &item) && span_equal(item.name, span_str("link")));
	assert_true(span_equal(buf_span(&target), span_str("target")));
}

static void mutate(struct ipc_window window, struct ipc_message *message)
{
	for (uint64_t left = 1 + draw(&seed, 3); left-- && message->bytes;)
		window.ptr[draw(&seed, message->bytes)] =
			(uint8_t)(draw(&seed, 2) ? draw(&seed, 256) : draw(&seed, 3) - 1);
	if (draw(&seed, 16) == 0)
		message->bytes = draw(&seed, message->bytes + 9);
	if (draw(&seed, 16) == 0)
		message->handle = draw(&seed, 12);
}

static int mutate_reply(struct volume *volume, struct ipc_message *reply, struct keel_error *err)
{
	mutate(volume->endpoint.window, reply);
	return KEEL_OK;
}

static unsigned rounds(void)
{
	return run_is_long() ? 2000000 : 20000;
}

static void test_no_mutated_reply_gets_a_bad_entry_through(void **state)
{
	CLEANUP(buf_free) struct buf items = buf_on(HOST_HEAP);
	struct fs_description description;
	unsigned caught = 0;
	char text[4];

	plant("f=text d/ l>f x=");
	stack.top->meddle = mutate_reply;
	for (uint64_t round = 0; round < rounds(); round++) {
		struct fs_call calls[] = {
			{ .request = { .op = FS_READDIR, .node = MEMFS_ROOT, .with = 3 },
			  .out = &items },
			{ .request = { .op = FS_READ, .node = 2, .data_bytes = sizeof(text) },
			  .into = text },
			{ .request = { .op = FS_LOOKUP,
				       .node = MEMFS_ROOT,
				       .name = span_str("l"),
				       .with = 3 } },
			{ .request.op = FS_DESCRIBE, .description = &description },
		};
		struct fs_item item;
		size_t done;

		seed = round << 16;
		buf_reset(&items);
		caught += fs_client_run(&stack.top->client, calls, 4, FS_RUN_ALL, &done, NULL) != 0;
		for (struct span rest = buf_span(&items); rest.len;)
			REQUIRE(fs_item_next(&rest, &item) && name_is_valid(item.name) &&
					kind_is_valid(item.entry.stat.kind) &&
					xattrs_are_valid(item.xattrs),
				"round %ju", (uintmax_t)round);
		stack.top->client.fault.code = KEEL_OK;
		stack.top->stopped = false;
	}
	assert_in_range(caught, rounds() / 10, rounds() - rounds() / 10);
}

static void put_record(struct buf *out, struct fs_request request)
{
	buf_u8(out, (uint8_t)request.op);
	buf_u64(out, request.node);
	fs_request_encode(&request, out);
}

/* Send what is in `forged` to a server, with no client to object. Returns the status. */
static int send_raw(struct volume *volume, uint64_t code, uint64_t handle)
{
	struct ipc_message message = { .code = code, .handle = handle };

	ipc_attach(volume->endpoint.window, &message, buf_span(&forged));
	server_answer(&volume->server, &message);
	return -(int)message.code;
}

#define MAKE(...)                                                                     \
	{                                                                             \
		.op = FS_CREATE, .node = MEMFS_ROOT, .name = TEXT("new"), __VA_ARGS__ \
	}

static const struct fs_request good_write = MAKE(.made.kind = KEEL_FILE);

/* SERVE-1 */
static void test_one_bad_request_stops_its_whole_message(void **state)
{
	const uint64_t window_bytes = FS_WINDOW_BYTES(STACK_DATA_BYTES);
	const struct fs_request bad[] = {
		{ .op = FS_LOOKUP, .name = TEXT("..") },
		{ .op = FS_UNLINK, .name = TEXT("a/b") },
		{ .op = FS_RENAME, .name = TEXT("a"), .other_name = TEXT("") },
		{ .op = FS_RENAME, .name = TEXT("a"), .other_name = TEXT("b"), .how = 3 },
		{ .op = FS_STAT, .with = 4 },
		{ .op = FS_READ, .data_offset = 0, .data_bytes = 1 },
		{ .op = FS_READ, .data_offset = window_bytes, .data_bytes = 1 },
		{ .op = FS_READ, .data_offset = UINT64_MAX, .data_bytes = 2 },
		{ .op = FS_WRITE,
		  .offset = INT64_MAX,
		  .data_offset = FS_CONTROL_BYTES,
		  .data_bytes = 1 },
		{ .op = FS_TRUNCATE, .offset = 1ULL << 63 },
		MAKE(.made.kind = 0),
		MAKE(.made.kind = KEEL_SYMLINK),
		MAKE(.data_offset = FS_CONTROL_BYTES, .data_bytes = 1, .made.kind = KEEL_FIFO),
		{ .op = FS_SET_ATTRS, .made.attrs = { KEEL_ATTR_MODE, .mode = 010000 } },
		{ .op = FS_SET_ATTRS, .made.attrs = { KEEL_ATTR_XATTRS, .xattrs = TEXT("x") } },
		{ .op = FS_SET_ATTRS, .made.attrs.mask = 1 << 9 },
	};

	for (size_t i = 0; i < ARRAY_LEN(bad); i++) {
		put_record(begin_forgery(), good_write);
		put_record(&forged, bad[i]);
		REQUIRE(send_raw(stack.top, FS_BATCH, 2) == KEEL_EINVAL, "request %zu", i);
		assert_int_equal(stack.top->memfs->now.name_count, 0);
	}
	put_record(begin_forgery(), good_write);
	assert_status(send_raw(stack.top, FS_BATCH, 0), KEEL_EINVAL);
	assert_status(send_raw(stack.top, FS_BATCH, 2), KEEL_EINVAL);
	assert_status(send_raw(stack.top, FS_BATCH, UINT64_MAX), KEEL_EINVAL);
	assert_status(send_raw(stack.top, FS_OPS, 1), KEEL_EINVAL);
	assert_status(send_raw(stack.top, FS_STATFS, 1), KEEL_EINVAL);
	assert_ok(send_raw(stack.top, FS_BATCH, 1));
}

/* SERVE-2 */
static void test_a_server_holds_its_own_rights(void **state)
{
	struct volume *reading, *inert;

	put_record(begin_forgery(), good_write);
	reading = volume_new("reading", FS_RIGHT_READ);
	inert = volume_new("inert", 0);
	server_free(&inert->server);
	inert->memfs->ops.create = NULL;
	inert->memfs->ops.write = NULL;
	server_init(&inert->server, &stack.rt, &inert->memfs->fs, inert->endpoint.window,
		    FS_RIGHT_WRITE);
	assert_status(send_raw(reading, FS_BATCH, 1), KEEL_EROFS);
	assert_status(send_raw(reading, FS_GROUP, 1), KEEL_EROFS);
	assert_status(send_raw(inert, FS_BATCH, 1), KEEL_EROFS);

	buf_reset(&forged);
	assert_status(send_raw(inert, FS_STATFS, 0), KEEL_EACCES);
	assert_ok(send_raw(reading, FS_UNMOUNT, 0));
	assert_status(send_raw(reading, FS_STATFS, 0), KEEL_EBADF);
}

static void test_no_mutated_request_harms_the_server(void **state)
{
	const struct fs_request requests[] = {
		MAKE(.made = { KEEL_SYMLINK, .target = TEXT("f") }),
		{ .op = FS_RENAME,
		  .node = MEMFS_ROOT,
		  .name = TEXT("new"),
		  .other = MEMFS_ROOT,
		  .other_name = TEXT("g") },
		{ .op = FS_READDIR, .node = MEMFS_ROOT, .with = 3, .limit = 9 },
		{ .op = FS_WRITE, .node = 2, .data_offset = FS_CONTROL_BYTES, .data_bytes = 8 },
		{ .op = FS_READ, .node = 2, .data_offset = FS_CONTROL_BYTES, .data_bytes = 8 },
	};
	unsigned refused = 0;

	for (uint64_t round = 0; round < rounds(); round++) {
		struct ipc_message message = { .code = FS_BATCH, .handle = ARRAY_LEN(requests) };

		if (round % 500 == 0) {
			begin_forgery();
			stack.top->meddle = NULL;
			stack.top->memfs->largest_file_bytes = 4096;
			plant("f=text");
		}
		buf_reset(&forged);
		for (size_t i = 0; i < ARRAY_LEN(requests); i++)
			put_record(&forged, requests[i]);
		ipc_attach(stack.top->endpoint.window, &message, buf_span(&forged));
		seed = round << 16;
		mutate(stack.top->endpoint.window, &message);
		server_answer(&stack.top->server, &message);
		REQUIRE(message.code <= -KEEL_EREFUSED && message.bytes <= FS_CONTROL_BYTES,
			"round %ju", (uintmax_t)round);
		refused += message.code == -KEEL_EINVAL;
		for (size_t i = 0; i < stack.top->memfs->now.name_count; i++)
			assert_true(!stack.top->memfs->now.names[i].dir ||
				    name_is_valid(stack.top->memfs->now.names[i].name));
	}
	assert_in_range(refused, rounds() / 10, rounds() - rounds() / 10);
}

/* A port that is idle for three waits, then busy for as long, and then loses its client. */
static enum ipc_event scripted_receive(struct ipc_port *port, uint64_t timeout_ms,
				       struct ipc_message *out)
{
	bool idle = stack.now_ms < 3 * FILESYSTEM_TICK_MS;

	if (stack.now_ms >= 6 * FILESYSTEM_TICK_MS)
		return IPC_HANGUP;
	stack.now_ms += idle ? timeout_ms : 10;
	*out = (struct ipc_message){ .code = FS_STATFS };
	return idle ? IPC_TIMEOUT : IPC_MESSAGE;
}

static void scripted_reply(struct ipc_port *port, const struct ipc_message *message)
{
	assert_int_equal(message->code, 0);
}

static void test_the_loop_ticks_busy_or_idle_and_unmounts(void **state)
{
	static const struct ipc_port_ops ops = { scripted_receive, scripted_reply };
	struct ipc_port port = { &ops, stack.top->endpoint.window };

	serve(&stack.rt, &stack.top->memfs->fs, &port, FS_RIGHT_READ | FS_RIGHT_WRITE);
	assert_int_equal(stack.top->memfs->ticks, 6);
	assert_int_equal(stack.top->memfs->unmounts, 1);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		STACK_TEST(test_every_part_of_an_entry_is_checked),
		STACK_TEST(test_a_growth_stays_within_what_was_asked),
		STACK_TEST(test_every_length_is_checked),
		STACK_TEST(test_every_word_is_checked),
		STACK_TEST(test_a_bad_name_in_an_image_is_damage),
		STACK_TEST(test_a_window_that_is_rewritten_during_a_reply_changes_nothing),
		STACK_TEST(test_no_mutated_reply_gets_a_bad_entry_through),
		STACK_TEST(test_one_bad_request_stops_its_whole_message),
		STACK_TEST(test_a_server_holds_its_own_rights),
		STACK_TEST(test_no_mutated_request_harms_the_server),
		STACK_TEST(test_the_loop_ticks_busy_or_idle_and_unmounts),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
