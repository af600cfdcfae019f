/*
 * indexed.h - a disk in a compressed file that has an index of its blocks: xz with several blocks,
 * or zstd's seekable format. A read decompresses only the blocks that it needs.
 *
 * INDEXED-1  No byte of a block is given out until all of the block has been decompressed, and its
 *            size and checksum were right.
 * INDEXED-2  As long as the spool has room, no block is decompressed twice.
 */
#ifndef DISKS_INDEXED_INDEXED_H
#define DISKS_INDEXED_INDEXED_H

#include "disks/disk.h"

/* A file past either of these is read as a stream. `xz -9 -T0` makes blocks of 192 MiB. */
#define INDEXED_MAX_BLOCK_BYTES ((uint32_t)256 << 20)
#define INDEXED_MAX_BLOCKS ((size_t)1 << 20)

/*
 * Read the index of `parent`, and decompress nothing. It succeeds with `*out` NULL if there is no
 * index that is worth using. Blocks that have been decompressed are kept in memory, and then in
 * `spool`, which may be NULL. Borrows `rt`, `parent` and `spool`.
 */
MUST_CHECK int indexed_disk_open(const struct runtime *rt, struct block_device *parent,
				 struct block_device *spool, struct decoded_disk **out,
				 struct keel_error *err);

#endif
