/*
 * orphan.h - deletes and truncates inodes so that a crash leaks no blocks.
 *
 * An inode is on the superblock's orphan list while it is open with no name, or while
 * deleting or truncating it spans transactions. Whoever mounts the volume next finishes the job.
 */
#ifndef SERVERS_EXT_ORPHAN_H
#define SERVERS_EXT_ORPHAN_H

#include "servers/ext/inode.h"

bool ext_is_open(const struct volume *vol, uint32_t number);
int ext_open(struct volume *vol, fs_node node);
int ext_close(struct volume *vol, fs_node node);

/*
 * Inside a handle, after an inode has lost its last link or some of its size: free what it no
 * longer needs, itself included, and store it. `listed` is whether it is an orphan already.
 */
int ext_orphan_process(struct volume *vol, struct inode *inode, bool listed);

/* ext_handle_stop() for such a handle. It frees any remaining blocks in further handles. */
int ext_orphan_handle_stop(struct volume *vol, int rc);

/* At mount and unmount: finish with every orphan, in the list or in the orphan file. */
int ext_orphans_clean_up(struct volume *vol);

/* Between orphan.c and orphan_file.c. ext_orphan_load() refuses a reserved inode. */
int ext_orphan_load(struct volume *vol, uint32_t number, struct inode *out);
int ext_orphan_file_clean_up(struct volume *vol);

#endif
