/*
 * erase.h - erases the blocks of what was removed or undone, so that the image keeps none of it.
 *
 * ERASE-1  A freed block is erased after the commit that frees it is durable, and before it can be
 *          allocated again.
 * ERASE-2  File data that an undone operation wrote is erased at once. It lies only where neither
 *          the last commit nor the running transaction has any.
 * ERASE-3  The volume is marked from before the first write until the last erasure is durable: by
 *          the superblock's erase mark, or by the anchor of the block log. A writer that finds the
 *          mark sweeps the volume (sweep.h).
 *
 * An inode and a name are zeroed by the operation that removes them. dir_scrub.c deals with old
 * copies of names, and jbd2_commit.c with the journal. docs/erasing.md has the whole picture.
 */
#ifndef SERVERS_EXT_ERASE_H
#define SERVERS_EXT_ERASE_H

#include "servers/ext/cache.h"

/* Merges adjacent ranges of blocks, so that the device gets few and long ones. Starts as zeros. */
struct eraser {
	uint64_t first, end;
};

int ext_eraser_add(struct volume *vol, struct eraser *eraser, uint64_t first, uint64_t end);
int ext_eraser_finish(struct volume *vol, struct eraser *eraser);

/* ERASE-1. `committed` are the blocks of the commit, before the cache marks them clean. */
int ext_erase_freed(struct volume *vol, struct block_list committed);

/* Around a write of file data to a place that held none. Only the first can fail. */
int ext_new_data_reserve(struct volume *vol);
void ext_new_data_note(struct volume *vol, struct new_data range);

/* ERASE-2: erase what was noted since `savepoint`. A failure only aborts the volume. */
void ext_erase_undone(struct volume *vol, const struct savepoint *savepoint);

/* The same for a running transaction that the block log is about to abandon. */
int ext_erase_abandoned(struct volume *vol);

#endif
