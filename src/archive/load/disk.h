/*
 * disk.h - takes a compressed file or a zip for the disk inside it. If keel-server can read that
 * disk where it lies, the load only says so. Otherwise all of it is decompressed and handed over.
 *
 * Each of these sets the load's outcome, or leaves it ARCHIVE_UNKNOWN if no disk is meant.
 */
#ifndef ARCHIVE_LOAD_DISK_H
#define ARCHIVE_LOAD_DISK_H

#include "archive/load/load.h"

/* `contents` is what `input` decompresses to. It has been peeked at, and is no archive. */
MUST_CHECK int load_compressed_disk(struct load *load, const char *compression,
				    struct stream *input, struct stream *contents,
				    struct keel_error *err);

/* The load's zip is open, and its members are in the index. */
MUST_CHECK int load_zipped_disk(struct load *load, struct keel_error *err);

/* Hand over a pipe that is not compressed, so that it needs no copy before it is copied. */
MUST_CHECK int load_plain_disk(struct load *load, struct stream *input, struct keel_error *err);

#endif
