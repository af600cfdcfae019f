/*
 * operand.c - resolves the operands of an edit by the rules of coreutils: whether the
 * destination is a directory to go into or a new name, what a trailing slash means, and when a
 * source and its target are the same file.
 */
#include <string.h>

#include "base/entry.h"
#include "base/text.h"
#include "jobs/edit/edit.h"
#include "tx/stage/tx.h"

const struct store *edit_store(const struct edit *edit)
{
	return edit_tx(edit) ? edit_tx(edit)->root.store : NULL;
}

static const char *path_of(const struct location *location)
{
	return location_in_image(location) ? location->inside : location->file;
}

struct span path_last_name(const char *path)
{
	size_t end = strlen(path), start;

	while (end && path[end - 1] == '/')
		end--;
	for (start = end; start && path[start - 1] != '/';)
		start--;
	return span_of(path + start, end - start);
}

struct span edit_last_name(const struct location *location)
{
	return path_last_name(path_of(location));
}

static bool is_dots(struct span name)
{
	return !name.len || span_is(name, ".") || span_is(name, "..");
}

int edit_parse(const struct edit *edit, const char *text, struct location *out,
	       struct keel_error *err)
{
	TRY(location_parse(text, job_tx_has(&edit->job_tx, KEEL_SYNC_LITERAL), out, err));
	if (edit->ops->reads_operands)
		return KEEL_OK;
	/* As in coreutils, `rm -` removes a file. */
	if (location_is_stdin(out) && !location_in_image(out))
		location_take_as_file(out);
	return location_check_not_stdin(out, err);
}

int edit_check_new_name(struct edit *edit, const char *arg, struct keel_error *err)
{
	struct location location;

	return location_parse_dest(arg, job_tx_has(&edit->job_tx, KEEL_SYNC_LITERAL), &location,
				   err);
}

/* A failure names the operand as it was typed, not the component at which resolution stopped. */
static int find(const struct edit *edit, const char *path, bool follow, struct operand *operand,
		struct keel_error *err)
{
	struct keel_tx *tx = location_in_image(&operand->location) ? edit_tx(edit) : NULL;
	int rc = resolve(tx, path, follow, &operand->at, err);

	if (rc < 0 && err)
		err->path[0] = 0;
	return error_at(err, location_suggest_image(&operand->location, rc, err),
			operand->location.text);
}

int edit_find(const struct edit *edit, const char *text, bool follow, struct operand *out,
	      struct keel_error *err)
{
	TRY(edit_parse(edit, text, &out->location, err));
	follow |= is_dots(edit_last_name(&out->location));
	return find(edit, path_of(&out->location), follow, out, err);
}

int edit_follow(const struct edit *edit, struct operand *operand, struct keel_error *err)
{
	char link[PATH_MAX + 1];

	text_format(link, sizeof(link), "/%s", operand->at.path);
	return find(edit, link, true, operand, err);
}

/* `dest` has to be a directory. */
static int refuse_dest(const struct operand *dest, int status, struct keel_error *err)
{
	if (dest->at.dangling)
		return FAIL_OPERAND(dest, err, status, DANGLING_SYMLINK);
	if (!dest->at.stat.kind)
		return error_reason(err, FAIL_OPERAND(dest, err, status, "no such directory"),
				    KEEL_REASON_NO_DIRECTORY);
	return location_suggest_image(&dest->location,
				      FAIL_OPERAND(dest, err, status, "not a directory"), err);
}

int edit_find_dest(struct edit *edit, struct keel_error *err)
{
	bool follow = !edit_has(edit, KEEL_EDIT_NO_FOLLOW) || path_ends_in_slash(edit->dest);
	struct operand dest;
	int rc = edit_find(edit, edit->dest, follow, &dest, err);

	/* A symlink that cannot be followed can still be replaced. */
	if (rc == KEEL_ELOOP || rc == KEEL_ENOTDIR || rc == KEEL_ENOENT ||
	    rc == KEEL_ENAMETOOLONG || (rc == KEEL_EACCES && edit_has(edit, KEEL_EDIT_ONTO)))
		rc = edit_find(edit, edit->dest, false, &dest, err);
	TRY(rc);
	edit->dest_at = dest.at;
	edit->into = dest.at.stat.kind == KEEL_DIRECTORY && !edit_has(edit, KEEL_EDIT_ONTO);
	if (edit->into || (edit->count == 1 && !edit_has(edit, KEEL_EDIT_INTO)))
		return KEEL_OK;
	return refuse_dest(&dest, dest.at.stat.kind ? KEEL_ENOTDIR : KEEL_ENOENT, err);
}

