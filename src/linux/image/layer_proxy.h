/*
 * layer_proxy.h - wraps the endpoint of an overlay's helper, and answers the requests that the
 * overlay makes of its layers.
 *
 * The overlay needs a layer only while it is itself being called. So it sends its request in place
 * of a reply, over its one channel, and the answer is the next message that it gets.
 *
 * PROXY-1  Whatever the overlay sends, a layer sees only a checked request that reads.
 * PROXY-2  The overlay cannot prolong a call for ever by making requests. A slow layer fails only
 *          that call: the overlay is not killed for it, which would lose its changes.
 */
#ifndef LINUX_IMAGE_LAYER_PROXY_H
#define LINUX_IMAGE_LAYER_PROXY_H

#include "linux/image/overlay.h"

/*
 * Free the result with heap_free(); it is NULL when out of memory. It borrows `helper`, and
 * reserves the end of its window for the requests to the layers.
 */
struct ipc_endpoint *layer_proxy_new(struct ipc_endpoint *helper,
				     const struct overlay_layers *layers);

#endif
