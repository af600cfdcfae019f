/*
 * erase.h - zeroes the clusters that files have stopped using (FAT-6).
 *
 * A cluster is *suspect* if it has been taken or released since it was last erased. Once no commit
 * on the disk uses it, all that it holds is removed or abandoned data.
 */
#ifndef SERVERS_FAT_ERASE_H
#define SERVERS_FAT_ERASE_H

#include "servers/fat/volume.h"

/* Erase the suspect ones among these available clusters, so that none keeps a tail of old data. */
MUST_CHECK int fat_erase_before_reuse(struct volume *vol, struct run run);

/* Erase the suspect clusters that the last commit does not use. No change may be pending. */
MUST_CHECK int fat_erase_suspects(struct volume *vol);

/* Erase all free clusters, since a crash has lost the list of suspects. */
MUST_CHECK int fat_erase_free_space(struct volume *vol);

/* Erase clusters that are free on the disk. */
MUST_CHECK int fat_erase_run(struct volume *vol, struct run run);

#endif
