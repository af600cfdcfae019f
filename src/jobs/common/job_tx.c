/*
 * job_tx.c - derives a transaction's options from a job's, begins and commits it, and reports what
 * it skipped.
 *
 * The engine may warn from a worker thread, but the caller's on_warning() runs only on the caller's
 * thread. Such warnings are held in a list until the commit.
 */
#include "jobs/common/job_tx.h"

#include <string.h>

#include "jobs/common/job_space.h"
#include "linux/image/archive_protocol.h"
#include "linux/image/options.h"
#include "linux/sys/runtime.h"
#include "location/request.h"
#include "proto/block.h"
#include "tx/engine.h"
#include "tx/stage/dos_names.h"
#include "tx/stage/tx.h"

#define KNOWN_FLAGS (((uint32_t)KEEL_SYNC_COPY_LABELS << 1) - 1)

/* ".keel", the workspace, its two directories, the progress log and the journal. */
#define WORKSPACE_INODES 6

/* A block map has this many entries in the inode, and takes four bytes for each of the rest. */
#define DIRECT_BLOCKS 12

int job_tx_init(struct job_tx *job_tx, const struct keel_sync_options *given,
		struct keel_error *err)
{
	struct keel_sync_options *options = &job_tx->options;
	struct keel_image_options *image = &job_tx->image;

	if (given && (given->version < 1 || given->version > 2))
		return FAIL(err, KEEL_EINVAL, "version %u of the sync options is unknown",
			    given->version);
	if (given)
		mem_copy(options, given,
			 given->version < 2 ? offsetof(struct keel_sync_options, owner)
					    : sizeof(*options));
	options->version = 2;
	if (options->flags & ~KNOWN_FLAGS)
		return FAIL(err, KEEL_EINVAL, "the sync flags have unknown bits");
	TRY(image_options_check_public(options->image, err));

	*image = image_options_of(options->image);
	job_tx->has_epoch = image->flags & KEEL_IMAGE_REPRODUCIBLE;
	image->jobs = image->jobs ? image->jobs : options->jobs;
	image->lock_timeout_ms =
		image->lock_timeout_ms ? image->lock_timeout_ms : options->lock_timeout_ms;
	image_options_inherit_limits(image, options->max_entries, options->max_depth);
	if (!options->image) {
		image->context = options->context;
		image->on_wait = options->on_wait;
	}
	return KEEL_OK;
}

struct keel_attrs job_tx_owner(const struct job_tx *job_tx)
{
	return (struct keel_attrs){
		.mask = (job_tx_has(job_tx, KEEL_SYNC_SET_UID) ? KEEL_ATTR_UID : 0U) |
			(job_tx_has(job_tx, KEEL_SYNC_SET_GID) ? KEEL_ATTR_GID : 0U),
		.uid = job_tx->options.uid,
		.gid = job_tx->options.gid,
	};
}

/* The transaction's callbacks. Paths in its warnings are relative to its root. */

static void pass_warning(void *context, const struct keel_error *warning)
{
	struct job_tx *job_tx = context;
	struct keel_error named = *warning;

	if (!pthread_equal(pthread_self(), job_tx->caller)) {
		/* If even this allocation fails, the job is about to fail too. */
		IGNORE(VEC_PUSH(HOST_HEAP, &job_tx->held_warnings, named));
		return;
	}
	location_root_error_path(&job_tx->dest, named.code, &named);
	if (job_tx->options.on_warning)
		job_tx->options.on_warning(job_tx->options.context, &named);
}

static void pass_wait(void *context, const char *path)
{
	const struct job_tx *job_tx = context;

	if (job_tx->options.on_wait)
		job_tx->options.on_wait(job_tx->options.context, path);
}

static int pass_canceled(void *context)
{
	const struct job_tx *job_tx = context;

	return job_tx->options.canceled && job_tx->options.canceled(job_tx->options.context);
}

struct keel_tx_options job_tx_options(struct job_tx *job_tx)
{
	struct keel_tx_options options = KEEL_TX_OPTIONS_INIT;

	if (job_tx_has(job_tx, KEEL_SYNC_STRICT))
		options.flags = KEEL_TX_REQUIRE_POWER_SAFE;
	else if (!job_tx->skips_nothing)
		options.flags = KEEL_TX_SKIP_FORBIDDEN;
	options.flags |= job_tx_has(job_tx, KEEL_SYNC_DRY_RUN) ? KEEL_TX_DRY_RUN : 0;
	options.flags |=
		job_tx_has(job_tx, KEEL_SYNC_ALLOW_UNTESTED_FS) ? KEEL_TX_ALLOW_UNTESTED_FS : 0;
	options.lock_timeout_ms = job_tx->options.lock_timeout_ms;
	options.jobs = job_tx->options.jobs;
	options.context = job_tx;
	options.on_warning = pass_warning;
	options.on_wait = pass_wait;
	options.canceled = pass_canceled;
	return options;
}

