/*
 * l2_cache.c - looks up and changes the mappings of guest clusters, in cached slices of L2 tables.
 *
 * A slice is known by its place on the guest's disk, so it stays valid when its table is copied. A
 * changed slice stays in memory until a commit writes it (QCOW-3).
 */
#include "disks/qcow2/image.h"

#define MAX_SLICE_BYTES 4096U
#define NO_SLICE UINT64_MAX

struct slice {
	uint64_t number;
	bool has_new_table; /* so its L1 entry has changed too */
	uint8_t entries[];
};

static uint32_t slice_bytes(const struct qcow2 *image)
{
	return MIN(image->cluster_bytes, MAX_SLICE_BYTES);
}

/* Where a guest cluster's entry is. */
struct position {
	uint64_t slice_number;
	/* The offsets in bytes of its L1 entry, of its slice, and of the entry itself. */
	size_t in_l1, in_table, in_slice;
};

static struct position position_of(const struct qcow2 *image, uint64_t guest_cluster)
{
	uint64_t at = guest_cluster * image->l2_entry_bytes; /* if all L2 tables lay end to end */
	size_t in_slice = (size_t)(at % slice_bytes(image));

	return (struct position){ at / slice_bytes(image),
				  (size_t)cluster_at(image, at) * ENTRY_BYTES,
				  offset_in_cluster(image, at) - in_slice, in_slice };
}

static bool slice_has_number(const void *slice, const void *number)
{
	return ((const struct slice *)slice)->number == *(const uint64_t *)number;
}

/* An image can choose the numbers, but a commit comes after a few thousand of them. */
static uint64_t hash_of(uint64_t number)
{
	return hash_u64(0, number);
}

static struct slice *find_changed(const struct qcow2 *image, uint64_t number)
{
	return table_find(&image->l2.changed, hash_of(number), slice_has_number, &number);
}

static struct slice **clean_slot(struct qcow2 *image, uint64_t number)
{
	return &image->l2.clean[number % CACHED_SLICES];
}

static int load_clean(struct qcow2 *image, struct position position, uint64_t table_at,
		      struct slice **out, struct keel_error *err)
{
	struct slice **slot = clean_slot(image, position.slice_number);

	if (*slot && (*slot)->number == position.slice_number) {
		*out = *slot;
		return KEEL_OK;
	}
	if (!*slot)
		*slot = heap_alloc(image->heap, sizeof(struct slice) + slice_bytes(image));
	if (!*slot)
		return FAIL_MEMORY(err);
	**slot = (struct slice){ .number = NO_SLICE };
	TRY(block_read_bytes(image->file, table_at + position.in_table, (*slot)->entries,
			     slice_bytes(image), err));
	(*slot)->number = position.slice_number;
	*out = *slot;
	return KEEL_OK;
}

int qcow2_lookup(struct qcow2 *image, uint64_t guest_cluster, struct mapping *out,
		 struct keel_error *err)
{
	struct position position = position_of(image, guest_cluster);
	struct slice *slice = find_changed(image, position.slice_number);
	uint64_t table_at = load_be64(image->l1 + position.in_l1) & ENTRY_OFFSET;

	*out = (struct mapping){ 0 };
	if (!table_at)
		return KEEL_OK;
	if (!slice)
		TRY(load_clean(image, position, table_at, &slice, err));
	return qcow2_decode_l2(image, slice->entries + position.in_slice, out, err);
}

/* Start tracking changes to a slice, which `entries` holds. */
static int add_changed(struct qcow2 *image, uint64_t number, const uint8_t *entries,
		       struct slice **out, struct keel_error *err)
{
	struct slice *slice = heap_alloc(image->heap, sizeof(*slice) + slice_bytes(image));
	struct slice *clean = *clean_slot(image, number);

	if (!slice || !table_add(&image->l2.changed, image->heap, hash_of(number), slice)) {
		heap_free(image->heap, slice);
		return FAIL_MEMORY(err);
	}
	*slice = (struct slice){ .number = number };
	mem_copy(slice->entries, entries, slice_bytes(image));
	if (clean)
		clean->number = NO_SLICE;
	*out = slice;
	return KEEL_OK;
}

