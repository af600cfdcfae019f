/*
 * refcounts.c - allocates and frees host clusters, and writes their refcounts.
 *
 * The count of every cluster is in memory. A refcount block is encoded from those when it is
 * written, and is read only to be compared.
 */
#include "base/sort.h"
#include "disks/qcow2/image.h"

/* This bounds the counts' memory to 256 MiB. */
#define MAX_CLUSTERS (UINT64_C(1) << 25)

static uint32_t refcount_bits(const struct qcow2 *image)
{
	return 1U << image->header.refcount_order;
}

static uint32_t clusters_per_block(const struct qcow2 *image)
{
	return image->cluster_bytes * 8 / refcount_bits(image);
}

static uint32_t references_to(const struct qcow2 *image, uint64_t cluster)
{
	const struct refcounts *refcounts = &image->refcounts;

	return cluster < refcounts->clusters.count ? refcounts->clusters.at[cluster].references : 0;
}

static struct refcount_block *block_of(const struct qcow2 *image, uint64_t cluster)
{
	return &image->refcounts.blocks.at[cluster / clusters_per_block(image)];
}

/* Refcounts of under 8 bits fill each byte from its lowest bit. Wider ones are big-endian. */
static uint64_t load_refcount(const uint8_t *block, size_t index, uint32_t bits)
{
	const uint8_t *at = block + index * bits / 8;
	uint64_t value = 0;

	if (bits < 8)
		return *at >> index * bits % 8 & ((1U << bits) - 1);
	for (size_t i = 0; i < bits / 8; i++)
		value = value << 8 | at[i];
	return value;
}

/* Into a block that has been zeroed. */
static void store_refcount(uint8_t *block, size_t index, uint32_t bits, uint32_t value)
{
	uint8_t *at = block + index * bits / 8;

	if (bits < 8)
		*at |= (uint8_t)(value << index * bits % 8);
	for (size_t i = bits / 8; i-- && value; value >>= 8)
		at[i] = (uint8_t)value;
}

static void mark_stale(struct refcount_block *block, uint32_t start, uint32_t end)
{
	block->stale_start = block->stale_end ? MIN(block->stale_start, start) : start;
	block->stale_end = MAX(block->stale_end, end);
}

static void set_references(struct qcow2 *image, uint64_t cluster, uint32_t references)
{
	uint32_t bit = (uint32_t)(cluster % clusters_per_block(image)) * refcount_bits(image);

	image->refcounts.clusters.at[cluster].references = references;
	mark_stale(block_of(image, cluster), bit / 8, (bit + refcount_bits(image) + 7) / 8);
}

int qcow2_track_clusters(struct qcow2 *image, uint64_t count, struct keel_error *err)
{
	struct refcounts *refcounts = &image->refcounts;

	if (count > MAX_CLUSTERS)
		return FAIL(err, KEEL_ELIMIT,
			    "keel writes no qcow2 file of more than %ju clusters (%ju GiB)",
			    (uintmax_t)MAX_CLUSTERS,
			    (uintmax_t)(MAX_CLUSTERS * image->cluster_bytes >> 30));
	while (refcounts->blocks.count * clusters_per_block(image) < count)
		if (!VEC_PUSH(image->heap, &refcounts->blocks, (struct refcount_block){ 0 }))
			return FAIL_MEMORY(err);
	while (refcounts->clusters.count < count)
		if (!VEC_PUSH(image->heap, &refcounts->clusters, (struct host_cluster){ 0 }))
			return FAIL_MEMORY(err);
	return KEEL_OK;
}

/* `scratch` holds the block whose first cluster is `first`. */
static int compare_block(struct qcow2 *image, uint64_t first, bool *is_stale,
			 struct keel_error *err)
{
	uint64_t tracked = image->refcounts.clusters.count;
	uint32_t bits = refcount_bits(image);
	/* A multiple of eight, so that the rest of the block starts on a byte. */
	size_t count = (size_t)MIN(first < tracked ? (tracked - first + 7) / 8 * 8 : 0,
				   clusters_per_block(image));

