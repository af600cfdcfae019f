/* table.h - the file allocation table, whose entry for each cluster names the next of its chain. */
#ifndef SERVERS_FAT_TABLE_H
#define SERVERS_FAT_TABLE_H

#include "servers/fat/volume.h"

/* What an entry holds if not a cluster. These are FAT32's values, used for all three widths. */
enum { CLUSTER_FREE = 0, CLUSTER_BAD = 0x0ffffff7, CLUSTER_LAST = 0x0fffffff };

MUST_CHECK int fat_table_open(struct volume *vol);
void fat_table_close(struct volume *vol);

/* `cluster` has an entry. Every mark for the end of a chain is given as CLUSTER_LAST. */
MUST_CHECK int fat_table_get(struct volume *vol, uint32_t cluster, uint32_t *next);
MUST_CHECK int fat_table_set(struct volume *vol, uint32_t cluster, uint32_t next);

/* Call before the first change. */
MUST_CHECK int fat_table_choose_copies(struct volume *vol);

/* How many copies of the FAT are written. */
uint32_t fat_table_copies(const struct volume *vol);

/* Set `live.free_entries`, from FSInfo unless the volume is dirty. For one that is only read. */
MUST_CHECK int fat_table_estimate_free(struct volume *vol);

/* Write the changed sectors and FSInfo to the log. */
MUST_CHECK int fat_table_flush(struct volume *vol);

/* Drop the changes, and all that has been read. */
void fat_table_forget(struct volume *vol);

#endif
