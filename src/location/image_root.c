/*
 * image_root.c - keel_image_begin(), and the store on an image's volume.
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

#include "imagestore/imagestore.h"
#include "linux/image/early_flush.h"
#include "linux/image/options.h"
#include "linux/sys/errno.h"
#include "linux/sys/runtime.h"
#include "tx/engine.h"

enum access { READS, WRITES, WRITES_LATER };

struct image_link {
	struct imagestore_link link;
	struct image *image;
	struct early_flush early_flush;
	struct grower grower;
	bool mounted;
	struct keel_error unmount_fault; /* its code is 0 if there was none */
};

static struct image_link *image_link_of(struct imagestore_link *link)
{
	return CONTAINER_OF(link, struct image_link, link);
}

static int submit(struct imagestore_link *link, struct fs_call *calls, size_t count,
		  enum fs_run how, size_t *done, struct keel_error *err)
{
	struct image_link *self = image_link_of(link);
	uint64_t written_bytes = 0;

	for (const struct fs_call *call = calls; call < calls + count; call++) {
		enum fs_op op = call->request.op;

		if (op == FS_FSYNC || op == FS_DEFER_COMMIT || op == FS_RESUME_COMMITS)
			TRY(early_flush_wait(&self->early_flush, err));
		if (op == FS_CREATE || op == FS_WRITE)
			written_bytes += call->request.data_bytes;
	}
	TRY(grower_submit(&self->grower, calls, count, how, done, err));
	if (written_bytes)
		early_flush_note(&self->early_flush, written_bytes);
	return KEEL_OK;
}

/* Without a spare file, the log's record takes free space too, and may use only 3/4 of that. */
static int make_room(struct imagestore_link *link, struct store_need need, struct keel_error *err)
{
	struct image_link *self = image_link_of(link);
	struct fs_call call = { .request.op = FS_STATFS };
	size_t done;

	if (!grower_is_wanted(&self->grower))
		return KEEL_OK;
	TRY(submit(link, &call, 1, FS_RUN_ALL, &done, err));
	/* Whether there is such a file depends on the user, and a reproducible size must not. */
	if (self->image->spare.state == SPARE_NONE || link->has_epoch)
		need.blocks += 2 * (need.blocks + need.changed_blocks);
	return grower_make_room(
		&self->grower,
		(struct room){ need.bytes + need.blocks * call.usage.block_bytes, need.inodes },
		err);
}

struct grower *image_root_grower(struct store *store)
{
	return &image_link_of(imagestore_link(store))->grower;
}

static void report_growth(const struct grower *grower)
{
	const struct keel_image_options *options = &grower->image->options;

	if (options->on_grow)
		options->on_grow(options->context, grower->old_bytes, grower->new_bytes);
}

static int conclude(struct imagestore_link *link, struct keel_error *err)
{
	struct image_link *self = image_link_of(link);
	bool due = self->mounted && self->image->writable;
	struct keel_error fault;

	self->mounted = false;
	if (due && image_unmount(self->image, &fault) < 0)
		self->unmount_fault = fault;
	return error_repeat(&self->unmount_fault, err);
}

static void release(struct imagestore_link *link)
{
	struct image_link *self = image_link_of(link);

	/* Still mounted only after a failure, which has been reported. */
	IGNORE(conclude(link, NULL));
	if (self->grower.new_bytes)
		report_growth(&self->grower);
	early_flush_close(&self->early_flush);
	image_close(self->image);
	heap_free(HOST_HEAP, self);
}

static int attach(struct image_link *self, const char *path,
		  const struct keel_image_options *options, enum access access,
		  struct keel_error *err)
{
	struct fs_call root = { .request.op = FS_STAT };
	bool writing = access != READS;

	self->link = (struct imagestore_link){ .submit = submit, conclude, release, make_room };
	self->early_flush = (struct early_flush)EARLY_FLUSH_INIT;
	TRY(access == WRITES_LATER ? image_begin_deferred(path, options, &self->image, err)
				   : image_begin(path, writing, options, NULL, &self->image, err));
	TRY(image_mount(self->image, err));
	self->mounted = true;
	self->grower.image = self->image;
	if (writing)
		TRY(early_flush_open(&self->early_flush, &self->image->file, path, err));
	TRY(vfs_call_at(self->image->user, self->image->root, "/", NULL, 0, &root, err));
	self->link.root = root.entry.node;
	self->link.has_epoch = self->image->options.flags & KEEL_IMAGE_REPRODUCIBLE;
	self->link.epoch = self->image->options.source_date_epoch;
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

static int open_volume(const char *path, const struct keel_image_options *options,
		       enum access access, struct store **out, struct image **image,
		       struct keel_error *err)
{
	struct image_link *self = HEAP_NEW(HOST_HEAP, struct image_link);
	int rc;

	if (!self)
		return FAIL_MEMORY(err);
	rc = attach(self, path, options, access, err);
	if (rc < 0) {
		release(&self->link);
		return image_root_explain(path, options, rc, err);
	}
	if (image)
		*image = self->image;
	return imagestore_open(&host_runtime, &self->link, access != READS, out, err);
}

int image_root_open_to_read(const char *path, const struct keel_image_options *options,
			    struct store **out, struct image **image, struct keel_error *err)
{
	return open_volume(path, options, READS, out, image, err);
}

/* Not EPERM, which may be a seccomp filter's answer to faccessat2(). */
static bool is_denial(int errnum)
{
	return errnum == EACCES || errnum == EROFS;
}

static int open_root(const char *path, const struct keel_image_options *image_options,
		     const struct keel_tx_options *options, enum access access, struct store **out,
		     struct image **image, struct keel_error *err)
{
	bool dry = options && options->flags & KEEL_TX_DRY_RUN;
	struct image *opened = NULL;
	int rc;

	TRY(open_volume(path, image_options, dry ? READS : access, out, &opened, err));
	ASSERT(opened);
	if (image)
		*image = opened;
	if (dry && faccessat(AT_FDCWD, path, W_OK, AT_EACCESS) < 0 && is_denial(errno))
		error_set_errno(&(*out)->refusal, errno, NULL);
	(*out)->has_snapshots = image_cannot_erase_snapshots(opened);
	rc = image_check_disk_is_writable(opened, err);
	if (rc == KEEL_OK)
		rc = imagestore_check_writable(*out, err);
	if (rc < 0)
		(*out)->ops->release(*out, false);
	return rc;
}

int image_root_open(const char *path, const struct keel_image_options *image_options,
		    const struct keel_tx_options *options, struct store **out, struct image **image,
		    struct keel_error *err)
{
	return open_root(path, image_options, options, WRITES, out, image, err);
}

int image_root_open_deferred(const char *path, const struct keel_image_options *image_options,
			     const struct keel_tx_options *options, struct store **out,
			     struct image **image, struct keel_error *err)
{
	return open_root(path, image_options, options, WRITES_LATER, out, image, err);
}

int keel_image_begin(const char *path, const struct keel_image_options *image,
		     const struct keel_tx_options *options, struct keel_tx **out,
		     struct keel_error *err)
{
	struct store *store;

	*out = NULL;
	TRY(image_options_check_public(image, err));
	TRY(image_root_open(path, image, options, &store, NULL, err));
	return tx_begin(&host_runtime, store, options, out, err);
}
