/* fixture.h - makes zip files with libarchive's writer, and opens them from memory. */
#ifndef TESTS_UNIT_ARCHIVE_ZIP_FIXTURE_H
#define TESTS_UNIT_ARCHIVE_ZIP_FIXTURE_H

#include "archive/zip/zip.h"
#include "support/unit.h"
#include "unit/archive/memory_input.h"

/* Append a zip of files named "0", "1" and so on. `options` are libarchive's. */
void put_zip(struct buf *out, const char *options, const struct span *files, size_t count);

/* Bytes that compress to about half. The caller frees them. */
struct span make_text(size_t bytes, uint64_t seed);

struct opened_zip {
	struct source source;
	struct memory_source memory;
	uint64_t read_bytes; /* from the source, so far */
	struct index *index;
	struct zip *zip;
	struct keel_error err;
};

/* Whatever the result, close it afterwards. */
int open_zip(struct opened_zip *opened, struct span bytes);
void close_zip(struct opened_zip *opened);

uint64_t position_of_file(struct opened_zip *opened, size_t number);
int read_file(struct opened_zip *opened, size_t number, uint64_t offset, void *out, size_t bytes);

#endif
