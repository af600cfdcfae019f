/* methods.h - the compression methods of zip files: their names, and which of them can be read. */
#ifndef ARCHIVE_ZIP_METHODS_H
#define ARCHIVE_ZIP_METHODS_H

#include "archive/stream/stream.h"
#include "archive/zip/contents.h"

/* One word, or NULL for an unknown method. */
const char *zip_method_name(uint16_t method);

/* Refuse what cannot be read, and sizes that the method rules out. */
MUST_CHECK int zip_method_check(const struct zip_contents *contents, struct keel_error *err);

/* A stream of what `input`, the data of a member that is not stored, decompresses to. */
MUST_CHECK int zip_method_open(const struct zip_contents *contents, struct stream *input,
			       struct stream **out, struct keel_error *err);

#endif
