/* ops.h - what ops.c and mount.c need from each other. */
#ifndef SERVERS_EXT_OPS_H
#define SERVERS_EXT_OPS_H

#include "servers/ext/volume.h"

extern const struct filesystem_ops ext_ops;

/* Frees the volume, whatever the result. */
int ext_unmount(struct volume *vol);

#endif
