/*
 * layer_proxy.c - decodes and checks each request that an overlay's helper makes of a layer,
 * submits it to that layer's image, and encodes the result into the end of the helper's window.
 */
#include "linux/image/layer_proxy.h"

#include "base/error.h"
#include "linux/sys/runtime.h"
#include "proto/wire.h"
#include "vfs/encode_result.h"

/*
 * This is longer than a server works on one batch, so a request that is refused for being late is
 * the last of its batch.
 */
enum { GRACE_MS = 1000 };

struct proxy {
	struct ipc_endpoint endpoint; /* first, so that freeing it frees the proxy */
	struct ipc_endpoint *helper;
	struct ipc_window window;
	struct overlay_layers layers;
};

static struct proxy *proxy_of(struct ipc_endpoint *endpoint)
{
	return CONTAINER_OF(endpoint, struct proxy, endpoint);
}

static bool is_forwarded(enum fs_op op)
{
	return op == FS_ROOT || op == FS_READDIR || op == FS_READ || op == FS_NEXT_DATA ||
	       op == FS_GET_XATTRS;
}

static int submit(struct image *image, struct fs_call *call, struct keel_error *err)
{
	struct fs_call root = { .request.op = FS_STAT, .out = call->out };
	struct image_lease lease;
	size_t done;
	int rc;

	TRY(image_lease_take(image, &lease, err));
	if (call->request.op == FS_ROOT)
		rc = vfs_call_at(image->user, lease.root, "/", NULL, 0, &root, err);
	else
		rc = vfs_submit(image->user, lease.root, call, 1, FS_RUN_ALL, &done, err);
	image_lease_return(image, &lease);
	return image_file_check_unchanged(&image->file, rc, err);
}

static int forward(struct proxy *proxy, const struct ipc_message *message, struct buf *reply,
		   struct keel_error *err)
{
	CLEANUP(buf_free) struct buf body = buf_on(HOST_HEAP);
	CLEANUP(buf_free) struct buf result = buf_on(HOST_HEAP);
	uint64_t layer = message->code >> HELPER_LAYER_SHIFT;
	struct cursor in = { .overrun =
				     !ipc_fetch(fs_control_area(proxy->window), message, &body) };
	struct fs_call call = { .out = &result };
	struct fs_request *request = &call.request;
	int rc;

	if (body.failed)
		return FAIL_MEMORY(err);
	in.rest = buf_span(&body);
	/* PROXY-1 */
	if (layer > proxy->layers.count ||
	    !fs_request_decode(&in, (uint32_t)message->code, message->handle, request) ||
	    !wire_at_end(&in) || !is_forwarded(request->op) ||
	    !ipc_window_holds(proxy->window, request->data_offset, request->data_bytes))
		return FAIL(err, KEEL_EINVAL, "not a request that an overlay can make");
	call.into = proxy->window.ptr + request->data_offset;

	rc = submit(proxy->layers.images[layer - 1], &call, err);
	/* The second try gets a new server. */
	if (rc == KEEL_ESERVER) {
		buf_reset(&result);
		rc = submit(proxy->layers.images[layer - 1], &call, err);
	}
	/*
	 * The protocol cannot carry these statuses, except KEEL_ESERVER, which the overlay would
	 * take to mean that its time is up.
	 */
	if (rc == KEEL_ECANCELED || rc == KEEL_ESANDBOX || rc == KEEL_ECONFLICT ||
	    rc == KEEL_ESERVER)
		return error_recast(err, KEEL_EIO);
	if (rc == KEEL_OK)
		vfs_encode_result(&call, reply);
	return rc;
}

/* Replace `message` with its answer. */
static void answer(struct proxy *proxy, struct ipc_message *message, bool late)
{
	struct buf reply = buf_fixed(proxy->window.ptr, FS_CONTROL_BYTES);
	struct keel_error err;
	int rc = late ? FAIL_REASON(&err, KEEL_ESERVER, KEEL_REASON_SERVER_TIMEOUT,
				    "took too long to answer")
		      : forward(proxy, message, &reply, &err);

	fs_status_encode(rc, &err, message, &reply);
	message->handle = rc == KEEL_OK;
	message->offset = 0;
	message->bytes = reply.len;
}

static void proxy_stop(struct ipc_endpoint *endpoint)
{
	struct ipc_endpoint *helper = proxy_of(endpoint)->helper;

	helper->ops->stop(helper);
}

/* PROXY-2 */
static int proxy_call(struct ipc_endpoint *endpoint, struct ipc_message *message,
		      uint64_t timeout_ms, struct keel_error *err)
{
	uint64_t start_ms = host_runtime.monotonic_ms(&host_runtime), spent_ms;
	struct proxy *proxy = proxy_of(endpoint);

	for (bool late = false;; answer(proxy, message, late)) {
		TRY(proxy->helper->ops->call(proxy->helper, message, timeout_ms, err));
		if (!(message->code >> HELPER_LAYER_SHIFT))
			return KEEL_OK;
		if (late)
			break;
		spent_ms = host_runtime.monotonic_ms(&host_runtime) - start_ms;
		late = spent_ms > GRACE_MS && spent_ms - GRACE_MS > timeout_ms;
	}
	proxy_stop(endpoint);
	return FAIL(err, KEEL_ESERVER, "would not stop calling its layers, and was stopped");
}

static const struct ipc_endpoint_ops proxy_ops = { proxy_call, proxy_stop };

struct ipc_endpoint *layer_proxy_new(struct ipc_endpoint *helper,
				     const struct overlay_layers *layers)
{
	struct proxy *proxy = HEAP_NEW(HOST_HEAP, struct proxy);

	if (!proxy)
		return NULL;
	proxy->endpoint = (struct ipc_endpoint){ &proxy_ops, helper->window };
	proxy->window = helper_take_layer_window(&proxy->endpoint.window);
	proxy->helper = helper;
	proxy->layers = *layers;
	return &proxy->endpoint;
}
