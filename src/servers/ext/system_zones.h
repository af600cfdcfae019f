/*
 * system_zones.h - the blocks whose purpose is fixed when the volume is made: superblocks,
 * descriptors, bitmaps, inode tables and the journal.
 *
 * No two of them overlap, and no other block that is written, allocated or freed lies
 * among them, whatever a bitmap or a block map says (EXT-4). Only a writable volume has zones.
 */
#ifndef SERVERS_EXT_SYSTEM_ZONES_H
#define SERVERS_EXT_SYSTEM_ZONES_H

#include "servers/ext/volume.h"

int ext_zones_build(struct volume *vol);

/* The index of the first zone that ends after `block`. */
size_t ext_zones_seek(const struct volume *vol, uint64_t block);

/* KEEL_ECORRUPT unless these blocks are in the volume and in no zone. */
int ext_zones_check(struct volume *vol, uint64_t first, uint64_t count);

#endif
