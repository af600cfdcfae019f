/* check.h - the check of a whole volume, which comes before any write or replay (FAT-1). */
#ifndef SERVERS_FAT_CHECK_H
#define SERVERS_FAT_CHECK_H

#include "servers/fat/volume.h"

/*
 * KEEL_ECORRUPT if a chain is broken or does not match its file's size, or a cluster has two
 * owners. Clusters that are in use with no owner are only counted. This sets `alloc.used`, and the
 * counts of free entries and of extents. It takes time in proportion to the FAT and the
 * directories.
 */
MUST_CHECK int fat_check(struct volume *vol, uint32_t *lost_clusters);

#endif
