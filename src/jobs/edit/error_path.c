/*
 * error_path.c - rewrites the path in an error so that it starts as the user typed it.
 *
 * On the host an edit works with resolved, absolute paths, which the user may not recognize. This
 * resolves each prefix of each operand, and picks the one that leads closest to the error's path.
 */
#include <string.h>

#include "base/text.h"
#include "jobs/edit/edit.h"

/* The typed path that leads closest to `path`, so far. */
struct spelling {
	const char *path; /* from "/", as in struct resolved */
	char typed[PATH_MAX];
	const char *rest; /* of `path`, below `typed`; NULL until one is found */
	bool is_typed; /* the path is an operand's own text already */
};

static void try_spelling(struct spelling *best, const char *typed, bool follow)
{
	struct resolved at;
	const char *rest;

	if (resolve(NULL, *typed ? typed : ".", follow, &at, NULL) < 0 ||
	    !path_is_within(best->path, at.path))
		return;
	rest = best->path + strlen(at.path);
	if (best->rest && rest <= best->rest)
		return;
	best->rest = rest;
	text_format(best->typed, sizeof(best->typed), "%s", typed);
}

/* Try the operand, and each directory that it names on the way. */
static void try_operand(const struct edit *edit, const char *text, struct spelling *best)
{
	struct location location;
	char *typed = location.file;
	size_t len;

	if (edit_parse(edit, text, &location, NULL) < 0)
		return;
	if (location_in_image(&location)) {
		best->is_typed |= *text == '/' && span_starts_with(span_str(best->path), text + 1);
		return;
	}
	best->is_typed |= *text == '/' && path_is_within(best->path, text + 1);
	try_spelling(best, typed, false);
	try_spelling(best, typed, true);
	for (len = strlen(typed); len > (*typed == '/');) {
		while (len && typed[len - 1] != '/')
			len--;
		while (len > 1 && typed[len - 1] == '/')
			len--;
		typed[len] = 0;
		try_spelling(best, typed, true);
	}
}

void edit_error_path_as_typed(const struct edit *edit, struct keel_error *err)
{
	char path[sizeof(err->path)];
	struct spelling best = { .path = path };

	if (!err || err->path[0] != '/' || location_in_image(&edit->job_tx.dest))
		return;
	text_format(path, sizeof(path), "%s", err->path + 1);
	if (edit->dest)
		try_operand(edit, edit->dest, &best);
	for (size_t i = 0; i < edit->count && !best.is_typed && !edit->ops->takes_text; i++)
		try_operand(edit, edit->operands[i], &best);
	if (!best.rest || best.is_typed)
		return;
	text_format(err->path, sizeof(err->path), "%s", best.rest + (*best.rest == '/'));
	error_under(err, span_str(*best.typed || *err->path ? best.typed : "."));
}
