/* readers.h - the readers of one uncompressed archive, from which stream_archive.c chooses. */
#ifndef ARCHIVE_TAR_READERS_H
#define ARCHIVE_TAR_READERS_H

#include "archive/tar/tar.h"

/* As tar_read(), for a caller that learns only afterwards whether the stream was whole. */
MUST_CHECK int tar_read_members(struct stream *stream, struct member_sink *sink, bool *has_marker,
				struct keel_error *err);

/* The error for a tar without an end marker. */
int tar_fail_unmarked(struct keel_error *err);

/* Hand each member of one cpio archive to `sink`. `stream` is left just after the trailer. */
MUST_CHECK int cpio_read(struct stream *stream, struct member_sink *sink, struct keel_error *err);

#endif
