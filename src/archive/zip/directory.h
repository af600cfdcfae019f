/* directory.h - finds a zip file's central directory, from the end record that follows it. */
#ifndef ARCHIVE_ZIP_DIRECTORY_H
#define ARCHIVE_ZIP_DIRECTORY_H

#include "archive/stream/source.h"

struct zip_directory {
	uint64_t start; /* in the source */
	uint64_t limit; /* where the end record starts, or the one of Zip64 */
	uint64_t base; /* what to add to the archive's offsets: the length of a prefix, or 0 */
	uint64_t stated_bytes, stated_count;
	bool is_zip64;
};

/* A zip that is cut, or that is one part of several, is refused. */
MUST_CHECK int zip_directory_find(const struct source *source, struct zip_directory *out,
				  struct keel_error *err);

/* Whether the end record agrees that `count` entries, which stop at `stop`, are all there are. */
bool zip_directory_is_whole(const struct zip_directory *directory, uint64_t count, uint64_t stop);

#endif
