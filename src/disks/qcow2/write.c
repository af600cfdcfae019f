/*
 * write.c - writes and zeroes guest data, in place or by copy-on-write, and commits the mappings.
 *
 * Data goes to the file at once. The tables that lead to a new cluster change only in a commit, so
 * until then a crash leaves the old cluster in view, whole. A cluster that becomes all zeros is
 * unmapped, which every version can express, since there is no backing file.
 */
#include "base/sort.h"
#include "base/zero_runs.h"
#include "disks/qcow2/image.h"

/* A commit is forced at this many, which hold 8 MiB. */
#define MAX_CHANGED_SLICES 2048

/* Each of these can change one more slice. */
#define MAX_PARTLY_ZEROED 1024

/* A compressed cluster can touch three host clusters, and its L2 table is a fourth. */
#define MAX_RELEASES_PER_CLUSTER 4

/* New contents for a range of the disk. */
struct change {
	uint64_t at, bytes;
	const uint8_t *data; /* NULL for zeros */
};

static void release_mapping(struct qcow2 *image, const struct mapping *old)
{
	uint64_t end = clusters_for(image, old->at + MAX(old->compressed_bytes, 1));

	for (uint64_t i = cluster_at(image, old->at); old->at && i < end; i++)
		qcow2_release(image, i);
	if (old->compressed_bytes && image->streams.count)
		qcow2_release_stream(image, old->at);
}

static int unmap_cluster(struct qcow2 *image, uint64_t guest_cluster, const struct mapping *old,
			 struct keel_error *err)
{
	TRY(qcow2_reserve_releases(image, MAX_RELEASES_PER_CLUSTER, err));
	TRY(qcow2_remap(image, guest_cluster, 0, err));
	release_mapping(image, old);
	return KEEL_OK;
}

/* Read a guest cluster into `scratch`. What lies past the end of the disk counts as zeros. */
static int load_cluster(struct qcow2 *image, uint64_t guest_cluster, struct keel_error *err)
{
	uint64_t at = guest_cluster * image->cluster_bytes;
	size_t bytes = (size_t)MIN(image->cluster_bytes, image->header.size_bytes - at);

	mem_zero(image->scratch + bytes, image->cluster_bytes - bytes);
	return qcow2_read(image, at, bytes, image->scratch, err);
}

static bool scratch_is_zeros(const struct qcow2 *image)
{
	return span_is_zeros(span_of(image->scratch, image->cluster_bytes));
}

static int unmap_if_zeros(struct qcow2 *image, uint64_t guest_cluster, struct keel_error *err)
{
	struct mapping old;

	TRY(qcow2_lookup(image, guest_cluster, &old, err));
	if (!old.at)
		return KEEL_OK;
	TRY(load_cluster(image, guest_cluster, err));
	return scratch_is_zeros(image) ? unmap_cluster(image, guest_cluster, &old, err) : KEEL_OK;
}

static int by_number(const void *a, const void *b)
{
	return COMPARE(*(const uint64_t *)a, *(const uint64_t *)b);
}

/* This is put off until a commit, so that a cluster that is zeroed in many pieces is read once. */
static int unmap_emptied_clusters(struct qcow2 *image, struct keel_error *err)
{
	uint64_t *clusters = image->partly_zeroed.at;

	sort(clusters, image->partly_zeroed.count, sizeof(*clusters), by_number);
	for (size_t i = 0; i < image->partly_zeroed.count; i++)
		if (!i || clusters[i] != clusters[i - 1])
			TRY(unmap_if_zeros(image, clusters[i], err));
	image->partly_zeroed.count = 0;
	return KEEL_OK;
}

static int commit(struct qcow2 *image, struct keel_error *err)
{
	TRY(unmap_emptied_clusters(image, err));
	TRY(qcow2_sync_refcounts(image, err)); /* QCOW-3, and the data that was written in place */
	if (image->l2.changed.count) {
		TRY(qcow2_write_mappings(image, err));
		TRY(qcow2_flush_file(image, err)); /* the new mappings; QCOW-4 */
	}
	/* The lower refcounts need no flush: if a power cut undoes them, that is only a leak. */
	return qcow2_drop_released(image, err);
}

