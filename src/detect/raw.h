/* raw.h - the checks for a job that copies a disk or a volume as it is, whatever that holds. */
#ifndef DETECT_RAW_H
#define DETECT_RAW_H

#include "detect/detect.h"

/*
 * KEEL_EFORMAT if the decoded `image` is still an archive, compressed, or in a disk format that
 * keel does not read. So it is if a filesystem is pinned, and no volume has that.
 */
MUST_CHECK int detect_check_raw_disk(const struct detect_image *image, struct keel_error *err);

/*
 * Choosing `volume`, which was all zeros before, gave `rc`. Accept one that keel merely cannot
 * read, and refuse one that is cut off.
 */
MUST_CHECK int detect_check_raw_volume(const struct detect_image *image,
				       const struct detect_volume *volume, int rc,
				       struct keel_error *err);

#endif
