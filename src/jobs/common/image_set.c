/*
 * image_set.c - sorts a job's images by device and inode number and opens them in that order. Also
 * checks a source for a pending transaction, which would leave it half changed.
 */
#include "jobs/common/image_set.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "base/entry.h"
#include "base/text.h"
#include "linux/dirstore/dirstore.h"
#include "linux/image/image.h"
#include "linux/sys/errno.h"
#include "linux/sys/runtime.h"
#include "tree/image.h"
#include "tree/path.h"
#include "tx/engine.h"

struct image_set_entry {
	struct location location; /* the first that named it */
	bool has_several_paths;
	dev_t device;
	ino_t inode;
	struct image *image; /* borrowed from the job's transaction, or owned by the set */
};

void image_set_free(struct image_set *image_set)
{
	for (size_t i = 0; image_set->job_tx && i < image_set->images.count; i++)
		if (image_set->images.at[i].image != image_set->job_tx->target.image)
			image_close(image_set->images.at[i].image);
	VEC_FREE(HOST_HEAP, &image_set->images);
}

static struct image_set_entry *find(const struct image_set *image_set,
				    const struct location *location)
{
	for (size_t i = 0; location_in_image(location) && i < image_set->images.count; i++) {
		if (location_same_volume(&image_set->images.at[i].location, location))
			return &image_set->images.at[i];
	}
	return NULL;
}

static int identify(const struct location *location, struct image_set_entry *out,
		    struct keel_error *err)
{
	struct stat file;

	if (location_stat(location, &file) < 0)
		return location_image_error_path(location, fail_errno(err, errno, NULL), err);
	*out = (struct image_set_entry){ *location, .device = file.st_dev, .inode = file.st_ino };
	return KEEL_OK;
}

int image_set_add(struct image_set *image_set, const struct location *location,
		  struct keel_error *err)
{
	struct image_set_entry entry;

	if (!location_in_image(location))
		return KEEL_OK;
	if (find(image_set, location)) {
		find(image_set, location)->has_several_paths = true;
		return KEEL_OK;
	}
	TRY(identify(location, &entry, err));
	return VEC_PUSH(HOST_HEAP, &image_set->images, entry) ? KEEL_OK : FAIL_MEMORY(err);
}

static int by_file(const void *a, const void *b)
{
	const struct image_set_entry *x = a, *y = b;

	return x->device != y->device ? COMPARE(x->device, y->device) : COMPARE(x->inode, y->inode);
}

/*
 * IMAGESET-2. Open a volume in the file that is being written. If the two locations select their
 * volumes differently, only a helper process can tell whether they mean the same one.
 */
static int open_beside(struct image_set_entry *entry, const struct job_tx *job_tx,
		       const struct keel_image_options *options, struct keel_error *err)
{
	const struct location *location = &entry->location, *dest = &job_tx->dest;
	struct image *written = job_tx->target.image;
	struct keel_volume volume;

	if (options->format || !location_same_selection(location, dest)) {
		TRY(image_begin_under_lock(written, location->file, options, &entry->image, err));
		TRY(session_choose(image_prober(entry->image), options, &volume, err));
		if (strcmp(image_prober(entry->image)->disk.formats, written->disk.formats) != 0)
			return FAIL(err, KEEL_EINVAL,
				    "is also the destination, where it has another format");
		if (volume.offset_bytes != written->volume.offset_bytes)
			return image_mount(entry->image, err);
		image_close(entry->image);
	}
	entry->image = written;
	return KEEL_OK;
}

static int on_unpacked(void *context, uint64_t bytes, struct keel_error *err)
{
	const struct image_set *image_set = context;

	return job_tx_tick(image_set->job_tx,
			   &(struct keel_progress){ KEEL_PHASE_UNPACK, .done = bytes }, err);
}

static int open_sink(void *context, struct unpack_sink **out, struct keel_error *err)
{
	struct image_set *image_set = context;

	if (image_set->open_sink)
		TRY(image_set->open_sink(image_set, out, err));
	image_set->has_sink = *out;
	return KEEL_OK;
}

static int open_image(struct image_set *image_set, struct image_set_entry *entry, bool beside,
		      struct keel_error *err)
{
	const struct job_tx *job_tx = image_set->job_tx;
	const struct archive_plan plan = {
		.below = entry->has_several_paths ? NULL : entry->location.inside,
		.path = entry->location.inside,
		.reads_names = image_set->reads_names,
		.context = image_set,
		.progress = on_unpacked,
		.open_sink = open_sink,
	};
	const struct location *location = &entry->location;
	struct keel_image_options options = location_image_options(location, &job_tx->image);
	int rc = beside ? open_beside(entry, job_tx, &options, err)
			: image_open_planned(location->file, &options, &plan, &entry->image, err);

	return location_image_error_path(location, rc, err);
}

static bool reads_dest_volume(const struct image_set *image_set, const struct image_set_entry *dest)
{
	for (size_t i = 0; i < image_set->images.count; i++) {
		const struct image_set_entry *source = &image_set->images.at[i];

		if (by_file(source, dest) == 0 &&
		    location_same_selection(&source->location, &image_set->job_tx->dest))
			return true;
	}
	return false;
}

