/*
 * block_client.h - a struct block_device (proto/block.h) for a ring-3 program, backed by one of the
 * kernel's block servers.
 */
#ifndef RUNTIME_BLOCK_CLIENT_H
#define RUNTIME_BLOCK_CLIENT_H

#include "proto/block.h"
#include "runtime/sys.h"

struct disk {
	struct block_device device;
	sys_handle endpoint;
	struct ipc_window region;
};

/* Open the disk through this process's capabilities "disk" and "blocks". */
MUST_CHECK int disk_open(struct disk *out, struct keel_error *err);

#endif
