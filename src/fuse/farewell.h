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

#define FAREWELL_WARNINGS 16

/* The one message. */
struct farewell {
	struct keel_error outcome; /* its code may be KEEL_OK */
	struct keel_error warnings[FAREWELL_WARNINGS]; /* the latest, as a ring */
	_Atomic uint64_t warning_count;
};

/* The device number of the mount at `point`, which needs no answer from that mount. */
MUST_CHECK int farewell_device(const char *point, dev_t *out, struct keel_error *err);

MUST_CHECK int farewell_listen(dev_t device, int *out, struct keel_error *err);

/* Tell all who wait. */
void farewell_send(int listener, const struct farewell *farewell);

/* A socket that will receive the message, or -1 if nobody listens. */
int farewell_connect(dev_t device, uid_t owner);

#endif
