/*
 * exclude.c - which entries are neither compared nor deleted, by the rules of rsync's --exclude.
 *
 * The first rule that matches a path decides. No path is built: a pattern is matched from the
 * entry's name up through its parents, and most fail within a byte or two.
 */
#include "jobs/diff/exclude.h"

#include <string.h>

#include "jobs/diff/glob.h"
#include "jobs/diff/internal.h"
#include "tree/path.h"

#define QUOTED_BYTES 100

struct exclude_rule {
	struct glob glob;
	bool includes;
	bool anchored; /* it must match from the root, and not from any name on the way */
	bool only_directories;
	bool adds_first_slash; /* to the path, as the pattern starts with two stars */
	bool adds_last_slash; /* to a directory's path, as the pattern ends with three */
};

/* A directory of the source whose entries go into another item, its `entries_parent`. */
struct alias {
	const struct item *dir;
	struct alias *next; /* with the same entries_parent */
};

/* An entry of `dir`. Its path is the destination's up to `fork`, and then that of `source`. */
struct candidate {
	const struct item *dir;
	const char *name;
	uint32_t kind;
	const struct item *fork, *source; /* or NULL */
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

static int report_flaw(struct tree_diff *diff, const char *pattern, const char *flaw,
		       struct keel_error *err)
{
	struct keel_error complaint;

	if (!diff->request.hooks.useless_pattern)
		return KEEL_OK;
	error_set(&complaint, KEEL_EINVAL, "the pattern \"%.*s\" can match nothing: %s",
		  SPAN_ARG(quoted(pattern)), flaw);
	return diff->request.hooks.useless_pattern(diff, &complaint, err);
}

static int compile(struct tree_diff *diff, const char *pattern, struct exclude_rule *rule,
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

	if (!glob_compile(&diff->scan_heap.arena, text, &rule->glob))
		return FAIL_MEMORY(err);
	check_components(rule, text);
	return rule->glob.flaw ? report_flaw(diff, pattern, rule->glob.flaw, err) : KEEL_OK;
}

int exclude_compile(struct tree_diff *diff, struct keel_error *err)
{
	const char *const *patterns = diff->request.excludes;
	size_t count = diff->request.exclude_count, first = count;

	/* "!" cancels all that came before it. */
	while (first && strcmp(patterns[first - 1], "!") != 0)
		first--;
	diff->rules =
		arena_alloc(&diff->scan_heap.arena, (count - first) * sizeof(struct exclude_rule));
	if (!diff->rules)
		return FAIL_MEMORY(err);
	for (size_t i = first; i < count; i++)
		TRY(compile(diff, patterns[i], &diff->rules[diff->rule_count++], err));
	return KEEL_OK;
}

static bool rule_matches(const struct exclude_rule *rule, const struct candidate *entry)
{
	const struct span slash = span_of("/", 1);
	const struct item *dir = entry->dir;
	const char *name = entry->name;
	struct glob_match match;
	bool in_source = false;

	if (rule->only_directories && entry->kind != KEEL_DIRECTORY)
		return false;
	glob_begin(&match, &rule->glob);
	if (rule->adds_last_slash && entry->kind == KEEL_DIRECTORY)
		glob_prepend(&match, slash);
	while (glob_prepend(&match, span_str(name))) {
		if (entry->source && dir == entry->fork && !in_source) {
			dir = entry->source;
			in_source = true;
		}
		if (glob_matches(&match) && (!rule->anchored || !dir->parent))
			return true;
		glob_prepend(&match, slash);
		if (!dir->parent)
			return rule->adds_first_slash && glob_matches(&match);
		name = dir->name;
		dir = in_source ? item_source_parent(dir) : dir->parent;
	}
	return false;
}

static bool is_excluded(const struct tree_diff *diff, struct candidate entry)
{
	for (size_t i = 0; i < diff->rule_count; i++)
		if (rule_matches(&diff->rules[i], &entry))
			return !diff->rules[i].includes;
	return false;
}

bool exclude_in_source(const struct tree_diff *diff, const struct item *dir, const char *name,
		       uint32_t kind)
{
	return is_excluded(diff, (struct candidate){ dir, name, kind, dir, dir });
}

static uint64_t entries_parent_hash(const struct tree_diff *diff, const struct item *entries_parent)
{
	return hash_u64(diff->seed, (uintptr_t)entries_parent);
}

static bool has_entries_parent(const void *alias, const void *entries_parent)
{
	return ((const struct alias *)alias)->dir->extra->entries_parent == entries_parent;
}

static struct alias *first_alias(const struct tree_diff *diff, const struct item *entries_parent)
{
	return table_find(&diff->aliases, entries_parent_hash(diff, entries_parent),
			  has_entries_parent, entries_parent);
}

int exclude_add_alias(struct tree_diff *diff, const struct item *dir, struct keel_error *err)
{
	struct alias *alias = ARENA_NEW(&diff->scan_heap.arena, struct alias);
	struct alias *first = first_alias(diff, dir->extra->entries_parent);

	if (!alias)
		return FAIL_MEMORY(err);
	*alias = (struct alias){ dir, first ? first->next : NULL };
	if (first)
		first->next = alias;
	else if (!table_add(&diff->aliases, HOST_HEAP,
			    entries_parent_hash(diff, dir->extra->entries_parent), alias))
		return FAIL_MEMORY(err);
	return KEEL_OK;
}

bool exclude_in_dest(const struct tree_diff *diff, const struct item *dir, const char *name,
		     uint32_t kind)
{
	if (is_excluded(diff, (struct candidate){ dir, name, .kind = kind }))
		return true;
	for (const struct item *up = dir; up && diff->aliases.count; up = up->parent)
		for (const struct alias *alias = first_alias(diff, up); alias; alias = alias->next)
			if (is_excluded(diff,
					(struct candidate){ dir, name, kind, up, alias->dir }))
				return true;
	return false;
}
