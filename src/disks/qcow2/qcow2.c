/* qcow2.c - opens a qcow2 image, and presents its disk as a block device. */
#include "disks/qcow2/qcow2.h"

#include "base/text.h"
#include "block/byte_io.h"
#include "disks/qcow2/image.h"

static int device_read(struct block_device *device, uint64_t at, size_t bytes, void *data,
		       struct keel_error *err)
{
	TRY(block_check_range(device->size_bytes, at, bytes, err));
	return qcow2_read(qcow2_of(device), at, bytes, data, err);
}

static int device_write(struct block_device *device, uint64_t at, size_t bytes, const void *data,
			struct keel_error *err)
{
	if (device->read_only)
		return FAIL_PLAIN(err, KEEL_EROFS);
	TRY(block_check_range(device->size_bytes, at, bytes, err));
	return qcow2_write(qcow2_of(device), at, span_of(data, bytes), err);
}

static int device_zero(struct block_device *device, uint64_t at, uint64_t bytes,
		       struct keel_error *err)
{
	return qcow2_zero(qcow2_of(device), at, bytes, err);
}

static int device_flush(struct block_device *device, struct keel_error *err)
{
	return device->read_only ? KEEL_OK : qcow2_commit(qcow2_of(device), err);
}

static int device_next_data(struct block_device *device, uint64_t at, uint64_t *start,
			    uint64_t *end, struct keel_error *err)
{
	return qcow2_next_data(qcow2_of(device), at, start, end, err);
}

static const struct block_ops ops = {
	.read = device_read,
	.write = device_write,
	.flush = device_flush,
	.next_data = device_next_data,
	.zero = device_zero,
};

static void free_image(struct decoded_disk *disk)
{
	struct qcow2 *image = qcow2_of(&disk->device);

	qcow2_free_l2_cache(image);
	qcow2_free_decompressor(image);
	VEC_FREE(image->heap, &image->file_runs);
	VEC_FREE(image->heap, &image->refcounts.clusters);
	VEC_FREE(image->heap, &image->refcounts.blocks);
	VEC_FREE(image->heap, &image->refcounts.released);
	VEC_FREE(image->heap, &image->refcounts.partial);
	VEC_FREE(image->heap, &image->streams);
	VEC_FREE(image->heap, &image->partly_zeroed);
	heap_free(image->heap, image->scratch);
	heap_free(image->heap, image->l1);
	heap_free(image->heap, image);
}

/* This finds most truncations. It also bounds the work of walking the disk by the file's size. */
static int check_l1(const struct qcow2 *image, struct keel_error *err)
{
	uint64_t tables = 0, table_at;

	for (size_t i = 0; i < image->header.l1_entries; i++) {
		TRY(qcow2_decode_l1(image, image->l1 + i * ENTRY_BYTES, &table_at, err));
		tables += table_at != 0;
	}
	if (tables > cluster_at(image, image->file->size_bytes))
		return QCOW2_DAMAGED(err, "it has more L2 tables than clusters");
	return KEEL_OK;
}

static int load_l1(struct qcow2 *image, struct keel_error *err)
{
	size_t bytes = (size_t)image->header.l1_entries * ENTRY_BYTES;

	TRY(qcow2_check_table(image, "the L1 table", image->header.l1_at, bytes, err));
	image->l1 = heap_alloc(image->heap, bytes);
	if (!image->l1)
		return FAIL_MEMORY(err);
	TRY(block_read_bytes(image->file, image->header.l1_at, image->l1, bytes, err));
	return check_l1(image, err);
}

static void describe(struct qcow2 *image)
{
	const struct qcow2_header *header = &image->header;
	struct decoded_disk *disk = &image->disk;
	bool is_corrupt = header->incompatible & INCOMPATIBLE_CORRUPT;

	disk->device = (struct block_device){ .ops = &ops,
					      .block_bytes = 1,
					      .block_count = header->size_bytes,
					      .size_bytes = header->size_bytes,
					      .read_only = image->file->read_only || is_corrupt,
					      .keeps_removed = image->file->keeps_removed };
	disk->has_snapshots = header->snapshot_count;
	text_format(disk->features, sizeof(disk->features),
		    "version=%u cluster_size=%u compression=%s snapshots=%u%s%s%s%s",
		    header->version, image->cluster_bytes, header->is_zstd ? "zstd" : "zlib",
		    header->snapshot_count, has_extended_l2(image) ? " extended_l2" : "",
		    header->bitmap_count ? " bitmaps" : "",
		    header->incompatible & INCOMPATIBLE_DIRTY ? " dirty" : "",
		    is_corrupt ? " corrupt" : "");
	if (is_corrupt)
		text_format(disk->read_only, sizeof(disk->read_only),
			    "the qcow2 image is marked corrupt; repair it with "
			    "`qemu-img check -r all IMAGE`");
}

static int load(struct qcow2 *image, struct keel_error *err)
{
	TRY(qcow2_read_header(image, err));
	TRY(load_l1(image, err));
	describe(image);
	if (image->disk.device.read_only)
		return KEEL_OK;
	image->scratch = heap_alloc(image->heap, image->cluster_bytes);
	return image->scratch ? qcow2_check_and_repair(image, err) : FAIL_MEMORY(err);
}

static int open_image(const struct runtime *rt, struct block_device *parent,
		      struct decoded_disk **out, struct keel_error *err)
{
	struct qcow2 *image = HEAP_NEW(&rt->heap, struct qcow2);
	int rc;

	if (!image)
		return FAIL_MEMORY(err);
	image->disk.free = free_image;
	image->disk.check_grow = qcow2_check_grow;
	image->disk.grow = qcow2_grow;
	image->heap = &rt->heap;
	image->file = parent;
	rc = load(image, err);
	if (rc < 0)
		free_image(&image->disk);
	else
		*out = &image->disk;
	return rc;
}

static bool probe(struct span head)
{
	return span_starts_with(head, "QFI\xfb");
}

const struct disk_format qcow2_format = { "qcow2", probe, open_image };
