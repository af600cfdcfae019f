/*
 * umount_status.h - how `keel umount` learns that a mount's images are flushed, or why they are
 * not.
 *
 * The process that serves a mount listens on an abstract socket, named after the mount's device
 * number and a random one. Whoever connects is sent a struct farewell at the end. If there is a
 * layer to save, the name says so, and connecting has it prepared: a struct keel_error then comes
 * first, to say whether to unmount. The serving process never reads from the socket. Each side
 * believes only root and the mount's owner.
 */
#ifndef CLI_MOUNT_UMOUNT_STATUS_H
#define CLI_MOUNT_UMOUNT_STATUS_H

#include <poll.h>
#include <sys/types.h>

#include "base/vec.h"
#include "mount/save_layer.h"

#define FAREWELL_WARNINGS 16

/* The last message. */
struct farewell {
	struct keel_error outcome; /* its code may be KEEL_OK */
	struct keel_error warnings[FAREWELL_WARNINGS]; /* the latest, as a ring */
	_Atomic uint64_t warning_count;
};

/* All zeros until it listens. */
struct farewell_server {
	VEC(struct pollfd) sockets; /* the listener, and then those who have been answered once */
	dev_t device;
	struct save *save;
	pthread_t thread; /* which prepares `save` */
	bool has_thread;
};

/* The device number of the mount at `point`, which needs no answer from that mount. */
MUST_CHECK int farewell_device(const char *point, dev_t *out, struct keel_error *err);

/* `save` may be NULL. If not, another thread uses it until farewell_stop(). */
MUST_CHECK int farewell_listen(struct farewell_server *server, dev_t device, struct save *save,
			       struct keel_error *err);

/* The mount is gone. Refuse newcomers at once, since the next mount may get its device number. */
void farewell_stop(struct farewell_server *server);

/* After that: tell all who wait, and close every socket. */
void farewell_send(struct farewell_server *server, const struct farewell *farewell);

/* A socket that will receive the messages, or -1 if nobody listens. */
int farewell_connect(dev_t device, uid_t owner, bool *saves_layer);

#endif
