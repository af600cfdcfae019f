/*
 * handle.h - the unit of writing: it is undone if it fails, and no commit divides it.
 *
 *	TRY(ext_change_begin(vol, blocks));
 *	return ext_change_end(vol, do_the_work(vol));
 */
#ifndef SERVERS_EXT_HANDLE_H
#define SERVERS_EXT_HANDLE_H

#include "servers/ext/volume.h"

/* The most blocks that it takes to add a name with its inode, or to map a run. */
enum { SPARE_BLOCKS = 32 };

/* It commits first if the transaction is large, or if that is the way to have `blocks` free. */
int ext_change_begin(struct volume *vol, uint64_t blocks);
int ext_change_end(struct volume *vol, int rc);

/* For work of no fixed size: whether to end this change and go on in another. */
int ext_change_should_pause(struct volume *vol, bool *pause);

/* A group of requests: nothing is committed between these two. */
int ext_change_group_begin(struct volume *vol);
int ext_change_group_end(struct volume *vol, bool keep);

int ext_sync(struct volume *vol);

#endif
