/*
 * readahead.h - the hook by which each read lets the mount prefetch what is likely to be read next.
 */
#ifndef MOUNT_READAHEAD_H
#define MOUNT_READAHEAD_H

#include "mount/mounted_fs.h"

/* How far ahead of a reader to be. */
#define READAHEAD_BYTES (4 * PREFETCH_RANGE_BYTES)

/*
 * Note that the range `now` of `file` is being read, and queue what is likely to be read next.
 * `end` is the offset up to which the image in `now` holds the file's data.
 */
void readahead_note_read(struct mounted_fs *fs, struct inode *file, const struct file_range *now,
			 uint64_t end);

#endif
