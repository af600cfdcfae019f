/*
 * process.c - implements struct ipc_endpoint for a helper process.
 *
 * A call is one send() and one recv() on a SOCK_SEQPACKET socket, with poll() between them for the
 * timeout and for cancellation. Bodies and file data are in the window, a shared memfd. After any
 * failure the process is killed and reaped, and the error says how it ended.
 */
#include "linux/image/process.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#include "linux/sys/child.h"
#include "linux/sys/errno.h"
#include "linux/sys/fd.h"
#include "linux/sys/runtime.h"

enum { POLL_SLICE_MS = 50, LOADER_FAILED = 127 };

static struct process *process_of(struct ipc_endpoint *endpoint)
{
	return CONTAINER_OF(endpoint, struct process, endpoint);
}

static void process_stop(struct ipc_endpoint *endpoint)
{
	child_reap(&process_of(endpoint)->pid);
}

static int reap_and_fail(struct process *process, struct keel_error *err)
{
	siginfo_t end = child_reap(&process->pid);
	const char *name;

	if (!end.si_code)
		return FAIL(err, KEEL_ESERVER, "died");
	if (end.si_code == CLD_EXITED)
		return FAIL(err, KEEL_ESERVER, "exited with status %d%s", end.si_status,
			    end.si_status == LOADER_FAILED ? "; a library may be missing" : "");
	if (end.si_status == SIGSYS)
		return FAIL(err, KEEL_ESERVER,
			    "was killed by its jail for a forbidden system call");
	name = sigabbrev_np(end.si_status);
	return name ? FAIL(err, KEEL_ESERVER, "was killed by SIG%s", name)
		    : FAIL(err, KEEL_ESERVER, "was killed by signal %d", end.si_status);
}

/*
 * Time during which this process was itself stopped or frozen does not count towards the timeout.
 */
static int await_reply(struct process *process, uint64_t timeout_ms, struct keel_error *err)
{
	struct pollfd channel = { .fd = process->channel, .events = POLLIN };

	for (uint64_t waited_ms = 0; waited_ms < timeout_ms;) {
		uint64_t start_ms = host_runtime.monotonic_ms(&host_runtime), spent_ms;
		int ready = poll(&channel, 1, (int)MIN(timeout_ms - waited_ms, POLL_SLICE_MS));

		if (ready > 0)
			return KEEL_OK;
		if (ready < 0 && errno != EINTR)
			return fail_errno(err, errno, "waiting for the server");
		if (process->canceled && process->canceled(process->context))
			return FAIL_PLAIN(err, KEEL_ECANCELED);
		spent_ms = host_runtime.monotonic_ms(&host_runtime) - start_ms;
		waited_ms += MIN(spent_ms, 2 * (uint64_t)POLL_SLICE_MS);
	}
	return FAIL_REASON(err, KEEL_ESERVER, KEEL_REASON_SERVER_TIMEOUT,
			   "made no progress for %ju %s, and was stopped",
			   (uintmax_t)(timeout_ms % 1000 ? timeout_ms : timeout_ms / 1000),
			   timeout_ms % 1000 ? "ms" : "s");
}

static int receive(struct process *process, struct ipc_message *message, uint64_t timeout_ms,
		   struct keel_error *err)
{
	ssize_t bytes;

	TRY(await_reply(process, timeout_ms, err));
	bytes = recv(process->channel, message, sizeof(*message), MSG_DONTWAIT | MSG_TRUNC);
	if (bytes <= 0)
		return reap_and_fail(process, err);
	if (bytes != sizeof(*message))
		return FAIL(err, KEEL_ESERVER, "sent a message of the wrong size, and was stopped");
	return KEEL_OK;
}

/* Each heartbeat starts the timeout again, until the overtime is used up. */
static int receive_reply(struct process *process, struct ipc_message *message, uint64_t timeout_ms,
			 struct keel_error *err)
{
	uint64_t spent_ms = 0;

