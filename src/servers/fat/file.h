/* file.h - the data of regular files. FAT has no holes, so a gap is filled with zeros. */
#ifndef SERVERS_FAT_FILE_H
#define SERVERS_FAT_FILE_H

#include "servers/fat/inode.h"

#define MAX_FILE_BYTES UINT32_MAX

/* The range lies within the file. */
MUST_CHECK int fat_file_read(struct volume *vol, const struct inode *inode, uint64_t offset,
			     uint8_t *data, size_t bytes);

/* These two store the inode. */
MUST_CHECK int fat_file_write(struct volume *vol, struct inode *inode, uint64_t offset,
			      struct span data);
MUST_CHECK int fat_file_truncate(struct volume *vol, struct inode *inode, uint64_t size_bytes);

#endif
