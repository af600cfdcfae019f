/*
 * grow.h - grows an image while a transaction has it open, under KEEL_IMAGE_GROW.
 *
 * A job that knows what it needs asks for that beforehand. Whatever else runs out of room is caught
 * in grower_submit(), which grows the volume and sends the request again. Each growth ends the
 * server and starts another. The transaction does not notice, since a volume that can grow has
 * nodes that outlast a server.
 *
 * GROW-1  Each growth leaves the volume whole at every point, with any staged files in it. So a
 *         crash is recovered as it would be without growth.
 * GROW-2  A deferred commit would not outlast its server, so nothing grows during one.
 * GROW-3  The sizes depend only on the volume and on the requests so far, not on how those were
 *         cut into batches. So they are reproducible.
 */
#ifndef LOCATION_GROW_H
#define LOCATION_GROW_H

#include "linux/image/image.h"

/* An amount of free space. */
struct room {
	uint64_t bytes, inodes;
};

/* Set `image`, and leave the rest zero. */
struct grower {
	struct image *image;
	bool is_paused; /* the job has a way to do without room, and tries that first */
	bool is_deferring;
	struct room sent; /* the data and the new entries of all requests so far */
	uint64_t old_bytes, new_bytes; /* before the first growth, and after the last; or zeros */
	struct keel_error refusal; /* why it cannot grow, once that is known */
};

/* Whether the caller has asked for growth. */
static inline bool grower_is_wanted(const struct grower *grower)
{
	return grower->image->options.flags & KEEL_IMAGE_GROW && !grower->is_paused;
}

/* Fails unless the volume's filesystem is one that can grow, whatever lies around it. */
MUST_CHECK int grower_check_filesystem(struct grower *grower, struct keel_error *err);

/*
 * Find the least size at which `wanted` is free, and check that the volume can have it. If it is
 * hemmed in, any size with `least` free will do. Writes nothing.
 */
MUST_CHECK int grower_find_size(struct grower *grower, struct room least, struct room wanted,
				uint64_t *size_bytes, struct keel_error *err);

/* Grow to a size that was found. For an image that is only read, as in a dry run, just note it. */
MUST_CHECK int grower_resize(struct grower *grower, uint64_t size_bytes, struct keel_error *err);

/* Grow unless so much is free. A volume that cannot grow stays as it is, which is no failure. */
MUST_CHECK int grower_make_room(struct grower *grower, struct room wanted, struct keel_error *err);

/* As vfs_submit(). */
MUST_CHECK int grower_submit(struct grower *grower, struct fs_call *calls, size_t count,
			     enum fs_run how, size_t *done, struct keel_error *err);

/* Add to the KEEL_ENOSPC in `err` that the volume cannot grow, and why. Returns KEEL_ENOSPC. */
int grower_explain(const struct keel_error *cause, struct keel_error *err);

#endif
