/*
 * copy.c - keel_copy(), which is cp. Each source is staged as a small sync to its target, and all
 * of them share one transaction. A stream, or a file that is appended, goes to write_file.c.
 */
#include <libgen.h>
#include <string.h>

#include "base/attrs.h"
#include "base/dos_name.h"
#include "base/text.h"
#include "jobs/edit/edit.h"
#include "jobs/sync/sync.h"
#include "linux/dirstore/dirstore.h"
#include "linux/sys/inode.h"
#include "tx/stage/tx.h"

/* One source, and where it goes. */
struct copy {
	struct edit *edit;
	struct location source;
	struct tree *tree;
	uint32_t kind;
	struct operand target;
	const char *target_name; /* in the report */
	struct sync *sync;
};

static void copy_free(struct copy *copy)
{
	sync_free(copy->sync);
	if (copy->tree != copy->edit->verified)
		tree_drop(&copy->tree);
}

static int take_kind(void *context, const struct tree_entry *entry, struct keel_error *err)
{
	*(uint32_t *)context = entry->stat.kind;
	return KEEL_OK;
}

/* A source is opened twice on the host, but one that has a digest may be a pipe. */
static int open_tree(struct copy *copy, struct keel_error *err)
{
	struct edit *edit = copy->edit;
	bool is_verified = edit->job_tx.image.sha256 && !location_in_image(&copy->source);

	if (is_verified && edit->verified)
		copy->tree = edit->verified;
	else
		TRY(image_set_open_tree(&edit->image_set, &copy->source,
					edit_has(edit, KEEL_EDIT_FOLLOW), &copy->tree, err));
	if (is_verified)
		edit->verified = copy->tree;
	return KEEL_OK;
}

/* Whether the source is the bytes of a pipe, which lie nowhere on the host. */
static bool is_stream(const struct edit *edit, const struct location *source)
{
	bool reads_pipes = edit->job_tx.image.sha256 || (edit_has(edit, KEEL_EDIT_FOLLOW) &&
							 !edit_has(edit, KEEL_EDIT_RECURSIVE));

	return !location_in_image(source) &&
	       (location_is_stdin(source) || (reads_pipes && path_is_unnamed_pipe(source->file)));
}

/* A stream that has a digest is read as a tree. One among several sources will be refused. */
static int prepare(struct edit *edit, const char *arg, struct keel_error *err)
{
	struct location source;

	if (edit_has(edit, KEEL_EDIT_APPEND) &&
	    edit_has(edit, KEEL_EDIT_PRESERVE | KEEL_EDIT_PRESERVE_EXTRAS))
		return FAIL(err, KEEL_EINVAL,
			    "a file that is appended to keeps its own attributes");
	TRY(edit_parse(edit, arg, &source, err));
	if (!is_stream(edit, &source) || edit->job_tx.image.sha256 || edit->count > 1 ||
	    edit_has(edit, KEEL_EDIT_INTO))
		return KEEL_OK;
	return error_at(err, stream_open(&edit->stream, &source, &edit->job_tx, err), arg);
}

static int open_source(struct copy *copy, const char *arg, struct keel_error *err)
{
	const struct edit *edit = copy->edit;

	TRY(edit_parse(edit, arg, &copy->source, err));
	if (edit->into && is_stream(edit, &copy->source))
		return error_at(err,
				FAIL(err, KEEL_EINVAL,
				     "has no name to take in %s; give the new file's", edit->dest),
				arg);
	if (stream_is_open(&edit->stream)) {
		copy->kind = KEEL_FILE;
		return error_at(
			err, location_check_image_options(&copy->source, &edit->job_tx.image, err),
			arg);
	}
	TRY(open_tree(copy, err));
	TRY(location_error_path(&copy->source,
				copy->tree->ops->root(copy->tree, 0, take_kind, &copy->kind, err),
				err));
	if (copy->kind != KEEL_FILE && edit_has(edit, KEEL_EDIT_APPEND))
		return error_at(err,
				FAIL(err, KEEL_EFILETYPE,
				     "is a %s, and only a file can be appended",
				     keel_kind_name(copy->kind)),
				arg);
	if (copy->kind == KEEL_FILE || copy->kind == KEEL_SYMLINK ||
	    edit_has(edit, KEEL_EDIT_RECURSIVE))
		return KEEL_OK;
	return error_at(
		err,
		FAIL_REASON(err, copy->kind == KEEL_DIRECTORY ? KEEL_EISDIR : KEEL_EFILETYPE,
			    KEEL_REASON_COPY_NOT_RECURSIVE, "is a %s", keel_kind_name(copy->kind)),
		arg);
}

