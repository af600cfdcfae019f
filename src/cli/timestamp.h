/*
 * timestamp.h - reads the times that touch(1) takes. Each function returns false for a text that
 * is malformed, or that names no instant, such as 30 February or an hour that the clocks skip.
 */
#ifndef CLI_TIMESTAMP_H
#define CLI_TIMESTAMP_H

#include <keel/types.h>

#include "base/compiler.h"

/* What a text may leave out. */
struct time_defaults {
	int64_t now; /* gives the year, and is what a relative time counts from */
	bool is_utc; /* otherwise, the zone is the local one */
};

/* "@SECONDS", ISO 8601, RFC 5322, what date(1) prints in UTC, or the like of "2 days ago". */
MUST_CHECK bool timestamp_parse_date(const char *text, struct time_defaults defaults,
				     struct keel_time *out);

/* "[[CC]YY]MMDDhhmm[.ss]" */
MUST_CHECK bool timestamp_parse_posix(const char *text, struct time_defaults defaults,
				      struct keel_time *out);

#endif
