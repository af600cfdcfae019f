/* check.h - the check of a whole volume, which comes before any write or replay (FAT-1). */
#ifndef SERVERS_FAT_CHECK_H
#define SERVERS_FAT_CHECK_H

#include "servers/fat/volume.h"

/* Clusters that are in use for nothing. They do no harm. */
struct waste {
	uint32_t lost; /* in no entry's chain */
	uint32_t surplus; /* in a file's chain, but past its end */
};

/*
 * KEEL_ECORRUPT if a chain is broken or too short for its file, or a cluster has two owners; and
 * on a dirty volume, if a directory has a name twice. This sets `alloc.used`, and the counts of
 * free entries and of extents. It takes time in proportion to the FAT and the directories.
 */
MUST_CHECK int fat_check(struct volume *vol, struct waste *out);

#endif
