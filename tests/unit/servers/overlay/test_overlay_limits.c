/*
 * test_overlay_limits.c - the overlay's memory limits, overlayfs's xattrs, and layers that give
 * false or endless answers.
 */
#include <stdio.h>

#include "base/entry.h"
#include "base/xattrs.h"
#include "linux/sys/runtime.h"
#include "unit/servers/overlay/fixture.h"

#define GIB ((uint64_t)1 << 30)

enum { BLOCK = OVERLAY_BLOCK_BYTES, OVERHEAD = 64 };

static const struct fs_new_node file = { .kind = KEEL_FILE },
				directory = { .kind = KEEL_DIRECTORY };
static const uint8_t zeros[4 * BLOCK];

/* What the lowest layer claims. Its root has one entry, unless it is `endless`. */
static struct {
	struct keel_stat stat;
	fs_node node;
	uint64_t real_bytes, bytes_read;
	bool endless, repeats, deepens;
} fake;

static int fake_readdir(struct filesystem *fs, fs_node dir, uint64_t cursor, fs_emit_fn *emit,
			void *context, struct keel_error *err)
{
	struct fs_entry entry = { .node = fake.deepens ? dir + 1 : fake.node, .stat = fake.stat };
	char name[32];

	for (; fake.endless || !cursor; cursor++) {
		snprintf(name, sizeof(name), "%ju", fake.repeats ? 0 : (uintmax_t)cursor);
		if (!emit(context, span_str(name), &entry, cursor + 1))
			break;
	}
	return KEEL_OK;
}

static int fake_read(struct filesystem *fs, fs_node node, uint64_t offset, void *data, size_t bytes,
		     size_t *got, struct keel_error *err)
{
	if (!fake.real_bytes)
		return FAIL_PLAIN(err, KEEL_ENOSPC);
	*got = offset < fake.real_bytes ? MIN(bytes, fake.real_bytes - offset) : 0;
	memset(data, 'L', *got);
	fake.bytes_read += *got;
	return KEEL_OK;
}

static void start_fake_layer(uint32_t kind, uint64_t size_bytes)
{
	memset(&fake, 0, sizeof(fake));
	fake.stat =
		(struct keel_stat){ kind, .flags = KEEL_STAT_NO_XATTRS, .size_bytes = size_bytes };
	fake.real_bytes = size_bytes;
	fake.node = 77;
	stack.top->memfs->ops.readdir = fake_readdir;
	stack.top->memfs->ops.read = fake_read;
}

static void mount_top(uint64_t budget_bytes, uint64_t index_bytes)
{
	assert_ok(mount_overlay(&stack.top, 1, budget_bytes, index_bytes, NULL));
}

/* Have plant() fill a new layer. Entries then go to it by call() too. */
static struct volume *next_layer(void)
{
	struct volume *layer = volume_mount("a higher server", ALL_RIGHTS, NULL);

	assert_ok(vfs_grant(stack.user, layer->mount, ALL_RIGHTS, &stack.root, NULL));
	rig.server = &layer->client;
	return layer;
}

static int set_xattr(const char *path, const char *name, struct span value)
{
	CLEANUP(buf_free) struct buf set = buf_on(HOST_HEAP);

	assert_ok(xattrs_add(&set, span_str(name), value, NULL));
	return ask((struct fs_request){
		FS_SET_ATTRS, must_find(path).node,
		.made.attrs = { KEEL_ATTR_XATTRS, .xattrs = buf_span(&set) } });
}

static int read_at(fs_node node, uint64_t offset, const char *want)
{
	struct fs_call read = { .request = { .op = FS_READ, .node = node, .offset = offset } };

	read.request.data_bytes = strlen(want);
	TRY(call(&read));
	assert_true(span_equal(span_of(read.read.data, read.read.bytes), span_str(want)));
	return KEEL_OK;
}

static void assert_mapping(fs_node node, uint64_t offset, uint64_t limit, struct fs_mapping want)
{
	struct fs_call locate = {
		.request = { .op = FS_LOCATE, .node = node, .offset = offset, .limit = limit }
	};

	assert_ok(call(&locate));
	assert_int_equal(locate.mapping.layer, want.layer);
	assert_int_equal(locate.mapping.node, want.node);
	assert_int_equal(locate.mapping.end, want.end);
}

