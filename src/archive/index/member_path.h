/* member_path.h - checks, strips and splits the text of a member's path, without any tree. */
#ifndef ARCHIVE_INDEX_MEMBER_PATH_H
#define ARCHIVE_INDEX_MEMBER_PATH_H

#include "base/error.h"

struct member_path {
	bool is_stripped; /* no component is left, and the member is skipped */
	struct span dir; /* may hold "." and empty components */
	struct span name; /* empty for the root; it may be too long */
	bool ends_in_dot; /* so it can name only a directory */
	uint32_t next_strip; /* what would strip the first name that is left */
};

/*
 * Take off `strip` components as GNU tar does, and split the rest. KEEL_ECORRUPT for a NUL or a
 * "..", even in what is stripped; `what` begins that message. `out` points into `text`.
 */
MUST_CHECK int member_path_parse(struct span text, uint32_t strip, const char *what,
				 struct member_path *out, struct keel_error *err);

#endif
