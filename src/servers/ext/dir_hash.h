/* dir_hash.h - hashes a file name, for a directory's htree index. */
#ifndef SERVERS_EXT_DIR_HASH_H
#define SERVERS_EXT_DIR_HASH_H

#include "servers/ext/volume.h"

enum hash_version { HASH_LEGACY, HASH_HALF_MD4, HASH_TEA, HASH_VERSIONS };

/* The result is always even: an htree key's low bit marks a hash that continues (htree.h). */
uint32_t ext_hash_name(const struct volume *vol, enum hash_version version, struct span name);

/* The hash that a new htree uses. */
enum hash_version ext_hash_default(const struct volume *vol);

/*
 * If the superblock does not say whether names are hashed as signed bytes, keel treats them as
 * signed, while Linux follows the signedness of its `char`. Make the next write of the superblock
 * record that they are signed.
 */
void ext_hash_record_signedness(struct volume *vol);

#endif
