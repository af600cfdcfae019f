/*
 * fuzz_replies.c - fuzzes the clients of a filesystem server by tampering with its replies.
 *
 * The input is a byte that chooses a client, and then a list of "lies", each of which corrupts one
 * reply. All other replies are correct, so a lie can come at any depth of the client's work.
 */
#include "base/xattrs.h"
#include "fuzz/bounded_walk.h"
#include "fuzz/fuzz.h"
#include "imagestore/imagestore.h"
#include "linux/image/image.h"
#include "linux/sys/runtime.h"
#include "proto/wire.h"
#include "servers/overlay/overlay.h"
#include "tree/image.h"
#include "tree/walk.h"
#include "tx/engine.h"
#include "unit/vfs/fixture.h"

/* Twelve bytes of the input. */
struct lie {
	uint8_t wait; /* replies to let pass first */
	uint8_t how;
	uint16_t at;
	struct span value;
};

enum how { SET_1, SET_2, SET_4, SET_8, COPY, STATUS, COUNT, OFFSET, LENGTH, REFUSAL, DEATH, HOWS };

static struct {
	struct cursor input;
	struct lie next; /* with no value once there is none */
} lies;

static void next_lie(void)
{
	lies.next.wait = cursor_u8(&lies.input);
	lies.next.how = cursor_u8(&lies.input) % HOWS;
	lies.next.at = cursor_u16(&lies.input);
	lies.next.value = cursor_span(&lies.input, 8);
}

static int apply_lie(const struct lie *lie, struct ipc_window window, struct ipc_message *reply,
		     struct keel_error *err)
{
	uint64_t *const words[] = { &reply->code, &reply->handle, &reply->offset, &reply->bytes };
	struct buf body = buf_fixed(window.ptr, FS_CONTROL_BYTES);
	size_t bytes = (size_t)MAX(reply->bytes, 1);
	uint8_t *at = window.ptr + lie->at % bytes;

	switch (lie->how) {
	case DEATH:
		return FAIL(err, KEEL_ESERVER, "died");
	case REFUSAL: /* well formed, so that it is believed */
		wire_put_span(&body, span_str("no"));
		*reply = (struct ipc_message){ .code = lie->at % 40U, .bytes = body.len };
		return KEEL_OK;
	case COPY: /* which repeats names, nodes and cursors */
		mem_move(at, window.ptr + load_le16(lie->value.ptr) % bytes, lie->value.ptr[2]);
		return KEEL_OK;
	default:
		if (lie->how >= STATUS)
			*words[lie->how - STATUS] = load_le64(lie->value.ptr);
		else
			mem_copy(at, lie->value.ptr, (size_t)1 << lie->how);
		return KEEL_OK;
	}
}

static int tamper_with_reply(struct volume *volume, struct ipc_message *reply,
			     struct keel_error *err)
{
	for (; lies.next.value.len && !lies.next.wait; next_lie())
		TRY(apply_lie(&lies.next, volume->endpoint.window, reply, err));
	lies.next.wait--;
	return KEEL_OK;
}

/* The clients. Each goes on after a failure, and the first is kept. */

static struct keel_error first_err;

static bool succeeded(int rc)
{
	if (require_cause(rc, &stack.err) < 0 && !first_err.code)
		first_err = stack.err;
	return rc == KEEL_OK;
}

static void use_paths(void)
{
	static const enum fs_op ops[] = { FS_STAT,	 FS_READDIR, FS_NEXT_DATA,
					  FS_GET_XATTRS, FS_STATFS,  FS_DESCRIBE };
	struct fs_description description;
	uint8_t data[20];
	vfs_handle file;
	size_t done;

	for (size_t i = 0; i < ARRAY_LEN(ops); i++)
		succeeded(call_at(
			stack.root, ops[i] == FS_NEXT_DATA ? "link/up/file" : "link/up",
			&(struct fs_call){ .request.op = ops[i], .description = &description }));
	succeeded(move(FS_RENAME, "dir/sub/f", "link/../g", FS_RENAME_REPLACE));
	succeeded(move(FS_LINK, "same", "dir/g", FS_RENAME_REPLACE));
	succeeded(call_at(stack.root, "file", &(struct fs_call){ .request.op = FS_LOCATE }));
	succeeded(vfs_call_at(stack.user, stack.root, "link", NULL, VFS_NOFOLLOW,
			      &(struct fs_call){ .request.op = FS_READLINK }, &stack.err));
	if (!succeeded(open_at(stack.root, "link/up/file", VFS_READ | VFS_WRITE,
			       VFS_CREATE | VFS_TRUNCATE, &file)))
		return;
	succeeded(vfs_write(stack.user, file, "text", 4, &done, &stack.err));
	succeeded(vfs_read(stack.user, file, data, sizeof(data), &done, &stack.err));
	succeeded(vfs_close(stack.user, file, &stack.err));
}

