/*
 * log.h - a volume without a journal commits through the block log (block/log/log.h), which keeps
 * its records in free blocks.
 */
#ifndef SERVERS_EXT_LOG_H
#define SERVERS_EXT_LOG_H

#include "servers/ext/volume.h"

/* Set `vol->log`, send all further I/O through it, and read the superblock again. */
int ext_log_open(struct volume *vol);

/* Whether the volume is marked unclean only because keel was interrupted. */
bool ext_log_is_interrupted(const struct volume *vol);

/* Ask for a spare device if the transaction, with `more_blocks`, has outgrown the free space. */
void ext_log_seek_room(struct volume *vol, uint64_t more_blocks);

/* Before the first change: KEEL_ECORRUPT if damage would leave its commit no place. */
int ext_log_check_bitmaps(struct volume *vol);

/* The most blocks that one commit can log, in the space that is free now. */
size_t ext_log_capacity(const struct volume *vol);

/* The same, without a spare device. */
size_t ext_log_capacity_in_volume(const struct volume *vol);

/* The file data that the running transaction has overwritten, and must log. */
size_t ext_log_data_blocks(const struct volume *vol);

/* How many blocks are never allocated, so that a removal can always be logged. */
uint64_t ext_log_least_reserve(const struct volume *vol);

/* How many must stay free now: those, or as many as the running transaction needs. */
uint64_t ext_log_reserved_blocks(const struct volume *vol);

#endif
