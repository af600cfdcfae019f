/* readahead.h - guessing what will be read next. */
#ifndef MOUNT_READAHEAD_H
#define MOUNT_READAHEAD_H

#include "mount/fs.h"

/* How far ahead of a reader to be. */
#define FORECAST_BYTES (4 * AHEAD_PIECE_BYTES)

/* `file` is being read at `now`, and that source has its bytes up to `end`. */
void forecast(struct fs *fs, struct inode *file, const struct piece *now, uint64_t end);

#endif
