/* remote_disk.h - a block device for the disk that an image's jailed helper decodes. */
#ifndef JOBS_BOOT_REMOTE_DISK_H
#define JOBS_BOOT_REMOTE_DISK_H

#include "linux/image/image.h"
#include "proto/block.h"

struct remote_disk {
	struct block_device device; /* its blocks are bytes */
	struct image *image;
	vfs_handle file;
};

/* Borrows `image`, which has its whole disk mounted as HELPER_RAW_FILE. */
MUST_CHECK int remote_disk_open(struct image *image, struct remote_disk *out,
				struct keel_error *err);

#endif
