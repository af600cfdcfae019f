/*
 * log.h - makes a commit of any volume whole or absent, for filesystems that have no journal.
 *
 * The log is a block device on top of the volume. Writes to it stay in memory, where reads see
 * them. A commit copies them to the volume's free space as a *record*, points the *anchor* at that,
 * and then writes them in place (the checkpoint). The anchor is a few bytes that the filesystem has
 * no use for. docs/block-log.md has the reasons, and docs/formats.md the bytes.
 *
 * LOG-1  A sector that the last commit uses changes only in a checkpoint.
 * LOG-2  New data and the record are durable before the anchor names the record, and the anchor is
 *        durable before the checkpoint starts.
 * LOG-3  From before the first write until the log is stopped, the volume is marked dirty and has
 *        an anchor. Afterwards it has neither, and the records have been wiped.
 * LOG-4  A record is replayed only if the dirty mark is the one that keel left, and every sector
 *        that it names still holds what it did before or after that commit.
 * LOG-5  After a failed write or flush, every call fails, and the volume is as after a crash.
 * LOG-6  The anchor is erased last, once every zero() and the wiping of the records are durable. So
 *        a volume without one has nothing left to erase.
 */
#ifndef BLOCK_LOG_LOG_H
#define BLOCK_LOG_LOG_H

#include "base/error.h"
#include "base/runtime.h"
#include "proto/block.h"
#include "proto/fs.h"

#define LOG_SECTOR_BYTES 512U
#define LOG_ANCHOR_BYTES 32U
#define LOG_MAX_MARK_BYTES 1024U

/* The most that one commit may write through the log. It is all held in memory. */
#define LOG_MAX_PENDING_BYTES ((uint64_t)256 << 20)

/* Offsets are in bytes, from the start of the volume. */
struct log_extent {
	uint64_t at, bytes;
};

/* What a filesystem tells the log about its volume. It embeds this. */
struct log_volume {
	/*
	 * Where the anchor goes: inside one sector, in bytes that other programs ignore or can
	 * rebuild. They normally hold zeros, or a copy of those at `anchor_copy_at` if that is not
	 * 0, and reads through the log always show them so. An anchor in place of zeros leaves a
	 * CRC-32C of the surrounding bytes as it was.
	 */
	uint64_t anchor_at, anchor_copy_at;

	/*
	 * The whole sectors that hold the dirty mark, which the device must write atomically. The
	 * more surely another program changes them when it writes to the volume, the better. Reads
	 * through the log show the mark as it is, and writes through it cannot clear it.
	 */
	struct log_extent mark;
	bool (*is_dirty)(struct log_volume *volume, const uint8_t *mark);
	void (*set_dirty)(struct log_volume *volume, uint8_t *mark, bool dirty);

	/*
	 * The highest run of whole sectors below `end` that was free at the last commit and is free
	 * now, or its upper part. `out->bytes` is 0 if there is none. Called only by
	 * block_log_commit(). It may read through the log, but not write.
	 */
	int (*find_free)(struct log_volume *volume, uint64_t end, struct log_extent *out,
			 struct keel_error *err);
};

struct block_log;

/* Borrows all three arguments, and writes nothing. `device` may be read-only. */
MUST_CHECK int block_log_open(const struct runtime *rt, struct block_device *device,
			      struct log_volume *volume, struct block_log **out,
			      struct keel_error *err);

/* Free it, and write nothing. Unless it was stopped, that is a crash. NULL is fine. */
void block_log_free(struct block_log *log);

enum log_state block_log_state(const struct block_log *log);

/*
 * LOG-6. Whether an earlier writer did not stop its log, whatever has happened to the volume since.
 * Free space may then hold what it staged or removed. The filesystem erases that before it calls
 * block_log_stop().
 */
bool block_log_found_anchor(const struct block_log *log);

/*
 * Through which the filesystem does all its I/O. Its flush is block_log_commit(). Its zero() goes
 * straight to the disk, so it is only for whole sectors that were free at the last commit.
 */
struct block_device *block_log_device(struct block_log *log);

/*
 * Turn LOG_INTERRUPTED into LOG_OVERTAKEN, for a filesystem that finds another program's work in
 * what reads show. It must then forget all that it has read.
 */
void block_log_reject_record(struct block_log *log);

/*
 * Call once before the first write, on a writable device, when the volume has been found fit for
 * writing. This replays an interrupted commit, and takes over an old anchor. A volume
 * that another program left or made dirty stays so after block_log_stop().
 */
MUST_CHECK int block_log_recover(struct block_log *log, struct keel_error *err);

/*
 * Write straight to the disk, at any alignment. Only for sectors that were free at the last commit.
 * It is durable with the next commit.
 */
MUST_CHECK int block_log_write_new(struct block_log *log, uint64_t at, struct span data,
				   struct keel_error *err);

/*
 * Have the next record name the sector at `at` even if it does not change, so that the record is
 * not replayed once another program has written there (LOG-4). It costs as much as a write.
 */
MUST_CHECK int block_log_watch(struct block_log *log, uint64_t at, struct keel_error *err);

/* How much has been written through the log since the last commit. */
uint64_t block_log_pending_bytes(const struct block_log *log);

/*
 * The free space that a commit would need, however fragmented, after `more_bytes` of whole sectors
 * were written too. A sector of zeros that is already pending needs about 16 bytes.
 */
uint64_t block_log_space_needed(const struct block_log *log, uint64_t more_bytes);

/*
 * Whether the host has a spare device for records that do not fit the volume, or may yet provide
 * one. If not, a filesystem must keep a reserve of free space, so that it can always commit a
 * removal.
 */
bool block_log_may_use_spare(const struct block_log *log);
bool block_log_has_assured_spare(const struct block_log *log);

/*
 * Ask the host for a spare device if `free_bytes` is below `reserve_bytes`, and return whether
 * there is one. Call it while mounting or serving a request, never in a tick, and before the commit
 * that would need the device.
 */
bool block_log_check_reserve(struct block_log *log, uint64_t free_bytes, uint64_t reserve_bytes);

/*
 * Make all writes so far durable, together. KEEL_ENOSPC if the record does not fit, and then they
 * are still pending. Any other failure is LOG-5.
 */
MUST_CHECK int block_log_commit(struct block_log *log, struct keel_error *err);

/* Forget the writes through the log since the last commit. */
void block_log_abandon(struct block_log *log);

/* LOG-3. Abandons what is pending. Only block_log_free() may follow. */
MUST_CHECK int block_log_stop(struct block_log *log, struct keel_error *err);

#endif