/* As in cp, a copy onto a symlink goes to the symlink's target. */
static int write_through(struct edit *edit, struct operand *target, struct keel_error *err)
{
	TRY(edit_follow(edit, target, err));
	if (target->at.stat.kind)
		return KEEL_OK;
	return error_reason(err, FAIL_OPERAND(target, err, KEEL_EREFUSED, "is a dangling symlink"),
			    KEEL_REASON_COPY_ONTO_SPECIAL);
}

static int open_both(struct copy *copy, const char *arg, struct keel_error *err)
{
	struct edit *edit = copy->edit;
	struct operand *target = &copy->target;

	TRY(open_source(copy, arg, err));
	TRY(edit_find_target(edit, &copy->source, copy->kind == KEEL_DIRECTORY, target, err));
	if (target->at.stat.kind != KEEL_SYMLINK)
		return KEEL_OK;
	if (copy->kind == KEEL_DIRECTORY
		    ? job_tx_has(&edit->job_tx, KEEL_SYNC_KEEP_DIRLINKS)
		    : copy->kind == KEEL_FILE &&
			      !edit_has(edit, KEEL_EDIT_REPLACE | KEEL_EDIT_NO_CLOBBER))
		return write_through(edit, target, err);
	return KEEL_OK;
}

/* Merging into an existing directory changes only that directory, and not its parent. */
static int declare(struct edit *edit, const char *arg, struct keel_error *err)
{
	CLEANUP(copy_free) struct copy copy = { .edit = edit };
	const struct resolved *at = &copy.target.at;

	TRY(open_both(&copy, arg, err));
	return edit_declare(edit, &copy.target,
			    at->stat.kind == KEEL_DIRECTORY ? strlen(at->path) : at->parent_bytes,
			    err);
}

static int check(struct edit *edit, const char *arg, struct keel_error *err)
{
	struct location source;
	struct stat link;
	char dir[PATH_MAX];

	TRY(edit_parse(edit, arg, &source, err));
	if (is_stream(edit, &source))
		return KEEL_OK;
	if (location_in_image(&source) || edit_has(edit, KEEL_EDIT_FOLLOW) ||
	    lstat(source.file, &link) < 0 || !S_ISLNK(link.st_mode))
		return image_set_check_not_pending(&edit->image_set, &source, err);

	/* A symlink that is copied as such belongs to its own directory, wherever it leads. */
	mem_copy(dir, source.file, sizeof(dir));
	return error_at(err, dirstore_check_not_pending(dirname(dir), err), arg);
}

static int check_distinct(const struct copy *copy, struct keel_error *err)
{
	const struct edit *edit = copy->edit;
	const char *text = copy->source.text;
	struct operand source;

	if (location_in_image(&copy->source)
		    ? !image_set_is_written(&edit->image_set, &copy->source)
		    : location_in_image(&edit->job_tx.dest) || is_stream(edit, &copy->source))
		return KEEL_OK;
	TRY(edit_find(edit, text, copy->kind != KEEL_SYMLINK, &source, err));
	return operand_check_distinct(&source, &copy->target, err);
}

/* The sync's scan refuses the destination inside a directory; this is for the file itself. */
static int check_not_image(const struct copy *copy, const struct stat *image,
			   struct keel_error *err)
{
	if (location_in_image(&copy->source) || copy->kind != KEEL_FILE ||
	    !path_leads_to(copy->source.file, image))
		return KEEL_OK;
	return FAIL_OPERAND(&copy->target, err, KEEL_EREFUSED,
			    "is inside its source, %s; copy that to another file first",
			    copy->source.text);
}

/* With DOS names, what two sources spell differently can be one entry. */
static bool may_collide(const struct edit *edit)
{
	return edit->count > 1 && fs_has(&edit_tx(edit)->root.store->traits, FS_TRAIT_DOS_NAMES);
}

/* `path` has the case of the entry that is there, so its last name is taken from the source. */
static int claim_name(struct copy *copy, const char *path, struct keel_error *err)
{
	struct span name = edit_last_name(&copy->source);
	const char *slash = strrchr(path, '/'), *last = slash ? slash + 1 : path;
	struct edit *edit = copy->edit;
	char spelled[PATH_MAX + KEEL_NAME_MAX];

	if (!may_collide(edit) || edit_has(edit, KEEL_EDIT_NO_CLOBBER) || !name.len ||
	    !dos_name_equal(name, span_str(last)))
		return KEEL_OK;
	text_format(spelled, sizeof(spelled), "%.*s%.*s", (int)(last - path), path, SPAN_ARG(name));
	return error_at(err, spellings_claim(&edit->spellings, spelled, err),
			copy->target.location.text);
}

