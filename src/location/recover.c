/*
 * recover.c - keel_location_recover() and keel_location_inspect(), at a location that may be an
 * image.
 *
 * Mounting a volume to write it replays its block log, sweeps it and settles the partition table,
 * so here those are only reported. A disk given without a selector stands for its default volume
 * and for the FAT volumes beside it, since any of them may be the one that was being written. If it
 * has no default, it stands for all that keel can write.
 */
#include <keel/root.h>

#include "base/text.h"
#include "imagestore/imagestore.h"
#include "linux/image/archive_image.h"
#include "linux/sys/runtime.h"
#include "location/image_root.h"
#include "location/request.h"
#include "tx/engine.h"

/* If a writer is killed, its server keeps the image locked until it notices. */
enum { DYING_SERVER_MS = 1000 };

struct recovery {
	const char *path;
	struct keel_image_options image;
	const struct keel_tx_options *options; /* may be NULL */
	keel_pending_fn *report; /* may be NULL */
	bool only_inspects;
	bool has_seen_table; /* it is the same for every volume of a disk */
	char suffix[24]; /* to name a volume that the caller did not select: " of @p1" */
};

static bool was_interrupted(struct store *store)
{
	const struct fs_description *description = imagestore_description(store);

	return description->log_state != LOG_NONE || description->needs_sweep;
}

static bool has_private_dir(struct store *store)
{
	struct keel_stat stat;

	return store->ops->stat(store, (struct store_dentry){ store->root, PRIVATE_NAME }, &stat,
				NULL) == KEEL_OK;
}

/* A sweep follows every interruption, so it is listed only if neither a log nor ".keel" is. */
static void report_volume(const struct recovery *recovery, struct store *store)
{
	static const uint32_t actions[] = { [LOG_NONE] = KEEL_ACTION_ERASE,
					    [LOG_INTERRUPTED] = KEEL_ACTION_REPLAY_LOG,
					    [LOG_OVERTAKEN] = KEEL_ACTION_DROP_LOG };
	enum log_state state = imagestore_description(store)->log_state;
	char name[48];
	struct keel_pending pending = { .name = name, .action = actions[state] };
	struct keel_error refusal;

	if (!recovery->report || !was_interrupted(store) ||
	    (state == LOG_NONE && has_private_dir(store)))
		return;
	text_format(name, sizeof(name), "%s%s", state == LOG_NONE ? "free space" : "block log",
		    recovery->suffix);
	if (imagestore_check_writable(store, &refusal) < 0) {
		pending.action = KEEL_ACTION_STOP;
		pending.reason = &refusal;
	}
	recovery->report(recovery->options ? recovery->options->context : NULL, &pending);
}

static void report_table(const struct recovery *recovery, const struct image *image)
{
	struct keel_pending pending = { .name = "partition table",
					.action = image->table_recovery == DISK_GROWTH_FINISHED
							  ? KEEL_ACTION_FINISH_RESIZE
							  : KEEL_ACTION_DROP_RESIZE };

	if (image->table_recovery && recovery->report && !recovery->has_seen_table)
		recovery->report(recovery->options ? recovery->options->context : NULL, &pending);
}

static int settle(const struct recovery *recovery, struct store *store, struct keel_error *err)
{
	report_volume(recovery, store);
	if (recovery->only_inspects)
		return tx_inspect(&host_runtime, store, recovery->options, recovery->report, err);
	TRY(tx_recover(&host_runtime, store, recovery->options, recovery->report, err));
	TRY(error_repeat(&store->refusal, err));
	/* The engine only warns of a failed unmount, but that is what marks the volume clean. */
	return was_interrupted(store) ? store->ops->conclude(store, err) : KEEL_OK;
}

/* `info` may be NULL. */
static int settle_volume(struct recovery *recovery, uint32_t *partition,
			 struct keel_root_info *info, struct keel_error *err)
{
	struct store *store;
	struct image *image;
	int rc;

	if (recovery->only_inspects)
		TRY(image_root_open_to_read(recovery->path, &recovery->image, &store, &image, err));
	else
		TRY(image_root_open(recovery->path, &recovery->image, recovery->options, &store,
				    &image, err));
	*partition = image->volume.partition;
	if (info) {
		*info = (struct keel_root_info){ .guarantee = store->guarantee };
		text_format(info->filesystem, sizeof(info->filesystem), "%s", store->filesystem);
	}
	report_table(recovery, image);
	recovery->has_seen_table = true;
	rc = settle(recovery, store, err);
	store->ops->release(store, false);
	return rc;
}

