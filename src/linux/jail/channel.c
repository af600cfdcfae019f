/*
 * channel.c - implements struct ipc_port in the helper, with recv() and send() on the channel
 * socket and an mmap() of the window.
 *
 * It also handles the first message, HELPER_START, which carries the grant from which the jail is
 * built.
 */
#include "linux/jail/channel.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/error.h"
#include "linux/jail/jail.h"
#include "linux/sys/runtime.h"
#include "linux/sys/signals.h"
#include "proto/result.h"
#include "proto/wire.h"

static enum ipc_event port_receive(struct ipc_port *port, uint64_t timeout_ms,
				   struct ipc_message *out)
{
	struct timespec timeout = { (time_t)(timeout_ms / 1000),
				    (long)(timeout_ms % 1000) * 1000000 };
	struct pollfd channel = { .fd = HELPER_CHANNEL_FD, .events = POLLIN };

	if (timeout_ms != IPC_FOREVER && ppoll(&channel, 1, &timeout, NULL) == 0)
		return IPC_TIMEOUT;
	return recv(channel.fd, out, sizeof(*out), 0) == sizeof(*out) ? IPC_MESSAGE : IPC_HANGUP;
}

static void port_reply(struct ipc_port *port, const struct ipc_message *message)
{
	send(HELPER_CHANNEL_FD, message, sizeof(*message), MSG_NOSIGNAL);
}

static const struct ipc_port_ops port_ops = { port_receive, port_reply };

/* Log lines are dropped: the client reads only replies, and the jail allows no other output. */
static void channel_log(const struct runtime *rt, const char *line)
{
}

static void channel_exit(const struct runtime *rt, int status)
{
	_exit(status);
}

static bool map_window(struct ipc_window *out)
{
	off_t bytes = lseek(HELPER_WINDOW_FD, 0, SEEK_END);
	void *memory;

	if (bytes < (off_t)FS_CONTROL_BYTES)
		return false;
	memory = mmap(NULL, (size_t)bytes, PROT_READ | PROT_WRITE, MAP_SHARED, HELPER_WINDOW_FD, 0);
	*out = (struct ipc_window){ memory, (size_t)bytes };
	return memory != MAP_FAILED && close(HELPER_WINDOW_FD) == 0;
}

bool channel_receive(struct channel *channel, struct ipc_message *out, struct cursor *body)
{
	if (port_receive(&channel->port, IPC_FOREVER, out) != IPC_MESSAGE)
		return false;
	body->overrun = !ipc_fetch(fs_control_area(channel->port.window), out, &channel->request);
	body->rest = buf_span(&channel->request);
	buf_reset(&channel->reply);
	return true;
}

void channel_reply(struct channel *channel, uint64_t count, int rc, struct keel_error *err)
{
	struct ipc_message message = { .handle = count };

	if (rc == KEEL_OK && channel->reply.failed)
		rc = FAIL_MEMORY(err);
	if (rc < 0)
		buf_reset(&channel->reply);
	fs_status_encode(rc, err, &message, &channel->reply);
	ipc_attach(fs_control_area(channel->port.window), &message, buf_span(&channel->reply));
	port_reply(&channel->port, &message);
}

/* A service manager signals every process at once, and the client still has to flush or save. */
static void leave_stopping_to_client(void)
{
	static const int stops[] = { STOP_SIGNALS };

	for (size_t i = 0; i < ARRAY_LEN(stops); i++)
		signal(stops[i], SIG_IGN);
}

static int start(struct channel *channel, const struct ipc_message *message, struct cursor *body,
		 struct keel_error *err)
{
	uint32_t in_force = 0;

	helper_grant_decode(body, &channel->grant);
	if (message->code != HELPER_START || message->handle != HELPER_VERSION ||
	    !wire_at_end(body))
		return FAIL(err, KEEL_ESERVER, HELPER_NAME " is from another version of keel");
	if (channel->grant.has_epoch)
		runtime_set_epoch(&channel->rt, channel->grant.epoch);
	TRY(jail_die_with_client(err));
	/* Past an inherited limit on file sizes, a write must fail, and not kill us. */
	signal(SIGXFSZ, SIG_IGN);
	if (grant_allows_writing(&channel->grant) || channel->grant.overlay_bytes)
		leave_stopping_to_client();
	if (channel->grant.jailed)
		TRY(jail_enter(&channel->grant, &in_force, err));
	buf_u32(&channel->reply, in_force);
	return KEEL_OK;
}

bool channel_check_started_by_keel(const char *name)
{
	/* keel gives it no standard streams, but libc does if the real and effective ids differ. */
	if (getauxval(AT_SECURE))
		for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
			close(fd);
	if (fcntl(STDERR_FILENO, F_GETFD) < 0)
		return true;
	fprintf(stderr, "%s: keel starts this program to read an image\n", name);
	return false;
}

bool channel_enter(struct channel *channel)
{
	struct ipc_message message;
	struct keel_error err;
	struct cursor body;
	int rc;

	*channel = (struct channel){ .port.ops = &port_ops, .rt = host_runtime };
	channel->rt.log = channel_log;
	channel->rt.exit = channel_exit;
	channel->request = channel->reply = buf_on(HOST_HEAP);
	if (!map_window(&channel->port.window) || !channel_receive(channel, &message, &body))
		return false;
	rc = start(channel, &message, &body, &err);
	channel_reply(channel, 0, rc, &err);
	return rc == KEEL_OK;
}