int qcow2_commit(struct qcow2 *image, struct keel_error *err)
{
	if (!image->failure.code && commit(image, &image->failure) == KEEL_OK)
		return KEEL_OK;
	return error_repeat(&image->failure, err);
}

static int release_bitmaps(struct qcow2 *image, struct keel_error *err)
{
	const struct refcounts *refcounts = &image->refcounts;
	size_t count = 0;

	for (size_t i = 0; i < refcounts->clusters.count; i++)
		count += refcounts->clusters.at[i].use == USE_BITMAP;
	TRY(qcow2_reserve_releases(image, count, err));
	for (size_t i = 0; i < refcounts->clusters.count; i++)
		if (refcounts->clusters.at[i].use == USE_BITMAP)
			qcow2_release(image, i);
	return KEEL_OK;
}

/*
 * An autoclear bit says that some feature, such as the bitmaps of changed blocks, is in step with
 * the disk. keel maintains none, so the bits are cleared before the disk changes. The flush is made
 * even if they are clear already, since a writer that was killed may just have cleared them.
 */
int qcow2_begin_writing(struct qcow2 *image, struct keel_error *err)
{
	if (image->has_written)
		return KEEL_OK;
	if (image->header.autoclear)
		TRY(qcow2_write_u64(image, HEADER_AUTOCLEAR, 0, err));
	TRY(qcow2_flush_file(image, err));
	if (image->header.bitmap_count)
		TRY(release_bitmaps(image, err));
	image->has_written = true;
	return KEEL_OK;
}

/* Write a whole guest cluster to the host cluster at `at`, and map it there. */
static int store_cluster(struct qcow2 *image, uint64_t guest_cluster, const uint8_t *data,
			 uint64_t at, struct keel_error *err)
{
	TRY(block_write_bytes(image->file, at, span_of(data, image->cluster_bytes), err));
	return qcow2_remap(image, guest_cluster, at, err);
}

/* A preallocated host cluster is kept: its parts that have data get the same bytes, or new ones. */
static int replace_cluster(struct qcow2 *image, uint64_t guest_cluster, const struct mapping *old,
			   const uint8_t *data, struct keel_error *err)
{
	uint64_t at;
	int rc;

	TRY(qcow2_reserve_releases(image, MAX_RELEASES_PER_CLUSTER, err));
	if (old->is_copied)
		return store_cluster(image, guest_cluster, data, old->at, err);
	TRY(qcow2_allocate(image, &at, err));
	rc = store_cluster(image, guest_cluster, data, at, err);
	if (rc < 0)
		qcow2_unallocate(image, at);
	else
		release_mapping(image, old);
	return rc;
}

/* Here and below, `part` lies inside one cluster, which `old` maps. */
static int write_by_copy(struct qcow2 *image, struct change part, const struct mapping *old,
			 struct keel_error *err)
{
	uint64_t guest_cluster = cluster_at(image, part.at);

	if (part.bytes == image->cluster_bytes)
		return replace_cluster(image, guest_cluster, old, part.data, err);
	TRY(load_cluster(image, guest_cluster, err));
	mem_copy(image->scratch + offset_in_cluster(image, part.at), part.data, (size_t)part.bytes);
	return replace_cluster(image, guest_cluster, old, image->scratch, err);
}

/* If the part is zeros already, the cluster stays compressed or shared. */
static int zero_by_copy(struct qcow2 *image, struct change part, const struct mapping *old,
			struct keel_error *err)
{
	uint8_t *in_scratch = image->scratch + offset_in_cluster(image, part.at);
	uint64_t guest_cluster = cluster_at(image, part.at);

