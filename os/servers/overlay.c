/* overlay.c - the server at "/", which passes every request on to the one below. */
#include "runtime/program.h"

int program_main(size_t count, char **words, struct keel_error *err)
{
	sys_handle port = sys_find("port").handle, lower = sys_find("lower").handle;
	struct ipc_window ours, theirs;
	struct ipc_message message;

	TRY(sys_map(sys_find("window").handle, &ours, err));
	TRY(sys_map(sys_find("lower-window").handle, &theirs, err));
	for (;;) {
		TRY(sys_receive(port, IPC_FOREVER, &message, NULL, err));
		mem_copy(theirs.ptr, ours.ptr, ours.bytes);
		TRY(sys_call(lower, &message, IPC_FOREVER, err));
		mem_copy(ours.ptr, theirs.ptr, ours.bytes);
		TRY(sys_reply(message, err));
	}
}
