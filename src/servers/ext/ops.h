/* ops.h - what ops.c and mount.c need from each other. */
#ifndef SERVERS_EXT_OPS_H
#define SERVERS_EXT_OPS_H

#include "servers/ext/volume.h"

extern const struct filesystem_ops ext_ops;

/* As check_grow() in servers/filesystem.h. A reader first makes the checks of a writer's mount. */
int ext_check_grow(struct volume *vol, uint64_t size_bytes, struct fs_growth *out);

/* Frees the volume, whatever the result. */
int ext_unmount(struct volume *vol);

#endif
