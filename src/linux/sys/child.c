/*
 * child.c - kills and reaps a child process. waitid(WNOWAIT) first confirms that the pid is still
 * our child, without reaping it.
 */
#include "linux/sys/child.h"

#include <errno.h>
#include <sys/wait.h>
#include <unistd.h>

void child_kill(pid_t *pid)
{
	siginfo_t info;

	if (*pid > 0 && waitid(P_PID, (id_t)*pid, &info, WEXITED | WNOHANG | WNOWAIT) == 0)
		kill(*pid, SIGKILL);
	else
		*pid = 0;
}

siginfo_t child_reap(pid_t *pid)
{
	siginfo_t info = { 0 };

	child_kill(pid);
	if (*pid)
		TEMP_FAILURE_RETRY(waitid(P_PID, (id_t)*pid, &info, WEXITED));
	*pid = 0;
	return info;
}
