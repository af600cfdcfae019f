/*
 * ipc.c - the system calls send, call, receive and reply, and the one that stops an endpoint's
 * server. A message's four words travel in the last four argument registers.
 */
#include "kernel/ipc.h"
#include "kernel/syscalls/syscalls.h"

static struct ipc_message *words_of(const struct call *call)
{
	return (struct ipc_message *)&call->arg[2];
}

int call_send(struct call *call, struct keel_error *err)
{
	return ipc_send(call->capability, words_of(call), 0, call->arg[1], err);
}

int call_call(struct call *call, struct keel_error *err)
{
	return ipc_send(call->capability, words_of(call), IPC_REPLY, call->arg[1], err);
}

int call_receive(struct call *call, struct keel_error *err)
{
	struct ipc_sender sender;

	TRY(ipc_receive(call->capability, call->arg[1], words_of(call), &sender, err));
	call->result = sender.rights;
	return KEEL_OK;
}

int call_reply(struct call *call, struct keel_error *err)
{
	return ipc_reply(words_of(call)) ? KEEL_OK : FAIL(err, KEEL_EBADF, "nobody awaits a reply");
}

int call_stop_server(struct call *call, struct keel_error *err)
{
	const struct process *server = call->capability->endpoint->server;

	if (server && server->in_ring_3)
		process_stop(server->id, "was stopped by a client");
	return KEEL_OK;
}
