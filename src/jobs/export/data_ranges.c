/*
 * data_ranges.c - finds data ranges with the tree reader's next_data(). The number of ranges and
 * their offsets are limited, so a hostile image cannot use up memory or time.
 */
#include "jobs/export/data_ranges.h"

#include "base/error.h"

/* The map of holes is held in memory, at about 100 bytes a range. Later holes become zeros. */
#define MAX_RANGES ((uint32_t)1 << 19)

/*
 * libarchive must be given every byte of a hole, which takes time. No ext volume has a longer file.
 */
#define MAX_START ((uint64_t)1 << 48)

struct ranges ranges_of(const struct tree_entry *entry, const char *path,
			struct tree_reader *reader)
{
	return (struct ranges){
		.reader = reader,
		.file = { entry->node, path },
		.size_bytes = entry->stat.size_bytes,
		.queries_left = entry->stat.flags & KEEL_STAT_SPARSE ? MAX_RANGES : 0,
	};
}

int ranges_next(struct ranges *ranges, struct keel_error *err)
{
	uint64_t start = ranges->end, end = ranges->size_bytes;

	if (start < end && ranges->queries_left) {
		ranges->queries_left--;
		TRY(ranges->reader->ops->next_data(ranges->reader, ranges->file, start, &start,
						   &end, err));
	}
	ranges->end = MIN(end, ranges->size_bytes);
	ranges->start = MIN(start, ranges->end);
	if (ranges->start > MAX_START && ranges->start < ranges->end)
		return error_at(
			err,
			FAIL(err, KEEL_ELIMIT, "cannot go in an archive: it has data past 256 TiB"),
			ranges->file.path);
	return KEEL_OK;
}
