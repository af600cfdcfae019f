/*
 * chdir_call.h - runs a system call that has no *at() form, such as lgetxattr(), on a name relative
 * to a directory descriptor.
 *
 * The usual way is a path through /proc/thread-self/fd. This is the fallback for when /proc is not
 * mounted.
 */
#ifndef LINUX_SYS_CHDIR_CALL_H
#define LINUX_SYS_CHDIR_CALL_H

#include <sys/types.h>

/* Makes one system call, and returns its result. It must not allocate or lock. */
typedef ssize_t chdir_call_fn(const void *context);

/* Run `call` with `dir` as its working directory; the caller's is unchanged. -1 sets errno. */
ssize_t chdir_call(int dir, chdir_call_fn *call, const void *context);

#endif
