/*
 * layout_dir.h - opens the files of an OCI layout's directory for keel-archive, which can open none
 * itself.
 *
 * LAYOUT-1  Whatever the helper asks for, it gets only a regular file that is inside the directory
 *           and has one of the names that a layout's files have.
 */
#ifndef LINUX_IMAGE_LAYOUT_DIR_H
#define LINUX_IMAGE_LAYOUT_DIR_H

#include "base/error.h"

#define LAYOUT_MARKER "oci-layout"

/* `*out` is -1 if there is no such file, or if a layout can have none at `path`. */
MUST_CHECK int layout_dir_open(int dir, const char *path, int *out, uint64_t *size_bytes,
			       struct keel_error *err);

#endif
