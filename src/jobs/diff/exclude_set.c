/*
 * exclude_set.c - matches paths by the rules of rsync's --exclude.
 *
 * The first rule that matches a path decides. A pattern is matched from the entry's name up through
 * its parents, and most fail within a byte or two.
 */
#include "jobs/diff/exclude_set.h"

#include <keel/types.h>
#include <string.h>

#include "base/dos_name.h"
#include "base/entry.h"
#include "linux/sys/runtime.h"
#include "tree/glob.h"
#include "tree/path.h"

#define QUOTED_BYTES 100

struct exclude_rule {
	struct glob glob;
	struct glob folded; /* of the pattern after fold() */
	bool includes;
	bool anchored; /* it must match from the root, and not from any name on the way */
	bool only_directories;
	bool adds_first_slash; /* to the path, as the pattern starts with two stars */
	bool adds_last_slash; /* to a directory's path, as the pattern ends with three */
};

static size_t count_slashes(const char *text)
{
	size_t count = 0;

	for (; *text; text++)
		count += *text == '/';
	return count;
}

static bool has_impossible_name(const char *text)
{
	for (;; text++) {
		size_t len = strcspn(text, "/");

		if (len <= 2 && strspn(text, ".") == len)
			return true;
		text += len;
		if (!*text)
			return false;
	}
}

/* Find the flaws that are not in the wildcards. `text` has lost its first and last slash. */
static void check_components(struct exclude_rule *rule, const char *text)
{
	if (has_impossible_name(text))
		rule->glob.flaw = "no path has \"//\", \".\" or \"..\" in it";
	/* rsync holds such a pattern against one more component than it can match. */
	if (!rule->anchored && !strstr(text, "**") && count_slashes(text) != rule->glob.slashes)
		rule->glob.flaw = "it has a slash inside [ ]";
}

/* As much of it as leaves room for the rest of a message. */
static struct span quoted(const char *pattern)
{
	return span_of(pattern, strnlen(pattern, QUOTED_BYTES));
}

/* ASCII ends up in lower case, so that a class such as [:digit:] keeps its name. */
static struct span fold(struct span text, struct buf *out)
{
	buf_reset(out);
	dos_name_fold(text, out);
	for (size_t i = 0; i < out->len; i++)
		out->ptr[i] = ascii_lower(out->ptr[i]);
	return buf_span(out);
}

static bool compile_folded(struct arena *arena, const char *text, struct exclude_rule *rule)
{
	char storage[GLOB_MAX_BYTES + 1];
	struct buf folded = buf_fixed(storage, GLOB_MAX_BYTES);

	storage[fold(span_str(text), &folded).len] = 0;
	if (!rule->glob.flaw && !folded.failed)
		return glob_compile(arena, storage, &rule->folded);
	rule->folded = rule->glob;
	return true;
}

static int compile(struct arena *arena, const char *pattern, struct exclude_rule *rule,
		   struct keel_error *err)
{
	bool has_sign = (pattern[0] == '+' || pattern[0] == '-') && pattern[1] == ' ';
	const char *start = pattern + (has_sign ? 2 : 0);
	char text[GLOB_MAX_BYTES + 1];
	size_t len;

	if (strlen(start) > GLOB_MAX_BYTES)
		return FAIL(err, KEEL_EINVAL, "the pattern \"%.*s...\" is over %d bytes",
			    SPAN_ARG(quoted(pattern)), GLOB_MAX_BYTES);
	*rule = (struct exclude_rule){
		.includes = has_sign && pattern[0] == '+',
		.only_directories = path_ends_in_slash(start),
		.adds_first_slash = span_starts_with(span_str(start), "**"),
	};
	/* To rsync, "./a" matches nothing. Whoever writes it means "/a". */
	start += span_starts_with(span_str(start), "./");
	rule->anchored = *start == '/';
	start += rule->anchored;
	if (!*start)
		return FAIL(err, KEEL_EINVAL, "the pattern \"%s\" names nothing", pattern);
	len = strlen(start) - rule->only_directories;
	mem_copy(text, start, len);
	text[len] = 0;
	rule->adds_last_slash = len >= 3 && strcmp(text + len - 3, "***") == 0;