	*is_stale = !span_is_zeros(
		span_after(span_of(image->scratch, image->cluster_bytes), count * bits / 8));
	for (size_t i = 0; i < count; i++) {
		uint64_t stored = load_refcount(image->scratch, i, bits);
		uint32_t counted = references_to(image, first + i);

		if (stored < counted && !(image->header.incompatible & INCOMPATIBLE_DIRTY))
			return QCOW2_DAMAGED(err,
					     "cluster %ju has %u references, but a refcount of %ju",
					     (uintmax_t)(first + i), counted, (uintmax_t)stored);
		*is_stale |= stored != counted;
		if (counted && stored > counted)
			image->refcounts.clusters.at[first + i].is_leaked = true;
	}
	return KEEL_OK;
}

/* `scratch` holds a stale block. */
static void note_leaked_end(struct qcow2 *image, uint64_t first)
{
	size_t count = clusters_per_block(image);

	while (count && !load_refcount(image->scratch, count - 1, refcount_bits(image)))
		count--;
	if (count)
		image->refcounts.leaked_end = first + count;
}

int qcow2_compare_refcounts(struct qcow2 *image, bool *differ, struct keel_error *err)
{
	for (size_t i = 0; i < image->refcounts.blocks.count; i++) {
		struct refcount_block *block = &image->refcounts.blocks.at[i];
		uint64_t first = (uint64_t)i * clusters_per_block(image);
		bool is_stale;

		if (block->at)
			TRY(block_read_bytes(image->file, block->at, image->scratch,
					     image->cluster_bytes, err));
		else if (first < image->refcounts.clusters.count)
			mem_zero(image->scratch, image->cluster_bytes);
		else
			continue;
		TRY(compare_block(image, first, &is_stale, err));
		if (!is_stale)
			continue;
		mark_stale(block, 0, image->cluster_bytes);
		note_leaked_end(image, first);
		*differ = true;
	}
	return KEEL_OK;
}

/* Require that the file can hold `count` clusters, and track them. */
static int make_room(struct qcow2 *image, uint64_t count, struct keel_error *err)
{
	if (count > cluster_at(image, block_writable_bytes(image->file)))
		return FAIL_REASON(err, KEEL_ENOSPC, KEEL_REASON_HOST_DISK_FULL,
				   "no space left on the device that holds the qcow2 image");
	return qcow2_track_clusters(image, count, err);
}

static int find_free(struct qcow2 *image, uint64_t *out, struct keel_error *err)
{
	while (references_to(image, image->refcounts.first_free))
		image->refcounts.first_free++;
	*out = image->refcounts.first_free;
	return make_room(image, *out + 1, err);
}

/* Make the free `cluster` the refcount block for the range that holds `described`. */
static void add_block(struct qcow2 *image, uint64_t described, uint64_t cluster)
{
	*block_of(image, described) =
		(struct refcount_block){ cluster * image->cluster_bytes,
					 .stale_end = image->cluster_bytes, .is_new = true };
	set_references(image, cluster, 1);
}

/*
 * The first free cluster that has a refcount block. In a range with none, the first becomes that
 * block, and so holds its own refcount: the table's new entries can reach the disk in any order.
 */
static int find_countable(struct qcow2 *image, uint64_t *out, struct keel_error *err)
{
	for (;;) {
		TRY(find_free(image, out, err));
		if (block_of(image, *out)->at)
			return KEEL_OK;
		add_block(image, *out, *out);
	}
}

int qcow2_allocate(struct qcow2 *image, uint64_t *at, struct keel_error *err)
{
	uint64_t cluster;

	TRY(find_countable(image, &cluster, err));
	set_references(image, cluster, 1);
	*at = cluster * image->cluster_bytes;
	image->refcounts.uncounted_bytes += image->cluster_bytes;
	return KEEL_OK;
}

static void unreference(struct qcow2 *image, uint64_t cluster)
{
	ASSERT(references_to(image, cluster));
	set_references(image, cluster, references_to(image, cluster) - 1);
	if (!references_to(image, cluster))
		image->refcounts.first_free = MIN(image->refcounts.first_free, cluster);
}

