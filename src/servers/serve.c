/*
 * serve.c - receives a message, decodes and checks all of its requests, and runs them as a batch or
 * as an atomic group.
 */
#include "servers/serve.h"

#include "base/error.h"
#include "proto/result.h"
#include "proto/wire.h"
#include "servers/dispatch.h"

/* Free in the reply before each request: room for the result of any write, or for an error. */
#define REPLY_RESERVE_BYTES (2 * KEEL_ERROR_TEXT_BYTES)

/* So that a write which has happened is never reported as out of memory. */
static bool reserve_reply(struct server *server)
{
	size_t len = server->reply.len;
	bool reserved = buf_extend(&server->reply, REPLY_RESERVE_BYTES);

	server->reply.len = len;
	server->reply.failed = false;
	return reserved;
}

void server_init(struct server *server, const struct runtime *rt, struct filesystem *fs,
		 struct ipc_window window, uint32_t rights)
{
	struct buf empty = buf_on(&rt->heap);

	ASSERT(window.bytes >= FS_CONTROL_BYTES);
	*server = (struct server){
		.rt = rt,
		.fs = fs,
		.window = window,
		.rights = fs->ops->write ? rights : rights & ~(uint32_t)FS_RIGHT_WRITE,
	};
	server->message = server->reply = server->listed = server->target = server->xattrs = empty;
	reserve_reply(server);
}

void server_free(struct server *server)
{
	struct keel_error ignored;

	if (server->fs)
		server->fs->ops->unmount(server->fs, &ignored);
	buf_free(&server->message);
	buf_free(&server->reply);
	buf_free(&server->listed);
	buf_free(&server->target);
	buf_free(&server->xattrs);
	VEC_FREE(&server->rt->heap, &server->requests);
}

static int malformed(struct keel_error *err)
{
	return FAIL(err, KEEL_EINVAL, "malformed request");
}

static int decode_one(struct server *server, struct cursor *in, uint64_t op, fs_node node,
		      struct keel_error *err)
{
	struct fs_request request;

	if (!fs_request_decode(in, op, node, &request))
		return malformed(err);
	TRY(fs_request_check(&request, err));
	if (!ipc_window_holds(server->window, request.data_offset, request.data_bytes) ||
	    (request.data_bytes && request.data_offset < FS_CONTROL_BYTES))
		return FAIL(err, KEEL_EINVAL, "the data is outside the window");
	return VEC_PUSH(&server->rt->heap, &server->requests, request) ? KEEL_OK : FAIL_MEMORY(err);
}

/* SERVE-1 */
static int decode(struct server *server, const struct ipc_message *message, struct keel_error *err)
{
	struct cursor in = { 0 };

	server->requests.count = 0;
	if (!ipc_fetch(fs_control_area(server->window), message, &server->message))
		return FAIL(err, KEEL_EINVAL, "the request is outside the window");
	if (server->message.failed)
		return FAIL_MEMORY(err);
	in.rest = buf_span(&server->message);

	if (message->code != FS_BATCH && message->code != FS_GROUP)
		TRY(decode_one(server, &in, message->code, message->handle, err));
	else if (!message->handle || message->handle > FS_BATCH_REQUESTS)
		return malformed(err);
	else
		for (size_t i = 0; i < message->handle; i++) {
			uint8_t op = cursor_u8(&in);

			TRY(decode_one(server, &in, op, cursor_u64(&in), err));
		}
	return wire_at_end(&in) ? KEEL_OK : malformed(err);
}

/* SERVE-2 */
static int check_rights(const struct server *server, uint32_t needed, struct keel_error *err)
{
	if (!server->fs)
		return FAIL(err, KEEL_EBADF, "the filesystem is unmounted");
	if (needed & ~server->rights & FS_RIGHT_WRITE)
		return FAIL_PLAIN(err, KEEL_EROFS);
	return needed & ~server->rights ? FAIL_PLAIN(err, KEEL_EACCES) : KEEL_OK;
}

