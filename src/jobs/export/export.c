/*
 * export.c - keel_export(): opens a location, and writes the selection of its entries as an
 * archive. A source with a pending transaction on the host is refused.
 */
#include <errno.h>
#include <keel/export.h>
#include <libgen.h>

#include "base/text.h"
#include "jobs/export/losses.h"
#include "jobs/export/sink.h"
#include "jobs/export/space_check.h"
#include "linux/dirstore/dirstore.h"
#include "linux/sys/errno.h"
#include "linux/sys/inode.h"
#include "location/request.h"

enum { KNOWN_FLAGS = KEEL_EXPORT_SET_UID | KEEL_EXPORT_SET_GID };

struct export_job {
	struct keel_export_options options;
	struct export_type type;
	struct location_request request;
	struct selection selection;
	struct tree_reader *reader;
};

/* One writing of the archive. A trial only finds out whether it would fit. */
struct pass {
	struct export_job *export;
	bool is_trial;
	uint64_t room_bytes; /* for a trial */
	struct writer *writer;
	struct losses losses;
	struct keel_export_result result;
};

static void export_free(struct export_job *export)
{
	if (export->reader)
		export->reader->ops->close(export->reader);
	tree_drop(&export->selection.tree);
	exclude_set_free(&export->selection.excludes);
}

static void pass_free(struct pass *pass)
{
	writer_free(pass->writer);
}

static int check_canceled(void *context, size_t bytes, struct keel_error *err)
{
	const struct export_job *export = context;

	if (export->options.canceled && export->options.canceled(export->options.context))
		return FAIL_PLAIN(err, KEEL_ECANCELED);
	return KEEL_OK;
}

static bool has_overflowed(const struct pass *pass)
{
	return pass->is_trial && writer_output_bytes(pass->writer) > pass->room_bytes;
}

static int advance(void *context, size_t bytes, struct keel_error *err)
{
	struct pass *pass = context;
	const struct keel_export_options *options = &pass->export->options;

	pass->result.data_bytes += bytes;
	if (has_overflowed(pass))
		return space_fail(pass->room_bytes, err);
	if (options->on_progress && !pass->is_trial)
		options->on_progress(options->context, &pass->result);
	return check_canceled(pass->export, 0, err);
}

/* Takes a warning with a path from the tree's root. */
static void warn(void *context, const struct keel_error *warning)
{
	const struct pass *pass = context;
	const struct export_job *export = pass->export;
	struct keel_error named = *warning;

	location_error_path(&export->request.location, named.code, &named);
	if (export->options.on_warning && !pass->is_trial)
		export->options.on_warning(export->options.context, &named);
}

static void warn_of_unread_xattrs(struct pass *pass, const char *path)
{
	struct keel_error warning;

	error_set(&warning, KEEL_EFILETYPE, "left out: xattrs that cannot be read");
	error_at(&warning, warning.code, path);
	warn(pass, &warning);
}

/* A root that is no directory goes under its own name, which is made in `storage`. */
static const char *name_in_archive(const struct location *location, const struct walk *walk,
				   char storage[PATH_MAX])
{
	if (walk->depth)
		return walk->path;
	if (walk->entry->stat.kind == KEEL_DIRECTORY)
		return ".";
	text_format(storage, PATH_MAX, "%s",
		    location_in_image(location) ? location->inside : location->file);
	return basename(storage);
}

static int count_entry(void *context, const struct walk *walk, struct keel_error *err)
{
	struct pass *pass = context;

	TRY(error_at(err, writer_count(pass->writer, walk->entry, err), walk->path));
	return check_canceled(pass->export, 0, err);
}

static int add_entry(void *context, const struct walk *walk, struct keel_error *err)
{
	struct pass *pass = context;
	const struct export_job *export = pass->export;
	struct tree_entry entry = *walk->entry;
	char storage[PATH_MAX];
	int rc;

	if (export->options.flags & KEEL_EXPORT_SET_UID)
		entry.stat.uid = export->options.uid;
	if (export->options.flags & KEEL_EXPORT_SET_GID)
		entry.stat.gid = export->options.gid;
	if (entry.xattr_errno)
		warn_of_unread_xattrs(pass, walk->path);
	losses_fit_entry(&pass->losses, export->selection.format, walk->path, &entry);
	rc = writer_add(pass->writer, name_in_archive(&export->request.location, walk, storage),
			&entry, export->reader, (struct tree_ref){ entry.node, walk->path }, err);
	TRY(writer_output_failed(pass->writer) || has_overflowed(pass)
		    ? rc
		    : error_at(err, rc, walk->path));
	pass->result.entries++;
	return advance(pass, 0, err);
}

static int add_entries(struct pass *pass, struct keel_error *err)
{
	const struct selection *selection = &pass->export->selection;
	const struct selection_visitor counter = { count_entry, .context = pass };
	const struct selection_visitor adder = { add_entry, warn, pass, TREE_WITH_XATTRS };

	if (selection->format->counts_names)
		TRY(selection_visit(selection, &counter, err));
	return selection_visit(selection, &adder, err);
}