	if (!glob_compile(arena, text, &rule->glob))
		return FAIL_MEMORY(err);
	check_components(rule, text);
	return compile_folded(arena, text, rule) ? KEEL_OK : FAIL_MEMORY(err);
}

int exclude_set_compile(struct exclude_set *set, const char *const *patterns, size_t count,
			exclude_flaw_fn *on_flaw, void *context, struct keel_error *err)
{
	size_t first = count;

	/* "!" cancels all that came before it. */
	while (first && strcmp(patterns[first - 1], "!") != 0)
		first--;
	if (first == count)
		return KEEL_OK;
	set->arena = arena_on(HOST_HEAP);
	set->rules = arena_alloc(&set->arena, (count - first) * sizeof(struct exclude_rule));
	if (!set->rules)
		return FAIL_MEMORY(err);
	for (size_t i = first; i < count; i++) {
		struct exclude_rule *rule = &set->rules[set->count];
		struct keel_error flaw;

		TRY(compile(&set->arena, patterns[i], rule, err));
		set->count++;
		if (!rule->glob.flaw || !on_flaw)
			continue;
		error_set(&flaw, KEEL_EINVAL, "the pattern \"%.*s\" can match nothing: %s",
			  SPAN_ARG(quoted(patterns[i])), rule->glob.flaw);
		TRY(on_flaw(context, &flaw, err));
	}
	return KEEL_OK;
}

void exclude_set_free(struct exclude_set *set)
{
	arena_free(&set->arena);
	*set = (struct exclude_set){ 0 };
}

static bool rule_matches(const struct exclude_rule *rule, struct reverse_path *path, uint32_t kind,
			 bool folds)
{
	const struct span slash = span_of("/", 1);
	uint8_t storage[2 * KEEL_NAME_MAX];
	struct buf folded = buf_fixed(storage, sizeof(storage));
	struct glob_match match;
	bool is_first;

	if (rule->only_directories && kind != KEEL_DIRECTORY)
		return false;
	glob_begin(&match, folds ? &rule->folded : &rule->glob);
	if (rule->adds_last_slash && kind == KEEL_DIRECTORY)
		glob_prepend(&match, slash);
	for (struct span name = path->next(path, true, &is_first);
	     glob_prepend(&match, folds ? fold(name, &folded) : name);
	     name = path->next(path, false, &is_first)) {
		if (glob_matches(&match) && (!rule->anchored || is_first))
			return true;
		glob_prepend(&match, slash);
		if (is_first)
			return rule->adds_first_slash && glob_matches(&match);
	}
	return false;
}

bool exclude_set_matches_reverse(const struct exclude_set *set, struct reverse_path *path,
				 uint32_t kind)
{
	bool folds = set->ignores_case && !path->is_exact;

	for (size_t i = 0; i < set->count; i++)
		if (rule_matches(&set->rules[i], path, kind, false) ||
		    (folds && rule_matches(&set->rules[i], path, kind, true)))
			return !set->rules[i].includes;
	return false;
}

struct string_path {
	struct reverse_path reverse;
	struct span text;
	size_t end; /* of the next name */
};

static struct span next_in_string(struct reverse_path *reverse, bool restart, bool *is_first)
{
	struct string_path *path = CONTAINER_OF(reverse, struct string_path, reverse);
	size_t end = restart ? path->text.len : path->end, start = end;

	while (start && path->text.ptr[start - 1] != '/')
		start--;
	*is_first = start == 0;
	path->end = *is_first ? 0 : start - 1;
	return span_of(path->text.ptr + start, end - start);
}

bool exclude_set_matches(const struct exclude_set *set, struct span path, uint32_t kind)
{
	struct string_path names = { { .next = next_in_string }, .text = path };

	return path.len && exclude_set_matches_reverse(set, &names.reverse, kind);
}

bool exclude_set_hides(const struct exclude_set *set, struct span path, uint32_t kind)
{
	for (size_t i = 0; set->count && i < path.len; i++)
		if (path.ptr[i] == '/' &&
		    exclude_set_matches(set, span_of(path.ptr, i), KEEL_DIRECTORY))
			return true;
	return exclude_set_matches(set, path, kind);
}