static void test_one_byte_of_a_gibibyte_costs_one_block(void **state)
{
	const uint64_t middle = GIB / 2;
	struct fs_entry before;

	start_fake_layer(KEEL_FILE, GIB);
	mount_top(2 * BLOCK, PLENTY);
	before = must_find("0");
	assert_ok(write_at(before.node, middle + 1, span_str("x")));
	assert_in_range(used_bytes(), BLOCK, BLOCK + OVERHEAD);
	assert_int_equal(fake.bytes_read, BLOCK);
	assert_ok(read_at(before.node, middle - 1, "LLxL"));
	assert_int_equal(must_find("0").stat.inode, before.stat.inode);
}

static void test_unchanged_data_is_located_in_its_layer(void **state)
{
	fs_node node;

	start_fake_layer(KEEL_FILE, 10 * BLOCK + 5);
	assert_ok(mount_overlay((struct volume *[]){ next_layer(), stack.top, next_layer() }, 3,
				PLENTY, PLENTY, NULL));
	node = must_find("0").node;
	assert_ok(write_at(node, 2 * BLOCK, span_of(zeros, 2 * BLOCK)));
	assert_ok(ask((struct fs_request){ FS_TRUNCATE, node, .offset = 9 * BLOCK + 1 }));
	assert_ok(ask((struct fs_request){ FS_TRUNCATE, node, .offset = GIB }));
	assert_mapping(node, 1, 0, (struct fs_mapping){ 2, 77, 2 * BLOCK });
	assert_mapping(node, 1, 10, (struct fs_mapping){ 2, 77, 11 });
	assert_mapping(node, 2 * BLOCK, 0, (struct fs_mapping){ 0, node, 4 * BLOCK });
	assert_mapping(node, 2 * BLOCK, BLOCK + 1, (struct fs_mapping){ 0, node, 3 * BLOCK + 1 });
	assert_mapping(node, 4 * BLOCK, 0, (struct fs_mapping){ 2, 77, 9 * BLOCK + 1 });
	assert_mapping(node, 9 * BLOCK + 1, 0, (struct fs_mapping){ 0, node, GIB });
	assert_mapping(node, GIB + 1, 0, (struct fs_mapping){ 0, node, GIB + 1 });
	assert_int_equal(fake.bytes_read, 0);

	rig.server = &stack.top->client;
	assert_status(on_path(FS_LOCATE, ""), KEEL_ENOTSUP);
	assert_status(on_path(FS_CHANGES, ""), KEEL_ENOTSUP);
}

static void test_the_largest_file_can_be_written_at_its_end(void **state)
{
	struct fs_call next = { .request.op = FS_NEXT_DATA };

	mount_top(PLENTY, PLENTY);
	assert_ok(make("f", file));
	next.request.node = must_find("f").node;
	assert_ok(write_at(next.request.node, INT64_MAX - 1, span_str("x")));
	assert_ok(read_at(next.request.node, INT64_MAX - 1, "x"));
	assert_int_equal(must_find("f").stat.allocated_bytes, BLOCK);
	assert_ok(call(&next));
	assert_true(next.range.start == INT64_MAX - (BLOCK - 1) && next.range.end == INT64_MAX);
}

/* OVERLAY-2 */
static void test_a_full_budget_refuses_growth_and_nothing_else(void **state)
{
	char name[16] = "n0";
	fs_node node;

	plant("old=text gone=text d/");
	rig.server = &stack.top->client;
	assert_ok(set_xattr("old", "user.a", span_of(zeros, 1000)));
	mount_top(4 * BLOCK, PLENTY);
	assert_ok(make("f", file));
	node = must_find("f").node;
	assert_status(write_at(node, 0, span_of(zeros, 4 * BLOCK)), KEEL_ENOSPC);
	assert_string_equal(stack.err.message, "the overlay's 16 KiB are used up");
	assert_int_equal(must_find("f").stat.size_bytes, 0);
	assert_ok(write_at(node, 0, span_of(zeros, 3 * BLOCK)));
	for (unsigned i = 1;
	     !ask((struct fs_request){ FS_LINK, ROOT, span_str(name), .other = node }); i++)
		snprintf(name, sizeof(name), "n%u", i);
	assert_int_equal(stack.err.code, KEEL_ENOSPC);
	assert_status(make("more", directory), KEEL_ENOSPC);
	assert_status(write_at(must_find("old").node, 0, span_str("x")), KEEL_ENOSPC);
	assert_status(set_xattr("old", "user.a", span_of(zeros, 1001)), KEEL_ENOSPC);

	assert_ok(set_xattr("old", "user.b", span_of(zeros, 999)));
	assert_ok(write_at(node, 5, span_str("in place")));
	assert_ok(on_path(FS_TRUNCATE, "old"));
	assert_ok(on_path(FS_UNLINK, "gone"));
	assert_ok(on_path(FS_RMDIR, "d"));
	assert_ok(on_path(FS_TRUNCATE, "f"));
	assert_ok(make("more", directory));
}

