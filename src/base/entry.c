/* entry.c - validates file names, recognizes .keel, splits paths, and names the kinds of entry. */
#include "base/entry.h"

bool name_is_valid(struct span name)
{
	return name.len >= 1 && name.len <= KEEL_NAME_MAX && span_find(name, '/') == name.len &&
	       span_find(name, 0) == name.len && !span_is(name, ".") && !span_is(name, "..");
}

bool name_is_private(struct span name)
{
	/* Unicode folds the Kelvin sign to 'k'. No other character folds into this name. */
	static const char spellings[][8] = { PRIVATE_NAME, ".\u212aeel" };

	for (size_t i = 0; i < ARRAY_LEN(spellings); i++) {
		struct span want = span_str(spellings[i]);
		size_t same = 0;

		while (same < MIN(name.len, want.len) &&
		       ascii_lower(name.ptr[same]) == want.ptr[same])
			same++;
		if (same == want.len && same == name.len)
			return true;
	}
	return false;
}

bool path_next(struct span *path, struct span *name)
{
	struct span slash;

	while (path->len && span_take(path, span_find(*path, '/'), name)) {
		span_take(path, 1, &slash);
		if (name->len && !span_is(*name, "."))
			return true;
	}
	return false;
}

const char *keel_kind_name(uint32_t kind)
{
	static const char names[][12] = {
		"unknown", "file", "directory", "symlink", "fifo", "socket", "char", "block",
	};

	return names[kind_is_valid(kind) ? kind : 0];
}
