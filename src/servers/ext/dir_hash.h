/* dir_hash.h - hashes a file name, for a directory's htree index. */
#ifndef SERVERS_EXT_DIR_HASH_H
#define SERVERS_EXT_DIR_HASH_H

#include "servers/ext/volume.h"

enum hash_version { HASH_LEGACY, HASH_HALF_MD4, HASH_TEA, HASH_VERSIONS };

/* Always even: in an index, the low bit of a key has another use. */
uint32_t ext_hash_name(const struct volume *vol, enum hash_version version, struct span name);

/* The one that a new index gets. */
enum hash_version ext_hash_default(const struct volume *vol);

/*
 * If the superblock does not say whether names are hashed as signed bytes, keel takes them to be,
 * while Linux goes by its compiler. Make the next write of the superblock say so.
 */
void ext_hash_record_signedness(struct volume *vol);

#endif
