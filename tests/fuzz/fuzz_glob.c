/*
 * fuzz_glob.c - fuzzes the matcher of wildcards, in both dialects.
 *
 * The input is a pattern, a NUL, and a name. Where shells and fnmatch(3) agree, so must keel.
 */
#include <fnmatch.h>
#include <string.h>

#include "base/entry.h"
#include "fuzz/fuzz.h"
#include "linux/sys/runtime.h"
#include "tree/glob.h"

static bool is_ascii(struct span text)
{
	for (size_t i = 0; i < text.len; i++)
		if (text.ptr[i] > INT8_MAX)
			return false;
	return true;
}

/*
 * They differ over what is malformed, and over "[." and "[=". glibc also takes the dot in "*?[.]"
 * for a leading one, so it is given no FNM_PERIOD.
 */
static void compare(const char *pattern, const char *name, bool matches, bool is_flawed)
{
	bool is_hidden = name[0] == '.' && pattern[pattern[0] == '\\'] != '.';

	if (is_flawed || !strpbrk(pattern, GLOB_WILDCARDS) || strstr(pattern, "[.") ||
	    strstr(pattern, "[=") || strstr(pattern, "[:"))
		return;
	ASSERT(matches == (!is_hidden && fnmatch(pattern, name, 0) == 0));
}

int fuzz(struct span input, struct keel_error *err)
{
	CLEANUP(arena_free) struct arena arena = arena_on(HOST_HEAP);
	const struct span text = span_of(input.ptr, span_find(input, 0));
	const struct span name = span_after(input, text.len + 1);
	const char *pattern = arena_copy(&arena, text);
	struct glob exact, any_case, for_paths;
	struct glob_match match;

	if (text.len > GLOB_MAX_BYTES || !name_is_valid(name) || strchr(pattern, '/'))
		return FAIL(err, KEEL_EINVAL, "no pattern and name");
	ASSERT(glob_compile(&arena, pattern, &for_paths) &&
	       glob_compile_for_names(&arena, pattern, false, &exact) &&
	       glob_compile_for_names(&arena, pattern, true, &any_case));
	glob_begin(&match, &for_paths);
	glob_prepend(&match, name);
	ASSERT(!exact.only_name || span_is(name, exact.only_name) || !is_ascii(text) ||
	       !glob_matches_name(&exact, name));
	if (!glob_matches_name(&any_case, name) && !strpbrk(pattern, "!^") && is_ascii(text))
		ASSERT(!glob_matches_name(&exact, name));
	if (is_ascii(input))
		compare(pattern, arena_copy(&arena, name), glob_matches_name(&exact, name),
			for_paths.flaw);
	return KEEL_OK;
}
