/*
 * image_root.c - keel_image_begin(), and recovery and inspection at a location that may be an
 * image.
 *
 * The portable imagestore reaches its filesystem through a struct imagestore_link. The link here
 * sends its calls through the VFS to the image's jailed server, and unmounts and closes the image
 * when the store ends.
 */
#include "location/image_root.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include <keel/root.h>

#include "base/text.h"
#include "imagestore/imagestore.h"
#include "linux/image/options.h"
#include "linux/sys/errno.h"
#include "linux/sys/runtime.h"
#include "location/request.h"
#include "tx/engine.h"

/* If a writer is killed, its server keeps the image locked until it notices. */
enum { DYING_SERVER_MS = 1000 };

struct image_link {
	struct imagestore_link link;
	struct image *image;
	bool mounted;
};

static struct image_link *image_link_of(struct imagestore_link *link)
{
	return CONTAINER_OF(link, struct image_link, link);
}

static int submit(struct imagestore_link *link, struct fs_call *calls, size_t count,
		  enum fs_run how, size_t *done, struct keel_error *err)
{
	struct image *image = image_link_of(link)->image;

	return vfs_submit(image->user, image->root, calls, count, how, done, err);
}

static int conclude(struct imagestore_link *link, struct keel_error *err)
{
	struct image_link *self = image_link_of(link);
	bool due = self->mounted && self->image->writable;

	self->mounted = false;
	return due ? image_unmount(self->image, err) : KEEL_OK;
}

static void release(struct imagestore_link *link)
{
	struct image_link *self = image_link_of(link);

	/* Still mounted only after a failure, which has been reported. */
	IGNORE(conclude(link, NULL));
	image_close(self->image);
	heap_free(HOST_HEAP, self);
}

static int attach(struct image_link *self, const char *path,
		  const struct keel_image_options *options, bool writing, struct keel_error *err)
{
	struct fs_call root = { .request.op = FS_STAT };

	self->link = (struct imagestore_link){ .submit = submit, conclude, release };
	TRY(image_begin(path, writing, options, NULL, &self->image, err));
	TRY(image_mount(self->image, err));
	self->mounted = true;
	TRY(vfs_call_at(self->image->user, self->image->root, "/", NULL, 0, &root, err));
	self->link.root = root.entry.node;
	self->link.volume_bytes = self->image->volume.size_bytes;
	self->link.data_bytes = fs_client_data_bytes(&image_prober(self->image)->client);
	return KEEL_OK;
}

/*
 * Try a file that holds no filesystem as an archive or a compressed disk. Its first entries or
 * bytes are enough to tell.
 */
static int try_archive(const char *path, const struct keel_image_options *given,
		       struct keel_error *err)
{
	static const struct archive_plan plan = { .reads_no_data = true, .disk = DISK_REFUSED };
	struct keel_image_options options = image_options_of(given);
	struct image *image = NULL;
	int rc;

	/* A zip of one disk may also have directories, and the metadata of macOS. */
	options.max_entries = options_select_volume(&options) ? 16 : 1;
	options.on_audit = NULL;
	rc = image_open_planned(path, &options, &plan, &image, err);
	image_close(image);
	return rc;
}

int image_root_explain(const char *path, const struct keel_image_options *options, int rc,
		       struct keel_error *err)
{
	/* An offset may be past the end of a compressed file, and inside its disk. */
	const bool is_misplaced =
		rc == KEEL_EINVAL && image_options_of(options).flags & KEEL_IMAGE_AT_OFFSET;
	struct keel_error verdict;
	int found;

	if (rc != KEEL_EFORMAT && rc != KEEL_EISDIR && !is_misplaced)
		return rc;
	found = try_archive(path, options, &verdict);
	if (found == KEEL_EROFS || found == KEEL_ECORRUPT) {
		verdict.path[0] = 0;
		IGNORE(error_repeat(&verdict, err));
		return found;
	}
	if (is_misplaced || (found != KEEL_OK && found != KEEL_ELIMIT))
		return rc;
	error_set(err, KEEL_EROFS, "%s: an archive or container image cannot be changed in place",
		  keel_status_text(KEEL_EROFS));
	error_append_reason(err, KEEL_REASON_READ_ONLY_FORMAT,
			    "; unpack it to a directory, change that, and pack it");
	return KEEL_EROFS;
}

