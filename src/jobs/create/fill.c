/*
 * fill.c - syncs a source into its newly formatted volume, in one transaction. An empty volume gets
 * one too, which shows that it can be mounted, and gives its root the owner.
 */
#include "base/attrs.h"
#include "base/entry.h"
#include "jobs/common/owner.h"
#include "jobs/create/internal.h"
#include "jobs/create/scratch.h"
#include "jobs/sync/sync.h"
#include "linux/image/options.h"
#include "linux/sys/runtime.h"

enum { ROOT_MODE = 0755 };

struct fill {
	struct job_tx job_tx;
	struct sync *sync;
};

static void fill_free(struct fill *fill)
{
	sync_free(fill->sync);
	job_tx_end(&fill->job_tx);
}

/* Only what mkfs has made can be in a source's way, so nothing here is a likely mistake. */
static int begin(const struct creation *job, const struct part *part, struct job_tx *job_tx,
		 struct keel_error *err)
{
	struct location *dest = &job_tx->dest;

	TRY(job_tx_init(job_tx, &job->reader.options, err));
	job_tx->options.flags |=
		KEEL_SYNC_FORCE | (part->surely_fits ? KEEL_SYNC_NO_SPACE_CHECK : 0);
	job_tx->image.flags &= ~(uint32_t)(KEEL_IMAGE_AT_OFFSET | KEEL_IMAGE_GROW);
	job_tx->image.flags |= IMAGE_DRAFT;
	job_tx->image.dest_format = "raw";
	job_tx->image.label = NULL;
	job_tx->image.partition = part->number;
	*dest = (struct location){ .text = part->name, .inside = "" };
	scratch_path(job->output.fd, dest->file, sizeof(dest->file));
	return job_tx_begin(job_tx, 0, err);
}

/* A directory of the host is its user's, and may be private, which says nothing of the volume. */
static bool has_default_root(const struct part *part)
{
	return !part->tree || !location_in_image(&part->source);
}

static int stage_source(const struct creation *job, const struct part *part, struct fill *fill,
			struct keel_error *err)
{
	struct sync_request request = {
		.source = part->tree,
		.source_location = &part->source,
		.job_tx = &fill->job_tx,
		.path = "",
		.contents_only = true,
		.new_root.is_made = true,
		.kept_attrs = ATTR_ALL,
		.fixed_attrs = job_tx_owner(&fill->job_tx),
		.left_out = job->own_files,
		.left_out_count = job->own_file_count,
	};

	if (has_default_root(part)) {
		request.new_root.cleared_mode = MODE_ALL;
		request.new_root.added_mode = ROOT_MODE;
	}
	return sync_stage(&request, &fill->sync, err);
}

static int stage_root_owner(struct job_tx *job_tx, struct keel_error *err)
{
	struct keel_attrs owner = job_tx_owner(job_tx);

	owner.uid = owner.mask & KEEL_ATTR_UID ? owner.uid : 0;
	owner.gid = owner.mask & KEEL_ATTR_GID ? owner.gid : 0;
	owner.mask = ATTR_OWNER;
	return location_root_error_path(
		&job_tx->dest, keel_tx_set_attrs(job_tx->target.tx, "", &owner, NULL, err), err);
}

static void add_skipped(struct keel_skipped *sum, const struct keel_skipped *skipped)
{
	sum->owners += skipped->owners;
	sum->devices += skipped->devices;
	sum->xattrs += skipped->xattrs;
	sum->times += skipped->times;
}

static int resolve_owner_in(const struct creation *job, const struct part *part,
			    struct job_tx *job_tx, struct keel_error *err)
{
	const struct owner_source source = { &part->source,
					     image_set_image(&job->images, &part->source) };

	return owner_resolve_option(job_tx, part->tree ? &source : NULL, err);
}

/* Only one of a disk's volumes is likely to have accounts, and its names serve the others. */
static int resolve_owner(const struct creation *job, const struct part *part, struct job_tx *job_tx,
			 struct keel_error *err)
{
	int rc = resolve_owner_in(job, part, job_tx, err);

	FOR_EACH_PART(other, job)
		if (rc == KEEL_ENOENT && resolve_owner_in(job, other, job_tx, NULL) == KEEL_OK)
			return KEEL_OK;
	return rc;
}

static int stage_and_commit(struct creation *job, const struct part *part, struct keel_error *err)
{
	CLEANUP(fill_free) struct fill fill = { 0 };
	struct keel_skipped skipped;

	TRY(begin(job, part, &fill.job_tx, err));
	TRY(resolve_owner(job, part, &fill.job_tx, err));
	if (part->tree)
		TRY(stage_source(job, part, &fill, err));
	if (has_default_root(part) && part->mkfs.type->family->has_inodes)
		TRY(stage_root_owner(&fill.job_tx, err));
	TRY(job_tx_commit(&fill.job_tx, &skipped, err));
	add_skipped(&job->result.filled.skipped, &skipped);
	if (fill.sync)
		sync_report(fill.sync, NULL, NULL, &job->result.filled);
	return KEEL_OK;
}

int fill_volume(struct creation *job, struct part *part, struct keel_error *err)
{
	struct keel_error fault;
	int rc = stage_and_commit(job, part, &fault);

	if (rc == KEEL_OK)
		return KEEL_OK;
	if (rc == KEEL_ENOSPC && !error_has_reason(&fault, KEEL_REASON_HOST_DISK_FULL)) {
		if (part->mkfs.size_bytes < mkfs_auto_bytes(&part->mkfs))
			return layout_fail_too_small(part, err);
		error_set(&fault, rc, "the volume is full; the source may have grown meanwhile");
		error_under(&fault, span_str(part->name));
	}
	if (err)
		*err = fault;
	return rc;
}
