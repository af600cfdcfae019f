/* resize.h - grows a mounted volume: check_grow() and grow() of servers/filesystem.h. */
#ifndef SERVERS_EXT_RESIZE_H
#define SERVERS_EXT_RESIZE_H

#include "servers/ext/volume.h"

/* The volume must have its system zones, and its journal open, even if it is only being read. */
int ext_resize_check(struct volume *vol, uint64_t size_bytes, struct fs_growth *out);

/* Do the next part. Another size, or a failure, starts the work afresh. */
int ext_resize_step(struct volume *vol, uint64_t size_bytes, struct fs_growth *out);

/* Forget a growth that is not finished. */
void ext_resize_abandon(struct volume *vol);

#endif
