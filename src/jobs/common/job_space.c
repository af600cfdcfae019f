/*
 * job_space.c - measures a change by a dry run, and turns its `need` into a size for the volume.
 *
 * There are two figures. The least that the change can take decides whether the image grows, so
 * that one in which it fits stays as it is. What it is likely to take decides how far. If either is
 * too low, the image grows further as the requests come (location/grow.h).
 */
#include "jobs/common/job_space.h"

#include <string.h>
#include <sys/statvfs.h>

#include "base/text.h"
#include "location/image_root.h"
#include "tx/engine.h"
#include "tx/stage/tx.h"

#define MIB ((uint64_t)1 << 20)

enum {
	/* ".keel", the workspace, its two directories, and the journal. */
	LEAST_WORKSPACE_ENTRIES = 5,
	/* Those, and the files that only some commits make. */
	SPARE_INODES = 16,
	/* For the journal's entry, and the names in the workspace and in the tree. */
	BYTES_PER_NODE = 256,
	SPARE_BLOCKS = 128,
};

static struct grower *grower_of(const struct job_tx *job_tx)
{
	return job_tx->target.image ? image_root_grower(job_tx->target.tx->root.store) : NULL;
}

static struct room least_room(const struct job_tx *job_tx, const struct need *need)
{
	return (struct room){
		add_saturating(need->bytes,
			       (uint64_t)LEAST_WORKSPACE_ENTRIES * job_tx->usage.block_bytes),
		need->inodes + LEAST_WORKSPACE_ENTRIES,
	};
}

static struct room likely_room(const struct job_tx *job_tx, const struct need *need)
{
	uint64_t overhead_bytes = add_saturating(
		need->likely_extra_bytes,
		need->nodes * BYTES_PER_NODE + (uint64_t)SPARE_BLOCKS * job_tx->usage.block_bytes);

	return (struct room){ add_saturating(need->bytes, overhead_bytes),
			      need->inodes + SPARE_INODES };
}

/* Blocks that are free in the volume may have room on the host already, so they do not count. */
static int check_host(const struct job_tx *job_tx, struct keel_error *err)
{
	uint64_t bytes = job_tx->need.bytes - MIN(job_tx->need.bytes, job_tx->usage.free_bytes);
	const struct image_file *file = &job_tx->target.image->file;
	struct statvfs host;

	if (job_tx_has(job_tx, KEEL_SYNC_NO_SPACE_CHECK) || image_file_is_device(file) ||
	    fstatvfs(file->fd, &host) < 0 || !host.f_blocks || !host.f_frsize ||
	    bytes / host.f_frsize <= host.f_bfree)
		return KEEL_OK;
	return FAIL_REASON(err, KEEL_ENOSPC, KEEL_REASON_HOST_DISK_FULL,
			   "the disk that holds the image has only %ju bytes free",
			   (uintmax_t)host.f_bfree * host.f_frsize);
}

static int find_size(const struct job_tx *job_tx, const struct need *need, uint64_t *size_bytes,
		     struct keel_error *err)
{
	TRY(grower_find_size(grower_of(job_tx), least_room(job_tx, need), likely_room(job_tx, need),
			     size_bytes, err));
	return check_host(job_tx, err);
}

/* A job that names paths in full would do so for an error of the commit. */
static int name_root(const struct job_tx *job_tx, int rc, struct keel_error *err)
{
	return job_tx->is_in_dir ? rc : location_root_error_path(&job_tx->dest, rc, err);
}

static int refuse(const struct job_tx *job_tx, const struct keel_error *cause,
		  struct keel_error *err)
{
	IGNORE(job_tx_explain(job_tx, FAIL_PLAIN(err, KEEL_ENOSPC), err));
	return name_root(job_tx, grower_explain(cause, err), err);
}

static bool lacks_room(const struct job_tx *job_tx, const struct need *need)
{
	const struct room least = least_room(job_tx, need);

	return need->nodes &&
	       (least.bytes > job_tx->usage.free_bytes || least.inodes > job_tx->usage.free_inodes);
}

/* What to grow for at once. A reproducible size must not depend on a rough count. */
static struct need first_step(const struct job_tx *job_tx)
{
	struct need need = job_tx->need;

	if (job_tx->target.tx->root.store->has_epoch) {
		need.bytes -= need.rough_bytes;
		need.likely_extra_bytes -= need.rough_extra_bytes;
	}
	return need;
}

static int grow_for_need(struct job_tx *job_tx, struct keel_error *err)
{
	const struct need step = first_step(job_tx);
	struct keel_error cause;
	uint64_t size_bytes;

	if (!lacks_room(job_tx, &job_tx->need))
		return KEEL_OK;
	if (find_size(job_tx, &job_tx->need, &size_bytes, &cause) < 0)
		return refuse(job_tx, &cause, err);
	if (!lacks_room(job_tx, &step))
		return KEEL_OK;
	if (step.bytes < job_tx->need.bytes && find_size(job_tx, &step, &size_bytes, &cause) < 0)
		return refuse(job_tx, &cause, err);
	if (grower_resize(grower_of(job_tx), size_bytes, &cause) == KEEL_OK)
		return KEEL_OK;
	return cause.code == KEEL_ENOSPC ? refuse(job_tx, &cause, err)
					 : name_root(job_tx, error_repeat(&cause, err), err);
}