/* Without the options that say how to read a source. */
static struct keel_image_options dest_image_options(const struct job_tx *job_tx)
{
	struct keel_image_options options = job_tx->image;

	options.flags &= ~(uint32_t)KEEL_IMAGE_AS_LAYER;
	if (options.dest_format || !job_tx->has_no_source)
		options.format = options.dest_format;
	options.tag = options.platform = options.sha256 = NULL;
	options.strip_components = 0;
	return options;
}

void job_tx_pin_dest(struct job_tx *job_tx)
{
	struct keel_image_options *image = &job_tx->image;

	if (job_tx->has_no_source || image->dest_format || archive_format_exists(image->format))
		return;
	image->dest_format = image->format;
	image->format = NULL;
}

void job_tx_share_pin(struct job_tx *job_tx)
{
	struct keel_image_options *image = &job_tx->image;

	if (!image->dest_format && !archive_format_exists(image->format))
		image->dest_format = image->format;
}

int job_tx_begin(struct job_tx *job_tx, uint32_t flags, struct keel_error *err)
{
	const struct keel_image_options image = dest_image_options(job_tx);
	struct keel_tx_options options = job_tx_options(job_tx);
	int rc;

	options.flags |= flags;
	job_tx->caller = pthread_self();
	rc = location_begin(&job_tx->dest, &image, &options, &job_tx->target, err);
	if (rc < 0 && err && err->reason == KEEL_REASON_AMBIGUOUS_FORMAT && !job_tx->has_no_source)
		err->reason = KEEL_REASON_AMBIGUOUS_DEST;
	TRY(rc);
	return location_root_error_path(&job_tx->dest,
					tx_usage(job_tx->target.tx, &job_tx->usage, err), err);
}

int job_tx_begin_in_dir(struct job_tx *job_tx, const char *dir,
			const struct keel_browse_options *where,
			const struct keel_tx_options *given, struct keel_error *err)
{
	const struct keel_tx_options options =
		given ? *given : (struct keel_tx_options)KEEL_TX_OPTIONS_INIT;
	struct keel_error *refusal;
	struct location_request request;
	struct keel_stat stat;
	int rc;

	job_tx->options = (struct keel_sync_options){
		.flags = options.flags & KEEL_TX_DRY_RUN ? KEEL_SYNC_DRY_RUN : 0,
		.context = options.context,
		.on_warning = options.on_warning,
		.canceled = options.canceled,
	};
	TRY(location_request_parse(dir, location_parse, where, &request, err));
	job_tx->dest = request.location;
	job_tx->image = request.image;
	job_tx->is_in_dir = true;
	TRY(location_begin(&job_tx->dest, request.options.image, &options, &job_tx->target, err));
	TRY(location_root_error_path(&job_tx->dest,
				     tx_usage(job_tx->target.tx, &job_tx->usage, err), err));
	/*
	 * A dry run may begin where a real run could not. Its commit then fails, naming the
	 * root.
	 */
	refusal = tx_deferred_refusal(job_tx->target.tx);
	IGNORE(location_root_error_path(&job_tx->dest, refusal->code, refusal));
	rc = keel_tx_stat(job_tx->target.tx, job_tx->target.prefix, &stat, err);
	if (rc == KEEL_OK && stat.kind != KEEL_DIRECTORY)
		return error_at(err, FAIL_PLAIN(err, KEEL_ENOTDIR), dir);
	return location_root_error_path(&job_tx->dest, rc, err);
}

const char *job_tx_path(const struct job_tx *job_tx, struct span path, struct tx_path *out)
{
	char *end = stpcpy(out->text, job_tx->target.prefix);

	ASSERT(path.len < PATH_MAX);
	mem_copy(end, path.ptr, path.len);
	end[path.len] = 0;
	return out->text;
}

void job_tx_end(struct job_tx *job_tx)
{
	keel_tx_free(job_tx->target.tx);
	job_tx->target.tx = NULL;
	job_tx->target.image = NULL;
	matches_free(&job_tx->target.matches);
	VEC_FREE(HOST_HEAP, &job_tx->held_warnings);
}

int job_tx_tick(const struct job_tx *job_tx, const struct keel_progress *progress,
		struct keel_error *err)
{
	const struct keel_sync_options *options = &job_tx->options;

	if (progress && options->on_progress)
		options->on_progress(options->context, progress);
	if (options->canceled && options->canceled(options->context))
		return FAIL_PLAIN(err, KEEL_ECANCELED);
	return KEEL_OK;
}

void job_tx_make_silent_and_dry(struct job_tx *job_tx)
{
	job_tx->options.flags |= KEEL_SYNC_DRY_RUN;
	job_tx->options.on_change = NULL;
	job_tx->options.on_warning = NULL;
}

