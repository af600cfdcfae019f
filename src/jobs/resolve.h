/* resolve.h - paths inside an image, as a user of that image would mean them. */
#ifndef JOBS_RESOLVE_H
#define JOBS_RESOLVE_H

#include <limits.h>

#include <keel/tx.h>

#include "base/compiler.h"

/*
 * Turn `path` into one without symlinks or "..", as Linux would with the transaction's root
 * as "/". What follows a missing name stays as it is. The last name is followed if `follow`.
 */
MUST_CHECK int resolve_in_tx(struct keel_tx *tx, const char *path, bool follow, char out[PATH_MAX],
			     struct keel_error *err);

#endif
