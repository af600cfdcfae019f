/*
 * layer_client.c - gives the overlay server an fs_client for each layer. A call goes to keel in
 * place of a reply, with the layer's number in its code, and linux/image/layer_proxy.c answers it.
 */
#include "linux/server/layer_client.h"

#include "base/error.h"
#include "proto/wire.h"

/* There is no timeout here: keel times the layers' servers, and stops them. */
static int layer_call(struct ipc_endpoint *endpoint, struct ipc_message *message,
		      uint64_t timeout_ms, struct keel_error *err)
{
	struct layer_endpoint *layer = CONTAINER_OF(endpoint, struct layer_endpoint, endpoint);

	message->code |= layer->number << HELPER_LAYER_SHIFT;
	layer->port->ops->reply(layer->port, message);
	if (layer->port->ops->receive(layer->port, IPC_FOREVER, message) != IPC_MESSAGE)
		return FAIL(err, KEEL_ESERVER, "is out of reach");
	return KEEL_OK;
}

static void layer_stop(struct ipc_endpoint *endpoint)
{
}

static const struct ipc_endpoint_ops layer_ops = { layer_call, layer_stop };

int layer_clients_mount(struct layer_clients *layers, struct channel *channel, uint64_t count,
			struct cursor *body, struct filesystem **out, struct keel_error *err)
{
	struct overlay_options options = { .layers = layers->clients, .layer_count = count };
	struct ipc_window window;

	options.budget_bytes = cursor_u64(body);
	options.index_bytes = cursor_u64(body);
	options.oci_layers = cursor_u64(body);
	options.resumes_top = cursor_u8(body);
	options.ignores_case = cursor_u8(body);
	if (!wire_at_end(body) || count > FS_MAX_LAYERS ||
	    channel->port.window.bytes < FS_CONTROL_BYTES + HELPER_LAYER_WINDOW_BYTES)
		return FAIL(err, KEEL_EINVAL, "malformed request");
	window = helper_take_layer_window(&channel->port.window);
	for (size_t i = 0; i < count; i++) {
		layers->each[i] =
			(struct layer_endpoint){ { &layer_ops, window }, &channel->port, i + 1 };
		fs_client_init(&layers->clients[i], &channel->rt.heap, &layers->each[i].endpoint,
			       "its server", IPC_FOREVER);
	}
	return overlay_mount(&channel->rt, &options, out, err);
}
