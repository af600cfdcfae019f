/*
 * members.h - takes the members of a tar, a cpio archive or a layer into the index, and finds their
 * data again.
 */
#ifndef ARCHIVE_LOAD_MEMBERS_H
#define ARCHIVE_LOAD_MEMBERS_H

#include "archive/load/load.h"

/* Set the load's `sink`, its `data`, and its `layout` over the files in `layout_index`. */
void members_init(struct load *load);

#endif