/* The caller did not ask for this volume, so one that cannot be read is no failure. */
static int check_is_due(const struct recovery *recovery, bool takes_all, bool *out,
			struct keel_error *err)
{
	const struct keel_tx_options *options = recovery->options;
	struct keel_error fault;
	struct store *store;
	int rc = image_root_open_to_read(recovery->path, &recovery->image, &store, NULL, &fault);

	*out = rc == KEEL_OK && (was_interrupted(store) ||
				 (takes_all && imagestore_check_writable(store, NULL) == KEEL_OK));
	if (rc == KEEL_OK)
		store->ops->release(store, false);
	else if (rc != KEEL_ECORRUPT && rc != KEEL_EFORMAT)
		return error_repeat(&fault, err);
	if (rc == KEEL_ECORRUPT && options && options->on_warning) {
		text_format(fault.path, sizeof(fault.path), "%s@p%u", recovery->path,
			    recovery->image.partition);
		options->on_warning(options->context, &fault);
	}
	return KEEL_OK;
}

static int settle_if_due(struct recovery *recovery, uint32_t partition, bool takes_all,
			 struct keel_root_info *info, struct keel_error *err)
{
	bool is_due;

	recovery->image.partition = partition;
	text_format(recovery->suffix, sizeof(recovery->suffix), " of @p%u", partition);
	TRY(check_is_due(recovery, takes_all, &is_due, err));
	return is_due ? settle_volume(recovery, &partition, info, err) : KEEL_OK;
}

/* `settled` is the default partition, or 0 if there is none. `info` is then the last one's. */
static int settle_other_partitions(struct recovery *recovery, uint32_t settled,
				   struct keel_root_info *info, struct keel_error *err)
{
	struct keel_image_info *disk;
	int rc = KEEL_OK;

	TRY(keel_image_describe(recovery->path, &recovery->image, &disk, err));
	for (size_t i = 0; rc == KEEL_OK && i < disk->volume_count; i++) {
		const struct keel_volume *volume = &disk->volumes[i];

		if (volume->readable && volume->partition && volume->partition != settled)
			rc = settle_if_due(recovery, volume->partition, !settled,
					   settled ? NULL : info, err);
	}
	keel_image_info_free(disk);
	return rc;
}

/* KEEL_EINVAL before any volume was opened is a disk that has several. */
static int settle_disk(struct recovery *recovery, struct keel_root_info *info,
		       struct keel_error *err)
{
	struct keel_error fault;
	uint32_t partition = 0;
	int rc = settle_volume(recovery, &partition, info, &fault);

	if (rc == KEEL_OK)
		return partition ? settle_other_partitions(recovery, partition, info, err)
				 : KEEL_OK;
	if (rc != KEEL_EINVAL || recovery->has_seen_table)
		return error_repeat(&fault, err);
	TRY(settle_other_partitions(recovery, 0, info, err));
	return recovery->has_seen_table ? KEEL_OK : error_repeat(&fault, err);
}

static int settle_location(struct recovery *recovery, const struct location_request *request,
			   struct keel_root_info *info, struct keel_error *err)
{
	const struct location *location = &request->location;
	const struct keel_tx_options *options = recovery->options;
	const char *path = recovery->path = location->file;
	uint32_t partition;

	recovery->image = location_image_options(location, request->options.image);
	TRY(location_check_image_options(location, &recovery->image, err));
	if (!location_in_image(location)) {
		int rc = recovery->only_inspects
				 ? keel_inspect(path, options, recovery->report, info, err)
				 : keel_recover(path, options, recovery->report, err);

		return location_suggest_image(location, rc, err);
	}
	if (recovery->only_inspects) {
		recovery->image.lock_timeout_ms = DYING_SERVER_MS;
		recovery->image.on_wait = NULL;
	}
	if (options_select_volume(&recovery->image))
		return settle_volume(recovery, &partition, info, err);
	return settle_disk(recovery, info, err);
}

static int run(struct recovery recovery, const char *location,
	       const struct keel_browse_options *where, struct keel_root_info *info,
	       struct keel_error *err)
{
	struct location_request request;

	TRY(location_request_parse(location, location_parse_tx_root, where, &request, err));
	return location_root_error_path(&request.location,
					settle_location(&recovery, &request, info, err), err);
}

int keel_location_recover(const char *location, const struct keel_browse_options *where,
			  const struct keel_tx_options *options, keel_pending_fn *report,
			  struct keel_error *err)
{
	struct recovery recovery = { .options = options, .report = report };

	return run(recovery, location, where, NULL, err);
}

int keel_location_inspect(const char *location, const struct keel_browse_options *where,
			  const struct keel_tx_options *options, keel_pending_fn *report,
			  struct keel_root_info *out, struct keel_error *err)
{
	struct recovery recovery = { .options = options, .report = report, .only_inspects = true };

	return run(recovery, location, where, out, err);
}
