/* messages.c - IPC, whose four words travel in the last four argument registers; the console. */
#include "kernel/calls/calls.h"
#include "kernel/drivers/console.h"
#include "kernel/ipc.h"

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

int call_print(struct call *call, struct keel_error *err)
{
	CLEANUP(buf_free) struct buf text = buf_on(HEAP);

	TRY(user_fetch(call_span(call, 1), SYS_PRINT_BYTES, &text, err));
	console_write(call->arg[3] == STREAM_ERRORS ? STREAM_ERRORS : STREAM_OUTPUT,
		      buf_span(&text));
	return KEEL_OK;
}

int call_read_line(struct call *call, struct keel_error *err)
{
	CLEANUP(buf_free) struct buf storage = buf_on(HEAP);
	struct sys_span into = call_span(call, 1);
	struct buf line;

	TRY(user_check(into, SYS_TRANSFER_BYTES, true, err));
	if (into.bytes && !buf_extend(&storage, into.bytes))
		return FAIL_MEMORY(err);
	line = buf_fixed(storage.ptr, storage.len);
	console_read_line(&line);
	if (line.failed)
		return FAIL(err, KEEL_ELIMIT, "a line of more than %lu bytes", into.bytes);
	call->result = line.len;
	return user_write(into.address, buf_span(&line), err);
}
