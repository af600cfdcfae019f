/*
 * oci_layer.c - walks an overlay's tree of changes and writes it as a tar archive. A removed entry
 * becomes an empty file ".wh.NAME", and an opaque directory gets ".wh..wh..opq".
 *
 * With `salvages`, each entry is read once before it is written. If a file cannot be read, the
 * blocks that the overlay holds itself are saved as NAME.partial.
 */
#include "jobs/export/oci_layer.h"

#include <keel/export.h>

#include "jobs/export/data_ranges.h"
#include "jobs/export/sink.h"
#include "jobs/export/upper_reader.h"
#include "jobs/export/writer.h"
#include "linux/sys/runtime.h"
#include "tree/image.h"
#include "tree/walk.h"

#define WHITEOUT ".wh."
#define OPAQUE WHITEOUT ".opq" /* as the name that a whiteout is for */
#define PARTIAL ".partial"

struct layer {
	struct tree *tree;
	struct tree_reader *reader;
	struct upper_reader upper;
	struct writer *writer;
	struct walk walk;
	struct buf name;
	const struct layer_options *options;
};

static void layer_free(struct layer *layer)
{
	writer_free(layer->writer);
	walk_free(&layer->walk);
	buf_free(&layer->name);
	if (layer->reader)
		layer->reader->ops->close(layer->reader);
	if (layer->tree)
		layer->tree->ops->close(layer->tree);
}

int layer_choose_type(const char *name, struct export_type *out, struct keel_error *err)
{
	struct writer *writer;
	const char *type;
	int rc;

	/* Passing on the reason would advise a choice of type that a layer does not have. */
	if (keel_export_type_of(name, &type, NULL) < 0 || export_type_parse(type, out, NULL) < 0 ||
	    out->format != EXPORT_TAR)
		return FAIL(
			err, KEEL_EINVAL,
			"a layer is a tar archive, but this name says otherwise; end it in .tar, "
			"alone or with .gz, .bz2, .xz, .zst or .lz4");
	rc = writer_open(SINK_NOWHERE, *out, NULL, NULL, &writer, err);
	writer_free(writer);
	return rc;
}

static bool is_reserved(const struct tree_entry *entry)
{
	return span_starts_with(span_str(entry->name), WHITEOUT);
}

/* A socket cannot be saved, but it still hides whatever had its name. */
static bool needs_whiteout(const struct tree_entry *entry)
{
	return (entry->is_whiteout || entry->stat.kind == KEEL_SOCKET) && !is_reserved(entry);
}

static int add_whiteout(struct layer *layer, const char *name, struct keel_error *err)
{
	const struct tree_entry empty = { .stat = { .kind = KEEL_FILE, .links = 1 } };
	struct buf *path = &layer->name;

	buf_reset(path);
	buf_put(path, span_str(layer->walk.path));
	buf_put(path, span_str(layer->walk.depth ? "/" WHITEOUT : WHITEOUT));
	buf_put(path, span_str(name));
	if (!buf_str(path))
		return FAIL_MEMORY(err);
	return writer_add(layer->writer, buf_str(path), &empty, NULL, (struct tree_ref){ 0 }, err);
}

/* OCI advises that whiteouts come before the directory's other entries. */
static int add_whiteouts(struct layer *layer, struct keel_error *err)
{
	const struct tree_entry *entries;
	size_t count;

	if (layer->walk.entry->is_opaque)
		return add_whiteout(layer, OPAQUE, err);
	TRY(walk_peek(&layer->walk, &entries, &count, err));
	for (size_t i = 0; i < count; i++)
		if (needs_whiteout(&entries[i]))
			TRY(add_whiteout(layer, entries[i].name, err));
	return KEEL_OK;
}

static void warn(const struct layer *layer, const char *outcome, const struct keel_error *cause)
{
	struct keel_error warning;

	error_at(&warning, FAIL_BECAUSE(&warning, KEEL_EFILETYPE, cause, "%s: ", outcome),
		 layer->walk.path);
	if (layer->options->warn)
		layer->options->warn(layer->options->context, &warning);
}

static int leave_out_after(struct layer *layer, const struct keel_error *cause)
{
	warn(layer, "left out of the layer", cause);
	walk_skip(&layer->walk);
	return KEEL_OK;
}

static int leave_out(struct layer *layer, const char *why)
{
	struct keel_error cause;

	error_set(&cause, KEEL_EFILETYPE, "%s", why);
	return leave_out_after(layer, &cause);
}

