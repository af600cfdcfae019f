/*
 * image_set.h - the images that a writing job reads, each opened once.
 *
 * IMAGESET-1  A job locks image files in the order of their device and inode numbers, the one that
 *             it writes included, and a directory last. So no two jobs wait for each other.
 * IMAGESET-2  The file that is written is locked once. Its volume is read through the server that
 *             writes it, and any other volume in it under the same lock.
 *
 * Errors name their locations in full. All zeros is an empty shelf.
 */
#ifndef JOBS_COMMON_IMAGE_SET_H
#define JOBS_COMMON_IMAGE_SET_H

#include "jobs/common/job_tx.h"

struct shelf {
	VEC(struct shelved) images;
	struct writing *writing;
};

/* Before the writing ends, and after the trees are closed. */
void shelf_free(struct shelf *shelf);

/* Note a location's image, if it has one. The location's text outlasts the shelf. */
MUST_CHECK int shelf_add(struct shelf *shelf, const struct location *location,
			 struct keel_error *err);

/* Open the images. If the writing's destination is in an image, begin it in its turn. */
MUST_CHECK int shelf_open(struct shelf *shelf, struct writing *writing, struct keel_error *err);

/* The rest take locations that were added. */

/* The image that it is in, or NULL on the host. */
const struct image *shelf_image(const struct shelf *shelf, const struct location *location);

/* Whether it is in the very volume that is being written. */
bool shelf_is_written(const struct shelf *shelf, const struct location *location);

/* As location_open(). The tree is the one on the disk, without the transaction's changes. */
MUST_CHECK int shelf_open_tree(const struct shelf *shelf, const struct location *location,
			       bool follow, struct tree **out, struct keel_error *err);

/* KEEL_EPENDING if it is in the middle of a transaction. Ask before anything is staged. */
MUST_CHECK int shelf_check_settled(const struct shelf *shelf, const struct location *location,
				   struct keel_error *err);

/* The same for the directory at `path` in an image. A failure names no path. */
MUST_CHECK int image_check_settled(struct image *image, struct span path, struct keel_error *err);

#endif
