/*
 * report.c - collects the changes that an edit stages, under the names that the user gave, for the
 * on_change() callback after the commit.
 */
#include <string.h>
#include <unistd.h>

#include "jobs/edit/edit.h"

/* `path`, which is from "/", as seen from the working directory. NULL if it is not below that. */
static const char *below_working_directory(const char *path)
{
	char cwd[PATH_MAX];

	if (!getcwd(cwd, sizeof(cwd)) || !path_is_within(path, cwd + 1))
		return NULL;
	path += strlen(cwd + 1);
	return *path ? path + (*path == '/') : ".";
}

const char *edit_report_name(struct edit *edit, const struct operand *operand)
{
	const char *root = "/", *path = operand->at.path, *relative = NULL, *name;

	if (!operand->at.through_symlink || !edit->job_tx.options.on_change)
		return operand->location.text;
	if (location_in_image(&operand->location))
		root = edit->root_text;
	else if (operand->location.file[0] != '/')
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
