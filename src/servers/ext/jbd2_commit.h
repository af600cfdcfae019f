/*
 * jbd2_commit.h - writes transactions to the journal, and recovers it after a crash.
 */
#ifndef SERVERS_EXT_JBD2_COMMIT_H
#define SERVERS_EXT_JBD2_COMMIT_H

#include "servers/ext/cache.h"

/* Mark a volume with a journal as in use, if it is not yet. This comes before any other write. */
int ext_journal_start(struct volume *vol);

/* Make these blocks and all file data durable, together. */
int ext_journal_write(struct volume *vol, struct block_list list);

/* After the last commit: leave the volume as if cleanly unmounted. */
int ext_journal_stop(struct volume *vol);

/* The most blocks that one transaction can hold. */
size_t ext_journal_capacity(const struct volume *vol);

/*
 * Find the blocks of the journal's committed transactions, and make reads see them (struct remap).
 * Writes nothing.
 */
int ext_recovery_scan(struct volume *vol);

/* Write those blocks to their places, and empty the journal. */
int ext_recovery_apply(struct volume *vol);

#endif
