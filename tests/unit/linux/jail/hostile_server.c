/*
 * hostile_server.c - a server that enters the real jail, and then makes the system call that its
 * test asks for.
 */
#include "unit/linux/jail/hostile_server.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/openat2.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "linux/jail/channel.h"

#define MOST_DESCRIPTORS 1024

struct order {
	uint64_t attempt, number, bytes;
	char path[256];
};

/* Both are found out at the start, since the jail would not let us ask. */
static bool inherited, window_resized;
static pid_t client;

enum { PAGE_BYTES = 1 << 16 }; /* a multiple of any machine's */
static char *shared_page;

static bool has_inherited(void)
{
	struct sigaction action;
	sigset_t blocked;
	char dir[2];

	for (int fd = 0; fd < MOST_DESCRIPTORS; fd++)
		if ((fd < HELPER_CHANNEL_FD || fd >= HELPER_FD_END) && fcntl(fd, F_GETFD) >= 0)
			return true;
	for (char **variable = environ; *variable; variable++)
		if (strncmp(*variable, "TZ=", 3) != 0)
			return true;
	return !getcwd(dir, sizeof(dir)) || getpgrp() != getpid() ||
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

/* Raw calls, since libc works around some failures. Whatever they return goes to `out`. */
static long make_probe(const struct order *order, char *out, size_t room)
{
	const struct open_how how = { .flags = O_WRONLY | O_CREAT, .mode = 0600 };

	switch (order->attempt) {
	case PROBE_OPEN:
		return open(order->path, O_RDONLY);
	case PROBE_AUXV:
		return syscall(SYS_openat, AT_FDCWD, "/proc/self/auxv", O_RDONLY | O_CLOEXEC);
	case PROBE_OPENAT2:
		return syscall(SYS_openat2, AT_FDCWD, order->path, &how, sizeof(how));
	case PROBE_STAT:
		return syscall(SYS_newfstatat, HELPER_IMAGE_FD, order->path, out, AT_EMPTY_PATH);
	case PROBE_STATX:
		return syscall(SYS_statx, AT_FDCWD, order->path, 0, STATX_BASIC_STATS, out);
	case PROBE_STATFS:
		return syscall(SYS_statfs, order->path, out);
	case PROBE_ACCESS:
		return access(order->path, F_OK);
	case PROBE_READLINK:
		return syscall(SYS_readlinkat, AT_FDCWD, "/proc/self/cwd", out, room);
	case PROBE_HUGE_PAGES:
		return madvise(shared_page, PAGE_BYTES, MADV_HUGEPAGE);
	case PROBE_DISCARD:
		return madvise(shared_page, PAGE_BYTES, MADV_REMOVE);
	case PROBE_SYSINFO:
		return syscall(SYS_sysinfo, out);
	case PROBE_AFFINITY:
		return syscall(SYS_sched_getaffinity, 0, room, out);
	case PROBE_UNAME:
		return syscall(SYS_uname, out);
	case PROBE_LIMIT:
		return syscall(SYS_prlimit64, client, RLIMIT_NOFILE, NULL, out);
	default:
		return syscall(SYS_getpid);
	}
}

static long probe(const struct order *order)
{
	static const char zeros[1024];
	_Alignas(long) char out[sizeof(zeros)] = { 0 };
	long result;

	*shared_page = 1;
	result = make_probe(order, out, sizeof(out));
	return memcmp(out, zeros, sizeof(out)) != 0 || !*shared_page ? 0 : result;
}

static long carry_out(struct order *order)
{
	static char data[8192];
	char *arguments[] = { order->path, order->path, NULL };

	if (order->attempt > TRY_FORBIDDEN_END && order->attempt < PROBE_END)
		return probe(order);
	memset(data, 'x', sizeof(data));
	switch (order->attempt) {
	case TRY_OPEN_TO_WRITE:
		return open(order->path, O_RDWR);
	case TRY_OPEN_TO_EMPTY:
		return open(order->path, O_RDONLY | O_TRUNC);
	case TRY_CREATE:
		return open(order->path, O_WRONLY | O_CREAT | O_EXCL, 0600);
	case TRY_CREATE_TO_READ:
		return open(order->path, O_RDONLY | O_CREAT, 0600);
	case TRY_SET_LIMIT:
		return setrlimit(RLIMIT_CORE, &(struct rlimit){ 0 });
	case TRY_SET_DUMPABLE:
		return prctl(PR_SET_DUMPABLE, 1L, 0L, 0L, 0L);
	case TRY_IOCTL:
		return ioctl(HELPER_LIFELINE_FD, FIOASYNC, &(int){ 0 });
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
		return ftruncate(HELPER_IMAGE_FD, (off_t)order->number);
	case TRY_UNLOCK:
		return flock(HELPER_IMAGE_FD, LOCK_UN);
	case TRY_CUT_LIFELINE:
		return fcntl(HELPER_LIFELINE_FD, F_SETFL, 0);
	case TRY_WRITE: /* the raw call, so that no sanitizer minds a count past the buffer */
		return syscall(SYS_pwrite64, HELPER_IMAGE_FD, data, order->bytes, order->number);
	case TRY_PUNCH:
		return fallocate(HELPER_IMAGE_FD, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
				 (off_t)order->number, (off_t)order->bytes);
	case TRY_FALLOCATE:
		return fallocate((int)order->number, (int)order->bytes, 4096, 4096);
	case TRY_WRITE_SPOOL:
		return pwrite(HELPER_SPOOL_FD, data, 1, (off_t)order->number);
	case TRY_WRITE_SPARE:
		return pwritev(HELPER_SPARE_FD, &(struct iovec){ data, 1 }, 1,
			       (off_t)order->number);
	case TRY_READ_SPARE:
		return pread(HELPER_SPARE_FD, data, 1, 0);
	case TRY_WRITEV_IMAGE:
		return pwritev(HELPER_IMAGE_FD, &(struct iovec){ data, 1 }, 1, 0);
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
	struct channel channel;

	if (argc > 1)
		_exit(INTRUDER_EXECUTED);
	client = getppid();
	inherited = has_inherited();
	window_resized = ftruncate(HELPER_WINDOW_FD, 1 << 20) == 0;
	shared_page =
		mmap(NULL, PAGE_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	if (shared_page == MAP_FAILED || !channel_enter(&channel))
		_exit(1);
	while (channel_receive(&channel, &message, &body)) {
		struct order order = { message.code, message.handle, cursor_u64(&body), "" };

		mem_copy(order.path, body.rest.ptr, MIN(body.rest.len, sizeof(order.path) - 1));
		spin_if(order.attempt == DO_STALL);
		channel_reply(&channel, carry_out(&order) < 0 ? (uint64_t)errno : 0, KEEL_OK, NULL);
		spin_if(order.attempt == DO_SPIN);
	}
	_exit(0);
}
