/*
 * fixture.c - an IPC endpoint that calls the server as a function, and wrappers for the common VFS
 * calls.
 */
#include "unit/vfs/fixture.h"

#include <stdio.h>

#include "linux/sys/runtime.h"

struct stack stack;

static void *failing_resize(const struct heap *heap, void *ptr, size_t bytes)
{
	if (bytes && stack.heap_countdown && --stack.heap_countdown == 0)
		return NULL;
	return host_runtime.heap.resize(HOST_HEAP, ptr, bytes);
}

static uint64_t read_clock(const struct runtime *rt)
{
	return stack.ms_per_glance ? stack.now_ms += stack.ms_per_glance : stack.now_ms;
}

static void record(void *context, const struct keel_audit_record *record)
{
	char line[256];

	snprintf(line, sizeof(line), "%ju %s %.100s %s\n", (uintmax_t)record->process,
		 record->operation, record->path, keel_status_name(record->status));
	buf_put(&stack.log, span_str(line));
}

const char *new_log(void)
{
	const char *text = buf_str(&stack.log);

	stack.log.len = 0;
	return text;
}

static void volume_stop(struct ipc_endpoint *endpoint)
{
	CONTAINER_OF(endpoint, struct volume, endpoint)->stopped = true;
}

static int volume_call(struct ipc_endpoint *endpoint, struct ipc_message *message,
		       uint64_t timeout_ms, struct keel_error *err)
{
	struct volume *volume = CONTAINER_OF(endpoint, struct volume, endpoint);
	int rc;

	REQUIRE(!volume->stopped, "a server that was stopped has been called");
	volume->calls++;
	server_answer(&volume->server, message);
	rc = volume->meddle ? volume->meddle(volume, message, err) : KEEL_OK;
	volume->stopped = rc < 0;
	return rc;
}

static const struct ipc_endpoint_ops volume_ops = { volume_call, volume_stop };

struct volume *volume_new(const char *name, uint32_t rights)
{
	struct ipc_window window = { .bytes = FS_WINDOW_BYTES(STACK_DATA_BYTES) };
	struct volume *volume = calloc(1, sizeof(*volume));

	window.ptr = calloc(1, window.bytes);
	REQUIRE(volume && window.ptr && VEC_PUSH(HOST_HEAP, &stack.volumes, volume), "no memory");
	volume->endpoint = (struct ipc_endpoint){ &volume_ops, window };
	volume->memfs = memfs_new();
	server_init(&volume->server, &stack.rt, &volume->memfs->fs, window, rights);
	fs_client_init(&volume->client, &stack.rt.heap, &volume->endpoint, name, FS_TIMEOUT_MS);
	return volume;
}

struct volume *volume_mount(const char *name, uint32_t rights, const char *path)
{
	struct volume *volume = volume_new(name, FS_RIGHT_READ | FS_RIGHT_WRITE);

	assert_ok(vfs_mount_new(stack.vfs, rights, &volume->mount, NULL));
	assert_ok(vfs_mount_serve(volume->mount, &volume->client, NULL));
	if (path)
		assert_ok(vfs_bind(stack.user, stack.root, path, volume->mount, NULL));
	return volume;
}

int stack_setup(void **state)
{
	stack = (struct stack){ .rt = host_runtime, .log = buf_on(HOST_HEAP) };
	stack.rt.heap.resize = failing_resize;
	stack.rt.monotonic_ms = read_clock;
	stack.vfs = vfs_new(&stack.rt, record, NULL);
	stack.user = vfs_user_new(stack.vfs, 1, STACK_HANDLES);
	stack.top = volume_mount("the top server", ALL_RIGHTS, NULL);
	return vfs_grant(stack.user, stack.top->mount, ALL_RIGHTS, &stack.root, NULL);
}

int stack_teardown(void **state)
{
	vfs_user_free(stack.user);
	vfs_free(stack.vfs);
	for (size_t i = 0; i < stack.volumes.count; i++) {
		struct volume *volume = stack.volumes.at[i];

		fs_client_free(&volume->client);
		server_free(&volume->server);
		memfs_free(volume->memfs);
		free(volume->endpoint.window.ptr);
		free(volume);
	}
	VEC_FREE(HOST_HEAP, &stack.volumes);
	buf_free(&stack.log);
	return 0;
}

int call_at(vfs_handle root, const char *path, struct fs_call *call)
{
	return vfs_call_at(stack.user, root, path, NULL, 0, call, &stack.err);
}

int op_at(vfs_handle root, enum fs_op op, const char *path)
{
	return call_at(root, path,
		       &(struct fs_call){ .request = { .op = op, .made.kind = KEEL_FILE } });
}

int move(enum fs_op op, const char *path, const char *other, enum fs_rename how)
{
	struct fs_call call = { .request = { .op = op, .how = how } };

	return vfs_call_at(stack.user, stack.root, path, other, 0, &call, &stack.err);
}

int open_at(vfs_handle root, const char *path, uint32_t rights, uint32_t flags, vfs_handle *out)
{
	const struct vfs_opening opening = { .rights = rights, .flags = flags };

	return vfs_open(stack.user, root, path, &opening, out, &stack.err);
}

int submit(struct fs_call *calls, size_t count, enum fs_run how, size_t *done)
{
	return vfs_submit(stack.user, stack.root, calls, count, how, done, &stack.err);
}

vfs_handle must_open(const char *path, uint32_t rights, uint32_t flags)
{
	vfs_handle handle = 0;

	assert_ok(open_at(stack.root, path, rights, flags, &handle));
	return handle;
}

struct fs_entry entry_at(const char *path)
{
	struct fs_call call = { .request.op = FS_STAT };

	assert_ok(vfs_call_at(stack.user, stack.root, path, NULL, VFS_NOFOLLOW, &call, NULL));
	return call.entry;
}

void plant(const char *sketch)
{
	char words[1024], *rest = words;

	snprintf(words, sizeof(words), "%s", sketch);
	for (char *word; (word = strtok_r(rest, " ", &rest));) {
		char *mark = word + strcspn(word, "=>");
		struct fs_call call = { .request = { .op = FS_CREATE,
						     .made.kind = KEEL_DIRECTORY } };

		if (*mark == '=') {
			call.request.made.kind = KEEL_FILE;
			call.request.data_bytes = strlen(mark + 1);
			call.from = mark + 1;
		} else if (*mark == '>') {
			call.request.made.kind = KEEL_SYMLINK;
			call.request.made.target = span_str(mark + 1);
		}
		*mark = 0;
		assert_ok(call_at(stack.root, word, &call));
	}
}

const char *text_at(vfs_handle root, const char *path)
{
	static char text[256];
	struct fs_call call = { .request = { .op = FS_READ, .data_bytes = sizeof(text) - 1 },
				.into = text };
	int rc = call_at(root, path, &call);

	if (rc < 0)
		return keel_status_name(rc);
	text[call.read.bytes] = 0;
	return text;
}
