/*
 * sparse_copy.c - gives the destination its size, and has a read pool's workers fill in their
 * segments with pwrite(). They read no hole of the source, and write no page of zeros.
 */
#include "jobs/convert/sparse_copy.h"

#include <errno.h>
#include <unistd.h>

#include "linux/sys/errno.h"

#define PAGE_BYTES 4096U

static struct sparse_copy *copy_of(struct read_pool *pool)
{
	return CONTAINER_OF(pool, struct sparse_copy, pool);
}

static int fail_to_write(const struct sparse_copy *copy, int errnum, struct keel_error *err)
{
	return error_at(err, fail_errno(err, errnum, "cannot write it"), copy->dest_name);
}

static int write_all(struct sparse_copy *copy, uint64_t at, struct span data,
		     struct keel_error *err)
{
	copy->data_bytes += data.len;
	for (size_t done = 0; copy->fd >= 0 && done < data.len;) {
		ssize_t put =
			pwrite(copy->fd, data.ptr + done, data.len - done, (off_t)(at + done));

		if (put <= 0)
			return fail_to_write(copy, put ? errno : ENOSPC, err);
		done += (size_t)put;
	}
	return KEEL_OK;
}

/* Take from the front of `data`, which is at `*at`, the pages that are all zeros or are not. */
static struct span take_pages(struct span *data, uint64_t *at, bool of_zeros)
{
	struct span taken = span_of(data->ptr, 0);

	while (data->len) {
		struct span page =
			span_of(data->ptr, MIN(data->len, PAGE_BYTES - *at % PAGE_BYTES));

		if (span_is_zeros(page) != of_zeros)
			break;
		taken.len += page.len;
		*at += page.len;
		*data = span_after(*data, page.len);
	}
	return taken;
}

static int write_sparsely(struct sparse_copy *copy, uint64_t at, struct span data,
			  struct keel_error *err)
{
	while (data.len) {
		struct span pages;

		copy->zero_bytes += take_pages(&data, &at, true).len;
		pages = take_pages(&data, &at, false);
		TRY(write_all(copy, at - pages.len, pages, err));
	}
	return KEEL_OK;
}

static int check_zeros(const struct sparse_copy *copy, struct keel_error *err)
{
	if (copy->zero_bytes <= copy->max_zero_bytes)
		return KEEL_OK;
	return FAIL_REASON(err, KEEL_ELIMIT, KEEL_REASON_MAX_SPOOL,
			   "has more than %ju bytes of zeros that are stored as data",
			   (uintmax_t)copy->max_zero_bytes);
}

static int copy_segment(struct read_worker *worker, const struct read_segment *segment,
			struct keel_error *err)
{
	struct sparse_copy *copy = worker->context;
	uint64_t start, end;
	struct span data;

	for (uint64_t at = segment->start; at < segment->end; at = end) {
		TRY(read_segment_next_data(worker, segment, at, &start, &end, err));
		copy->done_bytes += start - at;
		for (; start < end; start += data.len) {
			TRY(read_segment_chunk(worker, segment, start, end, &data, err));
			TRY(write_sparsely(copy, start, data, err));
			TRY(error_at(err, check_zeros(copy, err), copy->source_name));
			copy->done_bytes += data.len;
		}
	}
	return KEEL_OK;
}

static int path_of(const struct read_file *file, struct arena *arena, const char **out,
		   struct keel_error *err)
{
	*out = "";
	return KEEL_OK;
}

static int name_source(struct read_pool *pool, int rc, struct keel_error *err)
{
	return error_at(err, rc, copy_of(pool)->source_name);
}

/* The pool counts only what was read, and the size of the holes is not known beforehand. */
static int report(struct read_pool *pool, uint32_t phase, uint64_t read_bytes, uint64_t total_bytes,
		  struct keel_error *err)
{
	struct sparse_copy *copy = copy_of(pool);

	return copy->progress(copy->context, copy->done_bytes, total_bytes, err);
}

static int take_file(void *context, const struct tree_entry *entry, struct keel_error *err)
{
	*(struct read_file *)context =
		(struct read_file){ entry->node, .size_bytes = entry->stat.size_bytes };
	return KEEL_OK;
}

int sparse_copy_run(struct sparse_copy *copy, struct tree *tree, uint32_t jobs,
		    struct keel_error *err)
{
	static const struct read_pool_ops pool_ops = { path_of, name_source, report };
	static const struct read_pass_ops pass_ops = { .segment = copy_segment };
	struct read_file *file = &copy->file;
	struct read_pass pass;
	int rc;

	copy->pool = (struct read_pool){ &pool_ops, tree, .jobs = jobs };
	TRY(name_source(&copy->pool, tree->ops->root(tree, 0, take_file, file, err), err));
	if (copy->fd >= 0 && ftruncate(copy->fd, (off_t)file->size_bytes) < 0)
		return fail_to_write(copy, errno, err);
	read_pass_init(&pass, &copy->pool, &pass_ops, copy);
	rc = read_pass_add(&pass, file, true, file->size_bytes, 0, err);
	if (rc == KEEL_OK)
		rc = read_pass_run(&pass, err);
	read_pass_free(&pass);
	read_pool_close(&copy->pool);
	return rc;
}