/* OVERLAY-4 */
static void test_a_removed_file_is_freed_when_closed_and_its_node_never_returns(void **state)
{
	fs_node node;

	mount_top(PLENTY, PLENTY);
	assert_ok(make("f", file));
	node = must_find("f").node;
	assert_ok(on_path(FS_OPEN, "f"));
	assert_ok(on_path(FS_UNLINK, "f"));
	assert_ok(write_at(node, 0, span_str("still here")));
	assert_ok(read_at(node, 6, "here"));
	assert_ok(ask((struct fs_request){ FS_CLOSE, .node = node }));
	assert_int_equal(used_bytes(), 0);
	assert_ok(make("f", file));
	assert_status(on_path(FS_CLOSE, "f"), KEEL_EBADF);
	for (const fs_node *bad = (fs_node[]){ node, 3, UINT64_MAX, 0 };; bad++) {
		assert_status(ask((struct fs_request){ FS_STAT, .node = *bad }), KEEL_ENOENT);
		if (!*bad)
			break;
	}
}

static void test_links_that_a_higher_layer_hides_hold_no_memory(void **state)
{
	struct volume *layers[] = { stack.top, NULL };

	plant("a=text d/");
	assert_ok(move(FS_LINK, "d/b", "a", 0));
	layers[1] = next_layer();
	plant("d=hides");
	assert_ok(mount_overlay(layers, 2, PLENTY, PLENTY, NULL));
	assert_ok(write_at(must_find("a").node, 0, span_str("x")));
	assert_ok(on_path(FS_UNLINK, "a"));
	assert_int_equal(used_bytes(), 0);
}

static void test_changes_hold_what_is_needed_and_no_more(void **state)
{
	plant("same/ same/f=1 far/ far/x=1 a=1 gone=1 dir/ dir/f=1 dir/g=1 new/ new/f=1");
	assert_ok(move(FS_LINK, "far/b", "a", 0));
	mount_top(PLENTY, PLENTY);
	assert_ok(make("brief", file));
	assert_ok(on_path(FS_UNLINK, "brief"));
	assert_string_equal(names_in(FS_CHANGES, ""), "");

	assert_ok(write_at(must_find("a").node, 0, span_str("2")));
	assert_ok(on_path(FS_UNLINK, "gone"));
	assert_ok(on_path(FS_UNLINK, "dir/g"));
	assert_ok(on_path(FS_UNLINK, "new/f"));
	assert_ok(rename_path("dir", "new"));
	assert_string_equal(names_in(FS_CHANGES, ""), "-gone -dir far a !new");
	assert_string_equal(names_in(FS_CHANGES, "far"), "b");
	assert_string_equal(names_in(FS_CHANGES, "new"), "f");
	assert_string_equal(names_in(FS_CHANGES, "same"), "");
}

static void test_marks_in_either_namespace_are_obeyed_and_hidden(void **state)
{
	const struct fs_new_node whiteout = { .kind = KEEL_CHAR_DEVICE };
	struct volume *layers[] = { stack.top, NULL };

	plant("a=1 b=1 o/ o/f=1 x/ x/f=1 moved/ meta=text");
	assert_ok(move(FS_LINK, "o/hidden", "x/f", 0));
	layers[1] = next_layer();
	plant("b= o/ x/ moved/ meta=");
	assert_ok(make("a", whiteout));
	assert_ok(set_xattr("b", "trusted.overlay.whiteout", span_str("")));
	assert_ok(set_xattr("o", "user.overlay.opaque", span_str("y")));
	assert_ok(set_xattr("x", "trusted.overlay.opaque", span_str("x")));
	assert_ok(set_xattr("moved", "trusted.overlay.redirect", span_str("/o")));
	assert_ok(set_xattr("meta", "trusted.overlay.metacopy", span_str("")));
	assert_ok(mount_overlay(layers, 2, PLENTY, PLENTY, NULL));

	assert_string_equal(names_in(FS_READDIR, ""), "o x moved meta");
	assert_string_equal(names_in(FS_READDIR, "o"), "");
	assert_string_equal(names_in(FS_READDIR, "x"), "f");
	assert_true(must_find("o").stat.flags & KEEL_STAT_NO_XATTRS);
	assert_status(on_path(FS_READDIR, "moved"), KEEL_ENOTSUP);
	assert_status(on_path(FS_READ, "meta"), KEEL_ENOTSUP);
	assert_status(make("a", whiteout), KEEL_EPERM);
	assert_string_equal(names_in(FS_CHANGES, ""), "");

	/* The search for its other name passes over what cannot be read. */
	assert_ok(on_path(FS_TRUNCATE, "x/f"));
	assert_string_equal(names_in(FS_CHANGES, ""), "x");
}

