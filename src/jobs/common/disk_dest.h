/* disk_dest.h - what the file that receives a whole new disk may be. Each failure names it. */
#ifndef JOBS_COMMON_DISK_DEST_H
#define JOBS_COMMON_DISK_DEST_H

#include "location/location.h"

/* Refuse anything but a new name or a regular file on the host. */
MUST_CHECK int disk_dest_check(const char *dest, bool literal, struct keel_error *err);

/* Refuse the file that `source` is, or that is behind it as a loop device. */
MUST_CHECK int disk_dest_check_not_source(const char *dest, const struct location *source,
					  struct keel_error *err);

/* Refuse a name that promises another format than raw, for this reason. */
MUST_CHECK int disk_dest_check_suffix(const char *dest, enum keel_reason reason,
				      struct keel_error *err);

#endif
