/*
 * nbd.h - serves a block device to QEMU over a socket pair, in the Network Block Device protocol.
 * That is how the guest gets a volume of an encoded disk, which QEMU itself must not parse.
 *
 * NBD-1  No request reaches the device unless it lies inside the range, and none changes it unless
 *        the range is writable.
 */
#ifndef JOBS_BOOT_NBD_H
#define JOBS_BOOT_NBD_H

#include <pthread.h>

#include "base/buf.h"
#include "base/error.h"
#include "proto/block.h"

struct nbd_server {
	struct block_device *device; /* its blocks are bytes */
	uint64_t start, bytes;
	bool writable;

	/* The rest starts as zeros. */
	bool is_running;
	pthread_t thread;
	int socket;
	struct keel_error failure; /* the device's first; valid after nbd_stop() */
};

/* Serve from a new thread. `*client` receives the other end of the socket. */
MUST_CHECK int nbd_start(struct nbd_server *server, int *client, struct keel_error *err);

/* Wait for the request in hand, and close the socket. It need not be running. */
void nbd_stop(struct nbd_server *server);

#endif
