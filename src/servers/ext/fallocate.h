/* fallocate.h - preallocates space for a file, zeroes a range, and punches holes. */
#ifndef SERVERS_EXT_FALLOCATE_H
#define SERVERS_EXT_FALLOCATE_H

#include "servers/ext/volume.h"

/* Both functions start and stop their own handles. */

int ext_fallocate(struct volume *vol, fs_node node, enum fs_fallocate how, uint64_t offset,
		  uint64_t end);

/*
 * Call after a write at `offset` has failed with KEEL_ENOSPC. If `offset` is in an unwritten
 * extent, the write lacked only a block for splitting that extent: so fill the whole extent with
 * zeros and mark it written. Otherwise return KEEL_ENOSPC, and keep the write's message.
 */
int ext_initialize_extent(struct volume *vol, fs_node node, uint64_t offset);

#endif
