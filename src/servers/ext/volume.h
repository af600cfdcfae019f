/*
 * volume.h - struct volume, the state of a mounted ext filesystem. The files of this directory,
 * from the bottom up:
 *
 *   disk                        byte I/O on the device, with a recovered journal laid over it
 *   cache                       metadata blocks: the running transaction, and its undo log
 *   jbd2_*                      the journal: its format, writing it, and recovery
 *   log                         the block log, for a volume without a journal
 *   erase                       erases freed blocks, and the data of an undone operation
 *   commit                      commits the running transaction through the journal or the log
 *   handle                      makes one operation atomic, and decides when to commit
 *   super, features, group      the superblock and the block groups
 *   system_zones                the blocks that a file must never own
 *   bitmap, alloc, inode        allocation of blocks and inodes; the inode's layout
 *   block_map, extent*,         from a file's logical blocks to the volume's
 *   indirect
 *   file, xattr*, orphan*       contents, extended attributes, and freeing both
 *   dirent, dir_hash, htree,    directories
 *   dir, dir_scrub
 *   namei, setattr, readdir,    the work of each request
 *   fallocate
 *   resize*                     growing the volume
 *   sweep                       finishes the erasing after a crash
 *   ops, mount, probe           the entry points of servers/filesystem.h
 *
 * EXT-1  Metadata changes only in the cache, inside a handle, and reaches its place on the disk
 *        only by a commit. File data goes straight to the disk, unless the volume has a log and
 *        the last commit may have data in those blocks.
 * EXT-2  If the operation in a handle fails, all of its changes to metadata are undone.
 * EXT-3  A block that the running transaction freed is not reused before it commits.
 * EXT-4  No pointer in the image, however damaged, can direct a write into a system zone that holds
 *        something else (system_zones.h).
 * EXT-5  A failed write or flush aborts the volume: the disk is neither written nor read again.
 */
#ifndef SERVERS_EXT_VOLUME_H
#define SERVERS_EXT_VOLUME_H

#include "base/bytes.h"
#include "base/error.h"
#include "base/vec.h"
#include "block/log/log.h"
#include "servers/filesystem.h"

enum { SUPER_AT = 1024, SUPER_BYTES = 1024, ROOT_INODE = 2 };

enum {
	COMPAT_HAS_JOURNAL = 0x4,
	COMPAT_EXT_ATTR = 0x8,
	COMPAT_RESIZE_INODE = 0x10,
	COMPAT_DIR_INDEX = 0x20,
	COMPAT_SPARSE_SUPER2 = 0x200,
	COMPAT_ORPHAN_FILE = 0x1000,

	INCOMPAT_FILETYPE = 0x2,
	INCOMPAT_RECOVER = 0x4,
	INCOMPAT_META_BG = 0x10,
	INCOMPAT_EXTENTS = 0x40,
	INCOMPAT_64BIT = 0x80,
	INCOMPAT_FLEX_BG = 0x200,
	INCOMPAT_CSUM_SEED = 0x2000,
	INCOMPAT_LARGE_DIR = 0x4000,
	INCOMPAT_ENCRYPT = 0x10000,
	INCOMPAT_CASEFOLD = 0x20000,

	RO_COMPAT_SPARSE_SUPER = 0x1,
	RO_COMPAT_LARGE_FILE = 0x2,
	RO_COMPAT_HUGE_FILE = 0x8,
	RO_COMPAT_GDT_CSUM = 0x10,
	RO_COMPAT_DIR_NLINK = 0x20,
	RO_COMPAT_BIGALLOC = 0x200,
	RO_COMPAT_METADATA_CSUM = 0x400,
	RO_COMPAT_VERITY = 0x8000,
	RO_COMPAT_ORPHAN_PRESENT = 0x10000,
};

/* Consecutive blocks of a file. */
struct run {
	uint64_t logical, count;
	uint64_t physical; /* 0 for a hole */
	bool unwritten; /* allocated, but reads as zeros */
};

/*
 * The superblock's fields as they are in the running transaction. Handles change them outside the
 * cache, so undoing a handle restores a copy.
 */
struct super_state {
	uint32_t compat, incompat, ro_compat;
	uint64_t free_blocks;
	uint64_t freed_blocks; /* free, but not reusable until the commit (EXT-3) */
	uint32_t free_inodes;
	uint32_t first_orphan;
	uint32_t unfinished; /* an orphan that has more blocks to free, or 0 */
};

struct savepoint {
	struct super_state live;
	size_t undo_bytes;
	uint64_t new_data_bytes;
};

/* Only the block log tells these apart. */
enum write_kind {
	WRITE_NEW, /* whole blocks in which the last commit has no data */
	WRITE_OVER,
};

