/*
 * write.c - writes guest data, in place or by copy-on-write, and commits the new mappings.
 *
 * Data goes to the file at once. The tables that lead to a new cluster change only in a commit, so
 * until then a crash leaves the old cluster in view, whole.
 */
#include "disks/qcow2/image.h"

/* A commit is forced at this many, which hold 8 MiB. */
#define MAX_CHANGED_SLICES 2048

/* A compressed cluster can touch three host clusters, and its L2 table is a fourth. */
#define MAX_RELEASES_PER_CLUSTER 4

static int commit(struct qcow2 *image, struct keel_error *err)
{
	TRY(qcow2_sync_refcounts(image, err)); /* QCOW-3, and the data that was written in place */
	if (image->l2.changed.count) {
		TRY(qcow2_write_mappings(image, err));
		TRY(qcow2_flush_file(image, err)); /* the new mappings; QCOW-4 */
	}
	/* This needs no flush: if a power cut undoes it, the next writer finds a leak. */
	return qcow2_drop_released(image, err);
}

int qcow2_commit(struct qcow2 *image, struct keel_error *err)
{
	if (!image->failure.code && commit(image, &image->failure) == KEEL_OK)
		return KEEL_OK;
	return error_repeat(&image->failure, err);
}

/*
 * An autoclear bit says that some feature, such as the bitmaps of changed blocks, is in step with
 * the disk. keel maintains none, so the bits are cleared before the disk changes. The flush is made
 * even if they are clear already, since a writer that was killed may just have cleared them.
 */
static int begin_writing(struct qcow2 *image, struct keel_error *err)
{
	if (image->header.autoclear)
		TRY(qcow2_write_u64(image, HEADER_AUTOCLEAR, 0, err));
	TRY(qcow2_flush_file(image, err));
	for (size_t i = 0; image->header.bitmap_count && i < image->refcounts.clusters.count; i++)
		if (image->refcounts.clusters.at[i].use == USE_BITMAP)
			qcow2_unreference(image, i);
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

static void release_mapping(struct qcow2 *image, const struct mapping *old)
{
	uint64_t end = clusters_for(image, old->at + MAX(old->compressed_bytes, 1));

	for (uint64_t i = cluster_at(image, old->at); old->at && i < end; i++)
		qcow2_release(image, i);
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
		qcow2_unreference(image, cluster_at(image, at));
	else
		release_mapping(image, old);
	return rc;
}

/* `data` lies inside one cluster, which `old` maps. */
static int copy_on_write(struct qcow2 *image, uint64_t at, struct span data,
			 const struct mapping *old, struct keel_error *err)
{
	uint32_t offset = offset_in_cluster(image, at);

	if (!old->subclusters && span_is_zeros(data))
		return KEEL_OK;
	if (data.len == image->cluster_bytes)
		return replace_cluster(image, cluster_at(image, at), old, data.ptr, err);
	TRY(qcow2_read(image, at - offset, image->cluster_bytes, image->scratch, err));
	mem_copy(image->scratch + offset, data.ptr, data.len);
	return replace_cluster(image, cluster_at(image, at), old, image->scratch, err);
}

/* Write the start of `data`, and set `*done` to how much that was. */
static int write_some(struct qcow2 *image, uint64_t at, struct span data, size_t *done,
		      struct keel_error *err)
{
	size_t in_cluster = MIN(data.len, image->cluster_bytes - offset_in_cluster(image, at));
	struct extent extent;

	TRY(qcow2_find_extent(image, at, in_cluster, &extent, err));
	if (extent.kind != EXTENT_EXCLUSIVE) {
		*done = in_cluster;
		return copy_on_write(image, at, span_of(data.ptr, *done), &extent.first, err);
	}
	TRY(qcow2_find_extent(image, at, data.len, &extent, err));
	*done = (size_t)extent.bytes;
	return block_write_bytes(image->file, extent.at, span_of(data.ptr, *done), err);
}

int qcow2_write(struct qcow2 *image, uint64_t at, struct span data, struct keel_error *err)
{
	TRY(error_repeat(&image->failure, err));
	if (!image->has_written)
		TRY(begin_writing(image, err));
	for (size_t done; data.len; at += done, data = span_after(data, done)) {
		if (image->l2.changed.count >= MAX_CHANGED_SLICES)
			TRY(qcow2_commit(image, err));
		TRY(write_some(image, at, data, &done, err));
	}
	return KEEL_OK;
}
