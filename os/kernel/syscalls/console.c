/* console.c - the system calls that print to the console and read a line from it. */
#include "kernel/drivers/console.h"
#include "kernel/syscalls/syscalls.h"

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
