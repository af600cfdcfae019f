/* dest.h - what the destination of a conversion may be. Each failure names it. */
#ifndef JOBS_CONVERT_DEST_H
#define JOBS_CONVERT_DEST_H

#include "location/request.h"

/* Refuse anything but a new name or a regular file on the host, and the source itself. */
MUST_CHECK int dest_check(const char *dest, const struct location_request *source,
			  struct keel_error *err);

/* Refuse a name that promises another format than raw. */
MUST_CHECK int dest_check_suffix(const char *dest, struct keel_error *err);

#endif
