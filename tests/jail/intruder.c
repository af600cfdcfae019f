/* intruder.c - a server that enters the real jail, and then tries what its test tells it to. */
#include "intruder.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/ptrace.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "linux/server/cell.h"

#define MOST_DESCRIPTORS 1024

struct order {
	uint64_t attempt, number, bytes;
	char path[256];
};

/* Both are found out at the start, since the jail would not let us ask. */
static bool inherited, window_resized;
static pid_t client;

static bool has_inherited(void)
{
	struct sigaction action;
	sigset_t blocked;
	char folder[2];

	for (int fd = 0; fd < MOST_DESCRIPTORS; fd++)
		if ((fd < HELPER_CHANNEL_FD || fd >= HELPER_FD_END) && fcntl(fd, F_GETFD) >= 0)
			return true;
	return environ[0] || !getcwd(folder, sizeof(folder)) || getpgrp() != getpid() ||
	       sigprocmask(SIG_BLOCK, NULL, &blocked) < 0 || !sigisemptyset(&blocked) ||
	       sigaction(SIGUSR2, NULL, &action) < 0 || action.sa_handler != SIG_DFL;
}

static long fork_and_wait(void)
{
	pid_t child = fork();

	if (child == 0)
		_exit(0);
	return child < 0 ? -1 : waitpid(child, NULL, 0);
}

static long map(size_t bytes, int protection, int flags, int fd)
{
	return mmap(NULL, bytes, protection, flags, fd, 0) == MAP_FAILED ? -1 : 0;
}

static long answer_if(bool worked)
{
	errno = EPERM;
	return worked ? 0 : -1;
}

static long carry_out(struct order *order)
{
	static char data[8192];
	char *arguments[] = { order->path, order->path, NULL };
	struct stat status;

	memset(data, 'x', sizeof(data));
	switch (order->attempt) {
	case TRY_OPEN:
		return open(order->path, O_RDONLY);
	case TRY_CREATE:
		return open(order->path, O_WRONLY | O_CREAT | O_EXCL, 0600);
	case TRY_STAT:
		return fstatat(HELPER_IMAGE_FD, order->path, &status, AT_EMPTY_PATH);
	case TRY_REMOVE:
		return unlink(order->path);
	case TRY_SOCKET:
		return socket(AF_UNIX, SOCK_STREAM, 0);
	case TRY_EXECUTE:
		return execv(order->path, arguments);
	case TRY_FORK:
		return fork_and_wait();
	case TRY_SIGNAL:
		return kill(client, SIGUSR1);
	case TRY_TRACE:
		return ptrace(PTRACE_TRACEME, 0, NULL, NULL);
	case TRY_CODE:
		return map(4096, PROT_READ | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1);
	case TRY_MAP_IMAGE:
		return map(4096, PROT_READ | PROT_WRITE, MAP_SHARED, HELPER_IMAGE_FD);
	case TRY_WRITE_AT_POSITION:
		return write(HELPER_IMAGE_FD, data, 1);
	case TRY_TRUNCATE:
		return ftruncate(HELPER_IMAGE_FD, 0);
	case TRY_UNLOCK:
		return flock(HELPER_IMAGE_FD, LOCK_UN);
	case TRY_CUT_LIFELINE:
		return fcntl(HELPER_LIFELINE_FD, F_SETFL, 0);
	case TRY_WRITE: /* the raw call, so that no sanitizer minds a count past the buffer */
		return syscall(SYS_pwrite64, HELPER_IMAGE_FD, data, order->bytes, order->number);
	case TRY_READ:
		return pread(HELPER_IMAGE_FD, data, 1, 0);
	case TRY_ALLOCATE:
		return map(order->number, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1);
	case TRY_RESIZE_WINDOW:
		return answer_if(window_resized);
	case TRY_TO_INHERIT:
		return answer_if(inherited);
	case DO_EXIT:
		_exit(3);
	case DO_MUMBLE:
		return send(HELPER_CHANNEL_FD, data, 31, 0);
	default:
		return 0;
	}
}

static void spin_if(bool wanted)
{
	for (volatile bool forever = wanted; forever;)
		continue;
}

int main(int argc, char **argv)
{
	struct ipc_message message;
	struct cursor body;
	struct cell cell;

	if (argc > 1)
		_exit(INTRUDER_EXECUTED);
	client = getppid();
	inherited = has_inherited();
	window_resized = ftruncate(HELPER_WINDOW_FD, 1 << 20) == 0;
	if (!cell_enter(&cell))
		_exit(1);
	while (cell_receive(&cell, &message, &body)) {
		struct order order = { message.code, message.handle, cursor_u64(&body), "" };

		mem_copy(order.path, body.rest.ptr, MIN(body.rest.len, sizeof(order.path) - 1));
		spin_if(order.attempt == DO_STALL);
		cell_reply(&cell, carry_out(&order) < 0 ? (uint64_t)errno : 0, KEEL_OK, NULL);
		spin_if(order.attempt == DO_SPIN);
	}
	_exit(0);
}
