/*
 * fd_block.h - an image's file descriptor as a block device.
 *
 * Its blocks are one byte long, because pread() and pwrite() need no alignment. A struct
 * block_range over it therefore makes one system call for each request of data, at any offset, and
 * never writes outside the range, which the jail would punish with SIGSYS. A hole may be wider than
 * was asked, where there are zeros already, but only between `write_start` and `write_end`.
 */
#ifndef LINUX_SERVER_FD_BLOCK_H
#define LINUX_SERVER_FD_BLOCK_H

#include "proto/block.h"

struct fd_block {
	struct block_device device;
	int fd;
	uint64_t write_start, write_end; /* what the jail lets us change; at first, everything */
	uint64_t hole_start, hole_end; /* known to hold no data */
	bool may_truncate, cannot_punch;
	uint64_t unstarted_bytes; /* written since the kernel was last told to write back */
	bool skips_flushes; /* the file would be thrown away after a crash */
	int flush_errno; /* the kernel reports a lost write once; we go on reporting it */
};

static inline struct fd_block *fd_block_of(struct block_device *device)
{
	return CONTAINER_OF(device, struct fd_block, device);
}

bool is_fd_block(const struct block_device *device);

/* Borrows `fd`. */
void fd_block_init(struct fd_block *file, int fd, uint64_t size_bytes, bool read_only);

#endif
