/*
 * farewell.h - how `keel umount` learns that a mount's images are flushed, or why they are not.
 *
 * The process that serves a mount listens on an abstract socket, named after the mount's device
 * number and a random one. Whoever connects waits in its queue, and is sent the outcome at the
 * end. Nothing is ever read from it. Each side believes only root and the mount's owner.
 */
#ifndef FUSE_FAREWELL_H
#define FUSE_FAREWELL_H

#include <sys/types.h>

#include "base/error.h"

/* The device number of the mount at `point`, which needs no answer from that mount. */
MUST_CHECK int farewell_device(const char *point, dev_t *out, struct keel_error *err);

MUST_CHECK int farewell_listen(dev_t device, int *out, struct keel_error *err);

/* Tell all who wait. `outcome->code` may be KEEL_OK. */
void farewell_send(int listener, const struct keel_error *outcome);

/* A socket that will receive one struct keel_error, or -1 if nobody listens. */
int farewell_connect(dev_t device, uid_t owner);

#endif
