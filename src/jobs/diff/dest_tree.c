/*
 * dest_tree.c - answers a comparison's questions by path from a tree, which can only be listed.
 *
 * The questions come in the order of a walk (DEST-1). So one walk moves forward to the directory
 * in question, skipping the others unread, and a name is found by binary search in that
 * directory's sorted listing. The walk also enforces the limits, and rejects cycles.
 */
#include "jobs/diff/dest_tree.h"

#include <stdlib.h>
#include <string.h>

#include "linux/sys/runtime.h"

struct file_reader {
	struct dest_reader reader;
	struct tree_reader *inner;
	struct tree_ref file;
};

static struct walk *walk_of(struct diff_dest *dest)
{
	return &CONTAINER_OF(dest, struct dest_tree, dest)->walk;
}

static bool is_above(const struct walk *walk, struct span path)
{
	size_t len = strlen(walk->path);

	return !len ||
	       (len < path.len && path.ptr[len] == '/' && span_starts_with(path, walk->path));
}

/* Move forward to an entry that an earlier answer has shown to exist. */
static int seek(struct walk *walk, struct span path, struct keel_error *err)
{
	if (!walk->started)
		TRY(walk_next(walk, err));
	while (!span_is(path, walk->path)) {
		if (!is_above(walk, path))
			walk_skip(walk);
		TRY(walk_next(walk, err));
		ASSERT(walk->entry); /* DEST-1 */
	}
	return KEEL_OK;
}

static int has_name(const void *name, const void *entry)
{
	return strcmp(name, ((const struct tree_entry *)entry)->name);
}

static int find(struct diff_dest *dest, const char *path, const struct tree_entry **out,
		struct keel_error *err)
{
	const char *slash = strrchr(path, '/');
	struct walk *walk = walk_of(dest);
	const struct tree_entry *entries;
	size_t count;

	TRY(seek(walk, span_of(path, slash ? (size_t)(slash - path) : 0), err));
	*out = walk->entry;
	if (!*path)
		return KEEL_OK;
	TRY(walk_peek(walk, &entries, &count, err));
	*out = count ? bsearch(slash ? slash + 1 : path, entries, count, sizeof(*entries), has_name)
		     : NULL;
	return *out ? KEEL_OK : error_at(err, FAIL_PLAIN(err, KEEL_ENOENT), path);
}

static int dest_stat(struct diff_dest *dest, const char *path, struct tree_entry *out,
		     struct keel_error *err)
{
	const struct tree_entry *entry;

	TRY(find(dest, path, &entry, err));
	*out = *entry;
	return KEEL_OK;
}

static int dest_list(struct diff_dest *dest, const char *path, dest_visit_fn *visit, void *context,
		     struct keel_error *err)
{
	const struct tree_entry *entries;
	size_t count;

	TRY(seek(walk_of(dest), span_str(path), err));
	TRY(walk_peek(walk_of(dest), &entries, &count, err));
	for (size_t i = 0; i < count; i++)
		TRY(visit(context, &entries[i]));
	return KEEL_OK;
}

static int dest_readlink(struct diff_dest *dest, const char *path, char target[KEEL_TARGET_MAX + 1],
			 struct keel_error *err)
{
	const struct tree_entry *entry;

	TRY(find(dest, path, &entry, err));
	ASSERT(entry->target.len <= KEEL_TARGET_MAX);
	mem_copy(target, entry->target.ptr, entry->target.len);
	target[entry->target.len] = 0;
	return KEEL_OK;
}

static int dest_xattrs(struct diff_dest *dest, const char *path, struct buf *out,
		       struct keel_error *err)
{
	const struct tree_entry *entry;

	TRY(find(dest, path, &entry, err));
	buf_put(out, entry->xattrs);
	return out->failed ? FAIL_MEMORY(err) : KEEL_OK;
}

static struct file_reader *reader_of(struct dest_reader *reader)
{
	return CONTAINER_OF(reader, struct file_reader, reader);
}

/* A tree's reader opens and closes files as it needs to. */
static int reader_open_file(struct dest_reader *reader, struct tree_ref file, bool *is_open,
			    struct keel_error *err)
{
	reader_of(reader)->file = file;
	*is_open = true;
	return KEEL_OK;
}

static void reader_close_file(struct dest_reader *reader)
{
	reader_of(reader)->file = (struct tree_ref){ 0 };
}

static int reader_read(struct dest_reader *base, uint64_t offset, size_t bytes, struct span *out,
		       struct keel_error *err)
{
	struct file_reader *reader = reader_of(base);
	struct tree_piece piece = { reader->file, offset, .bytes = bytes };

	TRY(reader->inner->ops->read(reader->inner, &piece, 1, err));
	*out = span_of(piece.data, bytes);
	return KEEL_OK;
}

static int reader_next_data(struct dest_reader *base, uint64_t offset, uint64_t *start,
			    uint64_t *end, struct keel_error *err)
{
	struct file_reader *reader = reader_of(base);

	return reader->inner->ops->next_data(reader->inner, reader->file, offset, start, end, err);
}

static void reader_close(struct dest_reader *base)
{
	struct file_reader *reader = reader_of(base);

	if (reader->inner)
		reader->inner->ops->close(reader->inner);
	heap_free(HOST_HEAP, reader);
}

static int dest_open_reader(struct diff_dest *dest, struct dest_reader **out,
			    struct keel_error *err)
{
	static const struct dest_reader_ops ops = { reader_open_file, reader_read, reader_next_data,
						    reader_close_file, reader_close };
	struct file_reader *reader = HEAP_NEW(HOST_HEAP, struct file_reader);
	struct tree *tree = walk_of(dest)->tree;
	int rc;

	if (!reader)
		return FAIL_MEMORY(err);
	reader->reader.ops = &ops;
	rc = tree->ops->open_reader(tree, &reader->inner, err);
	if (rc < 0)
		reader_close(&reader->reader);
	else
		*out = &reader->reader;
	return rc;
}

static int dest_full_path(const struct diff_dest *dest, int rc, struct keel_error *err)
{
	return location_error_path(CONTAINER_OF(dest, struct dest_tree, dest)->location, rc, err);
}

struct dest_tree dest_tree_on(struct tree *tree, const struct location *location,
			      struct walk_limits limits)
{
	static const struct diff_dest_ops ops = { dest_stat,	   dest_list,	     dest_readlink,
						  dest_xattrs,	   dest_open_reader, dest_full_path,
						  .spelling = NULL };

	return (struct dest_tree){
		.dest = { &ops, .own_dir = tree->traits.own_dir },
		.location = location,
		.walk = walk_on(tree, TREE_WITH_XATTRS, limits),
	};
}

void dest_tree_free(struct dest_tree *dest)
{
	walk_free(&dest->walk);
}
