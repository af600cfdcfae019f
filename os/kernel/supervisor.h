/*
 * supervisor.h - keeps a filesystem server running. A struct service is the server's program,
 * endpoint and mount, which outlast any one process.
 *
 * SUPERVISOR-1  A server that ends, or makes no progress within its timeout, fails its callers.
 * SUPERVISOR-2  It is replaced before any caller sees the failure, so a retry reaches the new
 *               process.
 * SUPERVISOR-3  A server that cannot start is not restarted for ever. Its callers get its exit
 *               reason.
 */
#ifndef KERNEL_SUPERVISOR_H
#define KERNEL_SUPERVISOR_H

#include "kernel/block_server.h"
#include "kernel/disk_probe.h"
#include "kernel/programs.h"
#include "vfs/vfs.h"

/* The kernel's connection to one server process. */
struct link {
	struct ipc_endpoint seam;
	struct fs_client client;
	struct capability capability;
	uint64_t server; /* its process */
};

struct service {
	const struct program *program; /* NULL for a disk, until its first server has probed it */
	uint64_t timeout_ms;
	const struct block_server *disk; /* what it reads, unless it has `lower` */
	const struct service *lower; /* the service that it reads, unless it has `disk` */
	enum disk_role role; /* of its disk */
	uint32_t rights; /* to its disk */
	struct span settings; /* the kernel's, which a disk's server gets too */
	struct vfs_mount *mount; /* NULL if only another server calls it */

	/* The rest starts as zeros. */
	struct probe_reply probed;
	struct program named; /* the disk program, under the name of the format */
	struct endpoint *endpoint;
	struct region *window;
	struct link links[2]; /* used in turn: the VFS keeps the old one until it gets the new */
	unsigned failed_starts;
	bool has_started; /* its first server is running and has a name, or has failed */
	bool mounted, stopping, crashed;
};

/* `service` must never be freed. Calls made from now on wait for the server to start. */
MUST_CHECK int service_start(struct service *service, struct keel_error *err);

/* Unmount, if it is mounted. Fails too if a server has crashed, and so may have lost writes. */
MUST_CHECK int service_stop(struct service *service, struct keel_error *err);

#endif
