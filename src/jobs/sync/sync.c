/* sync.c - the order of a sync: the comparison's steps, the checks between them, and staging. */
#include <string.h>

#include "base/xattrs.h"
#include "jobs/sync/policy.h"
#include "jobs/sync/prestage.h"
#include "linux/image/image.h"
#include "tx/stage/tx.h"

static int on_progress(struct tree_diff *diff, const struct keel_progress *progress,
		       struct keel_error *err)
{
	return job_tx_tick(sync_of(diff)->request.job_tx, progress, err);
}

static int on_compare_attrs(struct tree_diff *diff, struct item *item, const char *path,
			    const struct keel_stat *old, struct keel_error *err)
{
	if (item_is_lower_link(item)) {
		item_set_different(item); /* it has no contents or attributes of its own */
		return KEEL_OK;
	}
	stream_note_old(sync_of(diff), item, old);
	return attrs_compare(diff, item, path, old, err);
}

static struct diff_request diff_request_of(struct sync *sync)
{
	struct diff_request request = {
		.source = sync->request.source,
		.source_location = sync->request.source_location,
		.dest = &sync->dest,
		.dest_path = sync->request.path,
		.finds_deleted = sync_has(sync, KEEL_SYNC_DELETE),
		.trusts_times = sync_has(sync, KEEL_SYNC_QUICK),
		.has_epoch = sync->request.job_tx->has_epoch,
		.is_reproducible = sync->tx->root.store->has_epoch,
		.epoch = sync->request.job_tx->image.source_date_epoch,
		.splits_links = sync->request.splits_links,
		.attrs = sync->request.kept_attrs,
		.dropped_xattr = sync_has(sync, KEEL_SYNC_UNPRIVILEGED) ? XATTR_CAPABILITY : NULL,
		/* SYNC-2. An ordinary user would not get to change the owner anyway. */
		.unshares_on = sync->uid ? ITEM_OTHER_ATTRS & ~ITEM_OTHER_OWNER : ITEM_OTHER_ATTRS,
		.excludes = sync->options->excludes,
		.exclude_count = sync->options->exclude_count,
		.limits = { sync->options->max_entries, sync->options->max_depth },
		.jobs = sync->options->jobs,
		.hooks = { .progress = on_progress, .compare_attrs = on_compare_attrs },
	};

	policy_set_hooks(&request.hooks);
	if (sync->request.source->is_changes) {
		request.unshares_always = true;
		request.hooks.place = layer_paths_place;
		request.hooks.sort_placed = layer_paths_resolve;
	} else if (sync_has(sync, KEEL_SYNC_KEEP_DIRLINKS)) {
		request.hooks.place = dirlinks_place;
		request.hooks.sort_placed = placed_sort;
	}
	return request;
}

static bool is_surely_written(const struct item *item)
{
	return !item->may_stay && !item->extra->group;
}

/* Each check runs before files are read, which takes long, and again when all is known. */
static int compare_and_check(struct sync *sync, struct keel_error *err)
{
	const struct diff_request request = diff_request_of(sync);
	struct tree_diff *diff = &sync->diff;

	TRY(diff_init(diff, &request, err));
	TRY(dest_error_path(diff, attrs_find_label_above(sync, err), err));
	TRY(diff_match_names(diff, err));
	TRY(dest_error_path(diff, policy_check_delete(sync, err), err));
	TRY(dest_error_path(diff, policy_check_fit(sync, err), err));
	TRY(dest_error_path(diff, policy_check_space(sync, is_surely_written, err), err));

	TRY(stream_compare_contents(sync, err));
	TRY(diff_compare_contents(diff, err));
	TRY(dest_error_path(diff, policy_check_delete(sync, err), err));
	attrs_finish(sync);

	if (sync->request.copied_links)
		TRY(copied_links_offer(sync->request.copied_links, sync->request.source_image, diff,
				       err));
	diff_choose_actions(diff);
	return dest_error_path(diff, policy_check_space(sync, item_is_written, err), err);
}

