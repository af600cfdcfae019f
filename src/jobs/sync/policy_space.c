/*
 * policy_space.c - refuses a sync whose new data is larger than the free space.
 *
 * Old files stay until the commit, so what is replaced or deleted frees nothing in time. On most
 * filesystems only the data is counted. With DOS names, whole clusters and the directories are too.
 */
#include "jobs/common/job_space.h"
#include "jobs/sync/policy.h"

#define MIB ((uint64_t)1 << 20)

enum { SLOT_BYTES = 32, DOT_SLOTS = 2 };

/* ".keel", its slot in the root, the workspace, staged/ and backup/. */
enum { WORKSPACE_CLUSTERS = 5 };

static uint64_t data_needed(const struct sync *sync, bool (*is_written)(const struct item *item))
{
	uint64_t need = 0;

	FOR_EACH_ITEM(item, &sync->diff)
		if (item->kind == KEEL_FILE && is_written(item) && !stream_has_written(sync, item))
			need += MIN(item_stored_bytes(sync, item), UINT64_MAX - MIB - need);
	return need;
}

static uint64_t in_clusters(const struct sync *sync, uint64_t bytes)
{
	uint64_t cluster_bytes = sync->request.job_tx->usage.block_bytes;

	return (bytes + cluster_bytes - 1) / cluster_bytes * cluster_bytes;
}

/* An old directory may have room to spare, so for that this can be one cluster too much. */
static uint64_t dir_growth(const struct sync *sync, const struct item *dir)
{
	int64_t slots = policy_slots_gained(sync, dir);

	if (dir->old_kind != KEEL_DIRECTORY)
		slots = MAX(slots, 0) + DOT_SLOTS;
	return slots > 0 ? in_clusters(sync, (uint64_t)slots * SLOT_BYTES) : 0;
}

/* Whether it takes a slot in staged/ or backup/, and does not just come or go with its parent. */
static bool is_renamed(const struct item *item, bool (*is_written)(const struct item *item))
{
	const struct item *parent = item->parent;

	if (parent && (parent->kind != KEEL_DIRECTORY || parent->old_kind != KEEL_DIRECTORY))
		return false;
	return item_is_deleted(item) || item_is_respelled(item) || (item->kind && is_written(item));
}

/* For the whole job so far, or 0 if this sync adds nothing. Files are known to be below 4 GiB. */
static uint64_t clusters_needed(const struct sync *sync,
				bool (*is_written)(const struct item *item))
{
	const struct job_tx *job_tx = sync->request.job_tx;
	uint64_t bytes = 0, staged = job_tx->need.inodes, detached = 0;

	FOR_EACH_ITEM(item, &sync->diff) {
		if (item->flags & ITEM_KEEP)
			continue;
		if (item->kind == KEEL_FILE && is_written(item))
			bytes += in_clusters(sync, item->file.size_bytes);
		else if (item->kind == KEEL_DIRECTORY)
			bytes += dir_growth(sync, item);
		if (is_renamed(item, is_written)) {
			staged += item->kind != 0;
			detached += item->old_kind &&
				    (item->kind != item->old_kind || item->extra->old_name);
		}
	}
	if (!bytes)
		return 0;
	return job_tx->need.bytes + bytes + in_clusters(sync, staged * SLOT_BYTES) +
	       in_clusters(sync, detached * SLOT_BYTES) +
	       (uint64_t)WORKSPACE_CLUSTERS * job_tx->usage.block_bytes;
}

int policy_check_space(const struct sync *sync, bool (*is_written)(const struct item *item),
		       struct keel_error *err)
{
	const struct store_usage *at_first = &sync->request.job_tx->usage;
	bool counts_clusters = sync->dest.ignores_case && at_first->block_bytes;
	uint64_t need, room = at_first->free_bytes;

	if (sync_has(sync, KEEL_SYNC_NO_SPACE_CHECK) || !job_space_is_fixed(sync->request.job_tx))
		return KEEL_OK;
	need = counts_clusters ? clusters_needed(sync, is_written) : data_needed(sync, is_written);
	if (need && !counts_clusters)
		TRY(keel_tx_space(sync->tx, &room, err));
	if (need <= room)
		return KEEL_OK;
	return FAIL_AT_REASON(sync->diff.root, err, KEEL_ENOSPC, KEEL_REASON_SPACE_CHECK,
			      "not enough space: the new data%s %ju bytes (%ju MiB), and %ju bytes "
			      "(%ju MiB) are free",
			      counts_clusters ? " and the transaction's directories take"
					      : " takes",
			      (uintmax_t)need, (uintmax_t)((need + MIB - 1) / MIB), (uintmax_t)room,
			      (uintmax_t)(room / MIB));
}
