/*
 * space_check.h - checks that an image's data fits on the archive's filesystem, before any of it is
 * written.
 */
#ifndef JOBS_EXPORT_SPACE_CHECK_H
#define JOBS_EXPORT_SPACE_CHECK_H

#include "jobs/export/tar.h"
#include "tree/walk.h"

/*
 * KEEL_ENOSPC unless the tree's data fits on the filesystem of `fd`. `poll` is called along the
 * way, with a count of 0 bytes, so that the caller can cancel.
 */
MUST_CHECK int export_check_space(struct tree *tree, struct tree_reader *reader,
				  struct walk_limits limits, int fd, tar_progress_fn *poll,
				  void *context, struct keel_error *err);

#endif
