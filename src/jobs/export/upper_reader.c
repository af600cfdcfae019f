/*
 * upper_reader.c - asks the overlay's server, with FS_LOCATE, which layer holds each range of a
 * file, and skips the ranges of the lower layers.
 */
#include "jobs/export/upper_reader.h"

/* How much is taken for data where holes cannot be found. */
enum { STEP_BYTES = 1 << 20 };

static struct upper_reader *upper_of(struct tree_reader *reader)
{
	return CONTAINER_OF(reader, struct upper_reader, reader);
}

static int upper_read(struct tree_reader *reader, struct tree_piece *pieces, size_t count,
		      struct keel_error *err)
{
	struct tree_reader *merged = upper_of(reader)->merged;

	return merged->ops->read(merged, pieces, count, err);
}

static int locate(struct image *overlay, fs_node file, uint64_t offset, struct fs_mapping *out,
		  struct keel_error *err)
{
	struct fs_call call = { .request = { .op = FS_LOCATE,
					     .node = file,
					     .offset = offset,
					     .limit = INT64_MAX - offset } };
	size_t done;

	TRY(vfs_submit(overlay->user, overlay->root, &call, 1, FS_RUN_ALL, &done, err));
	*out = call.mapping;
	return KEEL_OK;
}

static int upper_next_data(struct tree_reader *reader, struct tree_ref file, uint64_t offset,
			   uint64_t *start, uint64_t *end, struct keel_error *err)
{
	struct tree_reader *merged = upper_of(reader)->merged;

	for (struct fs_mapping place;; offset = place.end) {
		TRY(locate(upper_of(reader)->overlay, file.node, offset, &place, err));
		if (place.end <= offset) {
			*start = *end = offset;
			return KEEL_OK;
		}
		if (place.layer)
			continue;
		/* Within the lower file's size, the search for holes needs that file's layer. */
		if (merged->ops->next_data(merged, file, offset, start, end, err) < 0) {
			*start = offset;
			*end = offset + STEP_BYTES;
		}
		*end = MIN(*end, place.end);
		if (*start < *end)
			return KEEL_OK;
	}
}

struct upper_reader upper_reader_on(struct image *overlay, struct tree_reader *merged)
{
	static const struct tree_reader_ops ops = { upper_read, upper_next_data, NULL };

	return (struct upper_reader){ { &ops }, merged, overlay };
}
