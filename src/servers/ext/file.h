/* file.h - reads and writes the contents of files and symlinks. */
#ifndef SERVERS_EXT_FILE_H
#define SERVERS_EXT_FILE_H

#include "servers/ext/disk.h"
#include "servers/ext/inode.h"

/* The range lies within the inode's size. */
int ext_file_read(struct volume *vol, struct inode *inode, uint64_t offset, uint8_t *data,
		  size_t bytes);
int ext_file_next_data(struct volume *vol, struct inode *inode, uint64_t offset, uint64_t *start,
		       uint64_t *end);
int ext_file_readlink(struct volume *vol, struct inode *inode, struct buf *out);

/* The rest must be called inside a handle. */

/* Write at least one byte from the front of `*data`, and take what was written off it. */
int ext_file_write_some(struct volume *vol, struct inode *inode, uint64_t offset,
			struct span *data);
int ext_file_set_target(struct volume *vol, struct inode *inode, struct span target);

/* Write zeros in place, over whatever data there is from `offset` up to `end`. */
int ext_file_zero(struct volume *vol, struct inode *inode, uint64_t offset, uint64_t end);

/* Find blocks for the hole `*run`, whose count may shrink. The caller adds them to the map. */
int ext_file_fill_hole(struct volume *vol, struct inode *inode, struct run *run);

/* KEEL_ECORRUPT if this run of a file overlaps a system zone (EXT-4) or cached metadata. */
int ext_file_check_overwritable(struct volume *vol, const struct run *run);

/* Stores the inode. Stop the handle with ext_orphan_handle_stop(). */
int ext_file_truncate(struct volume *vol, struct inode *inode, uint64_t size_bytes);

/* KEEL_ELIMIT unless the file can reach `bytes` past `offset`. */
int ext_file_check_size_limit(struct volume *vol, const struct inode *inode, uint64_t offset,
			      uint64_t bytes);

/* Give a new inode the kind of block map that the volume prefers. */
void ext_file_init_map(const struct volume *vol, struct inode *inode);

/* How to write a run or a hole, as it was found in a block map. */
enum write_kind ext_file_write_kind(const struct volume *vol, const struct run *run);

/* Write file data at a byte of the volume. NULL stands for zeros. No handle can undo this. */
int ext_file_put(struct volume *vol, uint64_t at, const uint8_t *data, size_t bytes,
		 enum write_kind kind);

#endif
