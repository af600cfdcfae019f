/* test_vfs_rights.c - VFS-1, VFS-3, VFS-4 and VFS-5: capabilities, servers that fail, and the audit
 * log. */
#include <pthread.h>

#include "unit/vfs/fixture.h"

/* A valid request of each kind that changes something, about "f" in the root. */
static struct fs_call write_call(enum fs_op op)
{
	fs_node file = entry_at("f").node;

	return (struct fs_call){
		.request = { .op = op,
			     .node = fs_op_info(op)->fields & FS_FIELD_NAME ? MEMFS_ROOT : file,
			     .name = span_str("f"),
			     .other = op == FS_LINK ? file : MEMFS_ROOT,
			     .other_name = span_str("g"),
			     .made.kind = KEEL_FILE },
	};
}

/* Every way to write through `root` fails with `status`, and no server hears of a write. */
static void assert_cannot_write(vfs_handle root, int status)
{
	static struct memfs_state before;
	vfs_handle file;
	size_t done;

	mem_copy(&before, &stack.top->memfs->now, sizeof(before));
	for (enum fs_op op = FS_CREATE; op <= FS_RENAME; op++) {
		const char *other = fs_op_info(op)->fields & FS_FIELD_OTHER ? "f" : NULL;
		struct fs_call call = write_call(op);

		assert_status(vfs_submit(stack.user, root, &call, 1, FS_RUN_ALL, &done, NULL),
			      status);
		assert_status(vfs_call_at(stack.user, root, "f", other, 0, &call, NULL), status);
	}
	assert_status(open_at(root, "f", VFS_WRITE, 0, &file), status);
	assert_status(open_at(root, "g", VFS_WRITE, VFS_CREATE, &file), status);
	assert_status(open_at(root, "f", VFS_READ, VFS_TRUNCATE, &file), KEEL_EACCES);
	assert_status(open_at(root, "g", VFS_READ, VFS_CREATE, &file), KEEL_EACCES);
	assert_status(vfs_open_node(stack.user, root, MEMFS_ROOT, VFS_WRITE, &file, NULL), status);
	assert_memory_equal(&before, &stack.top->memfs->now, sizeof(before));
	assert_text(root, "f", "text");
}

static void test_a_reading_capability_cannot_write(void **state)
{
	vfs_handle reading;

	plant("f=text");
	assert_ok(vfs_grant(stack.user, stack.top->mount, VFS_READ, &reading, NULL));
	assert_cannot_write(reading, KEEL_EACCES);
}

static void test_a_read_only_mount_cannot_be_written(void **state)
{
	struct vfs_mount *mount;
	vfs_handle root;

	plant("f=text");
	assert_ok(vfs_mount_new(stack.vfs, VFS_READ, &mount, NULL));
	assert_ok(vfs_mount_serve(mount, &stack.top->client, NULL));
	assert_ok(vfs_grant(stack.user, mount, ALL_RIGHTS, &root, NULL));
	assert_cannot_write(root, KEEL_EROFS);
}

static void test_a_descriptor_has_the_rights_it_was_opened_with(void **state)
{
	struct fs_call lookup = { .request = { .op = FS_LOOKUP, .name = span_str("f") } };
	struct fs_call truncate = { .request.op = FS_TRUNCATE };
	vfs_handle reading, writing;
	char text[8];
	size_t done;

	plant("f=text");
	reading = must_open("f", VFS_READ, 0);
	writing = must_open("f", VFS_WRITE, 0);
	assert_status(vfs_write(stack.user, reading, "x", 1, &done, NULL), KEEL_EACCES);
	assert_status(vfs_call(stack.user, reading, &truncate, NULL), KEEL_EACCES);
	assert_status(vfs_read(stack.user, writing, text, 4, &done, NULL), KEEL_EACCES);
	assert_ok(vfs_write(stack.user, writing, "n", 1, &done, NULL));
	assert_ok(vfs_read(stack.user, reading, text, sizeof(text), &done, NULL));
	assert_int_equal(done, 4);
	assert_memory_equal(text, "next", 4);
	assert_status(vfs_call(stack.user, must_open("/", VFS_READ, 0), &lookup, NULL), KEEL_EBADF);
}

static void test_handles_cannot_be_forged_or_used_after_closing(void **state)
{
	struct vfs_user *stranger = vfs_user_new(stack.vfs, 2, STACK_HANDLES);
	struct fs_call stat = { .request.op = FS_STAT };
	vfs_handle file, again;

	plant("f=text");
	file = must_open("f", VFS_READ, 0);
	assert_status(vfs_call(stranger, file, &stat, NULL), KEEL_EBADF);
	assert_status(vfs_call_at(stranger, stack.root, "f", NULL, 0, &stat, NULL), KEEL_EBADF);
	assert_status(vfs_call(stack.user, 0, &stat, NULL), KEEL_EBADF);
	assert_status(vfs_call(stack.user, stack.root, &stat, NULL), KEEL_EBADF);
	assert_status(call_at(file, "f", &stat), KEEL_EBADF);
	for (unsigned bit = 0; bit < 64; bit++)
		assert_status(vfs_call(stack.user, file ^ 1ULL << bit, &stat, NULL), KEEL_EBADF);

	assert_ok(vfs_close(stack.user, file, NULL));
	again = must_open("f", VFS_READ, 0);
	assert_status(vfs_call(stack.user, file, &stat, NULL), KEEL_EBADF);
	assert_status(vfs_close(stack.user, file, NULL), KEEL_EBADF);
	assert_ok(vfs_call(stack.user, again, &stat, NULL));
	vfs_user_free(stranger);
}

