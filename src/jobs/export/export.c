/*
 * export.c - keel_export(): walks a location and writes each entry to a tar archive. Sockets, .keel
 * directories and the archive itself are left out. A source with a pending transaction on the host
 * is refused.
 */
#include <errno.h>
#include <keel/export.h>
#include <libgen.h>
#include <string.h>
#include <sys/stat.h>

#include "base/entry.h"
#include "base/text.h"
#include "jobs/export/space_check.h"
#include "jobs/export/tar.h"
#include "linux/dirstore/dirstore.h"
#include "linux/sys/errno.h"
#include "linux/sys/inode.h"
#include "linux/sys/runtime.h"
#include "location/request.h"
#include "tree/path.h"
#include "tree/walk.h"

struct export_job {
	struct keel_export_options options;
	struct location_request request;
	struct tree *tree;
	struct tree_reader *reader;
	struct tar *tar;
	struct stat output;
	struct keel_export_result result;
};

static void export_free(struct export_job *export)
{
	tar_free(export->tar);
	if (export->reader)
		export->reader->ops->close(export->reader);
	if (export->tree)
		export->tree->ops->close(export->tree);
}

static int advance(void *context, size_t bytes, struct keel_error *err)
{
	struct export_job *export = context;
	const struct keel_export_options *options = &export->options;

	export->result.data_bytes += bytes;
	if (options->on_progress)
		options->on_progress(options->context, &export->result);
	if (options->canceled && options->canceled(options->context))
		return FAIL_PLAIN(err, KEEL_ECANCELED);
	return KEEL_OK;
}

/* Why an entry cannot go in the archive, or NULL. */
static const char *reason_to_omit(const struct export_job *export, const struct tree_entry *entry)
{
	if (entry->stat.kind == KEEL_SOCKET)
		return "a tar archive cannot hold a socket";
	if (!location_in_image(&export->request.location) && entry->stat.kind == KEEL_FILE &&
	    entry->device == export->output.st_dev && entry->stat.inode == export->output.st_ino)
		return "it is the archive itself";
	return NULL;
}

static void warn_left_out(const struct export_job *export, const char *path, const char *reason)
{
	struct keel_error warning;

	error_at(&warning, FAIL(&warning, KEEL_EFILETYPE, "left out: %s", reason), path);
	location_error_path(&export->request.location, warning.code, &warning);
	if (export->options.on_warning)
		export->options.on_warning(export->options.context, &warning);
}

/* The walk is at a ".keel". With a transaction pending there, the tree is neither old nor new. */
static int skip_private(const struct export_job *export, const struct walk *walk,
			struct keel_error *err)
{
	CLEANUP(arena_free) struct arena arena = arena_on(HOST_HEAP);
	const struct location *location = &export->request.location;
	struct span above = span_of(walk->path, strlen(walk->path) - strlen(PRIVATE_NAME));
	const char *dir = path_join(&arena, span_str(location->file), above);

	if (!dir)
		return FAIL_MEMORY(err);
	if (strcmp(walk->path, PRIVATE_NAME) == 0)
		return KEEL_OK;
	if (!location_in_image(location))
		TRY(error_at(err, dirstore_check_not_pending(dir, err), walk->path));
	warn_left_out(export, walk->path, "the name " PRIVATE_NAME " is reserved for keel");
	return KEEL_OK;
}

static int add_entry(struct export_job *export, const struct walk *walk, struct keel_error *err)
{
	const struct location *location = &export->request.location;
	const struct tree_ref ref = { walk->entry->node, walk->path };
	const char *name = walk->depth ? walk->path : ".";
	char own[PATH_MAX];

	/* A root that is no directory goes under its own name. */
	if (!walk->depth && walk->entry->stat.kind != KEEL_DIRECTORY) {
		text_format(own, sizeof(own), "%s",
			    location_in_image(location) ? location->inside : location->file);
		name = basename(own);
	}
	TRY(tar_add(export->tar, name, walk->entry, export->reader, ref, err));
	export->result.entries++;
	return advance(export, 0, err);
}

static int add_tree(struct export_job *export, int fd, struct keel_error *err)
{
	const struct keel_browse_options *source = &export->request.options;
	CLEANUP(walk_free)
	struct walk walk = walk_on(export->tree, TREE_WITH_XATTRS,
				   (struct walk_limits){ source->max_entries, source->max_depth });

	TRY(export->tree->ops->open_reader(export->tree, &export->reader, err));
	if (location_in_image(&export->request.location))
		TRY(export_check_space(export->tree, export->reader, walk.limits, fd, advance,
				       export, err));
	for (;;) {
		const char *reason;
		bool is_private;
		int rc;

		TRY(walk_next(&walk, err));
		if (!walk.entry)
			return KEEL_OK;
		is_private = name_is_private(span_str(walk.entry->name));
		reason = reason_to_omit(export, walk.entry);
		if (reason)
			warn_left_out(export, walk.path, reason);
		else if (is_private)
			TRY(skip_private(export, &walk, err));
		if (reason || is_private) {
			walk_skip(&walk);
			continue;
		}
		if (walk.entry->xattr_errno)
			warn_left_out(export, walk.path, "xattrs that cannot be read");
		rc = add_entry(export, &walk, err);
		TRY(tar_output_failed(export->tar) ? rc : error_at(err, rc, walk.path));
	}
}

static int check_not_source(const struct export_job *export, struct keel_error *err)
{
	const char *file = export->request.location.file, *replaced = export->options.replaces;
	struct stat source;

	if (stat(file, &source) < 0)
		return KEEL_OK;
	if (inode_is_same(&source, &export->output) ||
	    (replaced && path_leads_to(replaced, &source)))
		return FAIL(err, KEEL_EREFUSED, "the archive would overwrite its own source");
	return KEEL_OK;
}

static int open_source(struct export_job *export, const char *text, struct keel_error *err)
{
	const struct location *location = &export->request.location;

	TRY(location_request_parse(text, location_parse_tree, export->options.source,
				   &export->request, err));
	TRY(error_at(err, check_not_source(export, err), text));
	TRY(location_open(location, true, export->request.options.image, &export->tree, err));
	if (location_in_image(location))
		return KEEL_OK;
	return error_at(err, dirstore_check_not_pending(location->file, err), text);
}

int keel_export(const char *location, int fd, const struct keel_export_options *options,
		struct keel_export_result *result, struct keel_error *err)
{
	CLEANUP(export_free) struct export_job export = { .options = KEEL_EXPORT_OPTIONS_INIT };
	int rc;

	if (options && options->version != 1)
		return FAIL(err, KEEL_EINVAL, "version %u of the export options is unknown",
			    options->version);
	if (options)
		export.options = *options;
	if (fstat(fd, &export.output) < 0)
		return fail_errno(err, errno, "cannot write the archive");
	TRY(open_source(&export, location, err));
	TRY(tar_open(fd, advance, &export, &export.tar, err));

	rc = add_tree(&export, fd, err);
	TRY(tar_output_failed(export.tar) ? rc
					  : location_error_path(&export.request.location, rc, err));
	TRY(tar_finish(export.tar, err));
	if (result)
		*result = export.result;
	return KEEL_OK;
}
