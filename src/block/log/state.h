/*
 * state.h - struct block_log, and what the files of this directory share. From the bottom up:
 *
 *   disk      the volume's sectors, with the anchor and the dirty mark in them
 *   pending   the writes since the last commit, and the device through which they are made
 *   record    writing, reading and wiping a record
 *   commit    the order of writes and flushes
 *   recovery  opening a volume, and finishing an interrupted commit
 */
#ifndef BLOCK_LOG_STATE_H
#define BLOCK_LOG_STATE_H

#include "base/arena.h"
#include "base/table.h"
#include "base/vec.h"
#include "block/log/log.h"
#include "block/write_queue.h"

#define SECTOR LOG_SECTOR_BYTES

enum { BUFFER_SECTORS = 512, ENTRIES_PER_INDEX = 31 };

enum anchor_flag {
	ANCHOR_HAS_RECORD = 1 << 0,
	ANCHOR_IN_SPARE = 1 << 1,
	ANCHOR_STAYS_DIRTY = 1 << 2, /* the volume was dirty before keel wrote to it */
};

struct anchor {
	uint32_t flags; /* enum anchor_flag */
	uint64_t first_index; /* the sector with which the record starts */
	uint32_t entry_count, record_sum;
	uint32_t mark_sum; /* of the mark as the last commit leaves it */
};

/* What a sector is to hold. */
struct change {
	uint64_t sector;
	uint32_t old_sum; /* of what the disk holds; set for a commit */
	bool is_set; /* false if the write for which it was allocated failed */
	bool is_zeros;
	bool is_watched; /* it goes into the record even if the disk holds the same */
	uint8_t data[SECTOR];
};

struct change_list {
	VEC(struct change *) sorted;
};

struct sector_list {
	VEC(uint64_t) sorted;
};

/* The sectors that matter to a replay of one record. */
struct record {
	struct sector_list space; /* where it is */
	struct sector_list targets;
	bool in_spare;
};

struct block_log {
	struct block_device device;
	const struct runtime *rt;
	const struct heap *heap;
	struct block_device *disk; /* for a writer, that of `queue` */
	struct write_queue queue;
	struct log_volume *volume;
	uint8_t *buffer; /* BUFFER_SECTORS long */
	enum log_state state;

	struct table pending; /* of struct change */
	struct arena arena;
	uint64_t seed;
	size_t change_count, zeros_count;

	struct anchor anchor;
	bool has_anchor; /* on the disk */
	bool found_anchor; /* when the log was opened */
	struct record record; /* the one that the anchor names */

	bool is_writable; /* block_log_recover() has succeeded */
	bool has_requested_spare;
	bool is_marked; /* LOG-3 */
	bool has_unflushed_data; /* from block_log_write_new() or log_zero() */
	struct keel_error failure; /* LOG-5; its code is 0 if there has been none */
};

/* LOG-5. Returns `rc`. */
static inline int log_keep_failure(struct block_log *log, int rc, const struct keel_error *err)
{
	if (rc < 0)
		error_keep_first(&log->failure, rc, err);
	return rc;
}

static inline int log_check_writable(const struct block_log *log, struct keel_error *err)
{
	TRY(error_repeat(&log->failure, err));
	return log->is_writable ? KEEL_OK : FAIL_PLAIN(err, KEEL_EROFS);
}

static inline struct block_device *log_spare(const struct block_log *log)
{
	return log->disk->spare ? log->disk->spare->device : NULL;
}

/*
 * Not a CRC: a filesystem's own CRC at the end of a sector cancels whatever changed before it, so
 * the old and the new sector would have the same one.
 */
static inline uint32_t log_sum(const uint8_t *bytes, size_t count)
{
	return (uint32_t)hash_bytes(0, span_of(bytes, count));
}

/* disk.c. These take and give sectors without the anchor: its place holds zeros. */

