/*
 * child.h - ends a child process with SIGKILL. A `*pid` of 0 means that there is no child.
 *
 * If the program reaps children itself or ignores SIGCHLD, the pid may by now belong to another
 * process. These functions signal it only if it is still our child.
 */
#ifndef LINUX_SYS_CHILD_H
#define LINUX_SYS_CHILD_H

#include <signal.h>
#include <sys/types.h>

/* Kill it without waiting. */
void child_kill(pid_t *pid);

/*
 * Kill it, wait for it, and set `*pid` to 0. Returns how it ended, with an `si_code` of 0 if that
 * is not known. A child that was already exiting reports its own cause, not our SIGKILL.
 */
siginfo_t child_reap(pid_t *pid);

#endif