/* A request that fails leaves nothing in the reply. */
static int run_next(struct server *server, size_t *done, struct keel_error *err)
{
	const struct fs_request *request = &server->requests.at[*done];
	size_t start = server->reply.len;
	int rc;

	TRY(check_rights(server, fs_op_info(request->op)->rights, err));
	if (fs_request_is_write(request) && request->op != FS_WRITE && !server->fs->ops->create)
		return FAIL(err, KEEL_ENOTSUP, "only the contents of files can change here");
	rc = server_dispatch(server, request, err);
	if (rc == KEEL_OK && server->reply.failed)
		rc = FAIL_MEMORY(err);
	if (rc == KEEL_OK) {
		++*done;
	} else {
		server->reply.len = start;
		server->reply.failed = false;
	}
	return rc;
}

/* SERVE-3 */
static int run_batch(struct server *server, size_t *done, struct keel_error *err)
{
	const struct runtime *rt = server->rt;
	uint64_t start_ms = rt->monotonic_ms(rt);

	do
		TRY(run_next(server, done, err));
	while (*done < server->requests.count && server->reply.len < REPLY_FULL_BYTES &&
	       rt->monotonic_ms(rt) - start_ms < SERVE_SLICE_MS && reserve_reply(server));
	return KEEL_OK;
}

static int run_group(struct server *server, size_t *done, struct keel_error *err)
{
	struct filesystem *fs = server->fs;
	struct keel_error end_err;
	int rc = KEEL_OK, end_rc;

	TRY(check_rights(server, FS_RIGHT_WRITE, err));
	for (size_t i = 0; i < server->requests.count; i++)
		if (!fs_request_is_write(&server->requests.at[i]))
			return FAIL(err, KEEL_EINVAL, "a group holds only writes");
	if (!fs->ops->group_begin)
		return FAIL(err, KEEL_ENOTSUP, "this filesystem cannot group writes");

	TRY(fs->ops->group_begin(fs, err));
	while (rc == KEEL_OK && *done < server->requests.count)
		rc = reserve_reply(server) ? run_next(server, done, err) : FAIL_MEMORY(err);
	end_rc = fs->ops->group_end(fs, rc == KEEL_OK, &end_err);
	if (end_rc == KEEL_OK)
		return rc;
	*done = 0;
	buf_reset(&server->reply);
	*err = end_err;
	return end_rc;
}

void server_answer(struct server *server, struct ipc_message *message)
{
	struct keel_error err;
	size_t done = 0;
	int rc;

	err.message[0] = 0;
	err.reason = KEEL_REASON_NONE;
	buf_reset(&server->reply);
	rc = decode(server, message, &err);
	if (rc == KEEL_OK)
		rc = (message->code == FS_GROUP ? run_group : run_batch)(server, &done, &err);
	fs_status_encode(rc, &err, message, &server->reply);
	message->handle = done;
	ipc_attach(fs_control_area(server->window), message, buf_span(&server->reply));
}

/* Tick if it is time, and return how long until the next one. */
static uint64_t tick(struct server *server, uint64_t *due_ms)
{
	uint64_t now_ms;

	if (!server->fs->ops->tick || !(server->rights & FS_RIGHT_WRITE))
		return IPC_FOREVER;
	now_ms = server->rt->monotonic_ms(server->rt);
	if (now_ms >= *due_ms) {
		server->fs->ops->tick(server->fs);
		*due_ms = now_ms + FILESYSTEM_TICK_MS;
	}
	return *due_ms - now_ms;
}

void serve(const struct runtime *rt, struct filesystem *fs, struct ipc_port *port, uint32_t rights)
{
	uint64_t due_ms = rt->monotonic_ms(rt) + FILESYSTEM_TICK_MS;
	enum ipc_event event = IPC_TIMEOUT;
	struct server server;

	server_init(&server, rt, fs, port->window, rights);
	while (server.fs && event != IPC_HANGUP) {
		struct ipc_message message;

		event = port->ops->receive(port, tick(&server, &due_ms), &message);
		if (event == IPC_MESSAGE) {
			server_answer(&server, &message);
			port->ops->reply(port, &message);
		}
	}
	server_free(&server);
}
