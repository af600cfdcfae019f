/*
 * lock_retry.h - back-off between non-blocking attempts at flock().
 *
 * A blocking flock() has no timeout, and only a signal interrupts it. A library may not install
 * signal handlers, so it has to poll.
 */
#ifndef LINUX_SYS_LOCK_RETRY_H
#define LINUX_SYS_LOCK_RETRY_H

#include "base/error.h"

struct lock_retry {
	int64_t timeout_ms; /* 0 waits for ever; negative does not wait */
	void *context;
	void (*on_wait)(void *context, const char *path);
	int (*canceled)(void *context);

	uint64_t start_ms;
	int pause_ms;
	bool announced;
};

/* From the options of a transaction or of an image, whose fields have the same names. */
#define LOCK_RETRY_OF(options)                                                                    \
	((struct lock_retry){ (options)->lock_timeout_ms, (options)->context, (options)->on_wait, \
			      .canceled = (options)->canceled })

/*
 * Sleep before the next attempt at the lock on `path`. Pass NULL if the attempt failed although
 * nobody is known to hold the lock: the timeout and on_wait() then do not apply. Returns KEEL_EBUSY
 * once the time is up, and the caller must then fill `err`.
 */
MUST_CHECK int lock_retry_wait(struct lock_retry *retry, const char *path, struct keel_error *err);

#endif
