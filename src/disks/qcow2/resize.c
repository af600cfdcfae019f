/*
 * resize.c - makes the disk in a qcow2 image larger.
 *
 * The size and the L1 table's length and place are in one sector of the header, so one write
 * changes them all. Whatever comes before or after it can only leak clusters (QCOW-3, QCOW-4).
 * Snapshots have L1 tables and sizes of their own, and stay as they are.
 */
#include "disks/qcow2/image.h"

static uint64_t bytes_per_l1_entry(const struct qcow2 *image)
{
	return (uint64_t)image->l2_entries * image->cluster_bytes;
}

int qcow2_check_grow(struct decoded_disk *disk, uint64_t size_bytes, struct keel_error *err)
{
	struct qcow2 *image = qcow2_of(&disk->device);
	uint64_t most = MAX_L1_ENTRIES * bytes_per_l1_entry(image);

	if (size_bytes < image->header.size_bytes)
		return FAIL(err, KEEL_EINVAL, "a qcow2 image cannot shrink");
	if (size_bytes > most)
		return FAIL(err, KEEL_ELIMIT,
			    "a qcow2 image with clusters of %u bytes holds at most %ju bytes",
			    image->cluster_bytes, (uintmax_t)most);
	/* QEMU could no longer go back to them, since that would be a resize. */
	if (image->header.version == 2 && image->header.snapshot_count)
		return FAIL(
			err, KEEL_ENOTSUP,
			"a qcow2 image of version 2 cannot grow while it has snapshots; upgrade "
			"it with `qemu-img amend -o compat=1.1 IMAGE`");
	return KEEL_OK;
}

static void set_size(struct qcow2 *image, uint64_t size_bytes)
{
	image->header.size_bytes = size_bytes;
	image->disk.device.size_bytes = image->disk.device.block_count = size_bytes;
}

/*
 * Clusters can be mapped past the end: the state of a virtual machine that was restored from a
 * snapshot, or the rest of the last one. The disk must not start to show them.
 */
static int zero_past_the_end(struct qcow2 *image, uint64_t size_bytes, struct keel_error *err)
{
	uint64_t old_bytes = image->header.size_bytes;
	uint64_t end = MIN(size_bytes, image->header.l1_entries * bytes_per_l1_entry(image));
	int rc;

	set_size(image, end);
	rc = block_zero(&image->disk.device, old_bytes, end - old_bytes, err);
	if (rc == KEEL_OK)
		rc = qcow2_commit(image, err);
	set_size(image, old_bytes);
	return rc;
}

/* In the clusters that it has if those will do, and otherwise in new ones at `*at`. */
static int write_longer_l1(struct qcow2 *image, uint32_t entries, uint64_t *at,
			   struct keel_error *err)
{
	size_t old_bytes = (size_t)image->header.l1_entries * ENTRY_BYTES;
	size_t bytes = (size_t)entries * ENTRY_BYTES, kept_bytes = old_bytes;
	uint8_t *l1 = heap_array(image->heap, entries, ENTRY_BYTES);

	if (!l1)
		return FAIL_MEMORY(err);
	mem_copy(l1, image->l1, old_bytes);
	heap_free(image->heap, image->l1);
	image->l1 = l1;
	if (clusters_for(image, bytes) > clusters_for(image, old_bytes)) {
		TRY(qcow2_allocate_run(image, clusters_for(image, bytes), at, err));
		kept_bytes = 0;
	}
	TRY(block_write_bytes(image->file, *at + kept_bytes,
			      span_of(l1 + kept_bytes, bytes - kept_bytes), err));
	return qcow2_commit(image, err);
}

static int switch_header(struct qcow2 *image, uint64_t size_bytes, uint32_t entries, uint64_t l1_at,
			 struct keel_error *err)
{
	uint8_t fields[HEADER_REFCOUNT_TABLE] = { 0 }; /* the one between them is no encryption */

	store_be64(fields + HEADER_SIZE, size_bytes);
	store_be32(fields + HEADER_L1_ENTRIES, entries);
	store_be64(fields + HEADER_L1, l1_at);
	TRY(block_write_bytes(image->file, HEADER_SIZE,
			      span_after(span_of(fields, sizeof(fields)), HEADER_SIZE), err));
	TRY(qcow2_flush_file(image, err)); /* the new size; QCOW-4, for the old table */
	set_size(image, size_bytes);
	image->header.l1_entries = entries;
	image->header.l1_at = l1_at;
	return KEEL_OK;
}

static int grow(struct qcow2 *image, uint64_t size_bytes, struct keel_error *err)
{
	uint64_t unit = bytes_per_l1_entry(image), old_at = image->header.l1_at, at = old_at;
	uint32_t old_entries = image->header.l1_entries;
	uint32_t entries = MAX(old_entries, (uint32_t)((size_bytes + unit - 1) / unit));
	size_t old_clusters = (size_t)clusters_for(image, (uint64_t)old_entries * ENTRY_BYTES);

	TRY(qcow2_begin_writing(image, err));
	TRY(zero_past_the_end(image, size_bytes, err));
	if (entries > old_entries)
		TRY(write_longer_l1(image, entries, &at, err));
	TRY(switch_header(image, size_bytes, entries, at, err));
	if (at == old_at)
		return KEEL_OK;
	TRY(qcow2_reserve_releases(image, old_clusters, err));
	for (size_t i = 0; i < old_clusters; i++)
		qcow2_release(image, cluster_at(image, old_at) + i);
	return qcow2_drop_released(image, err);
}

/* After a failure the header may have either size, so nothing more is written (QCOW-5). */
int qcow2_grow(struct decoded_disk *disk, uint64_t size_bytes, struct keel_error *err)
{
	struct qcow2 *image = qcow2_of(&disk->device);
	struct keel_error fault;

	if (disk->device.read_only)
		return FAIL_PLAIN(err, KEEL_EROFS);
	TRY(error_repeat(&image->failure, err));
	TRY(qcow2_check_grow(disk, size_bytes, err));
	if (grow(image, size_bytes, &fault) < 0)
		image->failure = fault;
	return error_repeat(&image->failure, err);
}
