/* image_set.c - opening a job's images in an order that cannot deadlock. */
#include "jobs/common/image_set.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "base/entry.h"
#include "base/text.h"
#include "linux/dirstore/dirstore.h"
#include "linux/image/image.h"
#include "linux/sys/host.h"
#include "tree/image.h"
#include "tree/path.h"
#include "tx/engine.h"

struct shelved {
	struct location location; /* the first that named it */
	dev_t device;
	ino_t inode;
	struct image *image; /* the writing's, or our own */
};

void shelf_free(struct shelf *shelf)
{
	for (size_t i = 0; shelf->writing && i < shelf->images.count; i++)
		if (shelf->images.at[i].image != shelf->writing->target.image)
			image_close(shelf->images.at[i].image);
	VEC_FREE(HOST_HEAP, &shelf->images);
}

static struct shelved *find(const struct shelf *shelf, const struct location *location)
{
	for (size_t i = 0; location_in_image(location) && i < shelf->images.count; i++) {
		const struct location *known = &shelf->images.at[i].location;

		if (known->select == location->select && known->selected == location->selected &&
		    strcmp(known->file, location->file) == 0)
			return &shelf->images.at[i];
	}
	return NULL;
}

static int identify(const struct location *location, struct shelved *out, struct keel_error *err)
{
	struct stat file;

	if (stat(location->file, &file) < 0)
		return location_blame_image(location, fail_errno(err, errno, NULL), err);
	*out = (struct shelved){ *location, file.st_dev, file.st_ino, NULL };
	return KEEL_OK;
}

int shelf_add(struct shelf *shelf, const struct location *location, struct keel_error *err)
{
	struct shelved entry;

	if (!location_in_image(location) || find(shelf, location))
		return KEEL_OK;
	TRY(identify(location, &entry, err));
	return VEC_PUSH(HOST_HEAP, &shelf->images, entry) ? KEEL_OK : FAIL_MEMORY(err);
}

static int by_file(const void *a, const void *b)
{
	const struct shelved *x = a, *y = b;

	return x->device != y->device ? COMPARE(x->device, y->device) : COMPARE(x->inode, y->inode);
}

/* IMAGESET-2. Only a helper can tell which volume a location means, unless both say it alike. */
static int open_beside(struct shelved *entry, const struct writing *writing,
		       const struct keel_image_options *options, struct keel_error *err)
{
	const struct location *location = &entry->location, *dest = &writing->dest;
	struct image *written = writing->target.image;
	struct keel_volume volume;

	if (location->select != dest->select || location->selected != dest->selected) {
		TRY(image_begin_beside(written, location->file, options, &entry->image, err));
		TRY(session_choose(image_scout(entry->image), options, &volume, err));
		if (volume.offset_bytes != written->volume.offset_bytes)
			return image_mount(entry->image, err);
		image_close(entry->image);
	}
	entry->image = written;
	return KEEL_OK;
}

static int open_image(struct shelved *entry, const struct writing *writing, bool beside,
		      struct keel_error *err)
{
	const struct location *location = &entry->location;
	struct keel_image_options options = location_image_options(location, &writing->image);
	int rc = beside ? open_beside(entry, writing, &options, err)
			: image_open(location->file, false, &options, &entry->image, err);

	return location_blame_image(location, rc, err);
}

int shelf_open(struct shelf *shelf, struct writing *writing, struct keel_error *err)
{
	struct shelved *images = shelf->images.at, dest = { 0 };
	size_t count = shelf->images.count, next = 0;
	bool in_image = location_in_image(&writing->dest);

	shelf->writing = writing;
	if (count)
		qsort(images, count, sizeof(*images), by_file);
	if (in_image) {
		TRY(identify(&writing->dest, &dest, err));
		for (; next < count && by_file(&images[next], &dest) < 0; next++)
			TRY(open_image(&images[next], writing, false, err));
		TRY(writing_begin(writing, 0, err));
	}
	for (; next < count; next++)
		TRY(open_image(&images[next], writing, in_image && !by_file(&images[next], &dest),
			       err));
	return KEEL_OK;
}

const struct image *shelf_image(const struct shelf *shelf, const struct location *location)
{
	const struct shelved *entry = find(shelf, location);

	return entry ? entry->image : NULL;
}

bool shelf_is_written(const struct shelf *shelf, const struct location *location)
{
	const struct shelved *entry = find(shelf, location);

	return entry && entry->image == shelf->writing->target.image;
}

int shelf_open_tree(const struct shelf *shelf, const struct location *location, bool follow,
		    struct tree **out, struct keel_error *err)
{
	const struct shelved *entry = find(shelf, location);

	if (!entry)
		return location_open(location, follow, NULL, out, err);
	follow |= path_ends_in_slash(location->text);
	return error_at(err, tree_image_borrow(entry->image, location->inside, follow, out, err),
			location->text);
}

static int refuse_pending(void *context, const struct tree_entry *entry, struct keel_error *err)
{
	if (!span_starts_with(span_str(entry->name), PENDING_PREFIX))
		return KEEL_OK;
	return FAIL(err, KEEL_EPENDING,
		    "has a pending transaction; run `keel recover` there first");
}

int image_check_settled(struct image *image, struct span path, struct keel_error *err)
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
	return tree->ops->list(tree, (struct tree_ref){ call.entry.node, "" }, 0, refuse_pending,
			       NULL, err);
}

/* Nothing could recover a SquashFS image, so what looks pending in one is only a name. */
int shelf_check_settled(const struct shelf *shelf, const struct location *location,
			struct keel_error *err)
{
	const struct shelved *entry = find(shelf, location);

	if (!entry)
		return error_at(err, directory_check_settled(location->file, err), location->text);
	if (strcmp(entry->image->volume.type, "squashfs") == 0)
		return KEEL_OK;
	return error_at(err, image_check_settled(entry->image, span_str(""), err), location->file);
}
