/* disk.h - the block seam, over a block server. */
#ifndef RUNTIME_DISK_H
#define RUNTIME_DISK_H

#include "proto/block.h"
#include "runtime/sys.h"

struct disk {
	struct block_device device;
	sys_handle endpoint;
	struct ipc_window region;
};

/* From the capabilities called "disk" and "blocks". */
MUST_CHECK int disk_open(struct disk *out, struct keel_error *err);

#endif
