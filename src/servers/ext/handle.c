/*
 * handle.c - starts and stops handles, undoes one that fails, and decides when the running
 * transaction commits.
 *
 * A handle starts with at least half of the journal free, and none needs that much: an operation of
 * unbounded size restarts its handle. So only a group of requests, or a deferred commit, can
 * outgrow a transaction. The same goes for the block log, whose capacity is the volume's free
 * space.
 */
#include "servers/ext/handle.h"

#include "servers/ext/alloc.h"
#include "servers/ext/commit.h"
#include "servers/ext/erase.h"
#include "servers/ext/log.h"

enum { TRANSACTION_BYTES = 16 << 20, RESTART_UNDO_BYTES = 4 << 20, GROUP_BYTES = 256 << 20 };

int ext_check_writable(struct volume *vol)
{
	if (!vol->writable)
		return FAIL(vol->err, KEEL_EROFS, "%s",
			    vol->read_only[0] ? vol->read_only
					      : "the image is open only for reading");
	return check_not_aborted(vol);
}

static bool may_commit(const struct volume *vol)
{
	return !vol->grouped && vol->deferral == NOT_DEFERRED;
}

static size_t changed_blocks(const struct volume *vol)
{
	return vol->cache->counts[BLOCK_DIRTY] + ext_log_data_blocks(vol);
}

static size_t held_blocks(const struct volume *vol)
{
	return changed_blocks(vol) + vol->cache->counts[BLOCK_FREED] +
	       vol->new_data.count * sizeof(struct new_data) / vol->block_bytes;
}

/*
 * Commits decide when freed blocks are reused. So in a reproducible build they must not depend on
 * whether this user can have a spare device for the log.
 */
static size_t large_blocks(const struct volume *vol)
{
	size_t capacity = vol->log && vol->rt->has_epoch ? ext_log_capacity_in_volume(vol)
							 : ext_commit_capacity(vol);

	return MIN(capacity / 2, TRANSACTION_BYTES / vol->block_bytes);
}

static bool is_large(const struct volume *vol)
{
	return held_blocks(vol) >= large_blocks(vol);
}

static int fail_too_large(struct volume *vol, uint64_t blocks)
{
	if (!vol->log)
		return FAIL(vol->err, KEEL_ELIMIT,
			    "the change is too large for the volume's journal; make it in parts");
	if (block_log_may_use_spare(vol->log) ||
	    blocks * vol->block_bytes >= LOG_MAX_PENDING_BYTES / 2)
		return FAIL(vol->err, KEEL_ELIMIT,
			    "the change is too large for the volume's log; make it in parts");
	return FAIL(vol->err, vol->grouped ? KEEL_ELIMIT : KEEL_ENOSPC,
		    "the volume has too little free space to log the change; make it in parts");
}

/* A deferred commit is refused early the first time, so that its client has room to roll back. */
static int check_size(struct volume *vol, uint64_t more_blocks)
{
	uint64_t blocks = changed_blocks(vol) + more_blocks;
	size_t capacity;

	ext_log_seek_room(vol, more_blocks);
	capacity = ext_commit_capacity(vol);
	if (vol->deferral == DEFERRED && blocks >= capacity - capacity / 4) {
		vol->deferral = DEFERRED_AND_FULL;
		return fail_too_large(vol, blocks);
	}
	/* The superblock joins at the commit. */
	if (blocks && blocks >= capacity)
		return fail_too_large(vol, blocks);
	if (held_blocks(vol) * vol->block_bytes + vol->cache->undo.len > GROUP_BYTES)
		return FAIL(vol->err, KEEL_ELIMIT,
			    "the change touches more than %d MiB of metadata; make it in parts",
			    GROUP_BYTES >> 20);
	return KEEL_OK;
}

uint64_t ext_handle_limit_overwrite(const struct volume *vol, uint64_t blocks)
{
	return vol->log ? MIN(blocks, MAX(large_blocks(vol) / 2, 1)) : blocks;
}

int ext_handle_check_overwrite(struct volume *vol, uint64_t blocks)
{
	return vol->log ? check_size(vol, blocks + 1) : KEEL_OK;
}

static struct savepoint save(struct volume *vol)
{
	if (!vol->grouped)
		buf_reset(&vol->cache->undo);
	return (struct savepoint){ vol->live, vol->cache->undo.len, vol->new_data_bytes };
}

static void restore(struct volume *vol, const struct savepoint *savepoint)
{
	ext_cache_undo(vol, savepoint->undo_bytes);
	vol->live = savepoint->live;
	vol->hints.run_blocks = 0;
	ext_erase_undone(vol, savepoint);
}

int ext_handle_start(struct volume *vol, uint64_t blocks)
{
	TRY(ext_check_writable(vol));
	TRY(ext_log_check_bitmaps(vol));
	if (may_commit(vol) &&
	    (ext_blocks_available(vol) < MIN(blocks, ext_blocks_free(vol)) || is_large(vol)))
		TRY(ext_commit(vol));
	vol->handle = save(vol);
	return KEEL_OK;
}

int ext_handle_stop(struct volume *vol, int rc)
{
	if (rc == KEEL_OK)
		rc = check_size(vol, 0);
	if (rc < 0)
		restore(vol, &vol->handle);
	return rc;
}

int ext_handle_should_restart(struct volume *vol, bool *restart)
{
	*restart = may_commit(vol) && (is_large(vol) || vol->cache->undo.len > RESTART_UNDO_BYTES);
	return check_size(vol, 0);
}

int ext_sync(struct volume *vol)
{
	if (!vol->writable)
		return KEEL_OK;
	TRY(ext_check_writable(vol));
	if (vol->grouped)
		return FAIL(vol->err, KEEL_EINVAL, "a group of requests is in progress");
	if (vol->deferral != NOT_DEFERRED)
		return FAIL(vol->err, KEEL_EBUSY, "a transaction is being committed");
	return ext_commit(vol);
}

/* A small transaction stays open, so that what leads up to a change can share its commit. */
int ext_defer_commit(struct volume *vol)
{
	TRY(ext_check_writable(vol));
	if (!vol->log || vol->grouped)
		return FAIL(vol->err, KEEL_ENOTSUP, "this volume cannot defer a commit");
	if (may_commit(vol) && held_blocks(vol) >= large_blocks(vol) / 4)
		TRY(ext_commit(vol));
	vol->deferral = DEFERRED;
	return KEEL_OK;
}

int ext_request_group_begin(struct volume *vol)
{
	TRY(ext_check_writable(vol));
	if (vol->deferral == NOT_DEFERRED)
		TRY(ext_sync(vol));
	vol->group = save(vol);
	vol->grouped = true;
	return KEEL_OK;
}

int ext_request_group_end(struct volume *vol, bool keep)
{
	if (!vol->grouped)
		return FAIL(vol->err, KEEL_EINVAL, "no group of requests is in progress");
	if (!keep)
		restore(vol, &vol->group);
	vol->grouped = false;
	return KEEL_OK;
}
