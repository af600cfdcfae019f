/*
 * match_reader.h - opens each entry that a location names, in turn. That is one, unless it is a
 * glob. A glob's image is opened once for all of its matches, so it may be a pipe.
 */
#ifndef JOBS_BROWSE_MATCH_READER_H
#define JOBS_BROWSE_MATCH_READER_H

#include "location/expand.h"
#include "location/request.h"

/* All zeros may be closed. */
struct match_reader {
	struct location_request request; /* its location is the current match */
	struct image *image; /* NULL unless the location may be a glob */
	struct matches matches;
	size_t next;
};

/* The caller has filled in `request`. Call match_reader_close() whatever the result. */
MUST_CHECK int match_reader_expand(struct match_reader *reader, struct keel_error *err);

/* Move on to the next match, or to the first. False if there is none. */
bool match_reader_advance(struct match_reader *reader);

/* As location_open(), for the current match. The tree must be closed before the reader. */
MUST_CHECK int match_reader_open(struct match_reader *reader, bool follow, struct tree **out,
				 struct keel_error *err);

void match_reader_close(struct match_reader *reader);

#endif
