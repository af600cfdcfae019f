/* resize.c - asks the server and a prober what growing takes, and then has it done. */
#include "linux/image/resize.h"

#include <errno.h>
#include <linux/blkpg.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "linux/image/disk_editor.h"
#include "linux/sys/errno.h"

struct resizing {
	struct image *image;
	struct keel_error *err;
	struct session *prober; /* NULL unless the plan has needed one */
	uint64_t wanted_bytes; /* for the filesystem; 0 until the room is known */
	struct growth_plan plan;
	struct resize_outcome outcome;
};

static void resizing_free(struct resizing *self)
{
	session_free(self->prober);
	self->prober = NULL;
}

static int ask(struct resizing *self, enum fs_op op, uint64_t size_bytes, struct fs_growth *out)
{
	struct fs_call call = { .request = { op, .offset = size_bytes } };
	size_t done;

	TRY(vfs_submit(self->image->user, self->image->root, &call, 1, FS_RUN_ALL, &done,
		       self->err));
	*out = call.growth;
	return KEEL_OK;
}

static int measure(struct resizing *self)
{
	const struct image *image = self->image;
	struct fs_growth growth;
	int rc = ask(self, FS_CHECK_GROW, 0, &growth);

	if (rc < 0)
		return error_reason(self->err, rc,
				    rc == KEEL_ENOTSUP ? KEEL_REASON_REBUILD_IMAGE
						       : KEEL_REASON_NONE);
	self->outcome.before = (struct resize_sizes){ growth.old_bytes, image->volume.size_bytes,
						      image->disk.size_bytes };
	self->outcome.after = self->outcome.before;
	return KEEL_OK;
}

static int choose_size(struct resizing *self, const struct resize_request *request)
{
	uint64_t old_bytes = self->outcome.before.filesystem_bytes;

	if (request->mode == RESIZE_FILL)
		return KEEL_OK;
	self->wanted_bytes =
		add_saturating(request->bytes, request->mode == RESIZE_BY ? old_bytes : 0);
	if (self->wanted_bytes >= old_bytes)
		return KEEL_OK;
	return FAIL_REASON(self->err, KEEL_EINVAL, KEEL_REASON_REBUILD_IMAGE,
			   "the filesystem has %ju bytes, and cannot shrink to %ju",
			   (uintmax_t)old_bytes, (uintmax_t)self->wanted_bytes);
}

static int check_filesystem(struct resizing *self)
{
	struct fs_growth growth;

	TRY(ask(self, FS_CHECK_GROW, self->wanted_bytes, &growth));
	self->outcome.after.filesystem_bytes = growth.new_bytes;
	return KEEL_OK;
}

/* The two cases that take no look at the disk, and so no helper. */
static bool plan_without_prober(struct resizing *self)
{
	const struct resize_sizes *old = &self->outcome.before;
	const struct image *image = self->image;
	struct growth_plan *plan = &self->plan;

	*plan = (struct growth_plan){ old->volume_bytes, .disk_bytes = old->disk_bytes };
	if (image->volume.partition)
		return self->wanted_bytes && self->wanted_bytes <= old->volume_bytes;
	if (image->disk.formats[0] || old->filesystem_bytes != old->disk_bytes)
		return false;
	plan->disk_bytes =
		MAX(old->disk_bytes, self->wanted_bytes / DISK_SECTOR_BYTES * DISK_SECTOR_BYTES);
	plan->volume_bytes = plan->disk_bytes;
	if (plan->disk_bytes > old->disk_bytes)
		growth_plan_grow(plan);
	return true;
}

static int plan_disk(struct resizing *self)
{
	struct image *image = self->image;
	const struct disk_request request = { image->volume.offset_bytes,
					      self->outcome.before.filesystem_bytes,
					      self->wanted_bytes };

	if (!plan_without_prober(self)) {
		if (image->writable)
			TRY(image_file_measure(&image->file, self->err));
		TRY(image_start_on_disk(image, NULL, &self->prober, self->err));
		TRY(session_plan_growth(self->prober, &image->volume, &request, &self->plan,
					self->err));
	}
	self->outcome.after.volume_bytes = self->plan.volume_bytes;
	self->outcome.after.disk_bytes = self->plan.disk_bytes;
	return KEEL_OK;
}

static int check_claim(struct resizing *self, struct disk_range claim)
{
	enum disk_contents last = DISK_HAS_ZEROS, found;

	for (struct disk_range rest = claim; rest.start < rest.end;) {
		TRY(session_examine(self->prober, &rest, &found, self->err));
		last = found == DISK_HAS_ZEROS ? last : found;
	}
	if (last != DISK_HAS_DATA)
		return KEEL_OK;
	return FAIL_REASON(self->err, KEEL_EREFUSED, KEEL_REASON_REBUILD_IMAGE,
			   "other data follows the volume, between bytes %ju and %ju of the disk, "
			   "and growing would lose it",
			   (uintmax_t)claim.start, (uintmax_t)claim.end);
}