static struct sync_request request_for(struct copy *copy)
{
	struct edit *edit = copy->edit;
	struct sync_request request = {
		.source = copy->tree,
		.source_location = &copy->source,
		.job_tx = &edit->job_tx,
		.rewrites = true,
		.splits_links = !edit_has(edit, KEEL_EDIT_PRESERVE_EXTRAS),
		.keeps_directories = true,
		.keeps_specials = !edit_has(edit, KEEL_EDIT_REPLACE),
		.keeps_existing = edit_has(edit, KEEL_EDIT_NO_CLOBBER),
		.fixed_attrs = job_tx_owner(&edit->job_tx),
		.spellings = may_collide(edit) ? &edit->spellings : NULL,
		.source_image = image_set_image(&edit->image_set, &copy->source),
	};

	if (!request.splits_links && edit->count > 1)
		request.copied_links = &edit->copied_links;
	/* Without its ACL, a mode would give the group all that the ACL gives to anyone. */
	if (edit_has(edit, KEEL_EDIT_PRESERVE))
		request.kept_attrs |= KEEL_ATTR_MODE | KEEL_ATTR_ACL | ATTR_OWNER | KEEL_ATTR_MTIME;
	if (edit_has(edit, KEEL_EDIT_PRESERVE_EXTRAS))
		request.kept_attrs |= KEEL_ATTR_XATTRS;
	if (edit_has(edit, KEEL_EDIT_SET_MODE))
		request.fixed_attrs.mask |= KEEL_ATTR_MODE;
	request.fixed_attrs.mode = edit->options.mode;
	return request;
}

static void record(void *context, const struct keel_change *change)
{
	struct copy *copy = context;

	edit_record(copy->edit, span_str(copy->target_name), *change);
}

static int stage_one(struct edit *edit, const char *arg, struct keel_error *err)
{
	CLEANUP(copy_free) struct copy copy = { .edit = edit };
	char absolute_path[PATH_MAX + 1];
	struct sync_request request;
	struct stat image;

	TRY(open_both(&copy, arg, err));
	TRY(check_distinct(&copy, err));
	TRY(operand_check_parent(&copy.target, err));
	if (copy.kind != KEEL_DIRECTORY && !edit_has(edit, KEEL_EDIT_NO_CLOBBER))
		TRY(edit_mark_target(edit, &copy.target, err));

	request = request_for(&copy);
	TRY(edit_path(edit, copy.target.at.path, &request.path, err));
	TRY(claim_name(&copy, request.path, err));
	text_format(absolute_path, sizeof(absolute_path), "/%s", copy.target.at.path);
	request.absolute_path = absolute_path;
	if (edit->job_tx.target.image && stat(edit->job_tx.dest.file, &image) == 0) {
		TRY(check_not_image(&copy, &image, err));
		request.dest_on_host = &image;
	}
	if (!copy.tree || (edit_has(edit, KEEL_EDIT_APPEND) && copy.target.at.stat.kind))
		return edit_write_file(edit, &copy.source, copy.tree, &copy.target, err);
	TRY(sync_stage(&request, &copy.sync, err));
	copy.target_name = edit_report_name(edit, &copy.target);
	sync_report(copy.sync, edit->job_tx.options.on_change ? record : NULL, &copy,
		    &edit->result);
	return KEEL_OK;
}

/* A dry run of all the sources, so that a late one is refused before the first is written. */
static int rehearse(struct edit *edit, struct keel_error *err)
{
	struct rehearsal rehearsal;
	int rc;

	if (edit->count < 2 || !job_tx_begin_rehearsal(&edit->job_tx, &rehearsal))
		return KEEL_OK;
	rc = job_tx_end_rehearsal(&edit->job_tx, &rehearsal, edit_each(edit, stage_one, err), err);
	table_free(&edit->marks, HOST_HEAP);
	edit->marked.count = 0;
	edit->result = (struct keel_sync_result){ 0 };
	return rc;
}

static int stage(struct edit *edit, struct keel_error *err)
{
	TRY(rehearse(edit, err));
	return edit_each(edit, stage_one, err);
}

int keel_copy(const char *const *sources, size_t count, const char *dest,
	      const struct keel_edit_options *options, struct keel_sync_result *result,
	      struct keel_error *err)
{
	static const struct edit_ops ops = {
		.reads_operands = true,
		.across_filesystems = KEEL_REASON_COPY_ACROSS_FILESYSTEMS,
		.prepare = prepare,
		.declare = declare,
		.check = check,
		.stage = stage,
	};

	return edit_run((struct edit_request){ &ops, sources, count, dest, options, NULL }, result,
			err);
}
