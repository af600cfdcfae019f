/*
 * sweep.h - finishes the erasing after keel was interrupted (ERASE-3).
 *
 * Nothing records where the interrupted writer put data, or what it had yet to erase. So a sweep
 * erases all free blocks, all free inodes, and the unused bytes of all directories.
 *
 * SWEEP-1  No block is erased unless its bitmap has it free, it is in no system zone, and no inode
 *          has it. If a bitmap disagrees with those, the volume is damaged, and the mark stays.
 * SWEEP-2  A sweep changes nothing that is in use, so it can be cut short and repeated.
 */
#ifndef SERVERS_EXT_SWEEP_H
#define SERVERS_EXT_SWEEP_H

#include "servers/ext/volume.h"

/* Call on a writable volume, before any operation. */
int ext_sweep(struct volume *vol);

#endif
