/*
 * spare_file.h - the file beside an image that takes the block log's records when the volume is too
 * full for them (struct block_spare in proto/block.h).
 *
 * A jailed helper can be given no descriptor later, so a writer starts with a file that has no
 * name. It gets one only if the helper asks, and loses it when the volume is unmounted.
 */
#ifndef LINUX_IMAGE_SPARE_FILE_H
#define LINUX_IMAGE_SPARE_FILE_H

#include <limits.h>

#include "base/compiler.h"

/* The largest record, with its index. That can be more than the size of a small volume. */
#define SPARE_MAX_BYTES ((uint64_t)272 << 20)

/* All zeros is no file. */
struct spare_file {
	enum spare_state { SPARE_NONE, SPARE_UNNAMED, SPARE_NAMED } state;
	int fd, dir_fd;
	char name[NAME_MAX + 1];
};

/* The volume at `offset_bytes` of the disk in a file. */
struct spare_owner {
	const char *path;
	int fd;
	uint64_t offset_bytes;
};

/* Open the file that an interrupted writer left. There may be none. */
void spare_file_find(struct spare_owner image, bool writable, struct spare_file *out);

/* The same, or else make one with no name. A block device, or a directory, may allow none. */
void spare_file_prepare(struct spare_owner image, struct spare_file *out);

/* For an image that will not outlast a crash. It counts as named, but is in no directory. */
void spare_file_in_memory(struct spare_file *out);

/* Give it its name, durably. */
MUST_CHECK bool spare_file_link(struct spare_file *spare);

/* Once the volume is unmounted. A file that stays is harmless, and the next writer removes it. */
void spare_file_unlink(struct spare_file *spare);

void spare_file_close(struct spare_file *spare);

#endif
