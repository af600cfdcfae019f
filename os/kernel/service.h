/*
 * service.h - a filesystem server, and the kernel task that keeps it running.
 *
 * SERVICE-1  A server that ends, or makes no progress within its timeout, fails its callers.
 * SERVICE-2  It is replaced before any of them hears of that, so trying again reaches the new one.
 * SERVICE-3  One that cannot start is not replaced for ever: its callers get its last words.
 */
#ifndef KERNEL_SERVICE_H
#define KERNEL_SERVICE_H

#include "kernel/block_server.h"
#include "kernel/programs.h"
#include "vfs/vfs.h"

/* The kernel's way to one life of a server. */
struct link {
	struct ipc_endpoint seam;
	struct fs_client client;
	struct capability capability;
	uint64_t server; /* its process */
};

struct service {
	const struct program *program;
	uint64_t timeout_ms;
	const struct block_server *disk; /* it reads either this */
	const struct service *lower; /* or that */
	uint32_t rights; /* to its disk */
	struct vfs_mount *mount; /* NULL if only another server calls it */

	/* The rest starts as zeros. */
	struct endpoint *endpoint;
	struct region *window;
	struct link links[2]; /* the VFS borrows one until it has been given the other */
	unsigned false_starts;
	bool mounted, stopping, crashed;
};

/* `service` lasts for ever. Calls made from now on wait for the server to start. */
MUST_CHECK int service_start(struct service *service, struct keel_error *err);

/* Unmount, if it is mounted. Fails too if a server has crashed, and so may have lost writes. */
MUST_CHECK int service_stop(struct service *service, struct keel_error *err);

#endif