int image_set_open(struct image_set *image_set, struct job_tx *job_tx, struct keel_error *err)
{
	struct image_set_entry *images = image_set->images.at, dest = { 0 };
	size_t count = image_set->images.count, next = 0;
	bool in_image = location_in_image(&job_tx->dest);

	image_set->job_tx = job_tx;
	/* On their way to a directory of the host, a source's local times stay local. */
	if (job_tx->dest.text && !in_image)
		job_tx->image.flags &= ~(uint32_t)KEEL_IMAGE_REPRODUCIBLE;
	if (count)
		qsort(images, count, sizeof(*images), by_file);
	if (in_image && !count)
		job_tx_pin_dest(job_tx);
	if (in_image) {
		TRY(identify(&job_tx->dest, &dest, err));
		if (reads_dest_volume(image_set, &dest))
			job_tx_share_pin(job_tx);
		for (; next < count && by_file(&images[next], &dest) < 0; next++)
			TRY(open_image(image_set, &images[next], false, err));
		TRY(job_tx_begin(job_tx, 0, err));
	}
	for (; next < count; next++)
		TRY(open_image(image_set, &images[next], in_image && !by_file(&images[next], &dest),
			       err));
	return KEEL_OK;
}

struct image *image_set_image(const struct image_set *image_set, const struct location *location)
{
	const struct image_set_entry *entry = find(image_set, location);

	return entry ? entry->image : NULL;
}

bool image_set_is_written(const struct image_set *image_set, const struct location *location)
{
	const struct image_set_entry *entry = find(image_set, location);

	return entry && entry->image == image_set->job_tx->target.image;
}

static int borrow_tree(const struct image_set *image_set, struct image *image,
		       const struct location *location, bool follow, struct tree **out,
		       struct keel_error *err)
{
	if (!(image->options.flags & KEEL_IMAGE_AS_LAYER))
		TRY(tree_image_borrow(image, location->inside, follow, out, err));
	else if (image->archive && image->archive->summary.is_layer && !*location->inside)
		TRY(tree_image_changes(image, out, err));
	else
		return FAIL(err, KEEL_EINVAL,
			    "only the whole of an archive can be applied as a layer");
	return image_set->has_sink ? KEEL_OK : tree_image_fetch(*out, err);
}

int image_set_open_tree(const struct image_set *image_set, const struct location *location,
			bool follow, struct tree **out, struct keel_error *err)
{
	const struct image_set_entry *entry = find(image_set, location);

	if (!entry)
		return location_open(location, follow, &image_set->job_tx->image, out, err);
	follow |= path_ends_in_slash(location->text);
	return error_at(err, borrow_tree(image_set, entry->image, location, follow, out, err),
			location->text);
}

static int refuse_pending(void *context, const struct tree_entry *entry, struct keel_error *err)
{
	if (!span_starts_with(span_str(entry->name), PENDING_PREFIX))
		return KEEL_OK;
	return FAIL_REASON(err, KEEL_EPENDING, KEEL_REASON_PENDING, "has a pending transaction");
}

/* Visit what is in the .keel of the directory `path`, if it has one of keel's. */
static int list_private_dir(struct image *image, struct span path, tree_visit_fn *visit,
			    struct keel_error *err)
{
	struct fs_call call = { .request.op = FS_STAT };
	CLEANUP(tree_drop) struct tree *tree = NULL;
	char private[PATH_MAX + sizeof(PRIVATE_NAME) + 1];
	int rc;

	text_format(private, sizeof(private), "/%.*s/" PRIVATE_NAME, SPAN_ARG(path));
	rc = vfs_call_at(image->user, image->root, private, NULL, VFS_NOFOLLOW, &call, err);
	if (rc < 0 || call.entry.stat.kind != KEEL_DIRECTORY || call.entry.stat.uid != 0)
		return rc == KEEL_ENOENT ? KEEL_OK : rc;
	TRY(tree_image_borrow(image, private, false, &tree, err));
	return tree->ops->list(tree, (struct tree_ref){ call.entry.node, "" }, 0, visit, image,
			       err);
}

int image_check_not_pending(struct image *image, struct span path, struct keel_error *err)
{
	return list_private_dir(image, path, refuse_pending, err);
}

/*
 * Under the block log, a journal is published and settled in one commit. What a crash leaves is at
 * most staged, and the tree beside it is whole. A journal there came from a mount of the volume.
 */
static int refuse_journal(void *context, const struct tree_entry *entry, struct keel_error *err)
{
	static const char *const published[] = { JOURNAL_NAME, UNDO_JOURNAL_NAME };
	struct fs_call call = { .request.op = FS_STAT };
	struct image *image = context;
	char path[PATH_MAX];

	for (size_t i = 0; i < ARRAY_LEN(published); i++) {
		text_format(path, sizeof(path), "/" PRIVATE_NAME "/%s/%s", entry->name,
			    published[i]);
		if (vfs_call_at(image->user, image->root, path, NULL, VFS_NOFOLLOW, &call, NULL) !=
		    KEEL_ENOENT)
			return refuse_pending(NULL, entry, err);
	}
	return KEEL_OK;
}

static int check_tree_is_whole(struct image *image, struct keel_error *err)
{
	struct fs_description description;
	struct fs_call call = { .request.op = FS_DESCRIBE, .description = &description };
	int rc = list_private_dir(image, span_str(""), refuse_pending, err);

	if (rc != KEEL_EPENDING)
		return rc;
	TRY(vfs_call_at(image->user, image->root, "/", NULL, 0, &call, err));
	return description.defers_commits
		       ? list_private_dir(image, span_str(""), refuse_journal, err)
		       : rc;
}

/* Nothing can recover a format that is never written, so what looks pending is only a name. */
int image_set_check_not_pending(const struct image_set *image_set, const struct location *location,
				struct keel_error *err)
{
	const struct image_set_entry *entry = find(image_set, location);

	if (!entry)
		return error_at(err, dirstore_check_not_pending(location->file, err),
				location->text);
	if (!fs_has(&entry->image->traits, FS_TRAIT_WRITABLE))
		return KEEL_OK;
	return error_at(err, check_tree_is_whole(entry->image, err), location->file);
}
