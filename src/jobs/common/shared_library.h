/* shared_library.h - loads a library with dlopen(), and looks up the functions that are needed. */
#ifndef JOBS_COMMON_SHARED_LIBRARY_H
#define JOBS_COMMON_SHARED_LIBRARY_H

#include "base/error.h"

struct shared_symbol {
	const char *name;
	void *pointer; /* the address of the function pointer to set */
};

/*
 * The library stays loaded for the life of the process. KEEL_ENOTSUP if anything is missing, with a
 * message that starts with `purpose`.
 */
MUST_CHECK int shared_library_load(const char *file, const char *purpose,
				   const struct shared_symbol *symbols, size_t count,
				   struct keel_error *err);

#endif
