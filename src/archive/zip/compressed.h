/* compressed.h - reads compressed zip members at any offset, several of them at a time. */
#ifndef ARCHIVE_ZIP_COMPRESSED_H
#define ARCHIVE_ZIP_COMPRESSED_H

#include "archive/zip/contents.h"
#include "archive/zip/read_buffer.h"

struct zip_compressed;

/* It reads through `buffer`, which must outlast it. NULL when out of memory. */
struct zip_compressed *zip_compressed_new(struct read_buffer *buffer);
void zip_compressed_free(struct zip_compressed *self);

/* A request for the last byte, or for all of an empty member, checks the size and the CRC. */
MUST_CHECK int zip_compressed_read(struct zip_compressed *self, const struct zip_request *request,
				   struct keel_error *err);

#endif