/* If the erasing fails too, the next writer does it. */
void qcow2_unallocate(struct qcow2 *image, uint64_t at)
{
	if (qcow2_erases(image))
		IGNORE(block_zero(image->file, at, image->cluster_bytes, NULL));
	unreference(image, cluster_at(image, at));
}

int qcow2_reserve_releases(struct qcow2 *image, size_t count, struct keel_error *err)
{
	return VEC_RESERVE(image->heap, &image->refcounts.released, count) ? KEEL_OK
									   : FAIL_MEMORY(err);
}

void qcow2_release(struct qcow2 *image, uint64_t cluster)
{
	struct refcounts *refcounts = &image->refcounts;

	ASSERT(refcounts->released.count < refcounts->released.room);
	refcounts->released.at[refcounts->released.count++] = (uint32_t)cluster;
}

/* Only a dirty image, or a new refcount table, has clusters in use that no block describes. */
static int add_missing_blocks(struct qcow2 *image, struct keel_error *err)
{
	for (size_t i = 0; i < image->refcounts.blocks.count; i++) {
		uint64_t cluster;

		if (image->refcounts.blocks.at[i].at || !image->refcounts.blocks.at[i].stale_end)
			continue;
		TRY(find_countable(image, &cluster, err));
		if (!image->refcounts.blocks.at[i].at)
			add_block(image, (uint64_t)i * clusters_per_block(image), cluster);
	}
	return KEEL_OK;
}

static int write_block(struct qcow2 *image, size_t index, struct keel_error *err)
{
	struct refcount_block *block = &image->refcounts.blocks.at[index];
	uint32_t bits = refcount_bits(image), bytes = block->stale_end - block->stale_start;
	uint64_t first =
		(uint64_t)index * clusters_per_block(image) + block->stale_start * 8 / bits;
	uint64_t end = MIN(first + bytes * 8 / bits, image->refcounts.clusters.count);

	mem_zero(image->scratch, bytes);
	for (uint64_t cluster = first; cluster < end; cluster++)
		store_refcount(image->scratch, (size_t)(cluster - first), bits,
			       references_to(image, cluster));
	TRY(block_write_bytes(image->file, block->at + block->stale_start,
			      span_of(image->scratch, bytes), err));
	block->stale_start = block->stale_end = 0;
	return KEEL_OK;
}

static int write_stale_blocks(struct qcow2 *image, struct keel_error *err)
{
	for (size_t i = 0; i < image->refcounts.blocks.count; i++)
		if (image->refcounts.blocks.at[i].stale_end)
			TRY(write_block(image, i, err));
	return KEEL_OK;
}

/* Point the stored table to the new blocks, and make that durable. */
static int link_new_blocks(struct qcow2 *image, struct keel_error *err)
{
	bool has_linked = false;

	for (size_t i = 0; i < image->refcounts.blocks.count; i++) {
		struct refcount_block *block = &image->refcounts.blocks.at[i];

		if (!block->is_new)
			continue;
		TRY(qcow2_write_u64(image, image->header.refcount_table_at + i * ENTRY_BYTES,
				    block->at, err));
		block->is_new = false;
		has_linked = true;
	}
	return has_linked ? qcow2_flush_file(image, err) : KEEL_OK;
}

static bool table_is_too_small(const struct qcow2 *image)
{
	const struct refcounts *refcounts = &image->refcounts;
	uint64_t room =
		(uint64_t)image->header.refcount_clusters * image->cluster_bytes / ENTRY_BYTES;

	for (uint64_t i = room; i < refcounts->blocks.count; i++)
		if (refcounts->blocks.at[i].at)
			return true;
	return false;
}

