/*
 * commit.h - commits the running transaction: to the volume's journal, or if it has none, through
 * the block log.
 */
#ifndef SERVERS_EXT_COMMIT_H
#define SERVERS_EXT_COMMIT_H

#include "servers/ext/volume.h"

/* Make every change so far durable. */
int ext_commit(struct volume *vol);

/* The most blocks that one transaction can hold. */
size_t ext_commit_capacity(const struct volume *vol);

/* After the last commit: leave the volume as if cleanly unmounted. */
int ext_commit_stop(struct volume *vol);

#endif
