/*
 * time_zone.h - the host's time zone, for filesystems that store local times.
 *
 * The setting is zone=OFFSET[,SECONDS[:OFFSET]]... An OFFSET is the seconds by which local time is
 * ahead of UTC, and may be negative. The first applies from 1970. Each later item is a change, so
 * many SECONDS after the last; without an OFFSET, it undoes the last change.
 */
#ifndef RUNTIME_TIME_ZONE_H
#define RUNTIME_TIME_ZONE_H

#include "base/span.h"

#define TIME_ZONE_MAX_PERIODS 512

/* All zeros is UTC. */
struct time_zone {
	struct zone_period {
		int64_t start;
		int32_t offset;
	} periods[TIME_ZONE_MAX_PERIODS];
	size_t count;
};

/* `text` is the setting's value. An empty one is UTC. False if it is malformed. */
MUST_CHECK bool time_zone_parse(struct span text, struct time_zone *out);

int32_t time_zone_offset(const struct time_zone *zone, int64_t sec);

#endif
