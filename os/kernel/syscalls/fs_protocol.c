/*
 * fs_protocol.c - the three system calls that carry any request of the filesystem protocol,
 * addressed by path, by open file or by node.
 *
 * The caller lays out a message as it would for a server, in a window of its own memory, and
 * gets a server's reply. In between, each request goes through the VFS. So ring 3 needs no
 * second encoding, and uses the same fs_client as everybody else.
 */
#include "kernel/syscalls/syscalls.h"
#include "proto/wire.h"
#include "vfs/encode_result.h"
#include "vfs/vfs.h"

/* The kernel's copies of one request's data and reply. */
struct buffers {
	uint64_t data_address;
	struct buf data, payload;
};

struct batch {
	struct sys_request user;
	struct buf message, reply;
	struct fs_call *calls;
	struct buffers *buffers;
	size_t count, done, data_bytes;
	struct fs_description description;
};

typedef int route_fn(struct call *call, struct batch *batch, struct keel_error *err);

static void batch_free(struct batch *batch)
{
	for (size_t i = 0; batch->buffers && i < batch->count; i++) {
		buf_free(&batch->buffers[i].data);
		buf_free(&batch->buffers[i].payload);
	}
	heap_free(HEAP, batch->calls);
	heap_free(HEAP, batch->buffers);
	buf_free(&batch->message);
	buf_free(&batch->reply);
}

static int locate(const struct batch *batch, uint64_t offset, uint64_t bytes, struct sys_span *out,
		  struct keel_error *err)
{
	*out = (struct sys_span){ batch->user.window.address + offset, bytes };
	if (!ipc_window_holds((struct ipc_window){ NULL, batch->user.window.bytes }, offset, bytes))
		return FAIL(err, KEEL_EINVAL, "outside the window");
	return KEEL_OK;
}

static int take_data(struct batch *batch, struct fs_call *call, struct buffers *buffers,
		     struct keel_error *err)
{
	size_t room = SYS_TRANSFER_BYTES - batch->data_bytes;
	struct sys_span range;

	TRY(locate(batch, call->request.data_offset, call->request.data_bytes, &range, err));
	TRY(user_check(range, room, call->request.op == FS_READ, err));
	batch->data_bytes += range.bytes;
	if (call->request.op != FS_READ)
		TRY(user_fetch(range, room, &buffers->data, err));
	else if (range.bytes && !buf_extend(&buffers->data, range.bytes))
		return FAIL_MEMORY(err);
	buffers->data_address = range.address;
	call->from = call->into = buffers->data.ptr;
	return KEEL_OK;
}

static int decode(struct batch *batch, struct keel_error *err)
{
	const struct ipc_message *message = &batch->user.message;
	bool several = message->code == FS_BATCH || message->code == FS_GROUP;
	struct cursor in = { .rest = buf_span(&batch->message) };

	batch->count = several ? message->handle : 1;
	if (!batch->count || batch->count > FS_BATCH_REQUESTS)
		return FAIL(err, KEEL_EINVAL, "malformed request");
	batch->calls = heap_array(HEAP, batch->count, sizeof(*batch->calls));
	batch->buffers = heap_array(HEAP, batch->count, sizeof(*batch->buffers));
	if (!batch->calls || !batch->buffers)
		return FAIL_MEMORY(err);

	for (size_t i = 0; i < batch->count; i++) {
		uint64_t op = several ? cursor_u8(&in) : message->code;
		fs_node node = several ? cursor_u64(&in) : message->handle;
		struct fs_call *call = &batch->calls[i];
		struct buffers *buffers = &batch->buffers[i];

		buffers->data = buffers->payload = buf_on(HEAP);
		call->out = &buffers->payload;
		call->description = &batch->description;
		if (!fs_request_decode(&in, op, node, &call->request))
			return FAIL(err, KEEL_EINVAL, "malformed request");
		TRY(take_data(batch, call, buffers, err));
	}
	return wire_at_end(&in) ? KEEL_OK : FAIL(err, KEEL_EINVAL, "malformed request");
}

static int reply(struct batch *batch, int status, uint64_t address, struct keel_error *err)
{
	struct ipc_message message = { .handle = batch->done };

	for (size_t i = 0; i < batch->done; i++) {
		const struct fs_call *call = &batch->calls[i];

		vfs_encode_result(call, &batch->reply);
		if (call->request.op == FS_READ)
			TRY(user_write(batch->buffers[i].data_address,
				       span_of(call->into, call->read.bytes), err));
	}
	fs_status_encode(status, err, &message, &batch->reply);
	message.bytes = batch->reply.len;
	if (batch->reply.failed)
		return FAIL_MEMORY(err);
	if (message.bytes > batch->user.window.bytes)
		return FAIL(err, KEEL_ELIMIT, "the window is too small for the reply");
	TRY(user_write(batch->user.window.address, buf_span(&batch->reply), err));
	return user_write(address, span_of(&message, sizeof(message)), err);
}

static int by_path(struct call *call, struct batch *batch, struct keel_error *err)
{
	const struct sys_request *user = &batch->user;
	char other[SYS_PATH_BYTES + 1];

	TRY(user_path(user->path, call->subject, err));
	TRY(user_path(user->other, other, err));
	TRY(vfs_call_at(current->files, call->capability->file, call->subject,
			user->other.address ? other : NULL, user->flags & OPEN_NOFOLLOW,
			batch->calls, err));
	batch->done = 1;
	return KEEL_OK;
}

static int by_file(struct call *call, struct batch *batch, struct keel_error *err)
{
	TRY(vfs_call(current->files, call->capability->file, batch->calls, err));
	batch->done = 1;
	return KEEL_OK;
}

static int by_node(struct call *call, struct batch *batch, struct keel_error *err)
{
	return vfs_submit(current->files, call->capability->file, batch->calls, batch->count,
			  batch->user.message.code == FS_GROUP ? FS_RUN_GROUP : FS_RUN_SOME,
			  &batch->done, err);
}

/* What reaches the VFS gets a reply, even if it fails. Anything else fails the system call. */
static int forward(struct call *call, route_fn *route, struct keel_error *err)
{
	CLEANUP(batch_free) struct batch batch = { .message = buf_on(HEAP), .reply = buf_on(HEAP) };
	struct sys_span range = { call->arg[1], sizeof(batch.user) };
	int status;

	TRY(user_check(range, range.bytes, true, err));
	TRY(user_read(&batch.user, range.address, range.bytes, err));
	TRY(locate(&batch, batch.user.message.offset, batch.user.message.bytes, &range, err));
	TRY(user_fetch(range, FS_CONTROL_BYTES, &batch.message, err));
	TRY(decode(&batch, err));
	if (route != by_node && batch.user.message.code >= FS_OPS)
		return FAIL(err, KEEL_EINVAL, "only requests by node can be batched");
	status = route(call, &batch, err);
	return status < 0 && !current->audited ? status : reply(&batch, status, call->arg[1], err);
}

int call_request_path(struct call *call, struct keel_error *err)
{
	return forward(call, by_path, err);
}

int call_request_file(struct call *call, struct keel_error *err)
{
	return forward(call, by_file, err);
}

int call_request_nodes(struct call *call, struct keel_error *err)
{
	return forward(call, by_node, err);
}
