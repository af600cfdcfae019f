/*
 * chdir_call.c - makes the call in a clone()d child that shares our memory and descriptors but has
 * its own working directory, so that its fchdir() does not affect the program.
 *
 * A thread would need unshare(CLONE_FS) for that, which containers forbid. As in posix_spawn(), the
 * caller sleeps until the child has ended (CLONE_VFORK), and signals are blocked so that no handler
 * runs in the child. The child sends no SIGCHLD, so the program's own wait() does not see it.
 */
#include "linux/sys/chdir_call.h"

#include <errno.h>
#include <sched.h>
#include <signal.h>
#include <stddef.h>
#include <sys/wait.h>
#include <unistd.h>

#define STACK_BYTES (32 << 10)

struct child_call {
	int dir;
	chdir_call_fn *call;
	const void *context;
	ssize_t result;
	int errnum;
};

static int child_main(void *context)
{
	struct child_call *args = context;

	args->result = fchdir(args->dir) < 0 ? -1 : args->call(args->context);
	args->errnum = errno;
	return 0;
}

ssize_t chdir_call(int dir, chdir_call_fn *call, const void *context)
{
	struct child_call args = { dir, call, context, -1, EINTR };
	_Alignas(max_align_t) char stack[STACK_BYTES];
	sigset_t all, before;
	pid_t child;

	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &before);
	child = clone(child_main, stack + sizeof(stack), CLONE_VM | CLONE_FILES | CLONE_VFORK,
		      &args);
	if (child < 0)
		args.errnum = errno;
	else
		waitpid(child, NULL, (int)__WCLONE);
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	errno = args.errnum;
	return args.result;
}
