/* job_tx.c - a job's transaction, from its options to its commit. */
#include "jobs/common/job_tx.h"

#include <string.h>

#include "linux/image/image.h"
#include "linux/sys/host.h"
#include "proto/block.h"

#define KNOWN_FLAGS (((uint32_t)KEEL_SYNC_COPY_LABELS << 1) - 1)

/* ".keel", the workspace, its two directories, the progress log and the journal. */
#define WORKSPACE_INODES 6

int writing_init(struct writing *writing, const struct keel_sync_options *given,
		 struct keel_error *err)
{
	struct keel_sync_options *options = &writing->options;
	struct keel_image_options *image = &writing->image;

	if (given && given->version != 1)
		return FAIL(err, KEEL_EINVAL, "version %u of the sync options is unknown",
			    given->version);
	if (given)
		*options = *given;
	if (options->flags & ~KNOWN_FLAGS)
		return FAIL(err, KEEL_EINVAL, "the sync flags have unknown bits");

	*image = options->image ? *options->image
				: (struct keel_image_options)KEEL_IMAGE_OPTIONS_INIT;
	image->jobs = image->jobs ? image->jobs : options->jobs;
	image->lock_timeout_ms =
		image->lock_timeout_ms ? image->lock_timeout_ms : options->lock_timeout_ms;
	if (!options->image) {
		image->context = options->context;
		image->on_wait = options->on_wait;
	}
	return KEEL_OK;
}

struct keel_attrs writing_owner(const struct writing *writing)
{
	return (struct keel_attrs){
		.mask = (writing_has(writing, KEEL_SYNC_SET_UID) ? KEEL_ATTR_UID : 0U) |
			(writing_has(writing, KEEL_SYNC_SET_GID) ? KEEL_ATTR_GID : 0U),
		.uid = writing->options.uid,
		.gid = writing->options.gid,
	};
}

/* The transaction's callbacks. Its warnings have paths from its root. */

static void pass_warning(void *context, const struct keel_error *warning)
{
	struct writing *writing = context;
	struct keel_error named = *warning;

	if (!pthread_equal(pthread_self(), writing->caller)) {
		/* Without memory even for this, the job is about to fail. */
		IGNORE(VEC_PUSH(HOST_HEAP, &writing->held_warnings, named));
		return;
	}
	location_blame_root(&writing->dest, named.code, &named);
	if (writing->options.on_warning)
		writing->options.on_warning(writing->options.context, &named);
}

static void pass_wait(void *context, const char *path)
{
	const struct writing *writing = context;

	if (writing->options.on_wait)
		writing->options.on_wait(writing->options.context, path);
}

static int pass_canceled(void *context)
{
	const struct writing *writing = context;

	return writing->options.canceled && writing->options.canceled(writing->options.context);
}

struct keel_tx_options writing_tx_options(struct writing *writing)
{
	struct keel_tx_options options = KEEL_TX_OPTIONS_INIT;

	options.flags = writing_has(writing, KEEL_SYNC_STRICT) ? KEEL_TX_REQUIRE_POWER_SAFE
							       : KEEL_TX_SKIP_FORBIDDEN;
	options.flags |= writing_has(writing, KEEL_SYNC_DRY_RUN) ? KEEL_TX_DRY_RUN : 0;
	options.flags |=
		writing_has(writing, KEEL_SYNC_ALLOW_UNTESTED_FS) ? KEEL_TX_ALLOW_UNTESTED_FS : 0;
	options.lock_timeout_ms = writing->options.lock_timeout_ms;
	options.jobs = writing->options.jobs;
	options.context = writing;
	options.on_warning = pass_warning;
	options.on_wait = pass_wait;
	options.canceled = pass_canceled;
	return options;
}

static int measure_image(struct writing *writing, struct keel_error *err)
{
	struct image *image = writing->target.image;
	struct fs_call call = { .request.op = FS_STATFS };

	TRY(vfs_call_at(image->user, image->root, "/", NULL, 0, &call, err));
	writing->usage = call.usage;
	return KEEL_OK;
}

