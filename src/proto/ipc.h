/*
 * ipc.h - the interface for synchronous calls between two processes. A message is four words each
 * way; anything larger goes in the window, which is memory that both have mapped.
 *
 * The peer can write to the window at any moment. Anything that a decision depends on is copied out
 * once, with ipc_fetch(), and only the copy is checked and used.
 */
#ifndef PROTO_IPC_H
#define PROTO_IPC_H

#include <keel/error.h>

#include "base/buf.h"

#define IPC_FOREVER UINT64_MAX

struct ipc_message {
	uint64_t code; /* an operation; in a reply, a negated status */
	uint64_t handle; /* the object of the operation, such as a node; in a reply, a count */
	uint64_t offset, bytes; /* where the message's body is in the window */
};

struct ipc_window {
	uint8_t *ptr;
	size_t bytes;
};

/* The client's end. An implementation embeds this. One thread at a time uses it. */
struct ipc_endpoint {
	const struct ipc_endpoint_ops *ops;
	struct ipc_window window;
};

struct ipc_endpoint_ops {
	/*
	 * Send `message`, and replace it with the reply. After a failure no reply can come
	 * late: the server has been stopped. KEEL_ESERVER has a message that completes the
	 * sentence "the server ...".
	 */
	int (*call)(struct ipc_endpoint *endpoint, struct ipc_message *message, uint64_t timeout_ms,
		    struct keel_error *err);
	/* End the server now, if it has not ended. The window stays mapped. */
	void (*stop)(struct ipc_endpoint *endpoint);
};

enum ipc_event { IPC_MESSAGE, IPC_TIMEOUT, IPC_HANGUP };

/* The server's end. An implementation embeds this. */
struct ipc_port {
	const struct ipc_port_ops *ops;
	struct ipc_window window;
};

struct ipc_port_ops {
	enum ipc_event (*receive)(struct ipc_port *port, uint64_t timeout_ms,
				  struct ipc_message *out);
	/* Answer the last message. If its sender has gone, the next receive() says so. */
	void (*reply)(struct ipc_port *port, const struct ipc_message *message);
};

static inline bool ipc_window_holds(struct ipc_window window, uint64_t offset, uint64_t bytes)
{
	return offset <= window.bytes && bytes <= window.bytes - offset;
}

/*
 * Replace `copy` with the bytes that `message` points at. False if they are not all in
 * `window`; out of memory shows in `copy->failed`.
 */
static inline bool ipc_fetch(struct ipc_window window, const struct ipc_message *message,
			     struct buf *copy)
{
	buf_reset(copy);
	if (!ipc_window_holds(window, message->offset, message->bytes))
		return false;
	buf_put(copy, span_of(window.ptr + message->offset, (size_t)message->bytes));
	return true;
}

/* Put `body`, which fits, at the start of the window, and point `message` at it. */
static inline void ipc_attach(struct ipc_window window, struct ipc_message *message,
			      struct span body)
{
	ASSERT(body.len <= window.bytes);
	mem_copy(window.ptr, body.ptr, body.len);
	message->offset = 0;
	message->bytes = body.len;
}

#endif
