/*
 * link.c - keel_link(), which is ln. For each operand it stages the removal of whatever has the new
 * name, if that was asked for, and then a symlink or a hard link.
 *
 * As in the other edits, `target` is the path that gets the new entry. What a symlink holds is
 * called its text.
 */
#include <string.h>

#include "base/entry.h"
#include "jobs/edit/edit.h"

static int find_target(struct edit *edit, const char *path, struct operand *target,
		       struct keel_error *err)
{
	TRY(edit_find_named(edit, path_last_name(path), false, target, err));
	return operand_check_parent(target, err);
}

/* Free the target's name. `*replaces` says whether it was taken. */
static int make_room(struct edit *edit, struct operand *target, const char *path, bool *replaces,
		     struct keel_error *err)
{
	TRY(edit_stat(edit, target, &target->at.stat, err));
	*replaces = target->at.stat.kind;
	if (!*replaces)
		return KEEL_OK;
	if (target->at.stat.kind == KEEL_DIRECTORY)
		return FAIL_OPERAND(target, err, KEEL_EISDIR,
				    "is a directory, which cannot be overwritten by a link");
	if (!edit_has(edit, KEEL_EDIT_REPLACE))
		return FAIL_OPERAND(target, err, KEEL_EEXIST, "%s", keel_status_text(KEEL_EEXIST));
	return edit_error_path(edit, keel_tx_remove(edit_tx(edit), path, err), err);
}

static void record(struct edit *edit, const struct operand *target, bool replaces,
		   const struct keel_stat *stat)
{
	++*(replaces ? &edit->result.replaced : &edit->result.created);
	edit_record(edit, span_str(edit_report_name(edit, target)),
		    (struct keel_change){
			    .action = replaces ? KEEL_CHANGE_REPLACE : KEEL_CHANGE_CREATE,
			    .kind = stat->kind,
			    .size_bytes = stat->size_bytes,
		    });
}

/* Replacing a file by a link to itself would lose it. */
static int check_not_itself(const struct edit *edit, const char *arg, const struct resolved *source,
			    const struct operand *target, struct keel_error *err)
{
	if (!edit_has(edit, KEEL_EDIT_REPLACE) || !target->at.stat.kind ||
	    strcmp(source->path, target->at.path) != 0)
		return KEEL_OK;
	return FAIL_OPERAND(target, err, KEEL_EREFUSED, "is the same file as %s", arg);
}

/* Hard links */

static int find_source(struct edit *edit, const char *arg, struct operand *source,
		       struct keel_error *err)
{
	TRY(edit_find(edit, arg, edit_has(edit, KEEL_EDIT_FOLLOW) || path_ends_in_slash(arg),
		      source, err));
	if (source->at.stat.kind == KEEL_DIRECTORY)
		return FAIL_OPERAND(source, err, KEEL_EISDIR,
				    "is a directory, which cannot have a hard link");
	return source->at.stat.kind ? operand_check_detachable(source, "link", err) : KEEL_OK;
}

static int declare_hard(struct edit *edit, const char *arg, struct keel_error *err)
{
	struct operand source, target;

	TRY(find_source(edit, arg, &source, err));
	TRY(edit_find_target(edit, &source.location, false, &target, err));
	TRY(edit_declare(edit, &target, target.at.parent_bytes, err));
	return source.at.stat.kind ? edit_declare(edit, &source, source.at.parent_bytes, err)
				   : edit_declare_if_pending(edit, &source, err);
}

static int stage_hard(struct edit *edit, const char *arg, struct keel_error *err)
{
	struct operand source, target;
	const char *from, *to;
	bool replaces;

	TRY(find_source(edit, arg, &source, err));
	if (!source.at.stat.kind)
		return operand_fail_missing(&source, err);
	TRY(edit_find_target(edit, &source.location, false, &target, err));
	TRY(operand_check_parent(&target, err));
	TRY(check_not_itself(edit, arg, &source.at, &target, err));
	TRY(edit_mark_target(edit, &target, err));
	if (edit_has(edit, KEEL_EDIT_REPLACE) && target.at.stat.kind &&
	    target.at.stat.inode == source.at.stat.inode) {
		edit->result.unchanged++;
		return KEEL_OK;
	}

	TRY(edit_path(edit, source.at.path, &from, err));
	TRY(edit_path(edit, target.at.path, &to, err));
	TRY(make_room(edit, &target, to, &replaces, err));
	TRY(edit_error_path(edit, keel_tx_link(edit_tx(edit), from, to, err), err));
	record(edit, &target, replaces, &source.at.stat);
	return KEEL_OK;
}

/* Symlinks */

