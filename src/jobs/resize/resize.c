/* resize.c - keel_resize(): opens an image as a transaction would, recovers it, and grows it. */
#include "linux/image/resize.h"

#include <errno.h>
#include <keel/resize.h>

#include "base/entry.h"
#include "linux/sys/errno.h"
#include "linux/sys/runtime.h"
#include "location/image_root.h"
#include "location/request.h"
#include "tx/engine.h"

enum { KNOWN_FLAGS = KEEL_RESIZE_DRY_RUN | KEEL_RESIZE_RELATIVE };

struct job {
	struct location_request where;
	struct keel_tx_options tx;
	struct resize_request request;
	struct keel_resize_result result;
};

static struct resize_request request_of(const struct keel_resize_options *options)
{
	enum resize_mode mode = options->size_bytes ? RESIZE_TO : RESIZE_FILL;

	return (struct resize_request){ options->flags & KEEL_RESIZE_RELATIVE ? RESIZE_BY : mode,
					options->size_bytes, options->flags & KEEL_RESIZE_DRY_RUN };
}

static struct keel_resize_sizes public_sizes(struct resize_sizes sizes)
{
	return (struct keel_resize_sizes){ sizes.filesystem_bytes, sizes.volume_bytes,
					   sizes.disk_bytes };
}

static int check_is_volume(const struct location *location, struct keel_error *err)
{
	struct stat status;

	if (location_in_image(location) && location->inside[0])
		return error_at(err,
				FAIL(err, KEEL_EINVAL, "is a path in a volume; name the volume"),
				location->inside);
	if (location_in_image(location))
		return KEEL_OK;
	if (location_stat(location, &status) < 0)
		return fail_errno(err, errno, NULL);
	if (S_ISDIR(status.st_mode))
		return FAIL(err, KEEL_EISDIR, "is a directory, not an image");
	return FAIL(err, KEEL_EFILETYPE, "an image must be a regular file or a block device");
}

static void warn_of_kernel(const struct job *job)
{
	struct keel_error warning;

	error_set(&warning, KEEL_EPERM,
		  "the kernel still has the partition's old size; run `partx -u` on the device as "
		  "root before mounting it");
	error_under(&warning, span_str(job->where.location.text));
	if (job->tx.on_warning)
		job->tx.on_warning(job->tx.context, &warning);
}

/* Usually there is nothing to do, and then the only writer is the one that grows the volume. */
static int recover(const struct job *job, struct store *store, struct image *image,
		   struct keel_error *err)
{
	struct fs_call call = { .request.op = FS_STAT };

	if (vfs_call_at(image->user, image->root, "/" PRIVATE_NAME, NULL, VFS_NOFOLLOW, &call,
			NULL) == KEEL_ENOENT)
		return KEEL_OK;
	TRY(image_start_writer(image, err));
	return tx_settle(&host_runtime, store, &job->tx, err);
}

static int recover_and_grow(struct job *job, struct store *store, struct image *image,
			    struct keel_error *err)
{
	struct resize_outcome outcome;

	TRY(recover(job, store, image, err));
	if (job->tx.canceled && job->tx.canceled(job->tx.context))
		return FAIL_PLAIN(err, KEEL_ECANCELED);
	TRY(image_resize(image, &job->request, &outcome, err));
	TRY(error_repeat(&store->refusal, err));
	job->result = (struct keel_resize_result){ public_sizes(outcome.before),
						   public_sizes(outcome.after),
						   .partition = image->volume.partition };
	if (outcome.kernel_is_behind)
		warn_of_kernel(job);
	return store->ops->conclude(store, err);
}

static int run(struct job *job, struct keel_error *err)
{
	const struct location *location = &job->where.location;
	struct keel_image_options options = location_image_options(location, &job->where.image);
	struct store *store;
	struct image *image;
	int rc;

	TRY(check_is_volume(location, err));
	options.flags &= ~(uint32_t)KEEL_IMAGE_GROW; /* the size is the caller's to choose */
	TRY(image_root_open_deferred(location->file, &options, &job->tx, &store, &image, err));
	rc = recover_and_grow(job, store, image, err);
	store->ops->release(store, false);
	return rc;
}

int keel_resize(const char *image, const struct keel_resize_options *options,
		struct keel_resize_result *result, struct keel_error *err)
{
	static const struct keel_resize_options defaults = KEEL_RESIZE_OPTIONS_INIT;
	struct job job = { .tx = KEEL_TX_OPTIONS_INIT };

	options = options ? options : &defaults;
	if (options->version != 1 || options->flags & ~(uint32_t)KNOWN_FLAGS)
		return FAIL(err, KEEL_EINVAL, "the options have an unknown version or flag");
	if (options->tx)
		job.tx = *options->tx;
	job.request = request_of(options);
	job.request.only_checks |= job.tx.flags & KEEL_TX_DRY_RUN;
	job.tx.flags |= job.request.only_checks ? KEEL_TX_DRY_RUN : 0;
	TRY(location_request_parse(image, location_parse_tx_root, options->where, &job.where, err));
	TRY(location_root_error_path(&job.where.location, run(&job, err), err));
	if (result)
		*result = job.result;
	return KEEL_OK;
}
