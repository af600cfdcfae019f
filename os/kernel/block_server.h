/*
 * block_server.h - a kernel task that puts one disk on an endpoint.
 *
 * BLOCKSERVER-1  A request is served only if its sender holds both the endpoint and the region.
 * BLOCKSERVER-2  It stays inside the disk and the region, and writes to neither without the right.
 * BLOCKSERVER-3  Requests finish in order. So a successor finds a dead client's last one finished.
 */
#ifndef KERNEL_BLOCK_SERVER_H
#define KERNEL_BLOCK_SERVER_H

#include "kernel/ipc.h"
#include "proto/block.h"

struct block_server {
	struct block_device *device;
	struct endpoint *endpoint;
	struct region *region;
};

/* `server` lasts for ever. */
MUST_CHECK int block_server_start(struct block_server *server, struct block_device *device,
				  const char *name, struct keel_error *err);

/* Give a process the capabilities "disk", with these rights, and "blocks". */
MUST_CHECK int block_server_grant(const struct block_server *server, struct process *client,
				  uint32_t rights, struct keel_error *err);

#endif
