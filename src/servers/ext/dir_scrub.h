/*
 * dir_scrub.h - zeroes the bytes of a directory that no entry and no index uses.
 *
 * When Linux or e2fsprogs splits a block or gives a directory an index, the names that move can
 * leave copies behind, in any block. So a name is gone only once its whole directory is scrubbed.
 * That is put off until the unmount, so that it is done once however many names are removed.
 */
#ifndef SERVERS_EXT_DIR_SCRUB_H
#define SERVERS_EXT_DIR_SCRUB_H

#include "servers/ext/volume.h"

/* Note a directory that is losing a name. */
int ext_dir_scrub_later(struct volume *vol, uint32_t dir);

/* Outside a handle. They pass over what is damaged, or is no longer a directory. */
int ext_dir_scrub(struct volume *vol, uint32_t dir);
int ext_dir_scrub_noted(struct volume *vol);

#endif
