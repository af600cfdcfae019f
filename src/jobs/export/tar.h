/*
 * tar.h - writes the entries of a tree to a descriptor, one by one, as a pax archive with hard
 * links, holes and xattrs.
 */
#ifndef JOBS_EXPORT_TAR_H
#define JOBS_EXPORT_TAR_H

#include "tree/tree.h"

struct tar;

/* Called with each amount of file data that has been written. A failure ends the entry. */
typedef int tar_progress_fn(void *context, size_t bytes, struct keel_error *err);

/* `progress` may be NULL. Call tar_free() on `*out` whatever the result. */
MUST_CHECK int tar_open(int fd, tar_progress_fn *progress, void *context, struct tar **out,
			struct keel_error *err);

/*
 * Add `entry`, which must not be a socket, under `name`. A regular file's data is read from `file`
 * through `reader`; an empty file needs no reader. The second and later names of an inode become
 * hard links.
 */
MUST_CHECK int tar_add(struct tar *tar, const char *name, const struct tree_entry *entry,
		       struct tree_reader *reader, struct tree_ref file, struct keel_error *err);

MUST_CHECK int tar_finish(struct tar *tar, struct keel_error *err);

/* Whether the last failure came from writing the archive, as opposed to reading the entry. */
bool tar_output_failed(const struct tar *tar);

/* An archive that was not finished gets no end-of-archive marker. Accepts NULL. */
void tar_free(struct tar *tar);

#endif