/* Bytes of the volume that held no file data until the running transaction wrote some. */
struct new_data {
	uint64_t at, bytes;
	enum write_kind kind;
};

/* Where to look first. A wrong hint costs only time or contiguity. */
struct hints {
	uint64_t data_block, metadata_block, lowest_freed_block;
	uint64_t run_blocks; /* the longest free run still worth searching for; 0 for any */
	uint32_t inode_group;
	uint32_t lookup_dir;
	uint64_t lookup_block; /* where the last name was found in that directory */
};

struct zone {
	uint64_t first, end;
};

struct open_inode {
	uint32_t number;
	uint64_t count;
};

struct volume {
	struct filesystem fs;
	const struct runtime *rt;
	const struct heap *heap;
	struct keel_error *err; /* of the current request */

	struct disk *disk;
	struct cache *cache;
	struct journal *journal; /* NULL unless there is one to replay or to write */
	struct block_log *log; /* NULL if the volume has a journal */
	struct log_volume log_volume;
	bool has_checked_bitmaps; /* for the log */

	uint8_t super[SUPER_BYTES]; /* as of the last commit */
	uint32_t block_bytes, inode_bytes, descriptor_bytes;
	uint32_t blocks_per_group, inodes_per_group;
	uint32_t first_block, first_inode;
	uint32_t group_count, inode_count;
	uint64_t block_count;
	bool checksums;
	uint32_t seed; /* of those checksums */

	char read_only[160]; /* why the volume cannot be written; empty if it can */
	bool writable; /* `read_only` is empty, and the device is writable */
	bool in_use; /* the superblock on the disk is marked as in use */
	bool erases; /* what is removed (erase.h) */
	bool was_interrupted; /* it had the mark of ERASE-3 when it was mounted */
	bool grouped;
	enum { NOT_DEFERRED, DEFERRED, DEFERRED_AND_FULL } deferral; /* by defer_commit() */
	bool has_new_unwritten; /* the running transaction has made written blocks unwritten */
	bool has_new_size; /* the transaction being committed or replayed grows the volume */
	enum { COMMITTED_NOTHING, COMMITTED_GROWTH, COMMITTED_CHANGES } committed; /* so far */
	unsigned ticks; /* the age of the running transaction */
	struct keel_error aborted; /* EXT-5: the first failure; its code is 0 if none */

	struct super_state live;
	struct savepoint handle, group;
	struct hints hints;
	uint64_t generation; /* the last one given to an inode */
	VEC(struct new_data) new_data; /* in the order of writing */
	uint64_t new_data_bytes; /* their sum */
	VEC(uint32_t) dirs_to_scrub;
	VEC(struct zone) zones; /* sorted */
	VEC(struct open_inode) open; /* sorted */
	struct resize *resize; /* a growth that is not finished, or NULL */
};

#define HAS_COMPAT(vol, name) (((vol)->live.compat & COMPAT_##name) != 0)
#define HAS_INCOMPAT(vol, name) (((vol)->live.incompat & INCOMPAT_##name) != 0)
#define HAS_RO_COMPAT(vol, name) (((vol)->live.ro_compat & RO_COMPAT_##name) != 0)

#define CORRUPT(vol, ...) FAIL((vol)->err, KEEL_ECORRUPT, __VA_ARGS__)

static inline uint64_t divide_up(uint64_t value, uint64_t unit)
{
	return value / unit + (value % unit != 0);
}

static inline int check_not_aborted(struct volume *vol)
{
	if (!vol->aborted.code)
		return KEEL_OK;
	if (vol->aborted.code == KEEL_ENOSPC)
		return FAIL_BECAUSE(vol->err, KEEL_ENOSPC, &vol->aborted, "%s", "");
	return FAIL_BECAUSE(vol->err, KEEL_EIO, &vol->aborted,
			    "an earlier write to the volume failed: ");
}

/* EXT-5. Returns `rc`. */
static inline int abort_on_failure(struct volume *vol, int rc)
{
	if (rc < 0 && !vol->aborted.code) {
		if (vol->err)
			vol->aborted = *vol->err;
		vol->aborted.code = rc;
	}
	return rc;
}

static inline size_t align4(size_t bytes)
{
	return (bytes + 3) & ~(size_t)3;
}

/* The block that holds the superblock. */
static inline uint32_t super_block(const struct volume *vol)
{
	return SUPER_AT / vol->block_bytes;
}

/* Whether a pointer in the image may name these blocks. */
static inline bool blocks_exist(const struct volume *vol, uint64_t first, uint64_t count)
{
	return first > super_block(vol) && first < vol->block_count &&
	       count <= vol->block_count - first;
}

#endif
