/* thread.h - threads that the caller's own watches over, since only that may run callbacks. */
#ifndef LINUX_SYS_THREAD_H
#define LINUX_SYS_THREAD_H

#include <pthread.h>

#include "base/error.h"

/* The thread receives no signals. */
MUST_CHECK int thread_start(pthread_t *out, void *(*main_fn)(void *context), void *context,
			    struct keel_error *err);

/* Move it off the caller's core, without keeping it off. It must not have ended. */
void thread_send_away(pthread_t thread);

/* The cores that this thread may run on, up to `most`. */
size_t thread_count_cores(size_t most);

/* Join it if it ends before progress is next due to be reported. */
bool thread_join_briefly(pthread_t thread);

#endif