static int write_table(struct qcow2 *image, uint64_t at, uint64_t clusters, struct keel_error *err)
{
	struct refcounts *refcounts = &image->refcounts;
	size_t next = 0;

	for (uint64_t i = 0; i < clusters; i++) {
		mem_zero(image->scratch, image->cluster_bytes);
		for (size_t used = 0; used < image->cluster_bytes && next < refcounts->blocks.count;
		     used += ENTRY_BYTES, next++) {
			store_be64(image->scratch + used, refcounts->blocks.at[next].at);
			refcounts->blocks.at[next].is_new = false;
		}
		TRY(block_write_bytes(image->file, at + i * image->cluster_bytes,
				      span_of(image->scratch, image->cluster_bytes), err));
	}
	ASSERT(next == refcounts->blocks.count);
	return KEEL_OK;
}

/* The two fields are in one sector, so they change together. */
static int switch_table(struct qcow2 *image, uint64_t at, uint32_t clusters, struct keel_error *err)
{
	struct qcow2_header *header = &image->header;
	uint8_t fields[HEADER_SNAPSHOT_COUNT - HEADER_REFCOUNT_TABLE];

	TRY(qcow2_reserve_releases(image, header->refcount_clusters, err));
	store_be64(fields, at);
	store_be32(fields + (HEADER_REFCOUNT_CLUSTERS - HEADER_REFCOUNT_TABLE), clusters);
	TRY(block_write_bytes(image->file, HEADER_REFCOUNT_TABLE, span_of(fields, sizeof(fields)),
			      err));
	for (uint32_t i = 0; i < header->refcount_clusters; i++)
		qcow2_release(image, cluster_at(image, header->refcount_table_at) + i);
	header->refcount_table_at = at;
	header->refcount_clusters = clusters;
	return qcow2_flush_file(image, err); /* the new table, and with it every new block */
}

/* The new table has half as much room again, which is ample for its own refcount blocks. */
static int move_table(struct qcow2 *image, struct keel_error *err)
{
	uint64_t first = image->refcounts.clusters.count, entries = image->refcounts.blocks.count;
	uint32_t clusters =
		(uint32_t)clusters_for(image, (entries + entries / 2 + 4) * ENTRY_BYTES);

	TRY(make_room(image, first + clusters, err));
	for (uint32_t i = 0; i < clusters; i++)
		set_references(image, first + i, 1);
	TRY(add_missing_blocks(image, err));
	TRY(write_stale_blocks(image, err));
	TRY(write_table(image, first * image->cluster_bytes, clusters, err));
	TRY(qcow2_flush_file(image, err)); /* QCOW-3, for the table */
	return switch_table(image, first * image->cluster_bytes, clusters, err);
}

/*
 * No refcount block can lie inside the run, so those that it needs cannot all count themselves.
 * A new table links them all at once.
 */
int qcow2_allocate_run(struct qcow2 *image, uint64_t count, uint64_t *at, struct keel_error *err)
{
	uint64_t first = image->refcounts.clusters.count;
	bool lacks_block = false;

	TRY(make_room(image, first + count, err));
	for (uint64_t i = first; i < first + count; i++) {
		set_references(image, i, 1);
		lacks_block |= !block_of(image, i)->at;
	}
	*at = first * image->cluster_bytes;
	return lacks_block ? move_table(image, err) : KEEL_OK;
}

int qcow2_sync_refcounts(struct qcow2 *image, struct keel_error *err)
{
	image->refcounts.uncounted_bytes = 0;
	TRY(add_missing_blocks(image, err));
	if (table_is_too_small(image))
		return move_table(image, err);
	TRY(write_stale_blocks(image, err));
	TRY(qcow2_flush_file(image, err)); /* QCOW-3, for the new blocks too */
	return link_new_blocks(image, err);
}

static int by_number(const void *a, const void *b)
{
	return COMPARE(*(const uint32_t *)a, *(const uint32_t *)b);
}

int qcow2_drop_released(struct qcow2 *image, struct keel_error *err)
{
	struct refcounts *refcounts = &image->refcounts;

	sort(refcounts->released.at, refcounts->released.count, sizeof(uint32_t), by_number);
	for (size_t i = 0; i < refcounts->released.count; i++)
		unreference(image, refcounts->released.at[i]);
	TRY(qcow2_erase_released(image, err));
	refcounts->released.count = 0;
	return write_stale_blocks(image, err);
}
