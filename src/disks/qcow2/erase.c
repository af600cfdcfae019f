/*
 * erase.c - zeroes the bytes of the file that no table leads to (QCOW-6): after a commit those that
 * it has freed, and before the first write those that a crash or another program has left.
 * Free clusters at the end of the file are then cut off.
 */
#include "disks/qcow2/image.h"

/* It joins adjacent ranges, so that each run costs one call. */
struct eraser {
	struct qcow2 *image;
	struct keel_error *err;
	struct file_run run;
};

static int erase_run(struct eraser *eraser)
{
	return block_zero(eraser->image->file, eraser->run.start,
			  eraser->run.end - eraser->run.start, eraser->err);
}

static int erase(struct eraser *eraser, uint64_t at, uint64_t bytes)
{
	if (at != eraser->run.end) {
		TRY(erase_run(eraser));
		eraser->run.start = at;
	}
	eraser->run.end = at + bytes;
	return KEEL_OK;
}

static void cut_off_free_end(const struct qcow2 *image)
{
	struct block_device *file = image->file;
	const struct refcounts *refcounts = &image->refcounts;
	uint64_t count = MIN(refcounts->clusters.count, clusters_for(image, file->size_bytes));

	if (!file->ops->truncate || !qcow2_file_can_grow(image))
		return;
	while (!refcounts->clusters.at[count - 1].references) /* the header has one */
		count--;
	if (count * image->cluster_bytes < file->size_bytes)
		file->ops->truncate(file, count * image->cluster_bytes);
}

/* The flush comes before any refcount is lowered, so a crash in the erasing leaves a leak. */
static int finish(struct eraser *eraser)
{
	if (!eraser->run.end)
		return KEEL_OK;
	TRY(erase_run(eraser));
	cut_off_free_end(eraser->image);
	return qcow2_flush_file(eraser->image, eraser->err);
}

static int erase_gaps(struct eraser *eraser, uint64_t cluster)
{
	struct gaps gaps = qcow2_gaps_of(eraser->image, cluster);

	TRY(qcow2_measure_streams(eraser->image, cluster, eraser->err));
	for (struct file_run gap; qcow2_next_gap(&gaps, &gap);)
		TRY(erase(eraser, gap.start, gap.end - gap.start));
	return KEEL_OK;
}

static int erase_unused(struct eraser *eraser, uint64_t number)
{
	struct qcow2 *image = eraser->image;
	const struct host_cluster *cluster = &image->refcounts.clusters.at[number];

	if (!cluster->references)
		return erase(eraser, number * image->cluster_bytes, image->cluster_bytes);
	return cluster->use == USE_COMPRESSED ? erase_gaps(eraser, number) : KEEL_OK;
}

int qcow2_erase_released(struct qcow2 *image, struct keel_error *err)
{
	const uint32_t *released = image->refcounts.released.at;
	struct eraser eraser = { image, .err = err };

	for (size_t i = 0; qcow2_erases(image) && i < image->refcounts.released.count; i++)
		if (!i || released[i] != released[i - 1])
			TRY(erase_unused(&eraser, released[i]));
	return finish(&eraser);
}

/* Without decompressing anything, so it does not see into the last sector of a stream. */
static int has_dirty_gap(struct qcow2 *image, uint64_t cluster, bool *out, struct keel_error *err)
{
	struct gaps gaps = qcow2_gaps_of(image, cluster);

	for (struct file_run gap; !*out && qcow2_next_gap(&gaps, &gap);) {
		size_t bytes = (size_t)(gap.end - gap.start);

		TRY(block_read_bytes(image->file, gap.start, image->scratch, bytes, err));
		*out = !span_is_zeros(span_of(image->scratch, bytes));
	}
	return KEEL_OK;
}

/* Under a zero flag, or in a subcluster that is not allocated. */
static int erase_hidden(struct eraser *eraser, uint64_t number, uint32_t subclusters)
{
	const uint32_t bytes = eraser->image->cluster_bytes / SUBCLUSTERS;

	for (uint32_t i = 0; i < SUBCLUSTERS; i++)
		if (!(subclusters >> i & 1))
			TRY(erase(eraser, (number * SUBCLUSTERS + i) * bytes, bytes));
	return KEEL_OK;
}

static int erase_in_partial_clusters(struct eraser *eraser)
{
	const struct refcounts *refcounts = &eraser->image->refcounts;

	for (size_t i = 0; i < refcounts->partial.count; i++) {
		const struct partial_cluster partial = refcounts->partial.at[i];

		if (refcounts->clusters.at[partial.number].references == 1)
			TRY(erase_hidden(eraser, partial.number, partial.subclusters));
	}
	return KEEL_OK;
}

/* A device may be much larger than its image, so only as far as a writer can have got (QCOW-7). */
static int erase_past_the_end(struct eraser *eraser)
{
	const struct qcow2 *image = eraser->image;
	uint64_t start = (uint64_t)image->refcounts.clusters.count * image->cluster_bytes;
	uint64_t end = image->file->size_bytes;

	if (!qcow2_file_can_grow(image))
		end = MIN(end, MAX(start, image->refcounts.leaked_end * image->cluster_bytes) +
				       2 * MAX_UNCOUNTED_BYTES);
	return start < end ? erase(eraser, start, end - start) : KEEL_OK;
}

int qcow2_erase_leftovers(struct qcow2 *image, struct keel_error *err)
{
	struct eraser eraser = { image, .err = err };

	if (!qcow2_erases(image))
		return KEEL_OK;
	TRY(erase_in_partial_clusters(&eraser));
	VEC_FREE(image->heap, &image->refcounts.partial);
	for (size_t i = 0; i < image->refcounts.clusters.count; i++) {
		const struct host_cluster *cluster = &image->refcounts.clusters.at[i];
		bool is_due = !cluster->references || cluster->is_leaked;

		if (cluster->use == USE_COMPRESSED)
			TRY(has_dirty_gap(image, i, &is_due, err));
		if (is_due)
			TRY(erase_unused(&eraser, i));
	}
	TRY(erase_past_the_end(&eraser));
	return finish(&eraser);
}
