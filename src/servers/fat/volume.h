/*
 * volume.h - struct volume: the state of one mounted FAT volume.
 *
 * The FAT and the directories change in memory, and reach the block log only in a commit. File data
 * is written at once. A cluster is *fresh* if it is in use but was free at the last commit.
 *
 * FAT-1  A volume is written only after its whole tree has been checked. From then on each cluster
 *        has one owner, so no write to a file can reach metadata.
 * FAT-2  Only fresh clusters are written past the log. A cluster that the last commit uses is not
 *        allocated before the next.
 * FAT-3  An operation that fails changes nothing: all that it edits is first saved for undo.
 * FAT-4  After each operation the pending changes fit the log, and allocation leaves enough free
 *        space to log the removal of any one entry, unless the host provides a spare device.
 * FAT-5  The clusters of an open file that has no name are free on the disk, and held in memory.
 * FAT-6  A cluster is erased once neither the last commit nor a change that can be undone uses it,
 *        and before it is used again.
 *
 * From the bottom up: boot, dirent and timestamp are the format; undo, table, alloc, erase and
 * chain keep the clusters; dir, dir_index and dir_edit the directories; inode, file and namei the
 * entries; and check, commit, ops and mount the volume.
 */
#ifndef SERVERS_FAT_VOLUME_H
#define SERVERS_FAT_VOLUME_H

#include "base/arena.h"
#include "base/table.h"
#include "base/treap.h"
#include "base/vec.h"
#include "block/log/log.h"
#include "servers/fat/boot.h"
#include "servers/filesystem.h"

#define CORRUPT(vol, ...) FAIL((vol)->err, KEEL_ECORRUPT, __VA_ARGS__)

struct run {
	uint32_t first, count; /* of clusters */
};

/* The part of the state that undo restores by copying it whole. */
struct counters {
	uint32_t free_entries; /* in the FAT */
	uint32_t available_clusters; /* neither in use now nor at the last commit */
	uint32_t most_extents; /* no chain has more */
	uint32_t logged_sectors, zero_sectors; /* to go through the log; how many are all zeros */
	uint32_t row_count, free_row;
	size_t released_count;
};

struct savepoint {
	struct counters live;
	size_t undo_bytes;
};

/* table.c */
struct fat_cache {
	uint8_t *windows; /* of the FAT as the last commit left it */
	uint32_t *window_numbers; /* plus one; 0 for an empty window */
	uint32_t window_count;
	struct table edited; /* of struct edited_sector */
	struct arena arena;
	const uint8_t *recent; /* the sector that was read last, or NULL */
	uint32_t recent_number;
	bool writes_all_copies;
};

/* alloc.c. Each bitmap has a bit for every cluster. */
struct allocator {
	uint64_t *used, *committed;
	uint64_t *suspect; /* erase.h */
	uint32_t unused_clusters;
	uint32_t lowest_available; /* none below this is */
	uint32_t changed_from, changed_to; /* the words that have changed since the last commit */
	VEC(struct run) released; /* by the changes that can still be undone */
};

struct volume {
	struct filesystem fs;
	const struct runtime *rt;
	const struct heap *heap;
	struct keel_error *err; /* of the request in progress */
	uint64_t seed;

	struct layout layout;
	struct log_volume log_volume;
	struct block_log *log;
	struct block_device *device; /* the log's */
	bool is_dirty; /* when it was mounted, and not by keel's doing */
	bool knows_free_entries;

	bool writable;
	bool erases; /* what is removed (erase.h) */
	char read_only[160]; /* why it cannot be written; or empty */
	struct keel_error aborted; /* the failure after which nothing more is written */

	struct fat_cache fat;
	struct allocator alloc;
	struct treap *dirs; /* of struct dir, by first cluster */
	struct treap *files; /* of struct file, by node */
	uint64_t cached_bytes; /* loaded into those two since they were last trimmed */
	uint64_t dir_clusters; /* of all the directories that have been read */
	VEC(struct dir *) changed_dirs;
	VEC(struct row) rows; /* inode.c; `live.row_count` are valid */
	uint8_t *zeros;

	struct counters live;
	struct buf undo;
	struct savepoint change, group;
	uint64_t change_serial, undo_count;
	bool changing, grouped, deferred;
	bool is_removal; /* the change in progress only removes an entry */
	bool log_was_full; /* that is why the last change failed */
	bool has_changes;
	uint32_t ticks;
};

/* disk.c */

/* KEEL_ECORRUPT if the image is cut short before `end`. */
MUST_CHECK int fat_disk_check_holds(struct volume *vol, uint64_t end);

/* One past the last cluster that the image holds whole. */
uint32_t fat_disk_cluster_end(const struct volume *vol);

MUST_CHECK int fat_disk_read(struct volume *vol, uint64_t at, void *data, size_t bytes);

/* Past the log if `is_fresh`. */
MUST_CHECK int fat_disk_write(struct volume *vol, uint64_t at, struct span data, bool is_fresh);
MUST_CHECK int fat_disk_zero(struct volume *vol, uint64_t at, uint64_t bytes, bool is_fresh);

#endif
