/* ops.h - between the table of operations and the life of a volume. */
#ifndef SERVERS_EXT_OPS_H
#define SERVERS_EXT_OPS_H

#include "servers/ext/volume.h"

extern const struct filesystem_ops ext_ops;

/* Frees the volume, whatever the result. */
int ext_unmount(struct volume *vol);

#endif
