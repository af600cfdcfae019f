/*
 * detect_blkid.c - partition tables, and the names of other filesystems, from libblkid.
 *
 * The library only seeks, reads and advises on the descriptor, because in the helper
 * it takes every image for a regular file (fstat.c).
 */
#include <blkid/blkid.h>
#include <fcntl.h>
#include <string.h>

#include "base/text.h"
#include "linux/server/detect_scan.h"

enum { MBR_SIGNATURE_AT = 510, MBR_SIGNATURE = 0xaa55 };
enum { MBR_FIRST_TYPE_AT = 450, MBR_TYPE_GPT = 0xee };
enum { UNIT_BYTES = 512 }; /* of libblkid's results, whatever the size of a sector */

/* The library turns read-ahead off, which would slow every read that follows. */
static void probe_drop(blkid_probe *probe)
{
	if (*probe)
		posix_fadvise(blkid_probe_get_fd(*probe), 0, 0, POSIX_FADV_NORMAL);
	blkid_free_probe(*probe);
}

void detect_warm_up(void)
{
	blkid_free_probe(blkid_new_probe());
}

static bool probe_open(const struct scan *scan, uint64_t at, uint64_t bytes, blkid_probe *out)
{
	*out = blkid_new_probe();
	return *out &&
	       blkid_probe_set_device(*out, scan->fd, (blkid_loff_t)at, (blkid_loff_t)bytes) == 0;
}

void scan_name_filesystem(const struct scan *scan, struct detect_volume *volume)
{
	CLEANUP(probe_drop) blkid_probe probe = NULL;
	const char *type;

	if (probe_open(scan, volume->offset_bytes, volume->size_bytes, &probe) &&
	    blkid_probe_set_superblocks_flags(probe, BLKID_SUBLKS_TYPE) == 0 &&
	    blkid_do_safeprobe(probe) == 0 &&
	    blkid_probe_lookup_value(probe, "TYPE", &type, NULL) == 0)
		text_format(volume->type, sizeof(volume->type), "%s", type);
}

static int add_partitions(struct scan *scan, blkid_partlist list, struct keel_error *err)
{
	const char *table = blkid_parttable_get_type(blkid_partlist_get_table(list));

	for (int i = 0; i < blkid_partlist_numof_partitions(list); i++) {
		blkid_partition part = blkid_partlist_get_partition(list, i);
		uint64_t start = (uint64_t)blkid_partition_get_start(part);
		uint64_t size = (uint64_t)blkid_partition_get_size(part);

		if (blkid_partition_is_extended(part))
			continue;
		TRY(scan_add(scan, strcmp(table, "gpt") == 0 ? "gpt" : "mbr",
			     (uint32_t)blkid_partition_get_partno(part),
			     MIN(start, UINT64_MAX / UNIT_BYTES) * UNIT_BYTES,
			     MIN(size, UINT64_MAX / UNIT_BYTES) * UNIT_BYTES, err));
	}
	return KEEL_OK;
}

static int read_table(struct scan *scan, unsigned sector_bytes, struct keel_error *err)
{
	CLEANUP(probe_drop) blkid_probe probe = NULL;
	char *tables[] = { "dos", "gpt", NULL };
	blkid_partlist list;

	scan->layout->container[0] = 0;
	scan->layout->count = 0;
	if (!probe_open(scan, 0, scan->size_bytes, &probe) ||
	    blkid_probe_set_sectorsize(probe, sector_bytes) != 0 ||
	    blkid_probe_filter_partitions_type(probe, BLKID_FLTR_ONLYIN, tables) != 0)
		return FAIL(err, KEEL_EIO, "libblkid cannot examine the image");
	list = blkid_probe_get_partitions(probe);
	return list && blkid_partlist_get_table(list) ? add_partitions(scan, list, err) : KEEL_OK;
}

static bool found_any_filesystem(const struct detect_layout *layout)
{
	for (size_t i = 0; i < layout->count; i++)
		if (strcmp(layout->volumes[i].type, TYPE_UNKNOWN) != 0 &&
		    strcmp(layout->volumes[i].type, TYPE_MISSING) != 0)
			return true;
	return false;
}

/* A file does not say how large its disk's sectors were. They are 512 bytes, or else 4096. */
int scan_partitions(struct scan *scan, struct keel_error *err)
{
	struct detect_layout usual;

	if (load_le16(scan->head + MBR_SIGNATURE_AT) != MBR_SIGNATURE)
		return KEEL_OK;
	TRY(read_table(scan, 512, err));
	if (found_any_filesystem(scan->layout))
		return KEEL_OK;

	usual = *scan->layout;
	TRY(read_table(scan, 4096, err));
	if (usual.count && !found_any_filesystem(scan->layout))
		*scan->layout = usual;
	if (!scan->layout->count && scan->head[MBR_FIRST_TYPE_AT] == MBR_TYPE_GPT &&
	    load_le32(scan->head + MBR_FIRST_TYPE_AT + 4) == 1)
		return FAIL(err, KEEL_ECORRUPT,
			    "the GPT is empty or damaged, or the disk is truncated; "
			    "name a filesystem as IMAGE@OFFSET");
	return KEEL_OK;
}
