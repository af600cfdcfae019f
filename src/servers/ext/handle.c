/*
 * handle.c - starts and stops handles, undoes one that fails, and decides when the running
 * transaction commits.
 *
 * A handle starts with at least half of the journal free, and none needs that much: an operation of
 * unbounded size restarts its handle. So only a group of requests can outgrow a transaction.
 */
#include "servers/ext/handle.h"

#include "servers/ext/cache.h"
#include "servers/ext/jbd2_commit.h"

enum { TRANSACTION_BYTES = 16 << 20, RESTART_UNDO_BYTES = 4 << 20, GROUP_BYTES = 256 << 20 };

static int check_writable(struct volume *vol)
{
	if (!vol->writable)
		return FAIL(vol->err, KEEL_EROFS, "%s",
			    vol->read_only[0] ? vol->read_only
					      : "the image is open only for reading");
	return check_not_aborted(vol);
}

static size_t held_blocks(const struct volume *vol)
{
	return vol->cache->counts[BLOCK_DIRTY] + vol->cache->counts[BLOCK_FREED];
}

static bool is_large(const struct volume *vol)
{
	return held_blocks(vol) >=
	       MIN(ext_journal_capacity(vol) / 2, TRANSACTION_BYTES / vol->block_bytes);
}

static int check_size(struct volume *vol)
{
	/* The superblock joins at the commit. */
	if (vol->cache->counts[BLOCK_DIRTY] >= ext_journal_capacity(vol))
		return FAIL(vol->err, KEEL_ELIMIT,
			    "the change is too large for the volume's journal; make it in parts");
	if (held_blocks(vol) * vol->block_bytes + vol->cache->undo.len > GROUP_BYTES)
		return FAIL(vol->err, KEEL_ELIMIT,
			    "the change touches more than %d MiB of metadata; make it in parts",
			    GROUP_BYTES >> 20);
	return KEEL_OK;
}

static struct savepoint save(struct volume *vol)
{
	if (!vol->grouped)
		buf_reset(&vol->cache->undo);
	return (struct savepoint){ vol->live, vol->cache->undo.len };
}

static void restore(struct volume *vol, const struct savepoint *savepoint)
{
	ext_cache_undo(vol, savepoint->undo_bytes);
	vol->live = savepoint->live;
	vol->hints.run_blocks = 0;
}

int ext_handle_start(struct volume *vol, uint64_t blocks)
{
	const struct super_state *live = &vol->live;
	bool needs_freed_blocks =
		live->freed_blocks && live->free_blocks - live->freed_blocks < blocks;

	TRY(check_writable(vol));
	if (!vol->grouped && (needs_freed_blocks || is_large(vol)))
		TRY(ext_journal_commit(vol));
	vol->handle = save(vol);
	return KEEL_OK;
}

int ext_handle_stop(struct volume *vol, int rc)
{
	if (rc == KEEL_OK)
		rc = check_size(vol);
	if (rc < 0)
		restore(vol, &vol->handle);
	return rc;
}

int ext_handle_should_restart(struct volume *vol, bool *restart)
{
	*restart = !vol->grouped && (is_large(vol) || vol->cache->undo.len > RESTART_UNDO_BYTES);
	return check_size(vol);
}

int ext_sync(struct volume *vol)
{
	if (!vol->writable)
		return KEEL_OK;
	TRY(check_writable(vol));
	if (vol->grouped)
		return FAIL(vol->err, KEEL_EINVAL, "a group of requests is in progress");
	return ext_journal_commit(vol);
}

int ext_request_group_begin(struct volume *vol)
{
	TRY(check_writable(vol));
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
