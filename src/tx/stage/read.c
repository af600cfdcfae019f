/*
 * read.c - keel_tx_read() and keel_reader: a file's contents, whether old or staged.
 *
 * Unless the caller opts out, an old file joins the read set (readset.h) before it is read.
 */
#include "tx/stage/read.h"

#include "tx/stage/lookup.h"
#include "tx/stage/readset.h"
#include "tx/stage/tx.h"

struct keel_reader {
	struct tx_root *root;
	store_handle file;
	char path[];
};

static int open_file(struct keel_tx *tx, const char *path, uint32_t flags, store_handle *out,
		     struct keel_error *err)
{
	struct lookup lookup;
	struct node *node;

	if (flags & ~(uint32_t)KEEL_READ_UNWATCHED)
		return FAIL(err, KEEL_EINVAL, "the read flags have unknown bits");
	if (!(flags & KEEL_READ_UNWATCHED)) {
		TRY(view_node(&tx->view, path, &node, err));
		if (node->kind == KEEL_FILE)
			TRY(readset_add_once(&tx->view, node_origin(node), err));
	}
	TRY(lookup_path(&lookup, &tx->view, path, err));
	TRY(lookup_check_readable(&lookup, KEEL_FILE, err));
	return STORE(&tx->root, open_file, lookup.dentry, false, out, err);
}

int reader_on_handle(struct tx_root *root, store_handle file, const char *path,
		     struct keel_reader **out, struct keel_error *err)
{
	size_t path_bytes = str_len(path) + 1;

	*out = heap_alloc(root->heap, sizeof(**out) + path_bytes);
	if (!*out) {
		STORE(root, close, file);
		return FAIL_MEMORY(err);
	}
	**out = (struct keel_reader){ .root = root, .file = file };
	mem_copy((*out)->path, path, path_bytes);
	return KEEL_OK;
}

int keel_tx_open_reader(struct keel_tx *tx, const char *path, uint32_t flags,
			struct keel_reader **out, struct keel_error *err)
{
	store_handle file;

	*out = NULL;
	TRY(tx_enter(tx, err));
	TRY(tx_leave(tx, open_file(tx, path, flags, &file, err), path, err));
	return reader_on_handle(&tx->root, file, path, out, err);
}

int keel_reader_read(struct keel_reader *reader, uint64_t offset, void *data, size_t bytes,
		     size_t *got, struct keel_error *err)
{
	int rc = STORE(reader->root, read, reader->file, offset, data, bytes, got, err);

	return error_at(err, rc, reader->path);
}

int keel_reader_next_data(struct keel_reader *reader, uint64_t offset, uint64_t *start,
			  uint64_t *end, struct keel_error *err)
{
	int rc = STORE(reader->root, next_data, reader->file, offset, start, end, err);

	return error_at(err, rc, reader->path);
}

void keel_reader_close(struct keel_reader *reader)
{
	if (!reader)
		return;
	STORE(reader->root, close, reader->file);
	heap_free(reader->root->heap, reader);
}

int keel_tx_read(struct keel_tx *tx, const char *path, uint64_t offset, void *data, size_t bytes,
		 size_t *got, struct keel_error *err)
{
	struct keel_reader *reader;
	int rc;

	TRY(keel_tx_open_reader(tx, path, 0, &reader, err));
	rc = keel_reader_read(reader, offset, data, bytes, got, err);
	keel_reader_close(reader);
	return rc;
}