static void use_walk(void)
{
	struct image image = {
		.file.fd = -1,
		.user = stack.user,
		.root = stack.root,
		.replicas[0].mount = stack.top->mount,
	};
	CLEANUP(tree_drop) struct tree *tree = NULL;
	struct walk walk;

	if (!succeeded(tree_image_borrow(&image, "/", true, &tree, &stack.err)))
		return;
	walk = walk_on(tree, TREE_WITH_XATTRS, (struct walk_limits){ .entries = 1000 });
	while (succeeded(walk_next(&walk, &stack.err)) && walk.entry) {
		touch(span_str(walk.path));
		touch(walk.entry->target);
		touch(walk.entry->xattrs);
	}
	walk_free(&walk);
}

#define CALL(fs, op, ...) succeeded((fs)->ops->op(fs, __VA_ARGS__, &stack.err))

static void change_overlay(struct filesystem *fs)
{
	struct fs_entry dir, file;

	if (!CALL(fs, lookup, fs->root, span_str("dir"), &dir) ||
	    !CALL(fs, lookup, fs->root, span_str("file"), &file))
		return;
	CALL(fs, write, file.node, 2, span_str("copied up"));
	CALL(fs, truncate, file.node, 5000);
	CALL(fs, set_attrs, dir.node, &(struct attrs){ .mask = KEEL_ATTR_MODE, .mode = 0700 });
	CALL(fs, link, file.node, dir.node, span_str("same"));
	CALL(fs, rename, dir.node, span_str("sub"), fs->root, span_str("moved"), FS_RENAME_REPLACE);
	CALL(fs, unlink, fs->root, span_str("link"));
	CALL(fs, rmdir, fs->root, span_str("empty"));
}

/* One layer's client may stop the server without the other's knowing. */
static int call_shared(struct ipc_endpoint *endpoint, struct ipc_message *message,
		       uint64_t timeout_ms, struct keel_error *err)
{
	server_answer(&stack.top->server, message);
	return tamper_with_reply(stack.top, message, err);
}

static void stop_shared(struct ipc_endpoint *endpoint)
{
}

static void use_overlay(void)
{
	static const struct ipc_endpoint_ops ops = { call_shared, stop_shared };
	struct ipc_endpoint shared = { &ops, stack.top->endpoint.window };
	struct fs_client layers[2];
	const struct overlay_options options = { layers, ARRAY_LEN(layers), .budget_bytes = 1 << 20,
						 .index_bytes = 1 << 20 };
	struct filesystem *fs;
	uint64_t digest;

	/* The one server is both layers, so that every directory is merged. */
	for (size_t i = 0; i < ARRAY_LEN(layers); i++)
		fs_client_init(&layers[i], HOST_HEAP, &shared, "a layer", FS_TIMEOUT_MS);
	if (succeeded(overlay_mount(&stack.rt, &options, &fs, &stack.err))) {
		change_overlay(fs);
		succeeded(bounded_walk(fs, &digest, &stack.err));
		succeeded(fs->ops->unmount(fs, &stack.err));
	}
	for (size_t i = 0; i < ARRAY_LEN(layers); i++)
		fs_client_free(&layers[i]);
}

static int link_submit(struct imagestore_link *link, struct fs_call *calls, size_t count,
		       enum fs_run how, size_t *done, struct keel_error *err)
{
	return vfs_submit(stack.user, stack.root, calls, count, how, done, err);
}

