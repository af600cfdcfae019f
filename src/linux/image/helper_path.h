/* helper_path.h - gives the absolute path of the keel-server to execute. */
#ifndef LINUX_IMAGE_HELPER_PATH_H
#define LINUX_IMAGE_HELPER_PATH_H

#include <limits.h>

#include "base/error.h"

/* The absolute path of `given`; or if that is NULL, of the helper that goes with this program. */
MUST_CHECK int helper_path_find(const char *given, char out[PATH_MAX], struct keel_error *err);

/* The helper `name` in the directory of `server`, which is absolute; or else the installed one. */
MUST_CHECK int helper_path_beside(const char *server, const char *name, char out[PATH_MAX],
				  struct keel_error *err);

#endif
