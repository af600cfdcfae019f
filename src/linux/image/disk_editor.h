/*
 * disk_editor.h - has jailed helpers make the edits of a disk plan (proto/growth_plan.h).
 *
 * On a raw disk each region of the plan gets a helper of its own, which the jail confines to it. A
 * disk format may keep a sector anywhere in the file, so there one helper may write all of that.
 */
#ifndef LINUX_IMAGE_DISK_EDITOR_H
#define LINUX_IMAGE_DISK_EDITOR_H

#include "linux/image/image.h"

/*
 * Start a helper that has opened the image's disk as it was first found. It may write `writable`, a
 * range of the file, or nothing if that is NULL. Call session_free() whatever the result.
 */
MUST_CHECK int image_start_on_disk(struct image *image, const struct keel_volume *writable,
				   struct session **out, struct keel_error *err);

/* The image is locked for writing, and has no server that may write. */
MUST_CHECK int image_edit_disk(struct image *image, const struct growth_plan *plan,
			       struct keel_error *err);

/*
 * Ask `prober` whether a growth of the partition table was interrupted, and note that in
 * `image->table_recovery`. If the image is writable, settle it; `prober` is then out of date.
 */
MUST_CHECK int image_recover_table(struct image *image, struct session *prober,
				   struct keel_error *err);

#endif
