/*
 * files.c - sends filesystem requests from ring 3. It uses an ordinary fs_client, whose endpoint
 * makes the SYS_REQUEST_* system calls.
 */
#include "runtime/files.h"

#include "imagestore/imagestore.h"

#define LOAD_STEP_BYTES ((size_t)256 << 10)

/* The system call and capability that kernel_call() will use. */
static struct {
	enum sys_number number;
	sys_handle handle;
	struct sys_request request;
} route;

struct mount_link {
	struct imagestore_link link;
	sys_handle mount;
	/* Where nodes last only as long as their server: a descriptor that goes stale with it. */
	sys_handle sentinel;
};

static int kernel_call(struct ipc_endpoint *endpoint, struct ipc_message *message,
		       uint64_t timeout_ms, struct keel_error *err)
{
	route.request.message = *message;
	route.request.window = sys_span_of(span_of(endpoint->window.ptr, endpoint->window.bytes));
	TRY(SYS(route.number, NULL, err, route.handle, (uintptr_t)&route.request));
	*message = route.request.message;
	return KEEL_OK;
}

static void kernel_stop(struct ipc_endpoint *endpoint)
{
}

/* A client stays failed once a call has, so each run has its own. */
static int run(enum sys_number number, sys_handle handle, struct fs_call *calls, size_t count,
	       enum fs_run how, size_t *done, struct keel_error *err)
{
	static const struct ipc_endpoint_ops ops = { kernel_call, kernel_stop };
	static struct ipc_endpoint kernel = { &ops, { NULL, FS_WINDOW_BYTES(FILES_DATA_BYTES) } };
	CLEANUP(fs_client_free) struct fs_client client;

	fs_client_init(&client, HEAP, &kernel, "the kernel", IPC_FOREVER);
	*done = 0;
	if (!kernel.window.ptr)
		kernel.window.ptr = heap_alloc(HEAP, kernel.window.bytes);
	if (!kernel.window.ptr)
		return FAIL_MEMORY(err);
	route.number = number;
	route.handle = handle;
	return fs_client_run(&client, calls, count, how, done, err);
}

int files_call_at(sys_handle root, const char *path, const char *other, uint32_t flags,
		  struct fs_call *call, struct keel_error *err)
{
	size_t done;

	route.request = (struct sys_request){ .path = sys_span_of(span_str(path)), .flags = flags };
	if (other)
		route.request.other = sys_span_of(span_str(other));
	/* The paths supply the real names, but a request without any would not be sent. */
	call->request.name = call->request.other_name = span_str("-");
	return run(SYS_REQUEST_PATH, root, call, 1, FS_RUN_ALL, &done, err);
}

int files_call(sys_handle file, struct fs_call *call, struct keel_error *err)
{
	size_t done;

	return run(SYS_REQUEST_FILE, file, call, 1, FS_RUN_ALL, &done, err);
}

int files_submit(sys_handle mount, struct fs_call *calls, size_t count, enum fs_run how,
		 size_t *done, struct keel_error *err)
{
	return run(SYS_REQUEST_NODES, mount, calls, count, how, done, err);
}

static int link_submit(struct imagestore_link *link, struct fs_call *calls, size_t count,
		       enum fs_run how, size_t *done, struct keel_error *err)
{
	const struct mount_link *self = CONTAINER_OF(link, struct mount_link, link);
	struct fs_call stat = { .request.op = FS_STAT };

	*done = 0;
	if (self->sentinel && files_call(self->sentinel, &stat, err) < 0)
		return error_recast(err, KEEL_ESERVER);
	return files_submit(self->mount, calls, count, how, done, err);
}

static void link_release(struct imagestore_link *link)
{
	struct mount_link *self = CONTAINER_OF(link, struct mount_link, link);

	sys_drop(&self->sentinel);
	heap_free(HEAP, self);
}

int files_open_store(sys_handle mount, bool writing, struct store **out, struct keel_error *err)
{
	struct fs_call root = { .request.op = FS_STAT };
	CLEANUP(sys_drop) sys_handle sentinel = 0;
	struct mount_link *link;

	TRY(sys_open(mount, "/", RIGHT_READ, 0, 0, &sentinel, err));
	TRY(files_call_at(mount, "/", NULL, 0, &root, err));
	link = HEAP_NEW(HEAP, struct mount_link);
	if (!link)
		return FAIL_MEMORY(err);
	link->mount = mount;
	link->link = (struct imagestore_link){ .submit = link_submit,
					       .release = link_release,
					       .root = root.entry.node,
					       .data_bytes = FILES_DATA_BYTES };
	TRY(imagestore_open(&program_runtime, &link->link, writing, out, err));
	if (fs_has(&(*out)->traits, FS_TRAIT_TRANSIENT_INODES)) {
		link->sentinel = sentinel;
		sentinel = 0;
	}
	return KEEL_OK;
}

int files_load(sys_handle root, const char *path, size_t max_bytes, struct buf *out,
	       struct keel_error *err)
{
	CLEANUP(sys_drop) sys_handle file = 0;
	size_t start = out->len, got = LOAD_STEP_BYTES;

	TRY(sys_open(root, path, RIGHT_READ, 0, 0, &file, err));
	while (got == LOAD_STEP_BYTES) {
		uint8_t *step = buf_extend(out, LOAD_STEP_BYTES);

		if (!step)
			return FAIL_MEMORY(err);
		TRY(sys_read(file, step, LOAD_STEP_BYTES, &got, err));
		out->len -= LOAD_STEP_BYTES - got;
		if (out->len - start > max_bytes)
			return FAIL(err, KEEL_ELIMIT, "is larger than %zu bytes", max_bytes);
	}
	return KEEL_OK;
}
