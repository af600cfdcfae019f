/*
 * read_file.c - keel_file_open(), _read(), _next() and _close(): reads one regular file at
 * any offset, on the host or in an image, by opening it as the root of a tree.
 */
#include <string.h>

#include "base/error.h"
#include "jobs/browse/match_reader.h"
#include "linux/sys/runtime.h"

struct keel_file {
	struct match_reader matches;
	struct tree *tree;
	struct tree_reader *reader;
	struct tree_ref ref;
	struct keel_stat stat;
	char text[]; /* what the request borrows */
};

static int take_root(void *context, const struct tree_entry *entry, struct keel_error *err)
{
	struct keel_file *file = context;

	if (entry->stat.kind == KEEL_DIRECTORY)
		return FAIL_REASON(err, KEEL_EISDIR, KEEL_REASON_READ_DIRECTORY, "is a directory");
	if (entry->stat.kind != KEEL_FILE)
		return FAIL(err, KEEL_EFILETYPE, "not a regular file (%s)",
			    keel_kind_name(entry->stat.kind));
	TRY(tree_check_sized(entry, err));
	file->ref = (struct tree_ref){ entry->node, "" };
	file->stat = entry->stat;
	return KEEL_OK;
}

static void close_match(struct keel_file *file)
{
	if (file->reader)
		file->reader->ops->close(file->reader);
	tree_drop(&file->tree);
	file->reader = NULL;
	file->tree = NULL;
	file->stat = (struct keel_stat){ 0 };
}

static int open_match(struct keel_file *file, struct keel_error *err)
{
	int rc;

	close_match(file);
	TRY(match_reader_open(&file->matches, true, &file->tree, err));
	rc = file->tree->ops->root(file->tree, 0, take_root, file, err);
	if (rc == KEEL_OK)
		rc = file->tree->ops->open_reader(file->tree, &file->reader, err);
	if (rc < 0)
		close_match(file);
	return location_error_path(&file->matches.request.location, rc, err);
}

int keel_file_next(struct keel_file *file, struct keel_error *err)
{
	if (!match_reader_advance(&file->matches))
		return 0;
	TRY(open_match(file, err));
	return 1;
}

static int open_file(struct keel_file *file, const struct keel_browse_options *options,
		     struct keel_error *err)
{
	TRY(location_request_parse(file->text, location_parse, options, &file->matches.request,
				   err));
	TRY(match_reader_expand(&file->matches, err));
	TRY(keel_file_next(file, err));
	return KEEL_OK;
}

int keel_file_open(const char *location, const struct keel_browse_options *options,
		   struct keel_file **out, struct keel_error *err)
{
	size_t text_bytes = strlen(location) + 1;
	struct keel_file *file = heap_array(HOST_HEAP, 1, sizeof(*file) + text_bytes);
	int rc;

	*out = NULL;
	if (!file)
		return FAIL_MEMORY(err);
	mem_copy(file->text, location, text_bytes);
	rc = open_file(file, options, err);
	if (rc < 0)
		keel_file_close(file);
	else
		*out = file;
	return rc;
}

const struct keel_stat *keel_file_stat(const struct keel_file *file)
{
	return &file->stat;
}

int keel_file_read(struct keel_file *file, uint64_t offset, void *data, size_t bytes, size_t *got,
		   struct keel_error *err)
{
	uint64_t size = file->stat.size_bytes;

	bytes = offset < size ? MIN(bytes, size - offset) : 0;
	for (*got = 0; *got < bytes;) {
		struct tree_piece piece = {
			.file = file->ref,
			.offset = offset + *got,
			.bytes = MIN(bytes - *got, TREE_BATCH_BYTES),
		};

		TRY(location_error_path(&file->matches.request.location,
					file->reader->ops->read(file->reader, &piece, 1, err),
					err));
		mem_copy((uint8_t *)data + *got, piece.data, piece.bytes);
		*got += piece.bytes;
	}
	return KEEL_OK;
}

void keel_file_close(struct keel_file *file)
{
	if (!file)
		return;
	close_match(file);
	match_reader_close(&file->matches);
	heap_free(HOST_HEAP, file);
}
