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

struct image_set {
	VEC(struct image_set_entry) images;
	struct job_tx *job_tx;
};

/* Before the writing ends, and after the trees are closed. */
void image_set_free(struct image_set *image_set);

/* Note a location's image, if it has one. The location's text outlasts the shelf. */
MUST_CHECK int image_set_add(struct image_set *image_set, const struct location *location,
			     struct keel_error *err);

/* Open the images. If the writing's destination is in an image, begin it in its turn. */
MUST_CHECK int image_set_open(struct image_set *image_set, struct job_tx *job_tx,
			      struct keel_error *err);

/* The rest take locations that were added. */

/* The image that it is in, or NULL on the host. */
const struct image *image_set_image(const struct image_set *image_set,
				    const struct location *location);

/* Whether it is in the very volume that is being written. */
bool image_set_is_written(const struct image_set *image_set, const struct location *location);

/* As location_open(). The tree is the one on the disk, without the transaction's changes. */
MUST_CHECK int image_set_open_tree(const struct image_set *image_set,
				   const struct location *location, bool follow, struct tree **out,
				   struct keel_error *err);

/* KEEL_EPENDING if it is in the middle of a transaction. Ask before anything is staged. */
MUST_CHECK int image_set_check_settled(const struct image_set *image_set,
				       const struct location *location, struct keel_error *err);

/* The same for the directory at `path` in an image. A failure names no path. */
MUST_CHECK int image_check_settled(struct image *image, struct span path, struct keel_error *err);

#endif
