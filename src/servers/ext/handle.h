/*
 * handle.h - handles, as in Linux's JBD2. A handle brackets one operation's changes to metadata,
 * and no commit happens inside it. Unlike in Linux, the changes are undone if the operation fails.
 *
 *     TRY(ext_handle_start(vol, blocks));
 *     return ext_handle_stop(vol, do_the_work(vol));
 */
#ifndef SERVERS_EXT_HANDLE_H
#define SERVERS_EXT_HANDLE_H

#include "servers/ext/volume.h"

/* The most blocks that it takes to add a name with its inode, or to map a run. */
enum { OPERATION_BLOCKS = 32 };

/* KEEL_EROFS with the reason, or the failure that aborted the volume. */
int ext_check_writable(struct volume *vol);

/*
 * Commits the running transaction first if it is large, or if `blocks` are available only by
 * reusing blocks that it has freed (EXT-3).
 */
int ext_handle_start(struct volume *vol, uint64_t blocks);
int ext_handle_stop(struct volume *vol, int rc);

/* For work of no fixed size: whether to stop this handle and continue in a new one. */
int ext_handle_should_restart(struct volume *vol, bool *restart);

/* A group of requests: nothing is committed between these two. */
int ext_request_group_begin(struct volume *vol);
int ext_request_group_end(struct volume *vol, bool keep);

/* How many of these blocks of file data one handle should overwrite. At least one. */
uint64_t ext_handle_limit_overwrite(const struct volume *vol, uint64_t blocks);

/* Fails if the transaction has no room to log them, and the inode. */
int ext_handle_check_overwrite(struct volume *vol, uint64_t blocks);

/* As defer_commit() in servers/filesystem.h. */
int ext_defer_commit(struct volume *vol);

/* Commit. KEEL_EBUSY during a deferral. */
int ext_sync(struct volume *vol);

#endif
