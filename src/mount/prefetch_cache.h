/*
 * prefetch_cache.h - file data that is fetched before the kernel asks for it.
 *
 * Threads fetch pieces from the servers in parallel, many small ones to a call. Only data that
 * never changes comes here. It is all a guess: a piece that fails or is pushed out is not there.
 */
#ifndef MOUNT_PREFETCH_CACHE_H
#define MOUNT_PREFETCH_CACHE_H

#include "mount/volume.h"

/* The largest piece, and the largest block of any image: aligned pieces share no block. */
#define AHEAD_PIECE_BYTES ((size_t)1 << 20)

struct ahead;

/* Some bytes of a file in an image. */
struct piece {
	struct image *image;
	fs_node node;
	uint64_t offset;
	size_t bytes;
};

/* For the images of `volume`. NULL when out of memory. */
struct ahead *ahead_new(struct volume *volume, size_t threads);

/* Accepts NULL. */
void ahead_free(struct ahead *ahead);

void ahead_fetch(struct ahead *ahead, const struct piece *pieces, size_t count);

/* Copy as much of the start of `wanted` as is here or on its way. Returns how much. */
size_t ahead_take(struct ahead *ahead, struct piece wanted, uint8_t *into);

#endif