static int run_pass(struct pass *pass, int fd, struct keel_error *err)
{
	const struct export_job *export = pass->export;
	int rc;

	TRY(writer_open(fd, export->type, advance, pass, &pass->writer, err));
	rc = add_entries(pass, err);
	TRY(writer_output_failed(pass->writer)
		    ? rc
		    : location_error_path(&export->request.location, rc, err));
	losses_report(&pass->losses, warn, pass);
	return writer_finish(pass->writer, err);
}

/*
 * A small image can hold far more than the disk does. If only compression could make its data fit,
 * the archive is first made without being kept, to see whether it does.
 */
static int check_space(struct export_job *export, int fd, struct keel_error *err)
{
	const struct location *location = &export->request.location;
	CLEANUP(pass_free) struct pass trial = { export, .is_trial = true };
	uint64_t data_bytes, most_bytes;
	int rc;

	if (!location_in_image(location) || !space_find_room(fd, &trial.room_bytes))
		return KEEL_OK;
	most_bytes = space_most_data(export->type, trial.room_bytes);
	rc = space_count_data(&export->selection, export->reader, most_bytes, check_canceled,
			      export, &data_bytes, err);
	TRY(location_error_path(location, rc, err));
	if (data_bytes <= trial.room_bytes)
		return KEEL_OK;
	if (data_bytes <= most_bytes) {
		TRY(run_pass(&trial, SINK_NOWHERE, err));
		if (!has_overflowed(&trial))
			return KEEL_OK;
	}
	return location_error_path(location, space_fail(trial.room_bytes, err), err);
}

static bool overwrites_source(const struct export_job *export)
{
	const struct location *location = &export->request.location;
	const char *replaced = export->options.replaces;
	struct stat source;

	if (location_stat(location, &source) < 0)
		return false;
	if (replaced && location_in_image(location) && S_ISDIR(source.st_mode))
		return path_is_part_of_layout(replaced, location->file);
	return inode_is_same(&source, &export->selection.output) ||
	       (replaced && path_leads_to(replaced, &source));
}

static int open_source(struct export_job *export, const char *text, struct keel_error *err)
{
	const struct keel_browse_options *source = &export->request.options;
	const struct location *location = &export->request.location;
	struct selection *selection = &export->selection;
	int rc;

	TRY(location_request_parse(text, location_parse_tree, export->options.source,
				   &export->request, err));
	selection->location = location;
	selection->limits = (struct walk_limits){ source->max_entries, source->max_depth };
	if (overwrites_source(export))
		return error_at(
			err, FAIL(err, KEEL_EREFUSED, "the archive would overwrite its own source"),
			text);
	TRY(location_open(location, true, source->image, &selection->tree, err));
	selection->excludes.ignores_case = fs_has(&selection->tree->traits, FS_TRAIT_DOS_NAMES);
	if (!location_in_image(location))
		TRY(error_at(err, dirstore_check_not_pending(location->file, err), text));
	rc = selection->tree->ops->open_reader(selection->tree, &export->reader, err);
	return location_error_path(location, rc, err);
}

static int warn_of_pattern(void *context, const struct keel_error *flaw, struct keel_error *err)
{
	const struct keel_export_options *options = context;

	if (options->on_warning)
		options->on_warning(options->context, flaw);
	return KEEL_OK;
}

/* A caller of version 1 has a smaller struct. */
static int take_options(struct export_job *export, const struct keel_export_options *given,
			struct keel_error *err)
{
	struct keel_export_options *options = &export->options;

	if (given && given->version != 1 && given->version != 2)
		return FAIL(err, KEEL_EINVAL, "version %u of the export options is unknown",
			    given->version);
	if (given)
		mem_copy(options, given,
			 given->version == 1 ? offsetof(struct keel_export_options, type)
					     : sizeof(*options));
	if (options->flags & ~(uint32_t)KNOWN_FLAGS)
		return FAIL(err, KEEL_EINVAL, "the export options have an unknown flag");
	TRY(export_type_parse(options->type, &export->type, err));
	export->selection.format = writer_traits_of(export->type.format);
	return exclude_set_compile(&export->selection.excludes, options->excludes,
				   options->exclude_count, warn_of_pattern, options, err);
}

int keel_export(const char *location, int fd, const struct keel_export_options *options,
		struct keel_export_result *result, struct keel_error *err)
{
	CLEANUP(export_free) struct export_job export = { .options = KEEL_EXPORT_OPTIONS_INIT };
	CLEANUP(pass_free) struct pass pass = { .export = &export };

	TRY(take_options(&export, options, err));
	if (fstat(fd, &export.selection.output) < 0)
		return fail_errno(err, errno, "cannot write the archive");
	TRY(open_source(&export, location, err));
	TRY(check_space(&export, fd, err));
	TRY(run_pass(&pass, fd, err));
	if (result)
		*result = pass.result;
	return KEEL_OK;
}
