/*
 * ipc.h - synchronous IPC: send, call, receive and reply, with messages of four 64-bit words.
 *
 * IPC-1  Nothing is buffered: a message stays on its sender's kernel stack until it is answered.
 * IPC-2  A call gets at most one reply. One that comes after the caller has left is dropped.
 * IPC-3  When a server ends, every call to it fails, and so do new ones until another process
 *        serves the endpoint.
 *
 * Each function takes an Endpoint capability, which a kernel task may build on its own stack. A
 * timeout is KEEL_EBUSY, and a failure of the server KEEL_ESERVER with the server's exit reason.
 */
#ifndef KERNEL_IPC_H
#define KERNEL_IPC_H

#include "kernel/process.h"

struct endpoint {
	size_t references;
	struct exchange *queue;
	struct process *server; /* the last process to receive on it or to join it */
	char exit_reason[EXIT_REASON_BYTES]; /* of the last server, while there is no new one */
};

enum ipc_flags {
	IPC_REPLY = 1 << 0, /* wait for a reply: a call, not a send */
	IPC_UNINTERRUPTIBLE = 1 << 1, /* go on waiting when killed */
};

struct ipc_sender {
	const struct process *process; /* valid until the receiver next sleeps */
	uint32_t rights;
};

/* Allocate an endpoint. The caller owns its one reference. NULL when out of memory. */
struct endpoint *endpoint_new(void);
void endpoint_put(struct endpoint *endpoint);

void endpoint_join(struct endpoint *endpoint, struct process *server);

/* If `process` is the endpoint's server, detach it and fail the queued calls (IPC-3). */
void endpoint_leave(struct endpoint *endpoint, const struct process *process);

MUST_CHECK int ipc_send(const struct capability *to, struct ipc_message *message, uint32_t flags,
			uint64_t timeout_ms, struct keel_error *err);

/* If the previous call has not been answered, that call fails. */
MUST_CHECK int ipc_receive(const struct capability *from, uint64_t timeout_ms,
			   struct ipc_message *out, struct ipc_sender *sender,
			   struct keel_error *err);

/* Answer the call that was last received. False if its caller is no longer waiting. */
bool ipc_reply(const struct ipc_message *message);

/* Fail the call that the current process received and has not answered, if any. */
void ipc_fail_unanswered(void);

#endif