static void use_transaction(void)
{
	struct imagestore_link link = { link_submit, .root = MEMFS_ROOT,
					.data_bytes = STACK_DATA_BYTES };
	struct keel_error *err = &stack.err;
	struct store *store;
	char text[KEEL_TARGET_MAX + 1];
	struct keel_tx *tx;
	size_t got;

	if (!succeeded(imagestore_open(&stack.rt, &link, true, &store, err)) ||
	    !succeeded(tx_begin(&stack.rt, store, NULL, &tx, err)))
		return;
	succeeded(keel_tx_read(tx, "file", 0, text, 20, &got, err));
	succeeded(keel_tx_readlink(tx, "link", text, err));
	succeeded(keel_tx_link(tx, "dir/sub/f", "same", err));
	succeeded(keel_tx_set_attrs(tx, "empty",
				    &(struct keel_attrs){ .mask = KEEL_ATTR_MODE, .mode = 0700 },
				    NULL, err));
	succeeded(keel_tx_rename(tx, "dir/sub", "moved", err));
	succeeded(keel_tx_remove_all(tx, "dir", err));
	succeeded(keel_tx_write(tx, "file", "new", 3, NULL, err));
	succeeded(keel_tx_commit(tx, err));
	keel_tx_free(tx);
}

/* The answers of a helper that has found one partition. */
static int answer_as_helper(struct volume *volume, struct ipc_message *reply,
			    struct keel_error *err)
{
	struct buf body = buf_fixed(volume->endpoint.window.ptr, FS_CONTROL_BYTES);

	if (volume->calls == 1)
		wire_put_span(&body, span_str("gpt"));
	helper_volume_encode(
		&(struct keel_volume){ .partition = 1, .readable = 1, .size_bytes = 512 }, &body);
	*reply = (struct ipc_message){ .handle = 1, .bytes = body.len };
	return tamper_with_reply(volume, reply, err);
}

static void use_helper(void)
{
	struct session session = { .has_disk = true, .disk.size_bytes = 4096 };
	struct keel_volume volumes[HELPER_MAX_VOLUMES];
	struct keel_image_info info;

	stack.top->calls = 0;
	stack.top->meddle = answer_as_helper;
	fs_client_init(&session.client, HOST_HEAP, &stack.top->endpoint, HELPER_NAME, 0);
	succeeded(session_list(&session, volumes, &info, &stack.err));
	if (succeeded(session_choose(&session, &(struct keel_image_options){ .partition = 1 },
				     volumes, &stack.err))) {
		assert_in_range(volumes->offset_bytes, 0, session.disk.size_bytes);
		assert_in_range(volumes->size_bytes, 0,
				session.disk.size_bytes - volumes->offset_bytes);
	}
	fs_client_free(&session.client);
}

static int locate(struct filesystem *fs, fs_node node, uint64_t offset, uint64_t bytes,
		  struct fs_mapping *out, struct keel_error *err)
{
	*out = (struct fs_mapping){ .node = node, .end = offset };
	return KEEL_OK;
}

/* One lie turns the xattr into a mark that the overlay obeys. */
static void populate(void)
{
	CLEANUP(buf_free) struct buf set = buf_on(HOST_HEAP);
	struct fs_call call = { .request.op = FS_SET_ATTRS };

	plant("dir dir/sub dir/sub/f=one dir/sub/up>../.. empty file=contents link>dir/sub");
	assert_ok(xattrs_add(&set, span_str("user.overlay.opaque"), span_str("n"), NULL));
	call.request.made.attrs = (struct attrs){ KEEL_ATTR_XATTRS, .xattrs = buf_span(&set) };
	assert_ok(call_at(stack.root, "dir", &call));
	stack.top->memfs->ops.locate = locate;
}

int fuzz(struct span input, struct keel_error *err)
{
	static void (*const clients[])(void) = { use_paths, use_walk, use_overlay, use_transaction,
						 use_helper };
	size_t choice;

	lies.input = (struct cursor){ .rest = input };
	choice = cursor_u8(&lies.input) % ARRAY_LEN(clients);
	next_lie();
	first_err.code = KEEL_OK;

	assert_ok(stack_setup(NULL));
	populate();
	stack.top->meddle = tamper_with_reply;
	clients[choice]();
	stack_teardown(NULL);
	*err = first_err;
	return err->code;
}
