/*
 * contents.c - reads files of equal size from both trees, to find whether their bytes are equal.
 *
 * The read pool reads the source, and each of its workers has a dest_reader for the other side.
 * A hole is equal to zeros, and a range that is a hole on both sides is not read. The first
 * difference clears `may_stay`, which also stops the workers on the file's other segments.
 */
#include "jobs/diff/internal.h"

struct contents {
	struct tree_diff *diff;
	struct dest_reader *readers[READ_MAX_WORKERS]; /* each is opened at its first use */
};

static const struct tree_diff *diff_of(const struct read_worker *worker)
{
	return ((const struct contents *)worker->context)->diff;
}

static void close_old(struct dest_reader **old)
{
	if (*old)
		(*old)->ops->close_file(*old);
}

/* `*out` stays NULL if the destination says that the file counts as different. */
static int open_old(struct read_worker *worker, struct item *item, struct dest_reader **out,
		    struct keel_error *err)
{
	struct contents *contents = worker->context;
	struct dest_reader **reader = &contents->readers[worker->index];
	struct diff_dest *dest = contents->diff->request.dest;
	struct tree_ref file = { .node = item->extra->old_node };
	bool is_open = false;

	if (!*reader)
		TRY(dest->ops->open_reader(dest, reader, err));
	TRY(item_path(item, PATH_IN_DEST, &worker->arena, &file.path, err));
	TRY(dest_error_path(contents->diff, (*reader)->ops->open_file(*reader, file, &is_open, err),
			    err));
	if (is_open)
		*out = *reader;
	else
		item->may_stay = false;
	return KEEL_OK;
}

static int compare_chunk(struct read_worker *worker, struct item *item, struct dest_reader *old,
			 uint64_t offset, struct span data, struct keel_error *err)
{
	struct span old_data = { 0 };

	TRY(dest_error_path(diff_of(worker), old->ops->read(old, offset, data.len, &old_data, err),
			    err));
	if (!span_equal(data, old_data))
		item->may_stay = false;
	return KEEL_OK;
}

static int compare_batch(struct read_worker *worker, const struct read_batch *batch,
			 struct keel_error *err)
{
	for (size_t i = 0; i < batch->count; i++) {
		CLEANUP(close_old) struct dest_reader *old = NULL;
		struct item *item = item_of_file(batch->files[i]);

		TRY(open_old(worker, item, &old, err));
		if (old)
			TRY(compare_chunk(worker, item, old, 0,
					  span_of(batch->data[i], item->file.size_bytes), err));
	}
	return KEEL_OK;
}

/* As read_segment_next_data(), for the first range that is data on either side. */
static int next_range(struct read_worker *worker, const struct read_segment *segment,
		      struct dest_reader *old, uint64_t offset, uint64_t *start, uint64_t *end,
		      struct keel_error *err)
{
	uint64_t old_start = 0, old_end = 0;

	TRY(read_segment_next_data(worker, segment, offset, start, end, err));
	if (*start == offset)
		return KEEL_OK;
	TRY(dest_error_path(diff_of(worker),
			    old->ops->next_data(old, offset, &old_start, &old_end, err), err));
	if (old_start < old_end && old_start < *start) {
		*start = old_start;
		*end = MIN(old_end, segment->end);
	}
	return KEEL_OK;
}

static int compare_segment(struct read_worker *worker, const struct read_segment *segment,
			   struct keel_error *err)
{
	CLEANUP(close_old) struct dest_reader *old = NULL;
	struct item *item = item_of_file(segment->whole->file);
	uint64_t at = segment->start, end = at;

	if (item->may_stay)
		TRY(open_old(worker, item, &old, err));
	while (old && item->may_stay && at < segment->end) {
		struct span data;

		if (at == end) {
			TRY(next_range(worker, segment, old, at, &at, &end, err));
			continue;
		}
		TRY(read_segment_chunk(worker, segment, at, end, &data, err));
		TRY(compare_chunk(worker, item, old, at, data, err));
		at += data.len;
	}
	return KEEL_OK;
}

/* An earlier name that has the same inode as this one on both sides, and is read for both. */
static const struct item *compared_instead(const struct item *item)
{
	const struct item_extra *extra = item->extra;
	const struct item *first =
		extra->group && extra->old_group ? extra->old_group->compared : NULL;

	return first && first != item && first->extra->group == extra->group ? first : NULL;
}

static bool is_to_read(const struct item *item, void *context)
{
	return item->flags & ITEM_TO_COMPARE && !compared_instead(item);
}

static void contents_free(struct contents *contents)
{
	for (size_t i = 0; i < ARRAY_LEN(contents->readers); i++)
		if (contents->readers[i])
			contents->readers[i]->ops->close(contents->readers[i]);
}

int diff_compare_contents(struct tree_diff *diff, struct keel_error *err)
{
	static const struct read_pass_ops ops = { KEEL_PHASE_COMPARE, .batch = compare_batch,
						  .segment = compare_segment };
	CLEANUP(contents_free) struct contents contents = { .diff = diff };

	FOR_EACH_ITEM(item, diff)
		if (item->flags & ITEM_TO_COMPARE && item->extra->old_group &&
		    !item->extra->old_group->compared)
			item->extra->old_group->compared = item;
	TRY(diff_read_source(diff, is_to_read, &ops, &contents, err));
	FOR_EACH_ITEM(item, diff)
		if (item->flags & ITEM_TO_COMPARE && compared_instead(item))
			item->may_stay = compared_instead(item)->may_stay;
	return KEEL_OK;
}
