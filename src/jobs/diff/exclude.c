/*
 * exclude.c - which entries of a comparison are neither compared nor deleted. No path is built: the
 * patterns are matched against an item's chain of parents.
 */
#include "jobs/diff/exclude.h"

#include "jobs/diff/internal.h"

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
	bool is_exact; /* as in struct reverse_path */
};

struct candidate_path {
	struct reverse_path reverse;
	struct candidate entry;
	const struct item *dir; /* holds the name that was given last */
	bool in_source;
};

static int report_flaw(void *context, const struct keel_error *flaw, struct keel_error *err)
{
	struct tree_diff *diff = context;

	return diff->request.hooks.useless_pattern(diff, flaw, err);
}

int exclude_compile(struct tree_diff *diff, struct keel_error *err)
{
	const struct diff_request *request = &diff->request;

	diff->excludes.ignores_case =
		request->dest->ignores_case || fs_has(&request->source->traits, FS_TRAIT_DOS_NAMES);
	return exclude_set_compile(&diff->excludes, request->excludes, request->exclude_count,
				   request->hooks.useless_pattern ? report_flaw : NULL, diff, err);
}

static struct span next_name(struct reverse_path *reverse, bool restart, bool *is_first)
{
	struct candidate_path *path = CONTAINER_OF(reverse, struct candidate_path, reverse);
	const char *name = restart ? path->entry.name : path->dir->name;

	if (restart) {
		path->dir = path->entry.dir;
		path->in_source = false;
	} else {
		path->dir = path->in_source ? item_source_parent(path->dir) : path->dir->parent;
	}
	if (path->entry.source && path->dir == path->entry.fork && !path->in_source) {
		path->dir = path->entry.source;
		path->in_source = true;
	}
	*is_first = !path->dir->parent;
	return span_str(name);
}

static bool is_excluded(const struct tree_diff *diff, struct candidate entry)
{
	struct candidate_path path = { { next_name, entry.is_exact }, .entry = entry };

	return exclude_set_matches_reverse(&diff->excludes, &path.reverse, entry.kind);
}

bool exclude_in_source(const struct tree_diff *diff, const struct item *dir, const char *name,
		       uint32_t kind, bool has_twin)
{
	return is_excluded(diff, (struct candidate){ dir, name, kind, dir, dir, has_twin });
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
			if (is_excluded(diff, (struct candidate){ dir, name, kind, up, alias->dir,
								  false }))
				return true;
	return false;
}
