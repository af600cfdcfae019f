/* blkid.h - asks libblkid about a filesystem that keel has no server for. */
#ifndef LINUX_SERVER_BLKID_H
#define LINUX_SERVER_BLKID_H

#include <sys/types.h>

#include "detect/detect.h"

/* The name_unknown() callback of detect/detect.h. */
void libblkid_name_volume(struct block_device *device, struct detect_volume *volume,
			  struct keel_volume_names *names);

/* Initialize libblkid before the jail forbids the system calls that this needs. Reads no image. */
void libblkid_warm_up(void);

/*
 * For libc_overrides.c. While the first is true, libblkid is probing a device that is no file, and
 * the other two stand in for its calls on the image's descriptor.
 */
bool libblkid_sees_device(void);
ssize_t libblkid_read(void *data, size_t bytes);
off_t libblkid_seek(off_t offset, int whence);

#endif
