/*
 * lock_retry.c - sleeps between attempts at a lock. The pause doubles from 1 ms up to 16 ms, and
 * each call checks the timeout and the cancellation callback.
 */
#include "linux/sys/lock_retry.h"

#include <poll.h>

#include "linux/sys/runtime.h"

enum { LONGEST_PAUSE_MS = 16 };

int lock_retry_wait(struct lock_retry *retry, const char *path, struct keel_error *err)
{
	uint64_t now_ms = host_runtime.monotonic_ms(&host_runtime);

	if (!retry->pause_ms)
		retry->start_ms = now_ms;
	if (path && retry->timeout_ms && (int64_t)(now_ms - retry->start_ms) >= retry->timeout_ms)
		return KEEL_EBUSY;
	if (path && !retry->announced && retry->on_wait)
		retry->on_wait(retry->context, path);
	retry->announced |= path != NULL;
	if (retry->canceled && retry->canceled(retry->context))
		return FAIL_PLAIN(err, KEEL_ECANCELED);
	retry->pause_ms = MIN(2 * retry->pause_ms + 1, LONGEST_PAUSE_MS);
	poll(NULL, 0, retry->pause_ms);
	return KEEL_OK;
}
