/* zip.h - reads a zip file: its central directory into an index, and any file's data on demand. */
#ifndef ARCHIVE_ZIP_ZIP_H
#define ARCHIVE_ZIP_ZIP_H

#include "archive/index/index.h"
#include "archive/stream/source.h"

struct zip;

/* Whether `source` is a zip file, with or without other bytes before it, or the start of one. */
MUST_CHECK int zip_probe(const struct source *source, bool *is_zip, struct keel_error *err);

/* Add every member to `index`. `source` must outlast `*out`, which is set only on success. */
MUST_CHECK int zip_open(const struct source *source, struct index *index, struct zip **out,
			struct keel_error *err);
/* For CLEANUP(). `*zip` may be NULL. */
void zip_drop(struct zip **zip);

/* For index_mount(). It lasts until zip_drop(). */
struct index_data *zip_data(struct zip *zip);

/* Write words such as "zip64 compression=deflate", for struct fs_description. */
void zip_features(const struct zip *zip, char *out, size_t room);

/* Use each library once, while the process is not yet jailed. */
void zip_warm_up(void);

#endif