MUST_CHECK int log_disk_read(struct block_log *log, uint64_t sector, size_t count, uint8_t *data,
			     struct keel_error *err);
/* This puts the anchor into `data`. */
MUST_CHECK int log_disk_write(struct block_log *log, uint64_t sector, size_t count, uint8_t *data,
			      struct keel_error *err);
MUST_CHECK int log_disk_flush(struct block_log *log, struct keel_error *err);

/* The anchor's place in these sectors, or NULL if it is not among them. */
uint8_t *log_anchor_place(const struct block_log *log, uint64_t sector, size_t count,
			  uint8_t *data);

MUST_CHECK int log_anchor_load(struct block_log *log, struct keel_error *err);
MUST_CHECK int log_anchor_store(struct block_log *log, struct anchor anchor,
				struct keel_error *err);
MUST_CHECK int log_anchor_erase(struct block_log *log, struct keel_error *err);

MUST_CHECK int log_mark_read(struct block_log *log, uint8_t mark[LOG_MAX_MARK_BYTES],
			     struct keel_error *err);
MUST_CHECK int log_mark_write(struct block_log *log, uint8_t mark[LOG_MAX_MARK_BYTES],
			      struct keel_error *err);

/* pending.c */

extern const struct block_ops log_device_ops;

/* NULL if the sector has not been written since the last commit. */
struct change *log_pending_find(const struct block_log *log, uint64_t sector);

/* As log_disk_read(), with the pending changes. */
MUST_CHECK int log_pending_read(struct block_log *log, uint64_t sector, size_t count, uint8_t *data,
				struct keel_error *err);
/* A failure changes nothing. */
MUST_CHECK int log_pending_write(struct block_log *log, uint64_t sector, size_t count,
				 const uint8_t *data, struct keel_error *err);
/* Make those sectors that are pending agree with a write to the disk. */
void log_pending_update(struct block_log *log, uint64_t at, struct span data);
void log_pending_zero(struct block_log *log, uint64_t sector, uint64_t count);

/* List the sectors that differ from the disk's, in place of what `out` held. */
MUST_CHECK int log_pending_list(struct block_log *log, struct change_list *out,
				struct keel_error *err);
/* Write them in place. */
MUST_CHECK int log_checkpoint(struct block_log *log, const struct change_list *changes,
			      struct keel_error *err);

/* record.c */

/*
 * Choose free sectors of the volume that `log->record` does not name, or else set `*fits` to false.
 * A change to a sector that is chosen leaves the list, since no file has that sector.
 */
MUST_CHECK int record_place(struct block_log *log, struct change_list *changes, struct record *out,
			    bool *fits, struct keel_error *err);
MUST_CHECK int record_place_in_spare(struct block_log *log, const struct change_list *changes,
				     struct record *out, struct keel_error *err);

/* Write a record that has been placed, and make `anchor` name it. */
MUST_CHECK int record_write(struct block_log *log, const struct change_list *changes,
			    struct record *record, struct anchor *anchor, struct keel_error *err);

/*
 * Read the anchor's record into `log->record`, and make pending what it has left to do. `*fits` is
 * false if it is damaged, or if the disk contradicts it (LOG-4).
 */
MUST_CHECK int record_load(struct block_log *log, bool *fits, struct keel_error *err);

/* Whether the record is in, or changes, any of these sectors of the volume. */
bool record_names(const struct record *record, uint64_t sector, uint64_t count);

/* Overwrite `log->record` with zeros, and forget it. No durable anchor may name it. */
MUST_CHECK int record_wipe(struct block_log *log, struct keel_error *err);
void record_free(const struct heap *heap, struct record *record);

/* commit.c */

/* Finish the last checkpoint, so that the anchor need name no record. */
MUST_CHECK int log_retire_record(struct block_log *log, struct keel_error *err);

/* The zero() of the log's device. */
MUST_CHECK int log_zero(struct block_log *log, uint64_t at, uint64_t bytes, struct keel_error *err);

#endif
