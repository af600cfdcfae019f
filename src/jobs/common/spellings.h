/*
 * spellings.h - the paths that a job has written to a volume with DOS names. Two that differ only
 * in case are one entry there, so the second would overwrite the first.
 */
#ifndef JOBS_COMMON_SPELLINGS_H
#define JOBS_COMMON_SPELLINGS_H

#include "base/arena.h"
#include "base/error.h"
#include "base/table.h"

/* All zeros is an empty set. */
struct spellings {
	struct table table;
	struct arena arena;
	uint64_t seed;
};

/* Add `path`. `*twin` is the spelling that it takes the place of, or NULL if there is no other. */
MUST_CHECK int spellings_add(struct spellings *set, const char *path, const char **twin,
			     struct keel_error *err);

/* Add `path`, and refuse it if its last name has been added in another case. */
MUST_CHECK int spellings_claim(struct spellings *set, const char *path, struct keel_error *err);

/* KEEL_EEXIST, for an entry that collides with `twin`. */
int spellings_refuse(const char *twin, struct keel_error *err);

void spellings_free(struct spellings *set);

#endif