static int find_inside_dest(struct edit *edit, struct span name, struct operand *out,
			    struct keel_error *err)
{
	const char *text = path_join(&edit->arena, span_str(edit->dest), name);
	const char *dir = path_join(&edit->arena, span_str("/"), span_str(edit->dest_at.path));
	const char *path = dir ? path_join(&edit->arena, span_str(dir), name) : NULL;

	if (!text || !path)
		return FAIL_MEMORY(err);
	/* Parsing `text` would split a directory whose name ends in a colon. */
	TRY(edit_parse(edit, edit->dest, &out->location, err));
	out->location.text = text;
	TRY(find(edit, path, false, out, err));
	out->at.through_symlink = edit->dest_at.through_symlink;
	return KEEL_OK;
}

int edit_find_target(struct edit *edit, const struct location *source, bool is_directory,
		     struct operand *out, struct keel_error *err)
{
	return edit_find_named(edit, edit_last_name(source), is_directory, out, err);
}

int edit_find_named(struct edit *edit, struct span name, bool is_directory, struct operand *out,
		    struct keel_error *err)
{
	if (edit->into)
		return find_inside_dest(edit, is_dots(name) ? span_str("") : name, out, err);
	TRY(edit_find(edit, edit->dest, path_ends_in_slash(edit->dest), out, err));
	if (path_ends_in_slash(edit->dest) && !is_directory && out->at.stat.kind != KEEL_DIRECTORY)
		return refuse_dest(out, KEEL_ENOTDIR, err);
	return KEEL_OK;
}

int edit_path(const struct edit *edit, const char *path, const char **out, struct keel_error *err)
{
	if (!edit->has_root || !path_is_within(path, edit->root)) {
		error_set(err, KEEL_ECONFLICT, "%s", keel_status_text(KEEL_ECONFLICT));
		error_under(err, span_str(path));
		error_under(err, span_str("/"));
		return KEEL_ECONFLICT;
	}
	path += strlen(edit->root);
	*out = path + (*path == '/');
	return KEEL_OK;
}

int edit_stat(const struct edit *edit, const struct operand *operand, struct keel_stat *out,
	      struct keel_error *err)
{
	const char *path;
	int rc;

	TRY(edit_path(edit, operand->at.path, &path, err));
	rc = keel_tx_stat(edit_tx(edit), path, out, err);
	if (rc != KEEL_ENOENT)
		return edit_error_path(edit, rc, err);
	*out = (struct keel_stat){ 0 };
	return KEEL_OK;
}

int operand_check_detachable(const struct operand *operand, const char *verb,
			     struct keel_error *err)
{
	if (is_dots(edit_last_name(&operand->location)))
		return FAIL_OPERAND(
			operand, err, KEEL_EREFUSED,
			"keel does not %s a root, '.' or '..'; give a path that ends in a name",
			verb);
	if (operand->at.stat.kind != KEEL_DIRECTORY && path_ends_in_slash(operand->location.text))
		return FAIL_OPERAND(operand, err, KEEL_ENOTDIR, "not a directory");
	return KEEL_OK;
}

int operand_fail_missing(const struct operand *operand, struct keel_error *err)
{
	return FAIL_OPERAND(operand, err, KEEL_ENOENT, "%s",
			    operand->at.dangling ? DANGLING_SYMLINK
						 : keel_status_text(KEEL_ENOENT));
}

int operand_check_parent(const struct operand *target, struct keel_error *err)
{
	const struct resolved *at = &target->at;

	if (at->stat.kind || !strchr(at->path + at->parent_bytes + 1, '/'))
		return KEEL_OK;
	if (at->dangling)
		return FAIL_OPERAND(target, err, KEEL_ENOENT, DANGLING_SYMLINK);
	return error_reason(err,
			    FAIL_OPERAND(target, err, KEEL_ENOENT, "its directory does not exist"),
			    KEEL_REASON_NO_DIRECTORY);
}

int operand_check_distinct(const struct operand *source, const struct operand *target,
			   struct keel_error *err)
{
	const struct resolved *from = &source->at, *to = &target->at;

	if (to->stat.kind && from->stat.inode == to->stat.inode &&
	    from->mount.dev_major == to->mount.dev_major &&
	    from->mount.dev_minor == to->mount.dev_minor)
		return FAIL_OPERAND(target, err, KEEL_EREFUSED, "is the same file as %s",
				    source->location.text);
	if (from->stat.kind == KEEL_DIRECTORY && path_is_within(to->path, from->path))
		return FAIL_OPERAND(target, err, KEEL_EREFUSED,
				    "is inside its source, %s; choose a place outside it",
				    source->location.text);
	return KEEL_OK;
}
