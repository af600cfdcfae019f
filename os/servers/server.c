/*
 * server.c - implements struct ipc_port (proto/ipc.h) with the receive and reply system calls, and
 * runs the serve loop on it.
 */
#include "servers/server.h"

#include "servers/serve.h"

struct port {
	struct ipc_port seam;
	sys_handle endpoint;
	void (*before_each)(void);
};

static enum ipc_event receive(struct ipc_port *seam, uint64_t timeout_ms, struct ipc_message *out)
{
	const struct port *port = CONTAINER_OF(seam, struct port, seam);
	int rc = sys_receive(port->endpoint, timeout_ms, out, NULL, NULL);

	if (rc < 0)
		return rc == KEEL_EBUSY ? IPC_TIMEOUT : IPC_HANGUP;
	if (port->before_each)
		port->before_each();
	return IPC_MESSAGE;
}

static void reply(struct ipc_port *seam, const struct ipc_message *message)
{
	sys_reply(*message, NULL);
}

int server_run(struct filesystem *fs, void (*before_each)(void), struct keel_error *err)
{
	static const struct ipc_port_ops ops = { receive, reply };
	struct port port = { { .ops = &ops }, sys_find("port").handle, before_each };

	TRY(sys_map(sys_find("window").handle, &port.seam.window, err));
	serve(&program_runtime, fs, &port.seam, FS_RIGHT_READ | FS_RIGHT_WRITE);
	return KEEL_OK;
}
