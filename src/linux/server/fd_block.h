/* fd_block.h - the block seam over a range of one descriptor. */
#ifndef LINUX_SERVER_FD_BLOCK_H
#define LINUX_SERVER_FD_BLOCK_H

#include "proto/block.h"

struct device {
	struct block_device block;
	int fd;
	uint64_t start_bytes;
	uint64_t unstarted_bytes; /* written since the kernel was last told to write back */
	int flush_errno; /* the kernel reports a lost write once; we go on reporting it */
};

void device_init(struct device *device, int fd, uint64_t start_bytes, uint64_t size_bytes,
		 bool read_only);

#endif
