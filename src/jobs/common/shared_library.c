/* shared_library.c - fills a table of function pointers with dlsym(). */
#include "jobs/common/shared_library.h"

#include <dlfcn.h>

int shared_library_load(const char *file, const char *purpose, const struct shared_symbol *symbols,
			size_t count, struct keel_error *err)
{
	void *library = dlopen(file, RTLD_LAZY | RTLD_NODELETE);
	bool found = library != NULL;

	for (size_t i = 0; found && i < count; i++) {
		void *function = dlsym(library, symbols[i].name);

		mem_copy(symbols[i].pointer, &function, sizeof(function));
		found = function != NULL;
	}
	if (!found)
		error_set(err, KEEL_ENOTSUP, "%s needs %s: %s", purpose, file, dlerror());
	if (library)
		dlclose(library);
	return found ? KEEL_OK : KEEL_ENOTSUP;
}
