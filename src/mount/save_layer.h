/*
 * save_layer.h - saves an overlay's changes to the file that mount_options.save_layer names.
 *
 * SAVE-1  `keel umount` has the layer written to a temporary file before it unmounts, and stops if
 *         that fails.
 * SAVE-2  The layer never replaces a file that holds anything, except the one that it resumes, and
 *         so includes.
 * SAVE-3  If the mount is gone and the file cannot be written, the changes go to another place.
 */
#ifndef MOUNT_SAVE_LAYER_H
#define MOUNT_SAVE_LAYER_H

#include "jobs/export/type.h"
#include "location/location.h"
#include "mount/backend.h"
#include "output/output_file.h"

/* All zeros if no layer is to be saved. One thread at a time uses it. */
struct save {
	struct backend *overlay;
	char path[2 * PATH_MAX]; /* absolute */
	struct export_type type;
	struct output output;
	bool resumes; /* `path` is the top layer of the stack, which was then as `resumed` says */
	struct stat resumed;
	bool is_special; /* a pipe or a device, which stays open from the start */
	bool is_hidden; /* the mount covers `path` */
	bool is_written; /* `output` holds the layer, as it was after `write_count` writes */
	uint64_t write_count;
};

/* Set `resumes` if the image at `top` is the file `name`. Call this before opening that image. */
void save_check_resumes(struct save *save, const char *name, const struct location *top);

/*
 * Check that `name` can be written. Call this before mounting, when a failure loses no changes.
 * `point` is absolute.
 */
MUST_CHECK int save_open(struct save *save, struct backend *overlay, const char *name,
			 const char *point, struct keel_error *err);

/*
 * Write the layer to a temporary file (SAVE-1), for the mount with this device number. If the
 * overlay's server has died, this succeeds without writing, because staying mounted would save
 * nothing.
 */
MUST_CHECK int save_prepare(struct save *save, dev_t device, struct keel_error *err);

/* Remove the temporary file, since no unmount has followed. */
void save_cancel(struct save *save);

/* After the unmount. A failure says where the changes are (SAVE-3), if they still existed. */
MUST_CHECK int save_finish(struct save *save, struct keel_error *err);

void save_close(struct save *save);

#endif
