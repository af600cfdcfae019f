/* commit.c - undoes a change that fails, decides when to commit, and hands a commit to the log. */
#include "servers/fat/commit.h"

#include "servers/fat/alloc.h"
#include "servers/fat/check.h"
#include "servers/fat/erase.h"
#include "servers/fat/inode.h"
#include "servers/fat/table.h"
#include "servers/fat/undo.h"

enum { COMMIT_BYTES = 16 << 20, COMMIT_DIRS = 4096, KEPT_UNDO_BYTES = 4 << 20 };

static int check_writable(struct volume *vol)
{
	if (!vol->writable)
		return FAIL(vol->err, KEEL_EROFS, "%s",
			    vol->read_only[0] ? vol->read_only
					      : "the image is open only for reading");
	return error_repeat(&vol->aborted, vol->err);
}

static int check_not_grouped(struct volume *vol)
{
	if (vol->grouped)
		return FAIL(vol->err, KEEL_EINVAL, "a group of requests is in progress");
	return KEEL_OK;
}

static int abort_on_failure(struct volume *vol, int rc)
{
	if (rc < 0)
		error_keep_first(&vol->aborted, rc, vol->err);
	return rc;
}

/*
 * After a crash another program may put a file over the new data, and remove it again. That leaves
 * the FAT as it was. But it allocates from the lowest free cluster, or else moves FSInfo's hint.
 */
static int watch_new_data(struct volume *vol)
{
	uint32_t lowest = fat_alloc_lowest_fresh(vol);

	if (!lowest || !block_log_pending_bytes(vol->log))
		return KEEL_OK;
	if (vol->layout.info_at)
		TRY(block_log_watch(vol->log, vol->layout.info_at, vol->err));
	return block_log_watch(vol->log, cluster_at(&vol->layout, lowest), vol->err);
}

static int write_and_commit(struct volume *vol)
{
	TRY(fat_dirs_flush(vol));
	TRY(fat_table_flush(vol));
	TRY(watch_new_data(vol));
	TRY(block_log_commit(vol->log, vol->err));
	fat_table_forget(vol);
	fat_alloc_committed(vol);
	vol->live.logged_sectors = vol->live.zero_sectors = 0;
	vol->has_changes = false;
	return fat_erase_suspects(vol);
}

static int commit(struct volume *vol)
{
	vol->ticks = 0;
	return vol->has_changes ? abort_on_failure(vol, write_and_commit(vol)) : KEEL_OK;
}

static bool may_commit(const struct volume *vol)
{
	return vol->has_changes && !vol->grouped && !vol->deferred && !vol->aborted.code;
}

static bool holds_much(const struct volume *vol)
{
	uint64_t logged_bytes = (uint64_t)vol->live.logged_sectors * SECTOR_BYTES;

	return logged_bytes + block_log_pending_bytes(vol->log) > COMMIT_BYTES ||
	       vol->changed_dirs.count > COMMIT_DIRS;
}

/* Nothing so far can be undone any more. */
static void settle(struct volume *vol)
{
	fat_alloc_settle(vol);
	if (vol->undo.room > KEPT_UNDO_BYTES)
		buf_free(&vol->undo);
	buf_reset(&vol->undo);
}

int fat_change_begin(struct volume *vol)
{
	TRY(check_writable(vol));
	if (may_commit(vol) && holds_much(vol))
		TRY(commit(vol));
	vol->change = savepoint_now(vol);
	vol->change_serial++;
	vol->changing = true;
	vol->is_removal = vol->log_was_full = false;
	return KEEL_OK;
}

/*
 * The sectors of a directory count against the log until it has been removed itself. So removals
 * that are committed together are measured together, at the end.
 */
static int check_log_room(struct volume *vol)
{
	const struct counters *before = &vol->change.live, *now = &vol->live;

	if (vol->grouped || (vol->deferred && vol->is_removal))
		return KEEL_OK;
	if (now->logged_sectors == before->logged_sectors &&
	    now->zero_sectors == before->zero_sectors &&
	    now->available_clusters == before->available_clusters)
		return KEEL_OK;
	return fat_check_log_room(vol, 0);
}

int fat_change_end(struct volume *vol, int rc)
{
	if (rc == KEEL_OK)
		rc = check_log_room(vol);
	vol->changing = false;
	if (rc < 0)
		fat_undo_to(vol, &vol->change);
	else
		vol->has_changes |= vol->undo.len > vol->change.undo_bytes;
	if (!vol->grouped)
		settle(vol);
	if (rc != KEEL_ENOSPC || !may_commit(vol))
		return rc;
	TRY(commit(vol));
	return CHANGE_AGAIN;
}

int fat_group_begin(struct volume *vol)
{
	TRY(check_writable(vol));
	TRY(check_not_grouped(vol));
	if (may_commit(vol))
		TRY(commit(vol));
	vol->group = savepoint_now(vol);
	vol->grouped = true;
	return KEEL_OK;
}

int fat_group_end(struct volume *vol, bool keep)
{
	int rc;

	if (!vol->grouped)
		return FAIL(vol->err, KEEL_EINVAL, "no group of requests is in progress");
	rc = keep && vol->undo.len ? fat_check_log_room(vol, 0) : KEEL_OK;
	if (!keep || rc < 0)
		fat_undo_to(vol, &vol->group);
	vol->grouped = false;
	settle(vol);
	return rc;
}

int fat_defer_commit(struct volume *vol)
{
	TRY(check_writable(vol));
	if (may_commit(vol))
		TRY(commit(vol));
	vol->deferred = true;
	return KEEL_OK;
}

static int fit_deferred(struct volume *vol)
{
	for (size_t i = 0; i < vol->changed_dirs.count; i++)
		TRY(fat_dir_fit(vol, vol->changed_dirs.at[i]));
	if (!vol->live.logged_sectors && !block_log_pending_bytes(vol->log))
		return KEEL_OK;
	return fat_check_log_room(vol, 0);
}

static int return_to_last_commit(struct volume *vol)
{
	struct flaws flaws;

	block_log_abandon(vol->log);
	TRY(fat_erase_suspects(vol));
	fat_dirs_free(vol);
	fat_files_trim(vol, true);
	vol->live = (struct counters){ 0 };
	vol->has_changes = false;
	TRY(fat_rows_reset(vol));
	vol->writable = false; /* until there are bitmaps again */
	TRY(fat_check(vol, &flaws));
	TRY(fat_alloc_open(vol));
	vol->writable = true;
	return KEEL_OK;
}

int fat_resume_commits(struct volume *vol)
{
	struct keel_error second, *err = vol->err;
	int rc;

	if (!vol->deferred)
		return KEEL_OK;
	TRY(check_not_grouped(vol));
	TRY(fat_change_begin(vol));
	rc = fat_change_end(vol, fit_deferred(vol));
	vol->deferred = false;
	if (rc < 0) {
		vol->err = &second;
		abort_on_failure(vol, return_to_last_commit(vol));
		vol->err = err;
	}
	return rc;
}

int fat_sync(struct volume *vol)
{
	TRY(error_repeat(&vol->aborted, vol->err));
	if (!vol->writable)
		return KEEL_OK;
	TRY(check_not_grouped(vol));
	if (vol->deferred)
		return FAIL(vol->err, KEEL_EBUSY, "a transaction is being committed");
	return commit(vol);
}
