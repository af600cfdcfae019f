/*
 * block_server.c - the receive loop of a block server. It checks a request's rights and bounds in
 * full, and only then passes it to the disk driver.
 */
#include "kernel/block_server.h"

#include "base/error.h"
#include "kernel/audit.h"

#define REGION_BYTES ((size_t)1 << 20)

struct block_request {
	uint64_t op, first, count, offset;
};

static bool may_write(const struct block_server *server, struct ipc_sender sender)
{
	return sender.rights & RIGHT_WRITE && !server->device->read_only;
}

static int check(const struct block_server *server, struct ipc_sender sender,
		 const struct block_request *request, struct keel_error *err)
{
	const struct block_device *device = server->device;
	struct ipc_window window = region_window(server->region);

	if (request->op > BLOCK_DESCRIBE)
		return FAIL(err, KEEL_EINVAL, "unknown operation");
	if (!capability_held(sender.process, server->region,
			     request->op == BLOCK_READ ? RIGHT_WRITE : RIGHT_READ))
		return FAIL(err, KEEL_EACCES, "that needs the disk's shared region");
	if (request->op == BLOCK_WRITE && !may_write(server, sender))
		return FAIL(err, KEEL_EROFS, "the disk is read-only");
	if (request->first > device->block_count ||
	    request->count > device->block_count - request->first)
		return FAIL(err, KEEL_EINVAL, "outside the disk");
	if (!ipc_window_holds(window, request->offset, request->count * device->block_bytes))
		return FAIL(err, KEEL_EINVAL, "outside the region");
	return KEEL_OK;
}

static int execute(const struct block_server *server, const struct block_request *request,
		   struct keel_error *err)
{
	uint8_t *data = region_window(server->region).ptr + request->offset;
	struct block_device *device = server->device;

	if (request->op == BLOCK_READ && request->count)
		return device->ops->read(device, request->first, request->count, data, err);
	if (request->op == BLOCK_WRITE && request->count)
		return device->ops->write(device, request->first, request->count, data, err);
	return request->op == BLOCK_FLUSH ? device->ops->flush(device, err) : KEEL_OK;
}

static struct ipc_message handle_request(const struct block_server *server,
					 struct ipc_sender sender, struct block_request request)
{
	const struct block_device *device = server->device;
	uint64_t client = sender.process->id;
	struct keel_error err;
	int rc = check(server, sender, &request, &err);

	if (rc == KEEL_OK)
		rc = execute(server, &request, &err);
	if (rc < 0) {
		audit_record(client, "block", err.message, rc);
		return (struct ipc_message){ .code = BLOCK_ERROR, .handle = (uint64_t)-rc };
	}
	if (request.op != BLOCK_DESCRIBE)
		return (struct ipc_message){ .code = BLOCK_OK };
	return (struct ipc_message){ BLOCK_OK, 0, device->block_count,
				     device->block_bytes |
					     (may_write(server, sender) ? 0 : BLOCK_READ_ONLY) };
}

static void serve(void *argument)
{
	const struct block_server *server = argument;
	const struct capability port = { .endpoint = server->endpoint };
	struct ipc_message words;
	struct ipc_sender sender;

	while (ipc_receive(&port, IPC_FOREVER, &words, &sender, NULL) == KEEL_OK) {
		words = handle_request(server, sender,
				       (struct block_request){ words.code, words.handle,
							       words.offset, words.bytes });
		ipc_reply(&words);
	}
	ASSERT(process_is_exiting(current));
	process_handle_signals();
}

int block_server_start(struct block_server *server, struct block_device *device, const char *name,
		       struct keel_error *err)
{
	*server = (struct block_server){ device, endpoint_new(), region_new(REGION_BYTES), NULL };
	if (!server->endpoint || !server->region)
		return FAIL_MEMORY(err);
	return process_new(name, serve, server, &server->task, err);
}

void block_server_stop(struct block_server *server)
{
	process_kill(server->task, "was stopped");
	process_reap(server->task, IPC_FOREVER);
	endpoint_put(server->endpoint);
	region_put(server->region);
}

int block_server_grant(const struct block_server *server, struct process *client, uint32_t rights,
		       struct keel_error *err)
{
	TRY(endpoint_grant(server->endpoint, client, rights, "disk", err));
	return region_grant(server->region, client, "blocks", err);
}
