/* libarchive_stream.h - decompresses one zip member with libarchive, which alone has PPMd. */
#ifndef ARCHIVE_ZIP_LIBARCHIVE_STREAM_H
#define ARCHIVE_ZIP_LIBARCHIVE_STREAM_H

#include "archive/stream/stream.h"
#include "archive/zip/contents.h"

/* As zip_method_open(). */
MUST_CHECK int zip_libarchive_stream(const struct zip_contents *contents, struct stream *input,
				     struct stream **out, struct keel_error *err);

#endif
