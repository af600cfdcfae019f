/* blkid.h - asks libblkid for the name of a filesystem that keel has no server for. */
#ifndef LINUX_SERVER_BLKID_H
#define LINUX_SERVER_BLKID_H

#include "detect/detect.h"

/* The name_unknown() callback of detect/detect.h. It names nothing on a decoded disk. */
void libblkid_name_volume(struct block_device *device, struct detect_volume *volume);

/* Initialize libblkid before the jail forbids the system calls that this needs. Reads no image. */
void libblkid_warm_up(void);

#endif
