/*
 * marked_paths.c - a hash set of the paths that an edit has dealt with. cp and mv mark their
 * targets, to refuse two sources with one name. rm marks what it will remove.
 */
#include "jobs/edit/edit.h"

static bool mark_matches(const void *item, const void *path)
{
	return span_is(*(const struct span *)path, item);
}

bool edit_is_marked(const struct edit *edit, struct span path)
{
	return table_find(&edit->marks, hash_bytes(edit->seed, path), mark_matches, &path);
}

int edit_mark(struct edit *edit, const char *path, struct keel_error *err)
{
	char *copy = arena_copy(&edit->arena, span_str(path));

	if (!copy || !VEC_PUSH(HOST_HEAP, &edit->marked, copy) ||
	    !table_add(&edit->marks, HOST_HEAP, hash_bytes(edit->seed, span_str(path)), copy))
		return FAIL_MEMORY(err);
	return KEEL_OK;
}

int edit_mark_target(struct edit *edit, const struct operand *target, struct keel_error *err)
{
	if (edit_is_marked(edit, span_str(target->at.path)))
		return FAIL_OPERAND(target, err, KEEL_EREFUSED,
				    "two sources have this name, so one would overwrite the other; "
				    "give each a place of its own");
	return edit_mark(edit, target->at.path, err);
}
