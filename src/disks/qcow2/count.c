/*
 * count.c - counts the references to every host cluster, and refuses structures that overlap
 * (QCOW-1).
 *
 * Each table is read once. An L2 table that several L1 tables share gives each of its clusters that
 * many references.
 */
#include "disks/qcow2/image.h"

/* The most that is read. A sparse file can have any amount, and take no space. */
#define MAX_TABLE_BYTES (UINT64_C(2) << 30)

/* These are QEMU's limits. */
enum { MAX_SNAPSHOTS = 65536, MAX_BITMAPS = 65535, MAX_REFCOUNT_TABLE_BYTES = 8 << 20 };

/* The fixed parts of the entries in the snapshot table and the bitmap directory. */
enum { SNAPSHOT_HEAD_BYTES = 40, BITMAP_HEAD_BYTES = 24 };

struct counter {
	struct qcow2 *image;
	uint64_t table_bytes;
	struct keel_error *err;
	/* While an L1 or L2 table is being visited: */
	bool is_active;
	uint32_t weight;
};

typedef int visit_fn(struct counter *counter, const uint8_t *entry, uint64_t index);

static uint32_t max_refcount(const struct qcow2 *image)
{
	uint32_t bits = 1U << image->header.refcount_order;

	return bits < 32 ? (1U << bits) - 1 : UINT32_MAX;
}

static int add_references(struct counter *counter, uint64_t at, uint64_t bytes,
			  enum cluster_use use, uint32_t count)
{
	struct qcow2 *image = counter->image;
	bool can_be_shared = use == USE_L2 || use == USE_DATA || use == USE_COMPRESSED;
	uint64_t end = bytes ? clusters_for(image, at + bytes) : 0;

	TRY(qcow2_track_clusters(image, end, counter->err));
	for (uint64_t i = cluster_at(image, at); i < end; i++) {
		struct host_cluster *cluster = &image->refcounts.clusters.at[i];

		if (cluster->use != USE_FREE && (cluster->use != use || !can_be_shared))
			return QCOW2_DAMAGED(counter->err, "two structures overlap in cluster %ju",
					     (uintmax_t)i);
		if (count > max_refcount(image) - cluster->references)
			return QCOW2_DAMAGED(
				counter->err,
				"cluster %ju has more references than a refcount holds",
				(uintmax_t)i);
		cluster->use = (uint8_t)use;
		cluster->references += count;
	}
	return KEEL_OK;
}

static int charge(struct counter *counter, uint64_t bytes)
{
	counter->table_bytes += bytes;
	if (counter->table_bytes > MAX_TABLE_BYTES)
		return FAIL(counter->err, KEEL_ELIMIT,
			    "keel writes no qcow2 image with more than 2 GiB of tables");
	return KEEL_OK;
}

static int add_table(struct counter *counter, const char *what, uint64_t at, uint64_t bytes,
		     enum cluster_use use)
{
	TRY(qcow2_check_table(counter->image, what, at, bytes, counter->err));
	TRY(charge(counter, bytes));
	return add_references(counter, at, bytes, use, 1);
}

/* Call `visit` for each entry of a table. It may not use `scratch`. */
static int visit_table(struct counter *counter, uint64_t at, uint64_t bytes, size_t entry_bytes,
		       visit_fn *visit)
{
	struct qcow2 *image = counter->image;
	uint64_t index = 0;

	for (uint64_t done = 0; done < bytes; done += image->cluster_bytes) {
		size_t len = (size_t)MIN(bytes - done, image->cluster_bytes);

		TRY(block_read_bytes(image->file, at + done, image->scratch, len, counter->err));
		for (size_t i = 0; i < len; i += entry_bytes)
			TRY(visit(counter, image->scratch + i, index++));
	}
	return KEEL_OK;
}

/*
 * Copying one of two references would leave the other with a refcount of 1 and no COPIED flag, and
 * no order of writes avoids that. QEMU never makes such an image.
 */
