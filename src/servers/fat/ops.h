/* ops.h - FAT's table of operations. */
#ifndef SERVERS_FAT_OPS_H
#define SERVERS_FAT_OPS_H

#include "servers/fat/volume.h"

extern const struct filesystem_ops fat_ops;

/* mount.c. Frees the volume, whatever the result. */
MUST_CHECK int fat_unmount(struct volume *vol);

#endif