/* A symlink's target and xattrs fit in the inode, or else take a block each. */
static uint64_t likely_extra_bytes(const struct sync *sync, const struct item *item)
{
	enum { BYTES_IN_INODE = 59 };
	uint64_t blocks = item->attrs && item->attrs->xattr_bytes.len > BYTES_IN_INODE;

	blocks += item->kind == KEEL_SYMLINK && strlen(item->extra->target) > BYTES_IN_INODE;
	return 3 * strlen(item->name) + blocks * sync->request.job_tx->usage.block_bytes;
}

static void need_entry(const struct sync *sync, const struct item *item)
{
	struct job_tx *job_tx = sync->request.job_tx;

	if (item_has_holes(item))
		job_tx_need_roughly(job_tx, item_stored_bytes(sync, item));
	else
		job_tx_need(job_tx, item->kind == KEEL_DIRECTORY ? 1 : item->file.size_bytes);
}

/* For growing an image, or for the message if one fills up. */
static void count_need(const struct sync *sync)
{
	struct job_tx *job_tx = sync->request.job_tx;

	FOR_EACH_ITEM(item, &sync->diff) {
		if (item_is_written(item))
			need_entry(sync, item);
		if (item_is_made(item) || item->flags & ITEM_OTHER_XATTRS)
			job_tx->need.likely_extra_bytes = add_saturating(
				job_tx->need.likely_extra_bytes, likely_extra_bytes(sync, item));
	}
}

/* If no data is left to read from an archive, staging can have the memory of its index. */
static void release_index(struct sync *sync)
{
	struct image *image = sync->request.own_image;

	if (!image || !image->archive || sync->request.job_tx->is_measuring)
		return;
	FOR_EACH_ITEM(item, &sync->diff)
		if (item_is_written(item) && item->file.size_bytes &&
		    !prestage_find(sync->request.prestage, item))
			return;
	read_pool_close(&sync->diff.pool);
	image_stop_servers(image);
}

static int run_steps(struct sync *sync, struct keel_error *err)
{
	const struct sync_request *request = &sync->request;

	TRY(compare_and_check(sync, err));
	count_need(sync);
	release_index(sync);
	TRY(job_tx_explain(request->job_tx, sync_stage_items(sync, err), err));
	if (request->copied_links)
		TRY(copied_links_record(request->copied_links, request->source_image, &sync->diff,
					err));
	return KEEL_OK;
}

static void free_items(struct sync *sync)
{
	table_free(&sync->placed, HOST_HEAP);
	diff_free(&sync->diff);
}

/* Ask for nothing that one side only makes up, or that the destination would drop. */
static void fit_request(struct sync_request *request, const struct fs_traits *dest)
{
	if (fs_lacks_permissions(dest) || fs_lacks_permissions(&request->source->traits))
		request->kept_attrs &= KEEL_ATTR_MTIME;
	if (fs_lacks_permissions(dest))
		request->fixed_attrs.mask = 0;
	if (!fs_has(dest, FS_TRAIT_HARD_LINKS)) {
		request->splits_links = true;
		request->copied_links = NULL;
	}
}

int sync_stage(const struct sync_request *request, struct sync **out, struct keel_error *err)
{
	struct sync *sync = *out = HEAP_NEW(HOST_HEAP, struct sync);
	struct keel_tx *tx = request->job_tx->target.tx;
	int rc;

	if (!sync)
		return FAIL_MEMORY(err);
	sync->request = *request;
	fit_request(&sync->request, &tx->root.store->traits);
	sync->options = &request->job_tx->options;
	sync->tx = tx;
	sync->uid = tx->root.store->uid;
	sync->dest = dest_tx_on(sync);
	rc = run_steps(sync, err);
	read_pool_close(&sync->diff.pool);
	TRY(rc);

	TRY(report_prepare(sync, err));
	sync->root_mtime = item_mtime(sync->diff.root);
	sync->root_is_implied = item_is_implied(sync->diff.root);
	free_items(sync); /* the commit's plan can have their memory */
	return KEEL_OK;
}

void sync_free(struct sync *sync)
{
	if (!sync)
		return;
	free_items(sync);
	buf_free(&sync->changes);
	buf_free(&sync->change_path);
	buf_free(&sync->old_path);
	heap_free(HOST_HEAP, sync);
}
