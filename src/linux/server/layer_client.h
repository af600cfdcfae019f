/*
 * layer_client.h - mounts an overlay in keel-server. The overlay has no disk, and reads its layers
 * through keel.
 */
#ifndef LINUX_SERVER_LAYER_CLIENT_H
#define LINUX_SERVER_LAYER_CLIENT_H

#include "linux/jail/channel.h"
#include "servers/overlay/overlay.h"

struct layer_clients {
	struct layer_endpoint {
		struct ipc_endpoint endpoint;
		struct ipc_port *port;
		uint64_t number;
	} each[FS_MAX_LAYERS];
	struct fs_client clients[FS_MAX_LAYERS];
};

/* Act on HELPER_OVERLAY. `layers` and `channel` must outlast the filesystem. */
MUST_CHECK int layer_clients_mount(struct layer_clients *layers, struct channel *channel,
				   uint64_t count, struct cursor *body, struct filesystem **out,
				   struct keel_error *err);

#endif