static int stage_and_count(struct job_tx *job_tx, job_stage_fn *stage, void *job,
			   struct keel_error *err)
{
	const struct keel_tx *tx = job_tx->target.tx;

	job_tx->need = (struct need){ 0 };
	job_tx->parted.count = job_tx->unread_xattrs = 0;
	TRY(stage(job, err));
	job_tx->need.nodes = tx->touched ? 1 + tx->view.node_count : 0;
	return KEEL_OK;
}

/* Complete `need` by a dry run, which also meets whatever the real one would be refused for. */
static int measure(struct job_tx *job_tx, job_stage_fn *stage, void *job, struct keel_error *err)
{
	struct keel_tx *tx = job_tx->target.tx;
	const struct keel_sync_options options = job_tx->options;
	const uint32_t tx_flags = tx->root.options.flags;
	int rc;

	job_tx_make_silent_and_dry(job_tx);
	tx->root.options.flags |= KEEL_TX_DRY_RUN;
	job_tx->is_measuring = true;
	rc = stage_and_count(job_tx, stage, job, err);
	if (rc == KEEL_OK)
		rc = name_root(job_tx, tx_check_commit(tx, err), err);
	job_tx->is_measuring = false;
	tx->root.options.flags = tx_flags;
	job_tx->options = options;
	return rc;
}

static int grow_and_stage(struct job_tx *job_tx, job_stage_fn *stage, void *job,
			  struct keel_error *err)
{
	if (job_tx_has(job_tx, KEEL_SYNC_DRY_RUN)) {
		TRY(stage_and_count(job_tx, stage, job, err));
		return grow_for_need(job_tx, err);
	}
	TRY(measure(job_tx, stage, job, err));
	TRY(name_root(job_tx, tx_start_over(job_tx->target.tx, err), err));
	TRY(grow_for_need(job_tx, err));
	return stage_and_count(job_tx, stage, job, err);
}

/* The job has stopped partway, so `need` may lack the rest of its change. */
static void measure_after_failure(struct job_tx *job_tx, job_stage_fn *stage, void *job)
{
	const struct need partial = job_tx->need;
	struct keel_error ignored;

	if (tx_start_over(job_tx->target.tx, &ignored) < 0 ||
	    measure(job_tx, stage, job, &ignored) < 0)
		job_tx->need = partial;
}

int job_space_stage(struct job_tx *job_tx, job_stage_fn *stage, void *job, struct keel_error *err)
{
	struct grower *grower = grower_of(job_tx);
	int rc;

	if (!grower)
		return stage(job, err);
	job_tx->may_grow =
		grower_is_wanted(grower) && grower_check_filesystem(grower, NULL) == KEEL_OK;
	if (job_tx->may_grow)
		return grow_and_stage(job_tx, stage, job, err);
	rc = stage_and_count(job_tx, stage, job, err);
	if (rc == KEEL_ENOSPC && err && !error_has_reason(err, KEEL_REASON_HOST_DISK_FULL) &&
	    !grower->is_paused && grower_check_filesystem(grower, NULL) == KEEL_OK)
		measure_after_failure(job_tx, stage, job);
	return rc;
}

bool job_space_pause_growth(struct job_tx *job_tx, bool is_paused)
{
	struct grower *grower = grower_of(job_tx);

	if (grower)
		grower->is_paused = is_paused;
	return grower && grower->image->options.flags & KEEL_IMAGE_GROW;
}

/* A program that looks for the space check's reason still finds it as the latest. */
static void append_size(const struct job_tx *job_tx, uint64_t size_bytes, struct keel_error *err)
{
	const struct location *dest = &job_tx->dest;
	const char *end = dest->is_split ? strstr(dest->text, ":/") : strchr(dest->text, 0);
	bool is_space_check = err->reason == KEEL_REASON_SPACE_CHECK;
	bool in_mib = size_bytes % MIB == 0;
	char operands[KEEL_ERROR_TEXT_BYTES];

	text_format(operands, sizeof(operands), "%.*s %ju%s", (int)(end - dest->text), dest->text,
		    (uintmax_t)(in_mib ? size_bytes / MIB : size_bytes), in_mib ? "M" : "");
	if (is_space_check)
		err->reason = KEEL_REASON_NONE;
	error_append(err, "; %s would fit after a resize: ",
		     job_tx->need.is_partial ? "the start of the stream" : "it");
	error_append_reason(err, KEEL_REASON_VOLUME_FULL, operands);
	if (is_space_check)
		error_set_reason(err, KEEL_REASON_SPACE_CHECK);
	err->reason_value = size_bytes;
}

int job_space_advise(struct job_tx *job_tx, int rc, struct keel_error *err)
{
	bool wants_growth = job_tx->image.flags & KEEL_IMAGE_GROW;
	struct keel_error cause;
	uint64_t size_bytes;

	if (rc != KEEL_ENOSPC || !err || !job_tx->target.tx ||
	    error_has_reason(err, KEEL_REASON_HOST_DISK_FULL))
		return rc;
	if (!job_tx->target.image) {
		error_set(&cause, KEEL_ENOTSUP, "this is a directory of the host, not an image");
		return wants_growth ? grower_explain(&cause, err) : rc;
	}
	if (find_size(job_tx, &job_tx->need, &size_bytes, &cause) < 0)
		return wants_growth ? grower_explain(&cause, err) : rc;
	if (!wants_growth)
		append_size(job_tx, size_bytes, err);
	return rc;
}
