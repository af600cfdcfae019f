/* image.h - opens a path inside a disk image as a `struct tree`. */
#ifndef TREE_IMAGE_H
#define TREE_IMAGE_H

#include <keel/image.h>

#include "tree/tree.h"

/*
 * Open the entry at `inside`, of any kind, as a tree's root. Symlinks on the way resolve
 * inside the image, and one in the last place does if `follow`. The tree holds a reader's
 * lock on `file` until it is closed.
 *
 * A failure names `file` if the image could not be opened, and no path if the fault is
 * on the way to `inside`.
 *
 * Any number of readers may be open. Each is given a server at its first read: one of its
 * own while fewer than `options->jobs` run, and a shared one after that.
 */
MUST_CHECK int tree_image_open(const char *file, const char *inside, bool follow,
			       const struct keel_image_options *options, struct tree **out,
			       struct keel_error *err);

/* The same for a caller that opens no reader, which spares keeping the data of an archive. */
MUST_CHECK int tree_image_open_names(const char *file, const char *inside, bool follow,
				     const struct keel_image_options *options, struct tree **out,
				     struct keel_error *err);

struct image;

/* The same in an image that is already mounted, perhaps for writing. It must outlast the tree. */
MUST_CHECK int tree_image_borrow(struct image *image, const char *inside, bool follow,
				 struct tree **out, struct keel_error *err);

/* The same, but the image is closed with the tree, or at once on failure. */
MUST_CHECK int tree_image_adopt(struct image *image, const char *inside, bool follow,
				struct tree **out, struct keel_error *err);

/*
 * Before reading files of a tree that was borrowed from an archive: fetch the data of any that the
 * archive's plan has let go by (ARCHIVE-1).
 */
MUST_CHECK int tree_image_fetch(struct tree *tree, struct keel_error *err);

/* Only mark them as wanted, so that one pass can fetch those of several trees. */
MUST_CHECK int tree_image_want(struct tree *tree, struct keel_error *err);

/* Open an overlay's changes as a tree of changes. The tree borrows `overlay`. */
MUST_CHECK int tree_image_changes(struct image *overlay, struct tree **out, struct keel_error *err);

#endif