/* What is past the image on a device is left from an earlier use, and belongs to nobody. */
static int check_host(struct resizing *self)
{
	const struct image *image = self->image;
	bool is_raw = !image->disk.formats[0];

	if (is_raw)
		TRY(image_file_check_can_grow(&image->file, self->plan.disk_bytes, self->err));
	if (is_raw && image_file_is_device(&image->file))
		return KEEL_OK;
	for (size_t i = 0; i < DISK_MAX_CLAIMS; i++)
		TRY(check_claim(self, self->plan.claims[i]));
	return KEEL_OK;
}

static bool volume_changes(const struct resizing *self)
{
	return self->plan.count ||
	       self->outcome.after.volume_bytes != self->outcome.before.volume_bytes;
}

static bool filesystem_changes(const struct resizing *self)
{
	return self->outcome.after.filesystem_bytes != self->outcome.before.filesystem_bytes;
}

static int check(struct resizing *self, const struct resize_request *request)
{
	TRY(measure(self));
	TRY(choose_size(self, request));
	if (self->wanted_bytes == self->outcome.before.filesystem_bytes)
		return KEEL_OK;
	if (self->wanted_bytes)
		TRY(check_filesystem(self));
	TRY(plan_disk(self));
	/* A volume ends on a sector, which may be larger than a block. */
	if (!self->wanted_bytes || self->wanted_bytes > self->plan.volume_bytes) {
		self->wanted_bytes = self->plan.volume_bytes;
		TRY(check_filesystem(self));
	}
	return volume_changes(self) || filesystem_changes(self) ? check_host(self) : KEEL_OK;
}

/* Leave no half-done table to a caller that goes on. If this fails too, the next writer does it. */
static int settle_after_failure(struct resizing *self)
{
	struct image *image = self->image;

	TRY(image_file_measure(&image->file, NULL));
	TRY(image_start_on_disk(image, NULL, &self->prober, NULL));
	image->disk.size_bytes = self->prober->disk.size_bytes;
	return image_recover_table(image, self->prober, NULL);
}

static int grow_volume(struct resizing *self)
{
	struct image *image = self->image;
	int rc;

	TRY(image_retire_server(image, self->err));
	rc = image_edit_disk(image, &self->plan, self->err);
	if (rc < 0) {
		IGNORE(settle_after_failure(self));
		IGNORE(image_remount(image, NULL));
		return rc;
	}
	image->volume.size_bytes = self->plan.volume_bytes;
	TRY(image_remount(image, self->err));
	/* A bare file's new size. Otherwise the filesystem's first flush sees to that. */
	if (!filesystem_changes(self) && fdatasync(image->file.fd) < 0)
		return fail_errno(self->err, errno, "flushing the image");
	return KEEL_OK;
}

/*
 * Linux keeps its own list of a device's partitions, and would not mount a filesystem that has
 * outgrown its entry there. This gives it the numbers, so it parses nothing. It answers ENXIO or
 * EINVAL if it does not list the partition. An earlier run may have been killed before this.
 */
static void tell_kernel(struct resizing *self)
{
	const struct image *image = self->image;
	struct blkpg_partition partition = { .start = (long long)image->volume.offset_bytes,
					     .length = (long long)image->volume.size_bytes,
					     .pno = (int)image->volume.partition };
	struct blkpg_ioctl_arg request = { .op = BLKPG_RESIZE_PARTITION,
					   .datalen = sizeof(partition),
					   .data = &partition };

	if (!partition.pno || image->disk.formats[0] || !image_file_is_device(&image->file))
		return;
	if (ioctl(image->file.fd, BLKPG, &request) < 0 && errno != ENXIO && errno != EINVAL)
		self->outcome.kernel_is_behind = volume_changes(self);
}

static int grow_filesystem(struct resizing *self)
{
	const struct keel_image_options *options = &self->image->options;
	struct fs_growth growth;

	for (uint64_t left = fs_grow_max_requests(self->wanted_bytes); left; left--) {
		TRY(ask(self, FS_GROW, self->wanted_bytes, &growth));
		if (!growth.more) {
			self->outcome.after.filesystem_bytes = growth.new_bytes;
			return KEEL_OK;
		}
		if (options->canceled && options->canceled(options->context))
			return FAIL_PLAIN(self->err, KEEL_ECANCELED);
	}
	return fs_client_reject(&image_prober(self->image)->client, "no end to a growth",
				self->err);
}

static int grow(struct resizing *self)
{
	if (volume_changes(self))
		TRY(grow_volume(self));
	TRY(image_start_writer(self->image, self->err));
	tell_kernel(self);
	return filesystem_changes(self) ? grow_filesystem(self) : KEEL_OK;
}

int image_resize(struct image *image, const struct resize_request *request,
		 struct resize_outcome *out, struct keel_error *err)
{
	CLEANUP(resizing_free) struct resizing self = { image, .err = err };

	ASSERT(image->writable || request->only_checks);
	TRY(check(&self, request));
	resizing_free(&self);
	if (!request->only_checks)
		TRY(grow(&self));
	*out = self.outcome;
	return KEEL_OK;
}
