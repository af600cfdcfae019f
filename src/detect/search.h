/*
 * search.h - looks for filesystems at every byte of a device, as in firmware that has no table of
 * contents.
 *
 * FIND-1  A magic number only makes a candidate. It is a hit once its superblock is consistent.
 * FIND-2  Some formats keep copies of their superblocks. A candidate of theirs that lies inside a
 *         hit with the same type, size and UUID is such a copy.
 * FIND-3  Inside a whole filesystem that mounts, a hit is some file's data, which may be stale or
 *         in pieces. It counts only if it mounts too.
 * FIND-4  Time is linear in the bytes of data, and memory is constant. Examining candidates has
 *         a budget that grows with the bytes searched, and past it the search fails.
 */
#ifndef DETECT_SEARCH_H
#define DETECT_SEARCH_H

#include "detect/detect.h"

#define SEARCH_MAX_HITS 1024

struct search;

/* Borrows `rt` and the image's device, which must be read-only. NULL for lack of memory. */
struct search *search_new(const struct runtime *rt, const struct detect_image *image);
void search_free(struct search *search);

/* Search a little further. `*position` grows, and is the device's size after the last step. */
MUST_CHECK int search_step(struct search *search, uint64_t *position, struct keel_error *err);

/* The hits so far, by offset; NULL past the last. One of flash memory may grow in a later step. */
const struct keel_found_volume *search_hit(const struct search *search, size_t index);

#endif
