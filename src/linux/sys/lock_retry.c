/* lock_retry.c - pauses that grow, until a timeout or a cancellation. */
#include "linux/sys/lock_retry.h"

#include <poll.h>

#include "linux/sys/host.h"

enum { LONGEST_PAUSE_MS = 16 };

int patience_wait(struct patience *patience, const char *path, struct keel_error *err)
{
	uint64_t now_ms = host_runtime.monotonic_ms(&host_runtime);

	if (!patience->pause_ms)
		patience->start_ms = now_ms;
	if (path && patience->timeout_ms &&
	    (int64_t)(now_ms - patience->start_ms) >= patience->timeout_ms)
		return KEEL_EBUSY;
	if (path && !patience->announced && patience->on_wait)
		patience->on_wait(patience->context, path);
	patience->announced |= path != NULL;
	if (patience->canceled && patience->canceled(patience->context))
		return FAIL_PLAIN(err, KEEL_ECANCELED);
	patience->pause_ms = MIN(2 * patience->pause_ms + 1, LONGEST_PAUSE_MS);
	poll(NULL, 0, patience->pause_ms);
	return KEEL_OK;
}