static int note_active(struct counter *counter, uint64_t at, const uint8_t *entry)
{
	uint64_t number = cluster_at(counter->image, at);
	struct host_cluster *cluster = &counter->image->refcounts.clusters.at[number];

	if (!counter->is_active)
		return KEEL_OK;
	if (cluster->is_active)
		return QCOW2_DAMAGED(counter->err, "two parts of the disk share cluster %ju",
				     (uintmax_t)number);
	cluster->is_active = true;
	cluster->is_copied = load_be64(entry) & ENTRY_COPIED;
	return KEEL_OK;
}

static int visit_l1_entry(struct counter *counter, const uint8_t *entry, uint64_t index)
{
	uint64_t at;

	TRY(qcow2_decode_l1(counter->image, entry, &at, counter->err));
	if (!at)
		return KEEL_OK;
	TRY(add_references(counter, at, 1, USE_L2, 1));
	return note_active(counter, at, entry);
}

static int add_compressed(struct counter *counter, const struct mapping *mapping)
{
	TRY(add_references(counter, mapping->at, mapping->compressed_bytes, USE_COMPRESSED,
			   counter->weight));
	if (!qcow2_erases(counter->image))
		return KEEL_OK;
	return qcow2_add_stream(counter->image, mapping, counter->weight, counter->err);
}

static int note_partial(struct counter *counter, const struct mapping *mapping)
{
	struct qcow2 *image = counter->image;
	const struct partial_cluster partial = { (uint32_t)cluster_at(image, mapping->at),
						 mapping->subclusters };

	if (!qcow2_erases(image) || !counter->is_active || partial.subclusters == ALL_SUBCLUSTERS)
		return KEEL_OK;
	return VEC_PUSH(image->heap, &image->refcounts.partial, partial)
		       ? KEEL_OK
		       : FAIL_MEMORY(counter->err);
}

static int visit_l2_entry(struct counter *counter, const uint8_t *entry, uint64_t index)
{
	struct mapping mapping;

	TRY(qcow2_decode_l2(counter->image, entry, &mapping, counter->err));
	if (mapping.compressed_bytes)
		return add_compressed(counter, &mapping);
	if (!mapping.at)
		return KEEL_OK;
	TRY(add_references(counter, mapping.at, 1, USE_DATA, counter->weight));
	TRY(note_active(counter, mapping.at, entry));
	return note_partial(counter, &mapping);
}

static int visit_refcount_entry(struct counter *counter, const uint8_t *entry, uint64_t index)
{
	struct qcow2 *image = counter->image;
	uint64_t at = load_be64(entry);

	if (!at)
		return KEEL_OK;
	TRY(add_table(counter, "a refcount block", at, image->cluster_bytes, USE_METADATA));
	while (image->refcounts.blocks.count <= index)
		if (!VEC_PUSH(image->heap, &image->refcounts.blocks, (struct refcount_block){ 0 }))
			return FAIL_MEMORY(counter->err);
	image->refcounts.blocks.at[index].at = at;
	return KEEL_OK;
}

static int visit_bitmap_entry(struct counter *counter, const uint8_t *entry, uint64_t index)
{
	uint64_t at = load_be64(entry) & ENTRY_OFFSET;

	return add_table(counter, "a bitmap's cluster", at, at ? 1 : 0, USE_BITMAP);
}

static int count_refcount_table(struct counter *counter)
{
	const struct qcow2_header *header = &counter->image->header;
	uint64_t bytes = (uint64_t)header->refcount_clusters * counter->image->cluster_bytes;

	if (!bytes || bytes > MAX_REFCOUNT_TABLE_BYTES)
		return QCOW2_DAMAGED(counter->err, "a refcount table of %ju bytes",
				     (uintmax_t)bytes);
	TRY(add_table(counter, "the refcount table", header->refcount_table_at, bytes,
		      USE_METADATA));
	return visit_table(counter, header->refcount_table_at, bytes, ENTRY_BYTES,
			   visit_refcount_entry);
}

static int count_l1_table(struct counter *counter, uint64_t at, uint32_t entries, bool is_active)
{
	uint64_t bytes = (uint64_t)entries * ENTRY_BYTES;

	counter->is_active = is_active;
	TRY(add_table(counter, "an L1 table", at, bytes, USE_METADATA));
	return visit_table(counter, at, bytes, ENTRY_BYTES, visit_l1_entry);
}

