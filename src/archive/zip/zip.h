/*
 * zip.h - reads a zip file: its central directory into an index, and any file's data on demand.
 *
 * ZIP-1  No byte of the source belongs to two members, or to a member and the central directory.
 * ZIP-2  A reader that goes from a file's start to its end gets the last bytes only once the size
 *        and the CRC have been verified.
 */
#ifndef ARCHIVE_ZIP_ZIP_H
#define ARCHIVE_ZIP_ZIP_H

#include "archive/index/index.h"
#include "archive/stream/stream.h"
#include "archive/zip/contents.h"

/* A read that must pass over earlier data for longer than this is KEEL_EIO. */
#define ZIP_MAX_SEEK_MS 5000

struct zip;

/* Whether `source` is a zip file, with or without other bytes before it, or the start of one. */
MUST_CHECK int zip_probe(const struct source *source, bool *is_zip, struct keel_error *err);

/* Whether `head` starts with a member's local header, as a zip does that has no prefix. */
bool zip_starts_with_member(struct span head);

/* Add every member to `index`. `source` must outlast `*out`, which is set only on success. */
MUST_CHECK int zip_open(const struct source *source, struct index *index, struct zip **out,
			struct keel_error *err);
/* For CLEANUP(). `*zip` may be NULL. */
void zip_drop(struct zip **zip);

/* For index_mount(). It lasts until zip_drop(). */
struct index_data *zip_data(struct zip *zip);

/* The regular files, apart from those in which macOS keeps its metadata. */
struct zip_files {
	uint64_t count;
	struct zip_contents last;
};

struct zip_files zip_count_files(const struct zip *zip);

/* A stream of the one such file, which ends without an error only if its size and CRC are right. */
MUST_CHECK int zip_stream_only_file(const struct zip *zip, struct stream **out,
				    struct keel_error *err);

/* Write words such as "zip64 compression=deflate", for struct fs_description. */
void zip_features(const struct zip *zip, char *out, size_t room);

/* Use each library once, and load the time zone of DOS times, before the process is jailed. */
void zip_warm_up(void);

#endif