int writing_begin(struct writing *writing, uint32_t flags, struct keel_error *err)
{
	struct keel_tx_options options = writing_tx_options(writing);

	options.flags |= flags;
	writing->caller = pthread_self();
	TRY(location_begin(&writing->dest, &writing->image, &options, &writing->target, err));
	if (!writing->target.image)
		return KEEL_OK;
	return location_blame_root(&writing->dest, measure_image(writing, err), err);
}

void writing_end(struct writing *writing)
{
	keel_tx_free(writing->target.tx);
	writing->target.tx = NULL;
	writing->target.image = NULL;
	VEC_FREE(HOST_HEAP, &writing->held_warnings);
}

int writing_tick(const struct writing *writing, const struct keel_progress *progress,
		 struct keel_error *err)
{
	const struct keel_sync_options *options = &writing->options;

	if (progress && options->on_progress)
		options->on_progress(options->context, progress);
	if (options->canceled && options->canceled(options->context))
		return FAIL_PLAIN(err, KEEL_ECANCELED);
	return KEEL_OK;
}

void writing_need(struct writing *writing, uint64_t data_bytes)
{
	uint64_t block = MAX(writing->usage.block_bytes, 1);
	struct need *need = &writing->need;

	need->inodes++;
	need->bytes += MIN((data_bytes + block - 1) / block * block, UINT64_MAX - need->bytes);
}

int writing_explain(const struct writing *writing, int rc, struct keel_error *err)
{
	const struct fs_usage *usage = &writing->usage;
	uint64_t own_bytes = (uint64_t)WORKSPACE_INODES * usage->block_bytes;

	if (rc != KEEL_ENOSPC || !writing->target.image || !err ||
	    strstr(err->message, BLOCK_FULL_MESSAGE))
		return rc;
	error_append(err,
		     "; the change needs at least %ju bytes and %ju inodes, and more as "
		     "directories and block maps grow; %ju bytes and %ju inodes are free",
		     (uintmax_t)(MIN(writing->need.bytes, UINT64_MAX - own_bytes) + own_bytes),
		     (uintmax_t)(writing->need.inodes + WORKSPACE_INODES),
		     (uintmax_t)usage->free_bytes, (uintmax_t)usage->free_inodes);
	return rc;
}

static void warn_of_skipped(struct writing *writing, const struct keel_skipped *skipped)
{
	const struct {
		uint64_t count;
		const char *what;
	} losses[] = {
		{ skipped->owners, "owner" },
		{ skipped->devices, "device" },
		{ skipped->times, "timestamp" },
		{ skipped->xattrs, "set" },
	};
	struct keel_error warning;
	const char *joint = "";

	error_set(&warning, KEEL_EPERM, "skipped for lack of privilege or support:");
	for (size_t i = 0; i < ARRAY_LEN(losses); i++) {
		if (!losses[i].count)
			continue;
		error_append(&warning, "%s %ju %s%s", joint, (uintmax_t)losses[i].count,
			     losses[i].what, losses[i].count == 1 ? "" : "s");
		joint = ",";
	}
	if (skipped->xattrs)
		error_append(&warning, " of xattrs");
	if (*joint)
		pass_warning(writing, &warning);
}

int writing_commit(struct writing *writing, struct keel_skipped *skipped, struct keel_error *err)
{
	const struct keel_progress progress = { .phase = KEEL_PHASE_COMMIT };
	int rc;

	for (size_t i = 0; i < writing->held_warnings.count; i++)
		pass_warning(writing, &writing->held_warnings.at[i]);
	TRY(writing_tick(writing, &progress, err));
	rc = writing_explain(writing, keel_tx_commit(writing->target.tx, err), err);
	rc = location_blame_root(&writing->dest, rc, err);
	if (!writing_is_dry_denial(writing, rc))
		TRY(rc);
	keel_tx_skipped(writing->target.tx, skipped);
	skipped->xattrs += writing->unread_xattrs;
	warn_of_skipped(writing, skipped);
	parted_links_warn(&writing->parted, &writing->dest, writing->options.on_warning,
			  writing->options.context);
	return rc;
}
