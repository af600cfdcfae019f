/*
 * mount.c - mounts and unmounts a FAT volume, and decides what becomes of an interrupted commit.
 *
 * Mounting to read costs a few sectors. Mounting to write, after a crash, or from an image that is
 * cut short adds a check of the FAT and all directories.
 */
#include "base/text.h"
#include "block/byte_io.h"
#include "servers/fat/alloc.h"
#include "servers/fat/check.h"
#include "servers/fat/commit.h"
#include "servers/fat/erase.h"
#include "servers/fat/fat.h"
#include "servers/fat/inode.h"
#include "servers/fat/ops.h"
#include "servers/fat/table.h"

enum { STATE_DIRTY = 0x01, CLEAN_16 = 0x8000, CLEAN_32 = 0x08000000 };

/* Reserved in FSInfo. In a boot sector, after the boot code of mkfs.fat and mformat. */
enum { SPARE_BYTES_AT = 400 };

static void volume_free(struct volume *vol)
{
	fat_dirs_free(vol);
	fat_files_trim(vol, true);
	fat_alloc_close(vol);
	fat_table_close(vol);
	block_log_free(vol->log);
	VEC_FREE(vol->heap, &vol->rows);
	buf_free(&vol->undo);
	heap_free(vol->heap, vol->zeros);
	heap_free(vol->heap, vol);
}

static uint32_t state_at(struct log_volume *volume)
{
	return CONTAINER_OF(volume, struct volume, log_volume)->layout.state_at;
}

static bool is_dirty(struct log_volume *volume, const uint8_t *boot)
{
	return boot[state_at(volume)] & STATE_DIRTY;
}

static void set_dirty(struct log_volume *volume, uint8_t *boot, bool dirty)
{
	uint8_t *state = &boot[state_at(volume)];

	*state = (uint8_t)(dirty ? *state | STATE_DIRTY : *state & ~STATE_DIRTY);
}

/* The place must follow from the layout alone, so that it is found again after a crash. */
static void place_anchor(const struct layout *layout, struct log_volume *out)
{
	uint64_t tail = layout->fat_bytes - LOG_ANCHOR_BYTES;
	uint64_t used_bytes = ((uint64_t)layout->cluster_end * layout->bits + 7) / 8;

	if (layout->is_mirrored && layout->fat_count > 1) {
		out->anchor_at = fat_copy_at(layout, layout->fat_count - 1) + tail;
		out->anchor_copy_at = layout->fat_at + tail;
	} else if (layout->fat_count == 1 && used_bytes <= tail) {
		out->anchor_at = layout->fat_at + tail;
	} else {
		out->anchor_at = layout->info_at + SPARE_BYTES_AT;
	}
}

static int open_log(struct volume *vol, struct block_device *disk)
{
	uint8_t boot[SECTOR_BYTES];

	TRY(block_read_bytes(disk, 0, boot, sizeof(boot), vol->err));
	TRY(fat_boot_parse(boot, &vol->layout, vol->err));
	vol->device = disk;
	TRY(fat_disk_check_holds(vol, vol->layout.root_at));
	vol->log_volume = (struct log_volume){ .mark = { 0, SECTOR_BYTES },
					       .is_dirty = is_dirty,
					       .set_dirty = set_dirty,
					       .find_free = fat_find_free };
	place_anchor(&vol->layout, &vol->log_volume);
	TRY(block_log_open(vol->rt, disk, &vol->log_volume, &vol->log, vol->err));
	vol->device = block_log_device(vol->log);
	vol->is_dirty =
		is_dirty(&vol->log_volume, boot) && block_log_state(vol->log) != LOG_INTERRUPTED;
	return KEEL_OK;
}

/* Clusters come first: a checkpoint that was cut off can lose a directory, and so its names. */
static bool has_fewer(struct flaws one, struct flaws other)
{
	if (one.wasted_clusters != other.wasted_clusters)
		return one.wasted_clusters < other.wasted_clusters;
	return one.repeated_names < other.repeated_names;
}

/*
 * The flaws that a replay leaves may be its clash with another program's work: a file whose entry
 * it overwrote, or a name that both added. But the volume can also have had them all along. It is
 * the former if the disk, as it is, has fewer.
 */
static int check_no_new_flaws(struct volume *vol, struct block_device *disk, struct flaws replayed)
{
	struct flaws found;
	int rc;

	vol->device = disk;
	rc = fat_check(vol, &found);
	vol->device = block_log_device(vol->log);
	if (rc == KEEL_OK && has_fewer(found, replayed))
		return CORRUPT(vol, "the replay would damage the volume");
	return rc == KEEL_ECORRUPT ? KEEL_OK : rc;
}

/*
 * mtools ignores the dirty mark, and may have allocated the very clusters that the interrupted
 * commit did. Then no sector need contradict the record, but the tree that it leads to is damaged.
 */
static int vet_record(struct volume *vol, struct block_device *disk)
{
	struct flaws flaws;
	int rc = fat_check(vol, &flaws);

	if (rc == KEEL_OK && (flaws.wasted_clusters || flaws.repeated_names))
		rc = check_no_new_flaws(vol, disk, flaws);
	if (rc == KEEL_ECORRUPT) {
		block_log_reject_record(vol->log);
		vol->is_dirty = true;
	}
	fat_alloc_close(vol);
	fat_table_forget(vol);
	vol->knows_free_entries = false;
	return rc == KEEL_ECORRUPT ? KEEL_OK : rc;
}

