/* check.h - the check of a whole volume, which comes before any write or replay (FAT-1). */
#ifndef SERVERS_FAT_CHECK_H
#define SERVERS_FAT_CHECK_H

#include "servers/fat/volume.h"

/* What is wrong with a volume, although no cluster is at risk. */
struct flaws {
	uint32_t wasted_clusters; /* in no entry's chain, or past the end of a file */
	uint32_t repeated_names; /* counted only on a volume that is marked dirty */
};

/*
 * KEEL_ECORRUPT if a chain is broken or too short for its file, or a cluster has two owners. This
 * sets `alloc.used`, and the counts of free entries and of extents. It takes time in proportion to
 * the FAT and the directories.
 */
MUST_CHECK int fat_check(struct volume *vol, struct flaws *out);

#endif