static void test_marks_are_obeyed_in_a_layer_that_is_applied_whole(void **state)
{
	rig.oci_layers = 1 << 1;
	test_marks_in_either_namespace_are_obeyed_and_hidden(state);
}

static void test_an_acl_and_the_mode_follow_each_other(void **state)
{
	uint8_t acl[] = { 2, 0, 0,  0, 1, 0, 7, 0, 0, 0, 0,  0, 4, 0, 5, 0, 0, 0,
			  0, 0, 16, 0, 4, 0, 0, 0, 0, 0, 32, 0, 1, 0, 0, 0, 0, 0 };
	CLEANUP(buf_free) struct buf set = buf_on(HOST_HEAP);
	struct fs_call get = { .request.op = FS_GET_XATTRS, .out = &set };

	plant("f=1");
	mount_top(PLENTY, PLENTY);
	assert_status(set_xattr("f", XATTR_ACL_DEFAULT, span_of(acl, sizeof(acl))), KEEL_EINVAL);
	assert_ok(set_xattr("f", XATTR_ACL_ACCESS, span_of(acl, sizeof(acl))));
	assert_int_equal(must_find("f").stat.mode, 0741);
	get.request.node = must_find("f").node;
	assert_ok(ask((struct fs_request){ FS_SET_ATTRS, get.request.node,
					   .made.attrs = { KEEL_ATTR_MODE, .mode = 0761 } }));
	assert_ok(call(&get));
	acl[22] = 6;
	assert_true(xattrs_hold(buf_span(&set),
				&(struct keel_xattr){ XATTR_ACL_ACCESS, acl, sizeof(acl) }));
}

static void test_the_wrong_kind_is_refused_as_by_other_servers(void **state)
{
	plant("file=1 link>file");
	mount_top(PLENTY, PLENTY);
	assert_status(on_path(FS_READ, ""), KEEL_EISDIR);
	assert_status(on_path(FS_READ, "link"), KEEL_EFILETYPE);
	assert_status(on_path(FS_READLINK, "file"), KEEL_EFILETYPE);
}

static void test_mounting_survives_every_failure(void **state)
{
	struct volume *layers[] = { stack.top, next_layer() };
	long nth = 0;
	int rc;

	assert_ok(set_xattr("", "user.root", span_str("value")));
	do {
		rig.countdown = ++nth;
		rc = mount_overlay(layers, 2, PLENTY, PLENTY, NULL);
		assert_status(rc, rig.countdown ? KEEL_OK : KEEL_ENOMEM);
	} while (rc < 0);
	assert_true(nth > 10);
	assert_status(mount_overlay(layers, 0, PLENTY, PLENTY, NULL), KEEL_ELIMIT);
}

static int implying_readdir(struct filesystem *fs, fs_node dir, uint64_t cursor, fs_emit_fn *emit,
			    void *context, struct keel_error *err)
{
	const char *const names[] = { "lib", "file", "new" };
	struct fs_entry entry = { .stat = { KEEL_DIRECTORY, .flags = KEEL_STAT_NO_XATTRS } };
	bool is_root = dir == fs->root;

	entry.stat.kind = is_root ? KEEL_DIRECTORY : KEEL_FIFO;
	entry.stat.flags |= is_root ? KEEL_STAT_IMPLIED : 0;
	for (; cursor < (is_root ? ARRAY_LEN(names) : 1); cursor++) {
		entry.node = dir * 10 + 100 + cursor;
		if (!emit(context, span_str(is_root ? names[cursor] : "fifo"), &entry, cursor + 1))
			break;
	}
	return KEEL_OK;
}

