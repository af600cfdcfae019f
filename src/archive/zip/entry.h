/* entry.h - the headers of one zip member: its entry in the central directory, and the local one.
 */
#ifndef ARCHIVE_ZIP_ENTRY_H
#define ARCHIVE_ZIP_ENTRY_H

#include "archive/zip/contents.h"
#include "archive/zip/directory.h"
#include "archive/zip/format.h"
#include "archive/zip/read_buffer.h"

struct zip_entry {
	struct zip_contents contents;
	struct span name, extra; /* they last until the next entry is read */
	uint8_t host; /* enum zip_host */
	uint16_t dos_date, dos_time;
	uint32_t attributes;
	uint64_t local_at, next_at; /* in the source: its local header, and the next entry */
};

/* The owner frees the two buffers. */
struct zip_headers {
	struct zip_directory directory;
	struct read_buffer central, local;
};

/* Whether the central directory has an entry at `at`. */
MUST_CHECK int zip_entry_exists(struct zip_headers *headers, uint64_t at, bool *out,
				struct keel_error *err);

/* Read the central directory's entry at `at`. That leaves `contents.offset` unknown. */
MUST_CHECK int zip_entry_read(struct zip_headers *headers, uint64_t at, struct zip_entry *out,
			      struct keel_error *err);

/* What a local header adds to its entry. */
struct zip_local {
	struct span extra; /* it lasts until the next use of the `local` buffer */
	bool needs_descriptor; /* it left the CRC or a size to zip_entry_check_descriptor() */
};

/*
 * Read the entry's local header, refuse it if it disagrees, and set `contents.offset`. The data
 * then ends before the central directory.
 */
MUST_CHECK int zip_entry_read_local(struct zip_headers *headers, struct zip_entry *entry,
				    struct zip_local *out, struct keel_error *err);

/* Refuse the data descriptor if it disagrees. `*end` is where it ends. */
MUST_CHECK int zip_entry_check_descriptor(struct zip_headers *headers,
					  const struct zip_contents *contents, uint64_t *end,
					  struct keel_error *err);

/* A cursor on the first extra field with this `id`. If there is none, it has overrun. */
struct cursor zip_extra_find(struct span extra, uint16_t id);

/* The name in a Unicode Path field, or nothing. `*crc` is of the name that it was made from. */
struct span zip_extra_unicode_path(struct span extra, uint32_t *crc);

#endif