static int open_volume(const char *path, const struct keel_image_options *options, bool writing,
		       struct store **out, struct image **image, struct keel_error *err)
{
	struct image_link *self = HEAP_NEW(HOST_HEAP, struct image_link);
	int rc;

	if (!self)
		return FAIL_MEMORY(err);
	rc = attach(self, path, options, writing, err);
	if (rc < 0) {
		release(&self->link);
		return image_root_explain(path, options, rc, err);
	}
	if (image)
		*image = self->image;
	return imagestore_open(&host_runtime, &self->link, writing, out, err);
}

/* Not EPERM, which may be a seccomp filter's answer to faccessat2(). */
static bool is_denial(int errnum)
{
	return errnum == EACCES || errnum == EROFS;
}

int image_root_open(const char *path, const struct keel_image_options *image_options,
		    const struct keel_tx_options *options, struct store **out, struct image **image,
		    struct keel_error *err)
{
	bool dry = options && options->flags & KEEL_TX_DRY_RUN;
	struct image *opened;
	int rc;

	TRY(open_volume(path, image_options, !dry, out, &opened, err));
	if (image)
		*image = opened;
	if (dry && faccessat(AT_FDCWD, path, W_OK, AT_EACCESS) < 0 && is_denial(errno))
		error_set_errno(&(*out)->refusal, errno, NULL);
	rc = image_check_disk_is_writable(opened, err);
	if (rc == KEEL_OK)
		rc = imagestore_check_writable(*out, err);
	if (rc < 0)
		(*out)->ops->release(*out, false);
	return rc;
}

int keel_image_begin(const char *path, const struct keel_image_options *image,
		     const struct keel_tx_options *options, struct keel_tx **out,
		     struct keel_error *err)
{
	struct store *store;

	*out = NULL;
	TRY(image_root_open(path, image, options, &store, NULL, err));
	return tx_begin(&host_runtime, store, options, out, err);
}

static int recover_at(const struct location_request *request, const struct keel_tx_options *options,
		      keel_pending_fn *report, struct keel_error *err)
{
	const struct location *location = &request->location;
	struct keel_image_options image = location_image_options(location, request->options.image);
	struct store *store;
	int rc;

	TRY(location_check_image_options(location, &image, err));
	if (!location_in_image(location))
		return location_suggest_image(
			location, keel_recover(location->file, options, report, err), err);
	TRY(image_root_open(location->file, &image, options, &store, NULL, err));
	rc = tx_recover(&host_runtime, store, options, report, err);
	if (rc == KEEL_OK)
		rc = error_repeat(&store->refusal, err);
	store->ops->release(store, false);
	return rc;
}

int keel_location_recover(const char *location, const struct keel_browse_options *where,
			  const struct keel_tx_options *options, keel_pending_fn *report,
			  struct keel_error *err)
{
	struct location_request request;

	TRY(location_request_parse(location, location_parse_tx_root, where, &request, err));
	return location_root_error_path(&request.location,
					recover_at(&request, options, report, err), err);
}

static int inspect_at(const struct location_request *request, const struct keel_tx_options *options,
		      keel_pending_fn *report, struct keel_root_info *out, struct keel_error *err)
{
	const struct location *location = &request->location;
	struct keel_image_options image = location_image_options(location, request->options.image);
	struct store *store;
	int rc;

	TRY(location_check_image_options(location, &image, err));
	if (!location_in_image(location))
		return location_suggest_image(
			location, keel_inspect(location->file, options, report, out, err), err);
	image.lock_timeout_ms = DYING_SERVER_MS;
	image.on_wait = NULL;
	TRY(open_volume(location->file, &image, false, &store, NULL, err));
	if (out) {
		*out = (struct keel_root_info){ .guarantee = store->guarantee };
		text_format(out->filesystem, sizeof(out->filesystem), "%s", store->filesystem);
	}
	rc = tx_inspect(&host_runtime, store, options, report, err);
	store->ops->release(store, false);
	return rc;
}

int keel_location_inspect(const char *location, const struct keel_browse_options *where,
			  const struct keel_tx_options *options, keel_pending_fn *report,
			  struct keel_root_info *out, struct keel_error *err)
{
	struct location_request request;

	TRY(location_request_parse(location, location_parse_tx_root, where, &request, err));
	return location_root_error_path(&request.location,
					inspect_at(&request, options, report, out, err), err);
}
