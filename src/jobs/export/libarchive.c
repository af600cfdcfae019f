/*
 * libarchive.c - loads libarchive.so.13 with dlopen(), and fills the table of its functions with
 * dlsym().
 */
#include "jobs/export/libarchive.h"

#include <dlfcn.h>

int libarchive_load(struct libarchive *out, struct keel_error *err)
{
	void *library = dlopen("libarchive.so.13", RTLD_LAZY | RTLD_NODELETE);
	bool found = library != NULL;

#define FIND(member, symbol) found = found && (out->member = dlsym(library, #symbol));
	LIBARCHIVE_CALLS(FIND)
#undef FIND

	if (!found)
		error_set(err, KEEL_ENOTSUP, "writing a tar archive needs libarchive: %s",
			  dlerror());
	if (library)
		dlclose(library);
	return found ? KEEL_OK : KEEL_ENOTSUP;
}
