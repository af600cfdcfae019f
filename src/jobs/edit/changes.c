/* changes.c - what an edit remembers: paths that it has dealt with, and changes to report. */
#include <string.h>
#include <unistd.h>

#include "jobs/edit/edit.h"

static bool mark_matches(const void *item, const void *path)
{
	return span_equal(span_str(item), *(const struct span *)path);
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

int edit_mark_target(struct edit *edit, const struct spot *target, struct keel_error *err)
{
	if (edit_is_marked(edit, span_str(target->at.path)))
		return FAIL_SPOT(target, err, KEEL_EREFUSED,
				 "two sources have this name, so one would overwrite the other; "
				 "give each a place of its own");
	return edit_mark(edit, target->at.path, err);
}

/* `path`, which is from "/", as seen from the working directory. NULL if it is not below that. */
static const char *below_working_directory(const char *path)
{
	char cwd[PATH_MAX];

	if (!getcwd(cwd, sizeof(cwd)) || !path_is_within(path, cwd + 1))
		return NULL;
	path += strlen(cwd + 1);
	return *path ? path + (*path == '/') : ".";
}

const char *edit_report_name(struct edit *edit, const struct spot *spot)
{
	const char *root = "/", *path = spot->at.path, *relative = NULL, *name;

	if (!spot->at.through_symlink || !edit->job_tx.options.on_change)
		return spot->location.text;
	if (location_in_image(&spot->location))
		root = edit->root_text;
	else if (spot->location.file[0] != '/')
		relative = below_working_directory(path);
	name = relative ? arena_copy(&edit->arena, span_str(relative))
			: path_join(&edit->arena, span_str(root), span_str(path));
	edit->changes_failed |= !name;
	return name ? name : "";
}

void edit_record(struct edit *edit, struct span under, struct keel_change change)
{
	if (!edit->job_tx.options.on_change)
		return;
	change.path = path_join(&edit->arena, under, span_str(change.path ? change.path : ""));
	if (!change.path || !VEC_PUSH(HOST_HEAP, &edit->changes, change))
		edit->changes_failed = true;
}
