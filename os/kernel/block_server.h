/*
 * block_server.h - a kernel task that serves one disk to ring 3. Requests arrive on an IPC
 * endpoint, and the data goes through a shared memory region.
 *
 * BLOCKSERVER-1  A request is served only if its sender holds both the endpoint and the region.
 * BLOCKSERVER-2  It stays inside the disk and the region, and writes to neither without the right.
 * BLOCKSERVER-3  Requests finish in order. So a dead client's last request has finished before its
 *                replacement's first one starts.
 */
#ifndef KERNEL_BLOCK_SERVER_H
#define KERNEL_BLOCK_SERVER_H

#include "kernel/ipc.h"
#include "proto/block.h"

struct block_server {
	struct block_device *device;
	struct endpoint *endpoint;
	struct region *region;
	struct process *task;
};

/* `server` must last until it is stopped. */
MUST_CHECK int block_server_start(struct block_server *server, struct block_device *device,
				  const char *name, struct keel_error *err);

/* Only the process that started the server may stop it, and only after its clients have ended. */
void block_server_stop(struct block_server *server);

/* Give a process the capabilities "disk", with these rights, and "blocks". */
MUST_CHECK int block_server_grant(const struct block_server *server, struct process *client,
				  uint32_t rights, struct keel_error *err);

#endif
