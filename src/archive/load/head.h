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
 * Whether a file of `size_bytes` that starts so has a disk format, a filesystem that keel reads, or
 * a partition that lies in it.
 */
bool head_starts_disk(struct span head, uint64_t size_bytes);

#endif
