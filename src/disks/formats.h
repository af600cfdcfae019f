/*
 * formats.h - the table of the disk formats that keel decodes.
 *
 * detect/disk.c decides which one a file has. Compression is not among them: it may hold any file,
 * and is undone first (linux/image/archive_or_disk.h).
 */
#ifndef DISKS_FORMATS_H
#define DISKS_FORMATS_H

#include "disks/disk.h"

/* The name for no format at all: the bytes are the disk's own. */
#define DISK_RAW "raw"

/* NULL if no format has this name. */
const struct disk_format *disk_format_named(const char *name);

/* The format whose header `file` starts with, or NULL. */
MUST_CHECK int disk_format_probe(struct block_device *file, const struct disk_format **out,
				 struct keel_error *err);

/* Add ", NAME" to the error's message for every format. */
void disk_formats_append_names(struct keel_error *err);

#endif