/*
 * QCOW-2. Give the disk an L2 table of its own, in place of a snapshot's or of none. The refcounts
 * of the data stay: they count the L1 tables that lead to a cluster.
 */
static int copy_table(struct qcow2 *image, struct position position, uint64_t old_at,
		      struct slice **out, struct keel_error *err)
{
	uint64_t at;
	int rc;

	if (old_at)
		TRY(block_read_bytes(image->file, old_at, image->scratch, image->cluster_bytes,
				     err));
	else
		mem_zero(image->scratch, image->cluster_bytes);
	TRY(qcow2_allocate(image, &at, err));
	rc = block_write_bytes(image->file, at, span_of(image->scratch, image->cluster_bytes), err);
	if (rc >= 0)
		rc = add_changed(image, position.slice_number, image->scratch + position.in_table,
				 out, err);
	if (rc < 0) {
		qcow2_unallocate(image, at);
		return rc;
	}
	(*out)->has_new_table = true;
	store_be64(image->l1 + position.in_l1, at | ENTRY_COPIED);
	if (old_at)
		qcow2_release(image, cluster_at(image, old_at));
	return KEEL_OK;
}

static int begin_change(struct qcow2 *image, struct position position, struct slice **out,
			struct keel_error *err)
{
	uint64_t l1_entry = load_be64(image->l1 + position.in_l1);
	uint64_t table_at = l1_entry & ENTRY_OFFSET;
	struct slice *clean;

	if (!table_at || !(l1_entry & ENTRY_COPIED))
		return copy_table(image, position, table_at, out, err);
	TRY(load_clean(image, position, table_at, &clean, err));
	return add_changed(image, position.slice_number, clean->entries, out, err);
}

int qcow2_remap(struct qcow2 *image, uint64_t guest_cluster, uint64_t at, struct keel_error *err)
{
	struct position position = position_of(image, guest_cluster);
	struct slice *slice = find_changed(image, position.slice_number);

	if (!slice)
		TRY(begin_change(image, position, &slice, err));
	store_be64(slice->entries + position.in_slice, at ? at | ENTRY_COPIED : 0);
	if (has_extended_l2(image))
		store_be64(slice->entries + position.in_slice + ENTRY_BYTES,
			   at ? ALL_SUBCLUSTERS : 0);
	return KEEL_OK;
}

/* Any of these writes may reach the disk without the others: a new table starts as a copy. */
static int write_slice(struct qcow2 *image, const struct slice *slice, struct keel_error *err)
{
	struct position position =
		position_of(image, slice->number * (slice_bytes(image) / image->l2_entry_bytes));
	uint64_t l1_entry = load_be64(image->l1 + position.in_l1);

	TRY(block_write_bytes(image->file, (l1_entry & ENTRY_OFFSET) + position.in_table,
			      span_of(slice->entries, slice_bytes(image)), err));
	if (!slice->has_new_table)
		return KEEL_OK;
	return qcow2_write_u64(image, image->header.l1_at + position.in_l1, l1_entry, err);
}

static void free_changed(struct qcow2 *image)
{
	struct table *changed = &image->l2.changed;

	for (size_t i = 0; i < changed->room; i++)
		heap_free(image->heap, changed->items[i]);
	table_free(changed, image->heap);
}

int qcow2_write_mappings(struct qcow2 *image, struct keel_error *err)
{
	const struct table *changed = &image->l2.changed;

	for (size_t i = 0; i < changed->room; i++)
		if (changed->items[i])
			TRY(write_slice(image, changed->items[i], err));
	free_changed(image);
	return KEEL_OK;
}

void qcow2_free_l2_cache(struct qcow2 *image)
{
	free_changed(image);
	for (size_t i = 0; i < CACHED_SLICES; i++)
		heap_free(image->heap, image->l2.clean[i]);
}
