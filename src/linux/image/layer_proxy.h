/*
 * layer_proxy.h - an overlay's helper as an endpoint, whose calls to its layers are answered here.
 *
 * The overlay needs a layer only while it is itself being called. So it asks in place of a
 * reply, over the one channel that it has, and the answer is the next message that it gets.
 *
 * PROXY-1  Whatever it asks, a layer sees only a checked request that reads.
 * PROXY-2  Asking cannot prolong a call for ever. Yet a slow layer fails only that call, and does
 *          not cost the overlay its life, and with that its changes.
 */
#ifndef LINUX_IMAGE_LAYER_PROXY_H
#define LINUX_IMAGE_LAYER_PROXY_H

#include "linux/image/overlay.h"

/* For heap_free(); NULL when out of memory. Borrows `helper`, and keeps the end of its window. */
struct ipc_endpoint *layer_proxy_new(struct ipc_endpoint *helper,
				     const struct overlay_layers *layers);

#endif