/* Resolve `path` from the working directory or, in an image, from its root. */
static int resolve_text(const struct edit *edit, const char *path, struct resolved *out,
			struct keel_error *err)
{
	return resolve(edit->job_tx.target.image ? edit_tx(edit) : NULL, path, true, out, err);
}

/* If `arg` is a location in the volume that is written, its path there. Otherwise NULL. */
static const char *path_in_volume(const struct edit *edit, const char *arg)
{
	const struct location *dest = &edit->job_tx.dest;
	struct location location;

	if (!location_in_image(dest) || location_parse(arg, false, &location, NULL) < 0 ||
	    !location_in_image(&location) || !location_same_volume(&location, dest))
		return NULL;
	return location.inside;
}

/* For a relative link, the operand is a path. In an image it may have the image's name in front. */
static const char *path_of_text(const struct edit *edit, const char *arg)
{
	const char *inside = path_in_volume(edit, arg);
	struct keel_error warning;

	if (!inside)
		return arg;
	if (edit_has(edit, KEEL_EDIT_RELATIVE))
		return inside;
	error_set(&warning, KEEL_EINVAL,
		  "the symlink holds this as it is, with the image's name; its path there is /%s",
		  inside);
	error_under(&warning, span_str(arg));
	edit_warn(edit, &warning);
	return arg;
}

/* Append the way from the directory `from` to `to`. Both are resolved paths. */
static void put_relative_path(struct buf *out, struct span from, struct span to)
{
	struct span from_name, to_name, from_rest = from, to_rest = to;

	while (path_next(&from_rest, &from_name) && path_next(&to_rest, &to_name) &&
	       span_equal(from_name, to_name)) {
		from = from_rest;
		to = to_rest;
	}
	while (path_next(&from, &from_name))
		buf_put(out, span_str(out->len ? "/.." : ".."));
	while (path_next(&to, &to_name)) {
		buf_put(out, span_of("/", out->len > 0));
		buf_put(out, to_name);
	}
	buf_put(out, span_of(".", !out->len));
}

static int compose_text(const struct edit *edit, const char *path, const struct operand *target,
			struct buf *out, struct keel_error *err)
{
	struct resolved source;
	int rc = resolve_text(edit, path, &source, err);

	if (rc == KEEL_OK)
		TRY(check_not_itself(edit, path, &source, target, err));
	if (!edit_has(edit, KEEL_EDIT_RELATIVE))
		buf_put(out, span_str(path));
	else if (rc == KEEL_OK)
		put_relative_path(out, span_of(target->at.path, target->at.parent_bytes),
				  span_str(source.path));
	else
		return error_at(err, rc, path);
	return buf_str(out) ? KEEL_OK : FAIL_MEMORY(err);
}

static int declare_symbolic(struct edit *edit, const char *arg, struct keel_error *err)
{
	struct operand target;

	TRY(find_target(edit, arg, &target, err));
	return edit_declare(edit, &target, target.at.parent_bytes, err);
}

static int stage_symbolic(struct edit *edit, const char *arg, struct keel_error *err)
{
	const struct keel_attrs owner = job_tx_owner(&edit->job_tx);
	CLEANUP(buf_free) struct buf text = buf_on(HOST_HEAP);
	const char *path = path_of_text(edit, arg), *to;
	struct operand target;
	bool replaces;

	TRY(find_target(edit, path, &target, err));
	TRY(compose_text(edit, path, &target, &text, err));
	TRY(edit_path(edit, target.at.path, &to, err));
	TRY(make_room(edit, &target, to, &replaces, err));
	job_tx_need(&edit->job_tx, 0);
	TRY(edit_error_path(edit, keel_tx_symlink(edit_tx(edit), to, buf_str(&text), &owner, err),
			    err));
	record(edit, &target, replaces, &(struct keel_stat){ .kind = KEEL_SYMLINK });
	return KEEL_OK;
}

static int stage(struct edit *edit, struct keel_error *err)
{
	return edit_each(edit, edit->ops->takes_text ? stage_symbolic : stage_hard, err);
}

int keel_link(const char *const *targets, size_t count, const char *dest,
	      const struct keel_edit_options *options, struct keel_sync_result *result,
	      struct keel_error *err)
{
	static const struct edit_ops hard = { .declare = declare_hard, .stage = stage };
	static const struct edit_ops symbolic = {
		.takes_text = true,
		.declare = declare_symbolic,
		.stage = stage,
	};
	const struct edit_ops *ops =
		options && options->flags & KEEL_EDIT_SYMBOLIC ? &symbolic : &hard;

	return edit_run((struct edit_request){ ops, targets, count, dest, options, NULL }, result,
			err);
}
