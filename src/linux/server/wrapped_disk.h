/*
 * wrapped_disk.h - the device that keel-server takes for its file, if the grant says that the disk
 * is inside a zip or in compressed blocks. Disk formats such as qcow2 go on top of it.
 */
#ifndef LINUX_SERVER_WRAPPED_DISK_H
#define LINUX_SERVER_WRAPPED_DISK_H

#include "block/range.h"
#include "disks/disk.h"
#include "linux/image/helper_protocol.h"

/* Start one as all zeros. */
struct wrapped_disk {
	struct block_device *device; /* the file itself, if nothing is wrapped */
	struct block_range member;
	struct block_device spool;
	struct decoded_disk *indexed;
};

/* Set `self->device`. Borrows `rt` and `file`. */
MUST_CHECK int wrapped_disk_open(struct wrapped_disk *self, const struct runtime *rt,
				 const struct helper_grant *grant, struct block_device *file,
				 struct keel_error *err);

#endif
