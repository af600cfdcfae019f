/*
 * image_set.h - opens each image that a writing job names once, and takes the images' locks in an
 * order that cannot deadlock.
 *
 * IMAGESET-1  A job locks image files in the order of their device and inode numbers, including the
 *             one that it writes, and locks a directory of the host last. So no two jobs wait for
 *             each other.
 * IMAGESET-2  The image file that is written is locked once. Its volume is read through the server
 *             that writes it, and any other volume in that file is read under the same lock.
 *
 * Errors name their locations in full. All zeros is an empty set.
 */
#ifndef JOBS_COMMON_IMAGE_SET_H
#define JOBS_COMMON_IMAGE_SET_H

#include "jobs/common/job_tx.h"

struct unpack_sink;

struct image_set {
	VEC(struct image_set_entry) images;
	struct job_tx *job_tx;
	/*
	 * Optional, as in struct archive_plan. A job that gives a sink must itself fetch whatever
	 * else it needs of the archive's data.
	 */
	int (*open_sink)(struct image_set *image_set, struct unpack_sink **out,
			 struct keel_error *err);
	bool has_sink;
	bool reads_names; /* as in struct archive_plan */
};

/* Call this after closing the trees, and before job_tx_end(). */
void image_set_free(struct image_set *image_set);

/* Add a location's image, if it has one. The location's text must outlast the set. */
MUST_CHECK int image_set_add(struct image_set *image_set, const struct location *location,
			     struct keel_error *err);

/* Open the images. If the destination is in an image, begin `job_tx` at its place in the order. */
MUST_CHECK int image_set_open(struct image_set *image_set, struct job_tx *job_tx,
			      struct keel_error *err);

/* The functions below take locations that were added. */

/* The image that the location is in, or NULL on the host. */
struct image *image_set_image(const struct image_set *image_set, const struct location *location);

/* Whether the location is in the volume that is being written. */
bool image_set_is_written(const struct image_set *image_set, const struct location *location);

/* As location_open(). The tree is the one on the disk, without the transaction's changes. */
MUST_CHECK int image_set_open_tree(const struct image_set *image_set,
				   const struct location *location, bool follow, struct tree **out,
				   struct keel_error *err);

/* KEEL_EPENDING if the location has a pending transaction. Call this before staging anything. */
MUST_CHECK int image_set_check_not_pending(const struct image_set *image_set,
					   const struct location *location, struct keel_error *err);

/* The same for the directory at `path` in an image. A failure leaves the error's path empty. */
MUST_CHECK int image_check_not_pending(struct image *image, struct span path,
				       struct keel_error *err);

#endif