static void test_applying_a_layer_survives_every_failure(void **state)
{
	const struct fs_new_node link = { KEEL_SYMLINK, .target = span_str("/usr/made/lib") };
	struct volume *layers[] = { next_layer(), stack.top };
	long nth = 0;
	int rc;

	plant("usr/ usr/old=1 file=1");
	assert_ok(make("lib", link));
	stack.top->memfs->ops.readdir = implying_readdir;
	rig.oci_layers = 1 << 1;
	do {
		rig.countdown = ++nth;
		rc = mount_overlay(layers, 2, PLENTY, PLENTY, NULL);
		assert_status(rc, rig.countdown ? KEEL_OK : KEEL_ENOMEM);
	} while (rc < 0);
	rig.countdown = 0;
	assert_true(nth > 30);
	assert_string_equal(names_in(FS_READDIR, "usr/made/lib"), "fifo");
	assert_string_equal(names_in(FS_READDIR, "file"), "fifo");
	assert_string_equal(names_in(FS_CHANGES, ""), "");
}

/* APPLY-2 */
static void test_applying_an_endless_layer_ends(void **state)
{
	struct volume *layers[] = { next_layer(), stack.top };

	rig.oci_layers = 1 << 1;
	for (int repeats = 0; repeats < 2; repeats++) {
		start_fake_layer(KEEL_FILE, 0);
		fake.endless = true;
		fake.repeats = repeats;
		assert_status(mount_overlay(layers, 2, PLENTY, 1 << 20, NULL), KEEL_ELIMIT);
	}
	for (int deepens = 0; deepens < 2; deepens++) {
		start_fake_layer(KEEL_DIRECTORY, 0);
		fake.deepens = deepens;
		assert_status(mount_overlay(layers, 2, PLENTY, PLENTY, NULL),
			      deepens ? KEEL_ELIMIT : KEEL_ECORRUPT);
	}
}

/* OVERLAY-1, LAYER-1 */
static void test_an_endless_listing_ends(void **state)
{
	struct volume *layers[] = { stack.top, next_layer() };

	plant("0=hides");
	for (uint32_t kind = KEEL_FILE; kind <= KEEL_CHAR_DEVICE; kind += KEEL_CHAR_DEVICE - 1) {
		start_fake_layer(kind, 0);
		fake.endless = true;
		mount_top(PLENTY, 1 << 20);
		assert_status(on_path(FS_READDIR, ""), KEEL_ELIMIT);
	}
	fake.repeats = true;
	for (size_t count = 1; count <= 2; count++) {
		assert_ok(mount_overlay(layers, count, PLENTY, PLENTY, NULL));
		assert_status(on_path(FS_READDIR, ""), KEEL_ECORRUPT);
		assert_string_equal(stack.err.message, "layer 1 lists 0 twice");
	}
}

static void test_an_endless_descent_ends(void **state)
{
	start_fake_layer(KEEL_DIRECTORY, 0);
	for (int deepens = 0; deepens < 2; deepens++) {
		struct fs_call step = { .request = { .op = FS_LOOKUP, .name = span_str("0") } };
		struct fs_request changes = { .op = FS_CHANGES };
		int depth = 1, rc;

		fake.deepens = deepens;
		mount_top(PLENTY, PLENTY);
		assert_ok(rename_path("0", "moved"));
		assert_ok(on_path(FS_CHANGES, ""));
		changes.node = must_find("moved").node;
		for (; (rc = ask(changes)) == KEEL_OK; depth++) {
			step.request.node = changes.node;
			assert_ok(call(&step));
			changes.node = step.entry.node;
		}
		assert_status(rc, deepens ? KEEL_ELIMIT : KEEL_ECORRUPT);
		assert_in_range(depth, 1, deepens ? 4097 : 2);
	}
}

static void test_a_file_with_more_names_than_links_outlives_them(void **state)
{
	plant("a=text");
	assert_ok(move(FS_LINK, "b", "a", 0));
	assert_ok(move(FS_LINK, "c", "a", 0));
	stack.top->memfs->now.inodes[entry_at("a").node].stat.links = 2;
	mount_top(PLENTY, PLENTY);
	assert_ok(on_path(FS_UNLINK, "a"));
	assert_ok(on_path(FS_UNLINK, "b"));
	assert_ok(read_at(must_find("c").node, 0, "text"));
}