bool job_tx_begin_rehearsal(struct job_tx *job_tx, struct rehearsal *out)
{
	struct keel_tx *tx = job_tx->target.tx;

	if (!tx || !view_has_dos_names(&tx->view) || job_tx_has(job_tx, KEEL_SYNC_DRY_RUN))
		return false;
	out->options = job_tx->options;
	job_tx_make_silent_and_dry(job_tx);
	tx_begin_rehearsal(tx);
	return true;
}

int job_tx_end_rehearsal(struct job_tx *job_tx, const struct rehearsal *rehearsal, int rc,
			 struct keel_error *err)
{
	job_tx->options = rehearsal->options;
	TRY(rc);
	job_tx->need = (struct need){ 0 };
	return tx_end_rehearsal(job_tx->target.tx, err);
}

void job_tx_need(struct job_tx *job_tx, uint64_t data_bytes)
{
	uint64_t block = MAX(job_tx->usage.block_bytes, 1);
	struct need *need = &job_tx->need;

	need->inodes++;
	need->bytes = add_saturating(need->bytes, (data_bytes + block - 1) / block * block);
	if (data_bytes > DIRECT_BLOCKS * block)
		need->likely_extra_bytes = add_saturating(need->likely_extra_bytes,
							  2 * block + data_bytes / block * 4);
}

void job_tx_need_roughly(struct job_tx *job_tx, uint64_t data_bytes)
{
	struct need *need = &job_tx->need;
	const struct need before = *need;

	job_tx_need(job_tx, data_bytes);
	need->rough_bytes += need->bytes - before.bytes;
	need->rough_extra_bytes += need->likely_extra_bytes - before.likely_extra_bytes;
}

int job_tx_explain(const struct job_tx *job_tx, int rc, struct keel_error *err)
{
	const struct store_usage *usage = &job_tx->usage;
	uint64_t own_bytes = (uint64_t)WORKSPACE_INODES * usage->block_bytes;

	if (rc != KEEL_ENOSPC || !usage->block_bytes || !err ||
	    error_has_reason(err, KEEL_REASON_HOST_DISK_FULL))
		return rc;
	/* Such a volume has no inodes to count. */
	if (view_has_dos_names(&job_tx->target.tx->view)) {
		error_append(err, "; %ju bytes were free", (uintmax_t)usage->free_bytes);
		return rc;
	}
	error_append(err,
		     "; the change needs at least %ju bytes and %ju inodes, and more as "
		     "directories and block maps grow; %ju bytes and %ju inodes are free",
		     (uintmax_t)add_saturating(job_tx->need.bytes, own_bytes),
		     (uintmax_t)(job_tx->need.inodes + WORKSPACE_INODES),
		     (uintmax_t)usage->free_bytes, (uintmax_t)usage->free_inodes);
	return rc;
}

static void warn_of_skipped(struct job_tx *job_tx, const struct keel_skipped *skipped)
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
		pass_warning(job_tx, &warning);
}

static void warn_of_parted_links(const struct job_tx *job_tx)
{
	parted_links_warn(&job_tx->parted, &job_tx->dest, job_tx->options.on_warning,
			  job_tx->options.context);
}

int job_tx_commit(struct job_tx *job_tx, struct keel_skipped *skipped, struct keel_error *err)
{
	const struct keel_progress progress = { .phase = KEEL_PHASE_COMMIT };
	int rc;

	for (size_t i = 0; i < job_tx->held_warnings.count; i++)
		pass_warning(job_tx, &job_tx->held_warnings.at[i]);
	TRY(job_tx_tick(job_tx, &progress, err));
	rc = job_tx_explain(job_tx, keel_tx_commit(job_tx->target.tx, err), err);
	rc = location_root_error_path(&job_tx->dest, rc, err);
	if (!job_tx_is_dry_denial(job_tx, rc))
		TRY(rc);
	keel_tx_skipped(job_tx->target.tx, skipped);
	skipped->xattrs += job_tx->unread_xattrs;
	warn_of_skipped(job_tx, skipped);
	warn_of_parted_links(job_tx);
	return rc;
}

int job_tx_finish_in_dir(struct job_tx *job_tx, int rc, struct keel_error *err)
{
	const char *prefix = job_tx->target.prefix;
	size_t len = strlen(prefix);

	if (rc == KEEL_OK)
		rc = keel_tx_commit(job_tx->target.tx, err);
	if (rc == KEEL_OK)
		warn_of_parted_links(job_tx);
	job_space_advise(job_tx, rc, err);
	if (rc < 0 && err && strncmp(err->path, prefix, len) == 0)
		mem_move(err->path, err->path + len, strlen(err->path + len) + 1);
	return rc;
}