static void test_rights_narrow_and_revocation_spreads(void **state)
{
	struct vfs_user *child = vfs_user_new(stack.vfs, 2, STACK_HANDLES);
	const struct vfs_opening reading = { .rights = VFS_READ };
	struct fs_call stat = { .request.op = FS_STAT };
	vfs_handle grant, shared, file, wider;

	plant("f=text");
	assert_ok(vfs_share(stack.user, stack.root, VFS_READ, stack.user, &grant, NULL));
	assert_ok(vfs_share(stack.user, grant, VFS_READ, child, &shared, NULL));
	assert_status(vfs_share(child, shared, ALL_RIGHTS, child, &wider, NULL), KEEL_EACCES);
	assert_ok(vfs_open(child, shared, "f", &reading, &file, NULL));
	assert_ok(vfs_close(child, shared, NULL));
	assert_ok(vfs_call(child, file, &stat, NULL));

	assert_ok(vfs_revoke(stack.user, grant, NULL));
	assert_status(vfs_call(child, file, &stat, NULL), KEEL_EACCES);
	assert_text(stack.root, "f", "text");
	vfs_user_free(child);
	assert_int_equal(stack.top->memfs->now.inodes[entry_at("f").node].opens, 0);
}

static void test_handles_and_derivations_are_limited(void **state)
{
	vfs_handle handle = stack.root;
	unsigned held = 1;

	for (; held <= VFS_MAX_DERIVATIONS; held++)
		assert_ok(vfs_share(stack.user, handle, VFS_READ, stack.user, &handle, NULL));
	assert_status(vfs_share(stack.user, handle, 0, stack.user, &handle, NULL), KEEL_ELIMIT);
	for (; held < STACK_HANDLES; held++)
		must_open("/", VFS_READ, 0);
	assert_status(open_at(stack.root, "/", VFS_READ, 0, &handle), KEEL_ELIMIT);
	assert_int_equal(stack.top->memfs->now.inodes[MEMFS_ROOT].opens,
			 STACK_HANDLES - VFS_MAX_DERIVATIONS - 1);
}

static void test_only_a_whole_mount_may_name_nodes(void **state)
{
	struct fs_call call = { .request = { .op = FS_STAT, .node = MEMFS_ROOT } };
	vfs_handle base, file;
	size_t done;

	plant("base/");
	base = must_open("base", ALL_RIGHTS, VFS_AS_ROOT);
	assert_status(vfs_submit(stack.user, base, &call, 1, FS_RUN_ALL, &done, NULL), KEEL_EBADF);
	assert_status(vfs_open_node(stack.user, base, MEMFS_ROOT, 0, &file, NULL), KEEL_EBADF);
	assert_ok(submit(&call, 1, FS_RUN_ALL, &done));
	assert_ok(vfs_open_node(stack.user, stack.root, MEMFS_ROOT, 0, &file, NULL));

	for (const enum fs_op *op = (enum fs_op[]){ FS_CLOSE, FS_UNMOUNT, FS_GROUP, FS_OPS, 0 };
	     *op; op++) {
		call.request.op = *op;
		assert_status(submit(&call, 1, FS_RUN_ALL, &done), KEEL_EINVAL);
		assert_status(vfs_call(stack.user, file, &call, NULL), KEEL_EINVAL);
	}
}

static int die(struct volume *volume, struct ipc_message *reply, struct keel_error *err)
{
	return FAIL(err, KEEL_ESERVER, "was killed by SIGSEGV");
}

static void test_a_dead_server_harms_only_its_own_handles(void **state)
{
	struct fs_call stat = { .request.op = FS_STAT };
	vfs_handle file, base, elsewhere;
	struct volume *successor;

	volume_mount("the data server", ALL_RIGHTS, "data");
	plant("f=old base/ data/f=safe");
	file = must_open("f", VFS_READ, 0);
	base = must_open("base", VFS_READ, VFS_AS_ROOT);
	elsewhere = must_open("data/f", VFS_READ, 0);

	stack.top->meddle = die;
	assert_text(stack.root, "f", "server");
	assert_status(vfs_call(stack.user, file, &stat, &stack.err), KEEL_ESERVER);
	assert_string_equal(stack.err.message, "the top server was killed by SIGSEGV");
	assert_text(stack.root, "/data/f", "safe");

	successor = volume_new("the next server", FS_RIGHT_READ | FS_RIGHT_WRITE);
	assert_ok(vfs_mount_serve(stack.top->mount, &successor->client, NULL));
	plant("f=new base/");
	assert_text(stack.root, "f", "new");
	assert_text(stack.root, "/data/f", "safe");
	assert_status(vfs_call(stack.user, file, &stat, NULL), KEEL_EBADF);
	assert_status(call_at(base, ".", &stat), KEEL_EBADF);
	assert_ok(vfs_call(stack.user, elsewhere, &stat, NULL));
	assert_ok(vfs_close(stack.user, file, NULL));
}

