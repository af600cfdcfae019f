/* read.c - cuts a range of the disk into extents, and reads each with one call. */
#include "disks/qcow2/image.h"

/* Joining clusters stops here, so that finding one extent takes little time. */
#define MAX_JOINED_BYTES ((uint64_t)16 << 20)

/* How much of the cluster, from `offset`, has data throughout or none at all. */
static uint32_t uniform_bytes(const struct qcow2 *image, uint32_t subclusters, uint32_t offset,
			      bool *has_data)
{
	uint32_t subcluster_bytes = image->cluster_bytes / SUBCLUSTERS;
	uint32_t first = offset / subcluster_bytes, others;

	*has_data = subclusters >> first & 1;
	others = (*has_data ? ~subclusters : subclusters) >> first;
	if (!others)
		return image->cluster_bytes - offset;
	return (first + (uint32_t)__builtin_ctz(others)) * subcluster_bytes - offset;
}

/* The longest extent from `at` inside one cluster, or inside the range of a missing L2 table. */
static int find_short_extent(struct qcow2 *image, uint64_t at, struct extent *out,
			     struct keel_error *err)
{
	uint64_t table_span = (uint64_t)image->l2_entries * image->cluster_bytes;
	uint32_t offset = offset_in_cluster(image, at);
	bool has_data;

	*out = (struct extent){ EXTENT_ZEROS, .bytes = table_span - at % table_span };
	if (!load_be64(image->l1 + at / table_span * ENTRY_BYTES))
		return KEEL_OK;
	TRY(qcow2_lookup(image, cluster_at(image, at), &out->first, err));
	out->at = out->first.at + offset;
	out->bytes = uniform_bytes(image, out->first.subclusters, offset, &has_data);
	if (out->first.compressed_bytes)
		out->kind = EXTENT_COMPRESSED;
	else if (has_data)
		out->kind = out->first.is_copied ? EXTENT_EXCLUSIVE : EXTENT_SHARED;
	return KEEL_OK;
}

int qcow2_find_extent(struct qcow2 *image, uint64_t at, uint64_t max_bytes, struct extent *out,
		      struct keel_error *err)
{
	struct extent next;

	TRY(find_short_extent(image, at, out, err));
	while (out->bytes < MIN(max_bytes, MAX_JOINED_BYTES) && is_stored_plainly(out)) {
		TRY(find_short_extent(image, at + out->bytes, &next, err));
		if (next.kind != out->kind || next.at != out->at + out->bytes)
			break;
		out->bytes += next.bytes;
	}
	out->bytes = MIN(out->bytes, max_bytes);
	return KEEL_OK;
}

int qcow2_read(struct qcow2 *image, uint64_t at, size_t bytes, uint8_t *to, struct keel_error *err)
{
	struct extent extent;

	for (size_t done = 0, len; done < bytes; done += len) {
		TRY(qcow2_find_extent(image, at + done, bytes - done, &extent, err));
		len = (size_t)extent.bytes;
		if (extent.kind == EXTENT_ZEROS)
			mem_zero(to + done, len);
		else if (extent.kind == EXTENT_COMPRESSED)
			TRY(qcow2_read_compressed(image, &extent.first,
						  offset_in_cluster(image, at + done), len,
						  to + done, err));
		else
			TRY(block_read_bytes(image->file, extent.at, to + done, len, err));
	}
	return KEEL_OK;
}