static uint64_t padded(uint64_t bytes)
{
	return (bytes + 7) / 8 * 8;
}

/* The state of a virtual machine needs no care: it lies in the snapshot's disk, past the end. */
static int count_snapshots(struct counter *counter)
{
	const struct qcow2_header *header = &counter->image->header;
	uint8_t head[SNAPSHOT_HEAD_BYTES];
	uint64_t bytes = 0;

	if (header->snapshot_count > MAX_SNAPSHOTS)
		return QCOW2_DAMAGED(counter->err, "%u snapshots", header->snapshot_count);
	for (uint32_t i = 0; i < header->snapshot_count; i++) {
		bytes = padded(bytes);
		TRY(qcow2_check_table(counter->image, "the snapshot table", header->snapshots_at,
				      bytes + sizeof(head), counter->err));
		TRY(block_read_bytes(counter->image->file, header->snapshots_at + bytes, head,
				     sizeof(head), counter->err));
		TRY(count_l1_table(counter, load_be64(head), load_be32(head + 8), false));
		/* The id, the name and the extra data follow. */
		bytes += sizeof(head) + load_be16(head + 12) + load_be16(head + 14) +
			 load_be32(head + 36);
	}
	return add_table(counter, "the snapshot table", header->snapshots_at, bytes, USE_METADATA);
}

static int count_bitmaps(struct counter *counter)
{
	const struct qcow2_header *header = &counter->image->header;
	uint8_t head[BITMAP_HEAD_BYTES];
	uint64_t done = 0, table_bytes;

	if (!header->bitmap_count)
		return KEEL_OK;
	TRY(add_table(counter, "the bitmap directory", header->bitmaps_at, header->bitmaps_bytes,
		      USE_BITMAP));
	for (uint32_t i = 0; i < header->bitmap_count; i++) {
		if (i == MAX_BITMAPS || done + sizeof(head) > header->bitmaps_bytes)
			return QCOW2_DAMAGED(counter->err, "%u bitmaps overrun their directory",
					     header->bitmap_count);
		TRY(block_read_bytes(counter->image->file, header->bitmaps_at + done, head,
				     sizeof(head), counter->err));
		table_bytes = (uint64_t)load_be32(head + 8) * ENTRY_BYTES;
		TRY(add_table(counter, "a bitmap table", load_be64(head), table_bytes, USE_BITMAP));
		TRY(visit_table(counter, load_be64(head), table_bytes, ENTRY_BYTES,
				visit_bitmap_entry));
		/* The name and the extra data follow. */
		done += padded(sizeof(head) + load_be16(head + 18) + load_be32(head + 20));
	}
	return KEEL_OK;
}

/* After every L1 table, so that the L2 tables' own counts are complete. */
static int count_l2_tables(struct counter *counter)
{
	struct qcow2 *image = counter->image;

	for (uint64_t i = 0; i < image->refcounts.clusters.count; i++)
		if (image->refcounts.clusters.at[i].use == USE_L2)
			TRY(charge(counter, image->cluster_bytes));
	for (uint64_t i = 0; i < image->refcounts.clusters.count; i++) {
		const struct host_cluster table = image->refcounts.clusters.at[i];

		if (table.use != USE_L2)
			continue;
		counter->is_active = table.is_active;
		counter->weight = table.references;
		TRY(visit_table(counter, i * image->cluster_bytes, image->cluster_bytes,
				image->l2_entry_bytes, visit_l2_entry));
	}
	return KEEL_OK;
}

int qcow2_count_references(struct qcow2 *image, struct keel_error *err)
{
	struct counter counter = { image, .err = err };

	TRY(add_references(&counter, 0, 1, USE_METADATA, 1)); /* the header */
	TRY(count_refcount_table(&counter));
	TRY(count_l1_table(&counter, image->header.l1_at, image->header.l1_entries, true));
	TRY(count_snapshots(&counter));
	TRY(count_bitmaps(&counter));
	TRY(count_l2_tables(&counter));
	qcow2_index_streams(image);
	return KEEL_OK;
}