static void test_the_log_has_what_was_allowed_and_refused(void **state)
{
	struct vfs_user *stranger = vfs_user_new(stack.vfs, 2, STACK_HANDLES);
	struct fs_call calls[] = {
		{ .request = { .op = FS_UNLINK, .node = MEMFS_ROOT, .name = span_str("l") },
		  .path = "l" },
		{ .request = { .op = FS_UNLINK, .node = MEMFS_ROOT, .name = span_str("x") },
		  .path = "x" },
		{ .request = { .op = FS_UNLINK, .node = MEMFS_ROOT, .name = span_str("y") },
		  .path = "y" },
	};
	vfs_handle file;
	size_t done;

	plant("d/ d/f=text l>d/f");
	file = must_open("l", VFS_READ, 0);
	assert_status(vfs_write(stack.user, file, "x", 1, &done, NULL), KEEL_EACCES);
	assert_ok(vfs_close(stack.user, file, NULL));
	assert_status(vfs_call_at(stranger, 1, "d", NULL, 0, calls, NULL), KEEL_EBADF);
	calls[0].path = "l";
	assert_status(submit(calls, 3, FS_RUN_GROUP, &done), KEEL_ENOENT);
	assert_status(submit(calls, 3, FS_RUN_ALL, &done), KEEL_ENOENT);
	assert_string_equal(new_log(), "1 mkdir d/ ok\n1 create d/f ok\n1 symlink l ok\n"
				       "1 open l ok\n1 write  access_denied\n1 close  ok\n"
				       "2 unlink d bad_handle\n"
				       "1 unlink l canceled\n1 unlink x not_found\n"
				       "1 unlink l ok\n1 unlink x not_found\n");
	vfs_user_free(stranger);
}

/* Returns NULL unless it read something other than its own file. */
static void *churn(void *own)
{
	const struct vfs_opening creating = { VFS_READ | VFS_WRITE,
					      VFS_CREATE | VFS_EXCLUSIVE,
					      { 0 } };
	const char *path = own;

	for (int round = 0; round < 500; round++) {
		struct fs_call unlink = { .request.op = FS_UNLINK };
		char text[32] = "";
		struct fs_call read = { .request = { .op = FS_READ, .data_bytes = 31 },
					.into = text };
		vfs_handle file;
		size_t done;

		if (vfs_open(stack.user, stack.root, path, &creating, &file, NULL) ||
		    vfs_write(stack.user, file, path, strlen(path), &done, NULL) ||
		    vfs_call_at(stack.user, stack.root, path, NULL, 0, &unlink, NULL) ||
		    vfs_call(stack.user, file, &read, NULL) || vfs_close(stack.user, file, NULL) ||
		    strcmp(text, path) != 0)
			return own;
	}
	return NULL;
}

static void test_threads_share_mounts_and_a_table(void **state)
{
	char paths[][16] = { "a", "data/b", "data/../c", "data/d" };
	pthread_t threads[ARRAY_LEN(paths)];
	size_t failures = 0;

	volume_mount("the data server", ALL_RIGHTS, "data");
	for (size_t i = 0; i < ARRAY_LEN(paths); i++)
		assert_int_equal(pthread_create(&threads[i], NULL, churn, paths[i]), 0);
	for (size_t i = 0; i < ARRAY_LEN(paths); i++) {
		void *failed;

		pthread_join(threads[i], &failed);
		failures += failed != NULL;
	}
	assert_int_equal(failures, 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		STACK_TEST(test_a_reading_capability_cannot_write),
		STACK_TEST(test_a_read_only_mount_cannot_be_written),
		STACK_TEST(test_a_descriptor_has_the_rights_it_was_opened_with),
		STACK_TEST(test_handles_cannot_be_forged_or_used_after_closing),
		STACK_TEST(test_rights_narrow_and_revocation_spreads),
		STACK_TEST(test_handles_and_derivations_are_limited),
		STACK_TEST(test_only_a_whole_mount_may_name_nodes),
		STACK_TEST(test_a_dead_server_harms_only_its_own_handles),
		STACK_TEST(test_the_log_has_what_was_allowed_and_refused),
		STACK_TEST(test_threads_share_mounts_and_a_table),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
