/*
 * child.h - ending a child process. A `*pid` of 0 is none.
 *
 * A program that reaps children itself, or ignores SIGCHLD, may have freed the number for
 * another process. These signal only what is still our child.
 */
#ifndef LINUX_SYS_CHILD_H
#define LINUX_SYS_CHILD_H

#include <signal.h>
#include <sys/types.h>

/* Kill it without waiting. */
void child_kill(pid_t *pid);

/*
 * Kill it, wait for it, and leave 0. Returns how it ended, with an `si_code` of 0 if that is
 * not known. One that was dying keeps its own cause.
 */
siginfo_t child_reap(pid_t *pid);

#endif
