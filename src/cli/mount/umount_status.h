/*
 * umount_status.h - how `keel umount` learns that a mount's images are flushed, or why they are
 * not.
 *
 * The daemon listens on an abstract Unix socket, named after the mount's device number and a random
 * number. Each client is sent a struct umount_status when the mount has ended. If there is a layer
 * to save, the name says so, and a connection makes the daemon write the layer. A struct keel_error
 * then comes first, to say whether to unmount. The daemon never reads from the socket. Each side
 * checks SO_PEERCRED, and trusts only root and the mount's owner.
 */
#ifndef CLI_MOUNT_UMOUNT_STATUS_H
#define CLI_MOUNT_UMOUNT_STATUS_H

#include <poll.h>
#include <sys/types.h>

#include "base/vec.h"
#include "mount/save_layer.h"

#define UMOUNT_STATUS_WARNINGS 16

/* The last message. */
struct umount_status {
	struct keel_error outcome; /* its code may be KEEL_OK */
	struct keel_error warnings[UMOUNT_STATUS_WARNINGS]; /* the latest, as a ring */
	_Atomic uint64_t warning_count;
};

/* All zeros until it listens. */
struct umount_status_server {
	/*
	 * The listening socket, and then each client that has been sent the result of
	 * save_prepare().
	 */
	VEC(struct pollfd) sockets;
	dev_t device;
	struct save *save;
	pthread_t thread; /* accepts clients, and calls save_prepare() for each */
	bool has_thread;
};

/* Get the device number of the mount at `point`, without sending its daemon a FUSE request. */
MUST_CHECK int mount_device_number(const char *point, dev_t *out, struct keel_error *err);

/* `save` may be NULL. If not, another thread uses it until umount_status_stop(). */
MUST_CHECK int umount_status_listen(struct umount_status_server *server, dev_t device,
				    struct save *save, struct keel_error *err);

/* The mount is gone. Refuse connections now, since the next mount may get its device number. */
void umount_status_stop(struct umount_status_server *server);

/* After that, send `status` to every client, and close every socket. */
void umount_status_send(struct umount_status_server *server, const struct umount_status *status);

/* A socket that will receive the messages, or -1 if nobody listens. */
int umount_status_connect(dev_t device, uid_t owner, bool *saves_layer);

#endif