	do {
		uint64_t start_ms = host_runtime.monotonic_ms(&host_runtime), wait_ms;

		TRY(receive(process, message, timeout_ms, err));
		if (!process->is_writer || message->code != HELPER_HEARTBEAT)
			return KEEL_OK;
		wait_ms = host_runtime.monotonic_ms(&host_runtime) - start_ms;
		spent_ms += MAX(MIN(wait_ms, timeout_ms), 1);
	} while (spent_ms <= timeout_ms || spent_ms - timeout_ms <= process->overtime_ms);
	return FAIL_REASON(err, KEEL_ESERVER, KEEL_REASON_SERVER_TIMEOUT,
			   "took too long over one request, and was stopped");
}

/* Neither send() nor recv() blocks, whatever the server leaves unread or unsent. */
static int exchange(struct process *process, struct ipc_message *message, uint64_t timeout_ms,
		    struct keel_error *err)
{
	if (send(process->channel, message, sizeof(*message), MSG_DONTWAIT | MSG_NOSIGNAL) < 0)
		return errno == EPIPE || errno == ECONNRESET
			       ? reap_and_fail(process, err)
			       : FAIL(err, KEEL_ESERVER, "stopped taking requests");
	return receive_reply(process, message, timeout_ms, err);
}

static int process_call(struct ipc_endpoint *endpoint, struct ipc_message *message,
			uint64_t timeout_ms, struct keel_error *err)
{
	struct process *process = process_of(endpoint);
	int rc = exchange(process, message, timeout_ms, err);

	if (rc == KEEL_OK && process->spare && message->code == HELPER_LINK_SPARE) {
		*message = (struct ipc_message){ .handle = spare_file_link(process->spare) };
		process->spare = NULL;
		rc = exchange(process, message, timeout_ms, err);
	}
	if (rc < 0)
		process_stop(endpoint);
	return rc;
}

static const struct ipc_endpoint_ops process_ops = { process_call, process_stop };

/* The size is sealed, or the server could shrink it and give us SIGBUS. Returns -1 with errno. */
static int make_window(size_t bytes, struct ipc_window *out)
{
	CLEANUP(fd_drop) int fd = memfd_create("keel-window", MFD_CLOEXEC | MFD_ALLOW_SEALING);
	void *memory;

	if (fd < 0 || ftruncate(fd, (off_t)bytes) < 0 ||
	    fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) < 0)
		return -1;
	memory = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	if (memory == MAP_FAILED)
		return -1;
	*out = (struct ipc_window){ memory, bytes };
	return fd_take(&fd);
}

int process_spawn(struct process *process, struct helper_command command, int image_fd,
		  int spool_fd, int spare_fd, size_t window_bytes, struct keel_error *err)
{
	int window, sockets[2] = { -1, -1 }, pipe_ends[2] = { -1, -1 }, rc;

	*process = (struct process){ .endpoint.ops = &process_ops };
	window = make_window(window_bytes, &process->endpoint.window);
	if (window < 0 || socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, sockets) < 0 ||
	    pipe2(pipe_ends, O_CLOEXEC) < 0)
		rc = fail_errno(err, errno, "cannot make a channel to a server");
	else
		rc = spawn_helper(
			command,
			(int[]){ sockets[1], window, pipe_ends[0], image_fd, spool_fd, spare_fd },
			&process->pid, err);
	process->channel = sockets[0];
	process->lifeline = pipe_ends[1];
	fd_drop(&window);
	fd_drop(&sockets[1]);
	fd_drop(&pipe_ends[0]);
	return rc;
}

void process_free(struct process *process)
{
	struct ipc_window *window = &process->endpoint.window;

	child_kill(&process->pid);
	if (window->ptr)
		munmap(window->ptr, window->bytes);
	window->ptr = NULL;
	child_reap(&process->pid);
	fd_drop(&process->channel);
	fd_drop(&process->lifeline);
}