static void test_a_failed_copy_up_changes_nothing(void **state)
{
	fs_node node;

	start_fake_layer(KEEL_FILE, 3 * BLOCK);
	mount_top(PLENTY, PLENTY);
	node = must_find("0").node;
	fake.real_bytes = 2 * BLOCK + 1;
	assert_status(write_at(node, 1, span_of(zeros, 2 * BLOCK)), KEEL_ECORRUPT);
	assert_ok(read_at(node, 0, "LL"));
	fake.real_bytes = 0;
	assert_status(write_at(node, 1, span_str("x")), KEEL_EIO); /* not the layer's ENOSPC */
	assert_int_equal(used_bytes(), 0);
}

static uint64_t lies;

static int garble(struct volume *volume, struct ipc_message *reply, struct keel_error *err)
{
	/* Small numbers make other kinds, counts of links, nodes and names that are valid. */
	for (uint64_t count = draw(&lies, 4); count && reply->bytes; count--)
		volume->endpoint.window.ptr[draw(&lies, reply->bytes)] = (uint8_t)draw(&lies, 8);
	return KEEL_OK;
}

/*
 * Whatever comes of it, the overlay keeps the protocol, and unmounting finds that no memory is
 * still counted.
 */
static void test_garbled_layers_cannot_break_the_overlay(void **state)
{
	static const enum fs_op ops[] = { FS_READDIR,  FS_LOOKUP,    FS_READ,	FS_WRITE,
					  FS_TRUNCATE, FS_LINK,	     FS_UNLINK, FS_RMDIR,
					  FS_RENAME,   FS_NEXT_DATA, FS_LOCATE, FS_OPEN,
					  FS_CHANGES,  FS_CLOSE };
	struct volume *layers[2];

	for (unsigned round = 0; round < rig_rounds(300); round++) {
		assert_ok(rig_teardown(state));
		assert_ok(rig_setup(state));
		for (size_t i = 0; i < 2; i++) {
			layers[i] = i ? next_layer() : stack.top;
			plant(i ? "a/ a/a/ a/c>x c=top" : "a/ a/a/ a/a/b=deep a/b=text b/");
			assert_ok(move(FS_LINK, "a/a/c", i ? "c" : "a/b", 0));
		}
		assert_ok(mount_overlay(layers, 2, 8 * BLOCK, 1 << 20, NULL));
		layers[0]->meddle = layers[1]->meddle = garble;
		for (unsigned step = 0; step < 300; step++) {
			struct fs_call any = { .request.data_bytes = 10, .from = zeros };

			any.request.op = ops[draw(&lies, ARRAY_LEN(ops))];
			any.request.node = 1 + draw(&lies, 8);
			any.request.other = 1 + draw(&lies, 8);
			any.request.name = span_of(&"abc"[draw(&lies, 3)], 1);
			any.request.other_name = span_of(&"abc"[draw(&lies, 3)], 1);
			any.request.how = (uint32_t)draw(&lies, 3);
			any.request.offset = draw(&lies, 3);
			IGNORE(call(&any));
			REQUIRE(!rig.server->fault.code, "round %u: %s", round, stack.err.message);
		}
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		RIG_TEST(test_one_byte_of_a_gibibyte_costs_one_block),
		RIG_TEST(test_unchanged_data_is_located_in_its_layer),
		RIG_TEST(test_the_largest_file_can_be_written_at_its_end),
		RIG_TEST(test_a_full_budget_refuses_growth_and_nothing_else),
		RIG_TEST(test_a_removed_file_is_freed_when_closed_and_its_node_never_returns),
		RIG_TEST(test_links_that_a_higher_layer_hides_hold_no_memory),
		RIG_TEST(test_changes_hold_what_is_needed_and_no_more),
		RIG_TEST(test_marks_in_either_namespace_are_obeyed_and_hidden),
		RIG_TEST(test_marks_are_obeyed_in_a_layer_that_is_applied_whole),
		RIG_TEST(test_an_acl_and_the_mode_follow_each_other),
		RIG_TEST(test_the_wrong_kind_is_refused_as_by_other_servers),
		RIG_TEST(test_mounting_survives_every_failure),
		RIG_TEST(test_applying_a_layer_survives_every_failure),
		RIG_TEST(test_applying_an_endless_layer_ends),
		RIG_TEST(test_an_endless_listing_ends),
		RIG_TEST(test_an_endless_descent_ends),
		RIG_TEST(test_a_file_with_more_names_than_links_outlives_them),
		RIG_TEST(test_a_failed_copy_up_changes_nothing),
		RIG_TEST(test_garbled_layers_cannot_break_the_overlay),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
