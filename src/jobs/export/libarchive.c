/* libarchive.c - loads libarchive.so.13, and fills the table of its functions. */
#include "jobs/export/libarchive.h"

#include "jobs/common/shared_library.h"

int libarchive_load(struct libarchive *out, struct keel_error *err)
{
#define SYMBOL(member, symbol) { #symbol, &out->member },
	const struct shared_symbol symbols[] = { LIBARCHIVE_CALLS(SYMBOL) };
#undef SYMBOL

	return shared_library_load("libarchive.so.13", "writing this archive", symbols,
				   ARRAY_LEN(symbols), err);
}
