/* exclude.c - patterns, matched from their last component up an item's parents. */
#include <fnmatch.h>
#include <string.h>

#include "base/entry.h"
#include "jobs/sync/job.h"

struct part {
	const char *glob; /* NULL for any number of components */
	const struct part *before;
};

struct pattern {
	const struct part *last;
	bool only_directories;
};

/* A path, as its last name and the directory that holds it. `name` is NULL once it is used up. */
struct tail {
	const char *name;
	const struct item *parent;
};

static int add_part(struct sync *sync, struct pattern *pattern, struct span glob,
		    struct keel_error *err)
{
	struct part *part = ARENA_NEW(&sync->source_side.arena, struct part);
	bool any = span_equal(glob, span_str("**"));

	if (!part)
		return FAIL_MEMORY(err);
	*part = (struct part){ any ? NULL : arena_copy(&sync->source_side.arena, glob),
			       pattern->last };
	pattern->last = part;
	return any || part->glob ? KEEL_OK : FAIL_MEMORY(err);
}

static int compile(struct sync *sync, const char *text, struct pattern *pattern,
		   struct keel_error *err)
{
	struct span rest = span_str(text), glob;
	const struct part *start;

	pattern->only_directories = rest.len && text[rest.len - 1] == '/';
	if (text[0] != '/' && !span_starts_with(rest, "./"))
		TRY(add_part(sync, pattern, span_str("**"), err));
	start = pattern->last;
	while (path_next(&rest, &glob))
		TRY(add_part(sync, pattern, glob, err));
	if (pattern->last == start)
		return FAIL(err, KEEL_EINVAL, "the pattern \"%s\" names nothing to exclude", text);

	/* At the end, "**" is what a directory holds, and not the directory. */
	return pattern->last->glob ? KEEL_OK : add_part(sync, pattern, span_str("*"), err);
}

int exclude_compile(struct sync *sync, struct keel_error *err)
{
	size_t count = sync->options->exclude_count;

	sync->patterns = arena_alloc(&sync->source_side.arena, count * sizeof(*sync->patterns));
	if (!sync->patterns)
		return FAIL_MEMORY(err);
	for (size_t i = 0; i < count; i++)
		TRY(compile(sync, sync->options->excludes[i], &sync->patterns[i], err));
	return KEEL_OK;
}

static struct tail tail_up(struct tail tail)
{
	return (struct tail){ tail.parent->parent ? tail.parent->name : NULL, tail.parent->parent };
}

/* On a mismatch, the latest "**" takes one more component. Earlier ones need never be retried. */
static bool parts_match(const struct part *part, struct tail tail)
{
	const struct part *any = NULL;
	struct tail after_any = tail;

	while (part || tail.name) {
		if (part && !part->glob) {
			if (!part->before)
				return true;
			any = part;
			after_any = tail;
			part = part->before;
		} else if (part && tail.name && fnmatch(part->glob, tail.name, 0) == 0) {
			part = part->before;
			tail = tail_up(tail);
		} else if (any && after_any.name) {
			part = any->before;
			tail = after_any = tail_up(after_any);
		} else {
			return false;
		}
	}
	return true;
}

bool exclude_matches(const struct sync *sync, const struct item *parent, const char *name,
		     uint32_t kind)
{
	for (size_t i = 0; i < sync->options->exclude_count; i++) {
		const struct pattern *pattern = &sync->patterns[i];

		if ((kind == KEEL_DIRECTORY || !pattern->only_directories) &&
		    parts_match(pattern->last, (struct tail){ name, parent }))
			return true;
	}
	return false;
}
