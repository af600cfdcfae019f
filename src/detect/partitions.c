/*
 * partitions.c - lists the partitions of a disk as volumes.
 *
 * A partition table counts in sectors, and an image does not say how large its disk's sectors
 * were. So the table is read with sectors of 512 bytes, and again with 4096 if that finds no
 * filesystem.
 */
#include "detect/partition_table.h"
#include "detect/scan.h"

static int read_table(struct scan *scan, uint32_t sector_bytes, struct keel_error *err)
{
	struct partition_table table = { scan->image->device, .sector_bytes = sector_bytes };
	bool is_gpt = mbr_protects_gpt(scan->head);

	scan->layout->container[0] = 0;
	scan->layout->count = 0;
	TRY(is_gpt ? gpt_read(&table, err) : mbr_read(&table, scan->head, err));
	for (size_t i = 0; i < table.count; i++) {
		const struct partition *partition = &table.partitions[i];

		TRY(scan_add(scan, is_gpt ? "gpt" : "mbr", partition->number,
			     partition->start_bytes, partition->size_bytes, err));
		scan->layout->volumes[i].table = is_gpt ? TABLE_GPT : TABLE_MBR;
		scan->layout->volumes[i].sector_bytes = sector_bytes;
		scan->layout->volumes[i].entry_at = partition->entry_at;
	}
	return KEEL_OK;
}

static bool found_any_filesystem(const struct detect_layout *layout)
{
	for (size_t i = 0; i < layout->count; i++)
		if (!has_type(&layout->volumes[i], TYPE_UNKNOWN) &&
		    !has_type(&layout->volumes[i], TYPE_MISSING))
			return true;
	return false;
}

int scan_partitions(struct scan *scan, struct keel_error *err)
{
	struct detect_layout usual;

	if (!mbr_has_signature(scan->head))
		return KEEL_OK;
	TRY(read_table(scan, 512, err));
	if (found_any_filesystem(scan->layout))
		return KEEL_OK;

	usual = *scan->layout;
	TRY(read_table(scan, 4096, err));
	if (usual.count && !found_any_filesystem(scan->layout))
		*scan->layout = usual;
	if (!scan->layout->count && mbr_is_strictly_protective(scan->head))
		return FAIL(err, KEEL_ECORRUPT,
			    "the GPT is empty or damaged, or the disk is truncated; "
			    "name a filesystem as IMAGE@OFFSET");
	return KEEL_OK;
}
