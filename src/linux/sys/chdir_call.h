/*
 * chdir_call.h - a system call that takes a path and no directory, made as if it took one.
 *
 * /proc is the usual way to do that. This is for where it is not mounted.
 */
#ifndef LINUX_SYS_CHDIR_CALL_H
#define LINUX_SYS_CHDIR_CALL_H

#include <sys/types.h>

/* Makes one system call, and returns its result. It must not allocate or lock. */
typedef ssize_t chdir_call_fn(const void *context);

/* Run `call` with `dir` as its working directory; the caller's stays. -1 sets errno. */
ssize_t chdir_call(int dir, chdir_call_fn *call, const void *context);

#endif
