/*
 * mount.c - mounts and unmounts an ext volume, with journal recovery and orphan clean-up.
 *
 * Mounting to read costs the superblock and the root's inode, unless the journal needs
 * recovery. Mounting to write adds the descriptors and the journal's map, but no bitmap.
 * Nothing is written until the volume, as the journal leaves it, has been found writable.
 */
#include "servers/ext/ext.h"

#include "servers/ext/commit.h"
#include "servers/ext/dir_hash.h"
#include "servers/ext/dir_scrub.h"
#include "servers/ext/disk.h"
#include "servers/ext/erase.h"
#include "servers/ext/group.h"
#include "servers/ext/handle.h"
#include "servers/ext/jbd2_commit.h"
#include "servers/ext/jbd2_format.h"
#include "servers/ext/log.h"
#include "servers/ext/ops.h"
#include "servers/ext/orphan.h"
#include "servers/ext/resize.h"
#include "servers/ext/super.h"
#include "servers/ext/sweep.h"
#include "servers/ext/system_zones.h"

static void volume_free(struct volume *vol)
{
	ext_resize_abandon(vol);
	ext_jbd2_close(vol);
	ext_cache_close(vol);
	ext_disk_close(vol);
	VEC_FREE(vol->heap, &vol->zones);
	VEC_FREE(vol->heap, &vol->open);
	VEC_FREE(vol->heap, &vol->new_data);
	VEC_FREE(vol->heap, &vol->dirs_to_scrub);
	heap_free(vol->heap, vol);
}

/* Whatever was read to find the journal may be out of date once it is laid over the disk. */
static int replay_in_memory(struct volume *vol)
{
	uint32_t journal_inode = super_u32(vol, SUPER_JOURNAL_INODE);
	uint64_t block_count = vol->block_count;

	if (!journal_inode)
		return FAIL(vol->err, KEEL_EFORMAT,
			    "the volume needs recovery from an external journal; run e2fsck");
	TRY(ext_jbd2_open(vol));
	TRY(ext_recovery_scan(vol));
	ext_cache_close(vol);
	TRY(ext_cache_open(vol));
	TRY(ext_super_read(vol));
	TRY(ext_super_load(vol));
	if (!HAS_COMPAT(vol, HAS_JOURNAL) || super_u32(vol, SUPER_JOURNAL_INODE) != journal_inode)
		return CORRUPT(vol, "the journal has a superblock that disowns it");
	vol->has_new_size = vol->block_count != block_count;
	return ext_groups_recount(vol);
}

/* Read what only a writer needs. That may find a reason not to write. */
static int examine_for_writing(struct volume *vol)
{
	if (HAS_COMPAT(vol, HAS_JOURNAL) && !vol->journal) {
		TRY(ext_jbd2_open(vol));
		if (vol->journal->start)
			ext_forbid_writing(vol,
					   "the volume is marked clean, but its journal is not "
					   "empty; run e2fsck");
	}
	if (vol->read_only[0])
		return KEEL_OK;
	TRY(ext_groups_recount(vol));
	return ext_zones_build(vol);
}

static int prepare_to_write(struct volume *vol, bool replayed)
{
	TRY(examine_for_writing(vol));
	if (vol->read_only[0])
		return KEEL_OK;
	if (vol->log)
		TRY(block_log_recover(vol->log, vol->err));
	vol->writable = true;
	vol->erases = vol->was_interrupted || !vol->disk->device->keeps_removed;
	vol->generation = ext_super_last_generation(vol);
	vol->live.incompat &= ~(uint32_t)INCOMPAT_RECOVER;
	if (replayed)
		TRY(ext_recovery_apply(vol));
	ext_hash_record_signedness(vol);
	if (vol->was_interrupted)
		TRY(ext_sweep(vol));
	return ext_orphans_clean_up(vol);
}

static int load(struct volume *vol, struct block_device *device)
{
	struct inode root;
	bool replay;

	TRY(ext_disk_open(vol, device));
	TRY(ext_cache_open(vol));
	TRY(ext_super_read(vol));
	if (!(super_u32(vol, SUPER_COMPAT) & COMPAT_HAS_JOURNAL))
		TRY(ext_log_open(vol));
	TRY(ext_super_load(vol));
	replay = HAS_COMPAT(vol, HAS_JOURNAL) && HAS_INCOMPAT(vol, RECOVER);
	if (replay)
		TRY(replay_in_memory(vol));
	vol->was_interrupted = vol->log ? block_log_found_anchor(vol->log)
					: super_u32(vol, SUPER_ERASE_MARK) == ERASE_MARK;
	TRY(ext_inode_follow(vol, ROOT_INODE, &root));
	if (root.kind != KEEL_DIRECTORY)
		return CORRUPT(vol, "the root is not a directory");
	return device->read_only || vol->read_only[0] ? KEEL_OK : prepare_to_write(vol, replay);
}

int ext_mount(const struct runtime *rt, struct block_device *device, struct filesystem **out,
	      struct keel_error *err)
{
	struct volume *vol = HEAP_NEW(&rt->heap, struct volume);
	int rc;

	if (!vol)
		return FAIL_MEMORY(err);
	vol->fs = (struct filesystem){ &ext_ops, ROOT_INODE };
	vol->rt = rt;
	vol->heap = &rt->heap;
	vol->err = err;
	rc = load(vol, device);
	if (rc < 0) {
		volume_free(vol);
		return rc;
	}
	*out = &vol->fs;
	return KEEL_OK;
}

static int check_grow_as_reader(struct volume *vol, uint64_t size_bytes, struct fs_growth *out)
{
	if (!vol->read_only[0])
		TRY(examine_for_writing(vol));
	if (vol->read_only[0])
		return FAIL(vol->err, KEEL_EROFS, "%s", vol->read_only);
	return ext_resize_check(vol, size_bytes, out);
}

int ext_check_grow(struct volume *vol, uint64_t size_bytes, struct fs_growth *out)
{
	bool had_journal = vol->journal;
	int rc;

	if (vol->writable)
		return ext_resize_check(vol, size_bytes, out);
	rc = check_grow_as_reader(vol, size_bytes, out);
	VEC_FREE(vol->heap, &vol->zones);
	if (!had_journal)
		ext_jbd2_close(vol);
	return rc;
}

static int shut_down_cleanly(struct volume *vol)
{
	int rc;

	if (vol->deferral != NOT_DEFERRED) {
		TRY(ext_erase_abandoned(vol));
		return ext_commit_stop(vol);
	}
	if (vol->grouped)
		TRY(ext_request_group_end(vol, false));
	/* What was changed is committed even if an orphan has to stay. */
	rc = ext_orphans_clean_up(vol);
	if (rc == KEEL_OK)
		rc = ext_dir_scrub_noted(vol);
	TRY(ext_sync(vol));
	TRY(ext_commit_stop(vol));
	return rc;
}

int ext_unmount(struct volume *vol)
{
	int rc = vol->writable ? shut_down_cleanly(vol) : KEEL_OK;

	volume_free(vol);
	return rc;
}
