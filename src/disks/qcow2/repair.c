/*
 * repair.c - prepares an image for writing: frees leaked clusters, rebuilds the refcounts of a
 * dirty image, restores COPIED flags, and erases what no table leads to. Any other inconsistency is
 * refused, with nothing written.
 */
#include "disks/qcow2/image.h"

static bool lacks_copied_flag(const struct host_cluster *cluster)
{
	return cluster->is_active && cluster->references == 1 && !cluster->is_copied;
}

/* QCOW-2: afterwards the flags can be trusted. */
static int check_copied_flags(const struct qcow2 *image, bool *some_lack, struct keel_error *err)
{
	for (size_t i = 0; i < image->refcounts.clusters.count; i++) {
		const struct host_cluster *cluster = &image->refcounts.clusters.at[i];

		if (cluster->is_copied && cluster->references > 1)
			return QCOW2_DAMAGED(err, "cluster %zu is shared, but marked as not", i);
		*some_lack |= lacks_copied_flag(cluster);
	}
	return KEEL_OK;
}

/* Returns whether it changed the entry, of an L1 or L2 table. */
static bool restore_flag(const struct qcow2 *image, uint8_t *entry)
{
	uint64_t value = load_be64(entry), cluster = cluster_at(image, value & ENTRY_OFFSET);

	if (value & ENTRY_COMPRESSED || cluster >= image->refcounts.clusters.count ||
	    !lacks_copied_flag(&image->refcounts.clusters.at[cluster]))
		return false;
	store_be64(entry, value | ENTRY_COPIED);
	return true;
}

static int restore_table_flags(struct qcow2 *image, uint8_t *table, size_t bytes,
			       size_t entry_bytes, uint64_t at, struct keel_error *err)
{
	bool has_changed = false;

	for (size_t i = 0; i < bytes; i += entry_bytes)
		has_changed |= restore_flag(image, table + i);
	return has_changed ? block_write_bytes(image->file, at, span_of(table, bytes), err)
			   : KEEL_OK;
}

/* A cluster lacks the flag if QEMU was stopped while it deleted the snapshot that shared it. */
static int restore_copied_flags(struct qcow2 *image, struct keel_error *err)
{
	size_t l1_bytes = (size_t)image->header.l1_entries * ENTRY_BYTES;

	for (size_t i = 0; i < l1_bytes; i += ENTRY_BYTES) {
		uint64_t at = load_be64(image->l1 + i) & ENTRY_OFFSET;

		if (!at)
			continue;
		TRY(block_read_bytes(image->file, at, image->scratch, image->cluster_bytes, err));
		TRY(restore_table_flags(image, image->scratch, image->cluster_bytes,
					image->l2_entry_bytes, at, err));
	}
	TRY(restore_table_flags(image, image->l1, l1_bytes, ENTRY_BYTES, image->header.l1_at, err));
	return qcow2_flush_file(image, err);
}

static int clear_dirty_bit(struct qcow2 *image, struct keel_error *err)
{
	image->header.incompatible &= ~(uint64_t)INCOMPATIBLE_DIRTY;
	TRY(qcow2_write_u64(image, HEADER_INCOMPATIBLE, image->header.incompatible, err));
	return qcow2_flush_file(image, err);
}

static int check(struct qcow2 *image, bool *counts_differ, bool *flags_lack, struct keel_error *err)
{
	TRY(qcow2_count_references(image, err));
	TRY(qcow2_compare_refcounts(image, counts_differ, err));
	return check_copied_flags(image, flags_lack, err);
}

int qcow2_check_and_repair(struct qcow2 *image, struct keel_error *err)
{
	bool is_dirty = image->header.incompatible & INCOMPATIBLE_DIRTY;
	bool counts_differ = false, flags_lack = false;
	int rc = check(image, &counts_differ, &flags_lack, err);

	if (rc == KEEL_ECORRUPT)
		error_append(err,
			     "; it cannot be written until `qemu-img check -r all` repairs it");
	TRY(rc);
	if (!is_dirty && !counts_differ && !flags_lack)
		return qcow2_erase_leftovers(image, err);
	/* QCOW-4: a writer that was killed may have left its tables in the page cache only. */
	TRY(qcow2_flush_file(image, err));
	TRY(qcow2_erase_leftovers(image, err));
	TRY(qcow2_commit(image, err));
	if (flags_lack)
		TRY(restore_copied_flags(image, err));
	return is_dirty ? clear_dirty_bit(image, err) : KEEL_OK;
}
