/* fallocate.h - preallocates space for a file, zeroes a range, and punches holes. */
#ifndef SERVERS_EXT_FALLOCATE_H
#define SERVERS_EXT_FALLOCATE_H

#include "servers/ext/volume.h"

/* Both functions start and stop their own handles. */

int ext_fallocate(struct volume *vol, fs_node node, enum fs_fallocate how, uint64_t offset,
		  uint64_t end);

/*
 * For a write at `offset` that found no space. If it is into an unwritten extent, and so only
 * lacked a block to split that, fill the extent with zeros and mark it written. Otherwise
 * return KEEL_ENOSPC, and leave the write's message.
 */
int ext_initialize_extent(struct volume *vol, fs_node node, uint64_t offset);

#endif
