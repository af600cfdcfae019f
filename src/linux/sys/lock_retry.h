/*
 * lock_retry.h - waiting for a lock.
 *
 * flock() has no timeout, and only a signal ends its wait: so a library has to poll.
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

/* From the options of a transaction or of an image, which name these alike. */
#define LOCK_RETRY_OF(options)                                                                    \
	((struct lock_retry){ (options)->lock_timeout_ms, (options)->context, (options)->on_wait, \
			      .canceled = (options)->canceled })

/*
 * Pause before the next try at the lock on `path`, which is NULL if nobody is known to hold it.
 * KEEL_EBUSY once the time is up, which leaves `err` to the caller.
 */
MUST_CHECK int lock_retry_wait(struct lock_retry *retry, const char *path, struct keel_error *err);

#endif