	TRY(load_cluster(image, guest_cluster, err));
	if (span_is_zeros(span_of(in_scratch, (size_t)part.bytes)))
		return KEEL_OK;
	mem_zero(in_scratch, (size_t)part.bytes);
	if (scratch_is_zeros(image))
		return unmap_cluster(image, guest_cluster, old, err);
	return replace_cluster(image, guest_cluster, old, image->scratch, err);
}

static int zero_in_place(struct qcow2 *image, struct change part, const struct mapping *old,
			 struct keel_error *err)
{
	if (qcow2_erases(image) &&
	    !VEC_PUSH(image->heap, &image->partly_zeroed, cluster_at(image, part.at)))
		return FAIL_MEMORY(err);
	return block_zero(image->file, old->at + offset_in_cluster(image, part.at), part.bytes,
			  err);
}

static int zero_part(struct qcow2 *image, struct change part, const struct mapping *old,
		     struct keel_error *err)
{
	bool is_whole = part.bytes == image->cluster_bytes;

	if (old->is_copied && !(is_whole && qcow2_erases(image)))
		return zero_in_place(image, part, old, err);
	if (is_whole)
		return unmap_cluster(image, cluster_at(image, part.at), old, err);
	return zero_by_copy(image, part, old, err);
}

/* Make the start of a change, and set `*done` to how much that was. */
static int change_some(struct qcow2 *image, struct change change, uint64_t *done,
		       struct keel_error *err)
{
	struct change part = change;
	struct extent extent;

	part.bytes = MIN(change.bytes, image->cluster_bytes - offset_in_cluster(image, change.at));
	TRY(qcow2_find_extent(image, part.at, part.bytes, &extent, err));
	if (extent.kind == (change.data ? EXTENT_EXCLUSIVE : EXTENT_ZEROS)) {
		/* No mapping changes, so this can go on past the cluster. */
		TRY(qcow2_find_extent(image, change.at, change.bytes, &extent, err));
		*done = extent.bytes;
		if (!change.data)
			return KEEL_OK;
		return block_write_bytes(image->file, extent.at,
					 span_of(change.data, (size_t)*done), err);
	}
	*done = part.bytes;
	return change.data ? write_by_copy(image, part, &extent.first, err)
			   : zero_part(image, part, &extent.first, err);
}

static int keep_within_limits(struct qcow2 *image, struct keel_error *err)
{
	bool is_due = image->refcounts.uncounted_bytes >= MAX_UNCOUNTED_BYTES &&
		      !qcow2_file_can_grow(image); /* QCOW-7 */

	if (is_due || image->l2.changed.count >= MAX_CHANGED_SLICES)
		return qcow2_commit(image, err);
	if (image->partly_zeroed.count >= MAX_PARTLY_ZEROED)
		return unmap_emptied_clusters(image, err);
	return KEEL_OK;
}

static int make_change(struct qcow2 *image, struct change change, struct keel_error *err)
{
	TRY(error_repeat(&image->failure, err));
	TRY(qcow2_begin_writing(image, err));
	while (change.bytes) {
		uint64_t done = 0;
		int rc;

		TRY(keep_within_limits(image, err));
		rc = change_some(image, change, &done, err);
		if (rc == KEEL_ENOSPC && image->refcounts.released.count) {
			TRY(qcow2_commit(image, err)); /* which frees those clusters */
			continue;
		}
		TRY(rc);
		change = (struct change){ change.at + done, change.bytes - done,
					  change.data ? change.data + done : NULL };
	}
	return KEEL_OK;
}

int qcow2_zero(struct qcow2 *image, uint64_t at, uint64_t bytes, struct keel_error *err)
{
	return make_change(image, (struct change){ at, bytes, NULL }, err);
}

int qcow2_write(struct qcow2 *image, uint64_t at, struct span data, struct keel_error *err)
{
	for (struct zero_run run; data.len; at += run.bytes, data = span_after(data, run.bytes)) {
		run = first_zero_run(at, data, image->cluster_bytes);
		TRY(make_change(image,
				(struct change){ at, run.bytes, run.is_zeros ? NULL : data.ptr },
				err));
	}
	return KEEL_OK;
}