PRINTF(2, 3) static int forbid_writing(struct volume *vol, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	text_vformat(vol->read_only, sizeof(vol->read_only), format, args);
	va_end(args);
	fat_alloc_close(vol);
	return KEEL_OK;
}

static int prepare_to_write(struct volume *vol)
{
	struct flaws flaws;
	int rc = fat_check(vol, &flaws);

	/* On a clean volume that is a habit of its maker. After a crash either may be the file. */
	if (rc == KEEL_OK && flaws.repeated_names && vol->is_dirty)
		rc = CORRUPT(vol, "a directory has one name twice");
	if (rc == KEEL_ECORRUPT)
		return forbid_writing(vol, "the volume is damaged: %s; run fsck.fat",
				      vol->err->message);
	TRY(rc);
	TRY(fat_alloc_open(vol));
	TRY(fat_rows_reset(vol));
	TRY(fat_table_choose_copies(vol));
	rc = block_log_recover(vol->log, vol->err);
	if (rc == KEEL_EROFS)
		return forbid_writing(vol, "%s", vol->err->message);
	TRY(rc);
	vol->writable = true;
	/* The opt-out does not cancel what an interrupted writer had yet to erase. */
	vol->erases = block_log_found_anchor(vol->log) || !vol->device->keeps_removed;
	return block_log_found_anchor(vol->log) ? fat_erase_free_space(vol) : KEEL_OK;
}

/* Windows and macOS mark a volume dirty by clearing a bit of the FAT's second entry. */
static int read_fat_dirty_mark(struct volume *vol)
{
	uint32_t clean = vol->layout.bits == 32 ? CLEAN_32 : CLEAN_16, entry;

	if (vol->layout.bits == 12)
		return KEEL_OK;
	TRY(fat_table_get(vol, 1, &entry));
	vol->is_dirty |= !(entry & clean);
	return KEEL_OK;
}

/* An image that lacks only free clusters can be written, as far as it goes. */
static int check_only_free_space_is_missing(struct volume *vol)
{
	uint32_t held_end = fat_disk_cluster_end(vol);
	struct flaws flaws;

	if (held_end == vol->layout.cluster_end)
		return KEEL_OK;
	TRY(fat_disk_check_holds(vol, cluster_at(&vol->layout, FIRST_CLUSTER + 1)));
	TRY(fat_check(vol, &flaws));
	for (uint32_t cluster = held_end; cluster < vol->layout.cluster_end; cluster++)
		if (bitmap_has(vol->alloc.used, cluster))
			return CORRUPT(vol, "cluster %u is missing", cluster);
	fat_alloc_close(vol);
	return KEEL_OK;
}

static int load(struct volume *vol, struct block_device *disk)
{
	int rc;

	TRY(open_log(vol, disk));
	TRY(fat_table_open(vol));
	TRY(read_fat_dirty_mark(vol));
	if (block_log_pending_bytes(vol->log))
		TRY(vet_record(vol, disk));
	rc = check_only_free_space_is_missing(vol);
	if (rc == KEEL_ECORRUPT)
		return forbid_writing(vol, "the image is truncated: the volume goes past its end");
	TRY(rc);
	return disk->read_only ? KEEL_OK : prepare_to_write(vol);
}

int fat_mount(const struct runtime *rt, struct block_device *device, struct filesystem **out,
	      struct keel_error *err)
{
	struct volume *vol = HEAP_NEW(&rt->heap, struct volume);
	struct keel_error own_err;
	int rc;

	if (!vol)
		return FAIL_MEMORY(err);
	vol->fs = (struct filesystem){ &fat_ops, ROOT_NODE };
	vol->rt = rt;
	vol->heap = &rt->heap;
	vol->err = err ? err : &own_err;
	vol->seed = rt->random(rt);
	vol->undo = buf_on(vol->heap);
	rc = load(vol, device);
	vol->err = NULL;
	if (rc < 0) {
		volume_free(vol);
		return rc;
	}
	*out = &vol->fs;
	return KEEL_OK;
}

static int commit_unless_deferred(struct volume *vol)
{
	if (vol->grouped)
		TRY(fat_group_end(vol, false));
	if (vol->deferred)
		return error_repeat(&vol->aborted, vol->err);
	TRY(fat_sync(vol));
	return fat_orphans_erase(vol);
}

/* Unless the log itself has failed, the volume is left clean, at its last commit. */
static int shut_down(struct volume *vol)
{
	struct keel_error later;
	int rc = commit_unless_deferred(vol), stopped;

	if (rc < 0)
		vol->err = &later; /* the first failure is the one to report */
	block_log_abandon(vol->log);
	stopped = fat_erase_suspects(vol);
	if (stopped == KEEL_OK)
		stopped = block_log_stop(vol->log, vol->err);
	vol->err = NULL;
	return rc < 0 ? rc : stopped;
}

int fat_unmount(struct volume *vol)
{
	int rc = vol->writable || vol->aborted.code ? shut_down(vol) : KEEL_OK;

	volume_free(vol);
	return rc;
}
