/* head.h - what the first bytes of a stream show of the disk that it may be. */
#ifndef ARCHIVE_LOAD_HEAD_H
#define ARCHIVE_LOAD_HEAD_H

#include "detect/detect.h"

/* detect_layout(), as if `head` were a whole disk. */
MUST_CHECK int head_detect_layout(struct span head, struct detect_layout *out,
				  struct keel_error *err);

/* Whether it has the header of a disk format, such as qcow2. */
bool head_has_disk_format(struct span head);

/* False only if nothing in it suggests a disk image. */
bool head_may_start_disk(struct span head);

/*
 * Whether it has a disk format, a filesystem that keel reads, or a partition table that leads to
 * one. Unless `is_all`, a partition that starts after `head` counts too.
 */
bool head_starts_disk(struct span head, bool is_all);

#endif