/* Read all of a file's data, and say whether there is any. */
static int read_through(const struct tree_entry *file, const char *path, struct tree_reader *reader,
			bool *has_data, struct keel_error *err)
{
	struct ranges ranges = ranges_of(file, path, reader);
	struct tree_piece piece = { .file = { file->node, path } };

	for (*has_data = false;; *has_data = true) {
		TRY(ranges_next(&ranges, err));
		if (ranges.start == ranges.end)
			return KEEL_OK;
		for (piece.offset = ranges.start; piece.offset < ranges.end;
		     piece.offset += piece.bytes) {
			piece.bytes = MIN(ranges.end - piece.offset, TREE_BATCH_BYTES);
			TRY(reader->ops->read(reader, &piece, 1, err));
		}
	}
}

/* Once an entry's header is in the archive, it is too late to leave the entry out. */
static int check_readable(struct layer *layer, struct keel_error *err)
{
	const struct tree_entry *entry = layer->walk.entry, *entries;
	bool has_data;
	size_t count;

	if (entry->stat.kind == KEEL_DIRECTORY)
		return walk_peek(&layer->walk, &entries, &count, err);
	if (entry->stat.kind == KEEL_FILE)
		return read_through(entry, layer->walk.path, layer->reader, &has_data, err);
	return KEEL_OK;
}

/* What was written to a file is kept, under another name so that it is not taken for the whole. */
static int add_unreadable(struct layer *layer, const struct keel_error *cause,
			  struct keel_error *err)
{
	struct tree_reader *reader = &layer->upper.reader;
	struct tree_entry entry = *layer->walk.entry;
	const char *path = layer->walk.path;
	struct buf *name = &layer->name;
	bool has_data;

	entry.stat.flags |= KEEL_STAT_SPARSE;
	if (entry.stat.kind != KEEL_FILE ||
	    read_through(&entry, path, reader, &has_data, err) < 0 || !has_data)
		return leave_out_after(layer, cause);
	buf_reset(name);
	buf_put(name, span_str(path));
	buf_put(name, span_str(PARTIAL));
	if (!buf_str(name))
		return FAIL_MEMORY(err);
	warn(layer, "only its changed blocks are kept, with " PARTIAL " added to its name", cause);
	return writer_add(layer->writer, buf_str(name), &entry, reader,
			  (struct tree_ref){ entry.node, path }, err);
}

static int add_entry(struct layer *layer, struct keel_error *err)
{
	const struct walk *walk = &layer->walk;
	struct tree_entry entry = *walk->entry;
	struct keel_error cause;

	if (is_reserved(&entry))
		return leave_out(layer, "its name would be taken for a whiteout");
	if (entry.is_whiteout)
		return KEEL_OK;
	if (entry.stat.kind == KEEL_SOCKET)
		return leave_out(layer, "a tar archive cannot hold a socket");
	if (layer->options->salvages && walk->depth && check_readable(layer, &cause) < 0)
		return add_unreadable(layer, &cause, err);
	/* OCI advises against sparse files, which its readers do not all take. */
	if (!layer->options->salvages)
		entry.stat.flags &= ~(uint32_t)KEEL_STAT_SPARSE;
	TRY(writer_add(layer->writer, walk->depth ? walk->path : ".", &entry, layer->reader,
		       (struct tree_ref){ entry.node, walk->path }, err));
	return entry.stat.kind == KEEL_DIRECTORY ? add_whiteouts(layer, err) : KEEL_OK;
}

static int add_all(struct layer *layer, struct keel_error *err)
{
	for (;;) {
		int rc;

		TRY(walk_next(&layer->walk, err));
		if (!layer->walk.entry)
			return writer_finish(layer->writer, err);
		rc = add_entry(layer, err);
		TRY(writer_output_failed(layer->writer) ? rc : error_at(err, rc, layer->walk.path));
	}
}

int layer_save(struct image *overlay, int fd, const struct layer_options *options,
	       bool *output_failed, struct keel_error *err)
{
	CLEANUP(layer_free) struct layer layer = { .options = options };
	int rc;

	layer.name = buf_on(HOST_HEAP);
	TRY(tree_image_changes(overlay, &layer.tree, err));
	TRY(layer.tree->ops->open_reader(layer.tree, &layer.reader, err));
	TRY(writer_open(fd, options->type, NULL, NULL, &layer.writer, err));
	layer.upper = upper_reader_on(overlay, layer.reader);
	/* Whatever the overlay has accepted must be saved, so only its own size is a limit. */
	layer.walk = walk_on(layer.tree, TREE_WITH_XATTRS,
			     (struct walk_limits){ options->most_entries, UINT32_MAX });
	rc = add_all(&layer, err);
	if (output_failed)
		*output_failed = writer_output_failed(layer.writer);
	return rc;
}
