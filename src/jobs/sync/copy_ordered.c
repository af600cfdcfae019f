/*
 * copy_ordered.c - stages the new files, symlinks and special files in an image, in the order of
 * their paths.
 *
 * An image's server takes one request at a time, and where it puts a file depends on those before
 * it. So the source is read in parallel, but written in one order (tree/read_ordered.h).
 *
 * SYNC-6  The calls on the transaction depend on the files' paths, attributes and bytes, and on
 *         which files have holes. As in cp(1), such a file gets one for each block of zeros,
 *         wherever the source has them. Any other gets none: a swap file must not.
 */
#include <string.h>

#include "jobs/sync/internal.h"
#include "tree/read_ordered.h"
#include "tx/stage/zero_blocks.h"

struct ordered_copy {
	struct sync *sync;
	uint32_t block_bytes;

	/* Whole files that wait for one keel_tx_put(), and their paths. */
	struct keel_put puts[READ_BATCH_FILES];
	size_t put_count, path_bytes;
	struct arena paths;

	struct keel_writer *writer; /* of the file that is being written in parts */
	uint64_t stored_bytes; /* of that file so far */
	uint64_t excess_bytes; /* see copy_check_declared() */
};

static void ordered_copy_free(struct ordered_copy *copy)
{
	keel_writer_abandon(copy->writer);
	arena_free(&copy->paths);
}

/* SYNC-6 */
static bool omits_zeros(const struct read_part *part)
{
	return item_has_holes(item_of_file(part->file));
}

static bool is_whole_file(const struct ordered_copy *copy, const struct read_part *part)
{
	return part->data.len == part->file->size_bytes &&
	       !(omits_zeros(part) && zero_blocks_found(copy->block_bytes, part->data));
}

static int put_queued(struct ordered_copy *copy, struct keel_error *err)
{
	int rc = keel_tx_put(copy->sync->tx, copy->puts, copy->put_count, err);

	copy->put_count = copy->path_bytes = 0;
	arena_free(&copy->paths);
	return rc;
}

static int queue_whole_file(struct ordered_copy *copy, const struct read_part *part,
			    struct keel_error *err)
{
	struct keel_put *put = &copy->puts[copy->put_count++];

	TRY(item_put(copy->sync, item_of_file(part->file), &copy->paths, put, err));
	if (part->data.len) {
		put->data = part->data.ptr;
		put->data_bytes = part->data.len;
	}
	copy->path_bytes += strlen(put->path);
	return copy->put_count < READ_BATCH_FILES && copy->path_bytes < READ_CHUNK_BYTES
		       ? KEEL_OK
		       : put_queued(copy, err);
}

static int open_writer(struct ordered_copy *copy, const struct read_part *part,
		       struct keel_error *err)
{
	struct keel_put put;

	TRY(put_queued(copy, err));
	TRY(item_put(copy->sync, item_of_file(part->file), &copy->paths, &put, err));
	return keel_tx_open_writer(copy->sync->tx, put.path, &put.attrs, &copy->writer, err);
}

static int write_data(struct ordered_copy *copy, const struct read_part *part,
		      struct keel_error *err)
{
	if (omits_zeros(part))
		return zero_blocks_write(copy->writer, copy->block_bytes, part->offset, part->data,
					 err);
	return keel_writer_write(copy->writer, part->offset, part->data.ptr, part->data.len, err);
}

static int write_part(struct ordered_copy *copy, const struct read_part *part,
		      struct keel_error *err)
{
	struct keel_writer *writer;

	if (!copy->writer)
		TRY(open_writer(copy, part, err));
	TRY(write_data(copy, part, err));
	if (!part->is_last)
		return KEEL_OK;
	writer = copy->writer;
	copy->writer = NULL;
	return keel_writer_finish(writer, part->file->size_bytes, err);
}

static int stage_part(struct ordered_copy *copy, const struct read_part *part,
		      struct keel_error *err)
{
	int rc;

	copy->stored_bytes = (copy->writer ? copy->stored_bytes : 0) + part->stored_bytes;
	TRY(copy_check_declared(copy->sync, item_of_file(part->file), copy->stored_bytes,
				part->stored_bytes, &copy->excess_bytes, err));
	rc = is_whole_file(copy, part) ? queue_whole_file(copy, part, err)
				       : write_part(copy, part, err);
	return dest_error_path(&copy->sync->diff, rc, err);
}

static int stage_parts(void *context, const struct read_part *parts, size_t count,
		       struct keel_error *err)
{
	struct ordered_copy *copy = context;

	for (size_t i = 0; i < count; i++)
		TRY(stage_part(copy, &parts[i], err));
	return dest_error_path(&copy->sync->diff, put_queued(copy, err), err);
}

int sync_copy_ordered(struct sync *sync, struct keel_error *err)
{
	static const struct read_pass_ops ops = { .phase = KEEL_PHASE_COPY, .is_ordered = true };
	CLEANUP(ordered_copy_free)
	struct ordered_copy copy = { sync, zero_blocks_size(&sync->request.job_tx->usage),
				     .paths = arena_on(HOST_HEAP) };
	const struct read_delivery delivery = { stage_parts, copy.block_bytes,
						sync->request.job_tx->image.max_spool_bytes };
	CLEANUP(read_pass_free) struct read_pass pass;

	read_pass_init(&pass, &sync->diff.pool, &ops, &copy);
	FOR_EACH_ITEM(item, &sync->diff)
		if (item_is_written_leaf(item))
			TRY(read_pass_add(&pass, &item->file, item_has_holes(item),
					  item_data_bytes(item), item->depth, err));
	return read_pass_run_ordered(&pass, &delivery, err);
}
