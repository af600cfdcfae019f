/*
 * chdir_call.c - a child that shares our memory and descriptors, but not our working directory.
 *
 * A thread would need unshare() for that, which containers forbid. As in posix_spawn(), the
 * caller sleeps until the child has ended, and no signal handler runs there. The child sends
 * no SIGCHLD, and so is hidden from a wait() of the program's own.
 */
#include "linux/sys/chdir_call.h"

#include <errno.h>
#include <sched.h>
#include <signal.h>
#include <stddef.h>
#include <sys/wait.h>
#include <unistd.h>

#define STACK_BYTES (32 << 10)

struct errand {
	int dir;
	chdir_call_fn *call;
	const void *context;
	ssize_t result;
	int errnum;
};

static int run_errand(void *context)
{
	struct errand *errand = context;

	errand->result = fchdir(errand->dir) < 0 ? -1 : errand->call(errand->context);
	errand->errnum = errno;
	return 0;
}

ssize_t chdir_call(int dir, chdir_call_fn *call, const void *context)
{
	struct errand errand = { dir, call, context, -1, EINTR };
	_Alignas(max_align_t) char stack[STACK_BYTES];
	sigset_t all, before;
	pid_t child;

	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &before);
	child = clone(run_errand, stack + sizeof(stack), CLONE_VM | CLONE_FILES | CLONE_VFORK,
		      &errand);
	if (child < 0)
		errand.errnum = errno;
	else
		waitpid(child, NULL, (int)__WCLONE);
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	errno = errand.errnum;
	return errand.result;
}
