/*
 * parted_hardlinks.c - keeps a warning for each of the first few files that lose their hard links,
 * and counts the rest.
 */
#include "jobs/common/parted_hardlinks.h"

void parted_links_add(struct parted_links *parted, const char *path)
{
	if (parted->count < PARTED_LINKS_NAMED) {
		struct keel_error *warning = &parted->named[parted->count];

		error_set(warning, KEEL_EFILETYPE,
			  "is parted from its other hard links, which do not change with it");
		error_under(warning, span_str(path));
	}
	parted->count++;
}

void parted_links_warn(const struct parted_links *parted, const struct location *root,
		       keel_warning_fn *on_warning, void *context)
{
	struct keel_error warning;

	if (!on_warning)
		return;
	for (uint64_t i = 0; i < MIN(parted->count, PARTED_LINKS_NAMED); i++) {
		warning = parted->named[i];
		location_root_error_path(root, warning.code, &warning);
		on_warning(context, &warning);
	}
	if (parted->count <= PARTED_LINKS_NAMED)
		return;
	error_set(&warning, KEEL_EFILETYPE, "in all, %ju entries are parted from their hard links",
		  (uintmax_t)parted->count);
	on_warning(context, &warning);
}
