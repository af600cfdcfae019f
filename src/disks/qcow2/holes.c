/*
 * holes.c - finds the parts of the disk that read as zeros, without reading them.
 *
 * A preallocated image maps its unused clusters to holes of the file, so those count too. One
 * search for a hole may pass over all of the file, so the file's runs of data are found in order,
 * once, and kept.
 */
#include "disks/qcow2/image.h"

/* Find the runs as far as `at`, which is in the file. After a final hole comes an empty one. */
static int find_runs(struct qcow2 *image, uint64_t at, struct keel_error *err)
{
	size_t count = image->file_runs.count;
	struct file_run run = { .end = count ? image->file_runs.at[count - 1].end : 0 };

	while (run.end <= at) {
		TRY(block_next_data(image->file, run.end, image->file->size_bytes, &run.start,
				    &run.end, err));
		if (!VEC_PUSH(image->heap, &image->file_runs, run))
			return FAIL_MEMORY(err);
	}
	return KEEL_OK;
}

static struct file_run first_run_ending_after(const struct qcow2 *image, uint64_t at)
{
	size_t low = 0, high = image->file_runs.count - 1;

	while (low < high) {
		size_t middle = low + (high - low) / 2;

		if (image->file_runs.at[middle].end <= at)
			low = middle + 1;
		else
			high = middle;
	}
	return image->file_runs.at[low];
}

/* End the extent where a hole of the file starts or ends. */
static int cut_at_file_hole(struct qcow2 *image, struct extent *extent, struct keel_error *err)
{
	struct file_run run;

	if (extent->at >= image->file->size_bytes)
		return KEEL_OK;
	TRY(find_runs(image, extent->at, err));
	run = first_run_ending_after(image, extent->at);
	if (extent->at < run.start) {
		extent->kind = EXTENT_ZEROS;
		extent->bytes = MIN(extent->bytes, run.start - extent->at);
	} else {
		extent->bytes = MIN(extent->bytes, run.end - extent->at);
	}
	return KEEL_OK;
}

int qcow2_next_data(struct qcow2 *image, uint64_t at, uint64_t *start, uint64_t *end,
		    struct keel_error *err)
{
	const struct block_device *disk = &image->disk.device;
	struct extent extent;

	TRY(qcow2_find_extent(image, at, disk->size_bytes - at, &extent, err));
	/* A write could fill a hole that has been found. */
	if (disk->read_only && is_stored_plainly(&extent))
		TRY(cut_at_file_hole(image, &extent, err));
	*end = at + extent.bytes;
	*start = extent.kind == EXTENT_ZEROS ? *end : at;
	return KEEL_OK;
}
