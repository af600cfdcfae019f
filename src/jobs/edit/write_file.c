/*
 * write_file.c - stages the one file that cp writes from a stream, or appends to.
 *
 * Appending makes a new file too, from the old contents and then the new. So it is whole or not at
 * all, and the commit fails if another program has written to the old file meanwhile.
 */
#include "jobs/edit/edit.h"
#include "tx/engine.h"
#include "tx/stage/tx.h"
#include "tx/stage/zero_blocks.h"

struct writing {
	struct edit *edit;
	struct keel_reader *old; /* if it is appended to */
	struct keel_writer *writer;
	uint64_t size_bytes; /* so far */
	struct tree_reader *source;
	struct tree_entry entry; /* the source's */
	struct buf chunk;
};

static void writing_free(struct writing *writing)
{
	keel_writer_abandon(writing->writer);
	keel_reader_close(writing->old);
	if (writing->source)
		writing->source->ops->close(writing->source);
	buf_free(&writing->chunk);
}

/* False until the source is open. */
static bool source_has_holes(const struct writing *writing)
{
	const struct keel_stat *stat = &writing->entry.stat;

	return stat->flags & KEEL_STAT_SPARSE && stat->allocated_bytes < stat->size_bytes;
}

/* In a reproducible image it must not matter where the source's holes are (SYNC-6). */
static bool omits_zeros(const struct writing *writing)
{
	return edit_tx(writing->edit)->root.store->has_epoch && source_has_holes(writing);
}

static int write_at(struct writing *writing, uint64_t offset, struct span data,
		    struct keel_error *err)
{
	struct edit *edit = writing->edit;

	TRY(job_tx_tick(&edit->job_tx, NULL, err));
	if (omits_zeros(writing))
		return zero_blocks_write(writing->writer, zero_blocks_size(&edit->job_tx.usage),
					 offset, data, err);
	return keel_writer_write(writing->writer, offset, data.ptr, data.len, err);
}

/* Copy the old file, and keep its holes. */
static int copy_old(struct writing *writing, uint64_t size_bytes, struct keel_error *err)
{
	uint8_t *chunk = buf_extend(&writing->chunk, TREE_BATCH_BYTES);
	size_t got;

	if (!chunk)
		return FAIL_MEMORY(err);
	for (uint64_t at = 0, end = 0; at < size_bytes; at += got) {
		if (at == end)
			TRY(keel_reader_next_data(writing->old, at, &at, &end, err));
		TRY(keel_reader_read(writing->old, at, chunk, MIN(end - at, TREE_BATCH_BYTES), &got,
				     err));
		if (!got)
			break;
		TRY(write_at(writing, at, span_of(chunk, got), err));
	}
	writing->size_bytes = size_bytes;
	return KEEL_OK;
}

static int take_entry(void *context, const struct tree_entry *entry, struct keel_error *err)
{
	struct writing *writing = context;

	writing->entry = *entry;
	return tree_check_sized(entry, err);
}

/* Read the source's next data after `piece` into it. `*end` is where that range of data ends. */
static int read_next(struct writing *writing, struct tree_piece *piece, uint64_t *end,
		     struct keel_error *err)
{
	struct tree_reader *source = writing->source;
	const uint64_t size_bytes = writing->entry.stat.size_bytes;

	piece->offset += piece->bytes;
	if (!source_has_holes(writing))
		*end = size_bytes;
	if (piece->offset == *end && *end < size_bytes)
		TRY(source->ops->next_data(source, piece->file, *end, &piece->offset, end, err));
	/* Read whole batches, so that the writes are the same wherever the source has holes. */
	if (omits_zeros(writing) && piece->offset < MIN(*end, size_bytes)) {
		piece->offset -= piece->offset % TREE_BATCH_BYTES;
		*end = MIN(*end, size_bytes);
		*end += -*end % TREE_BATCH_BYTES;
	}
	*end = MAX(MIN(*end, size_bytes), piece->offset);
	piece->bytes = MIN(*end - piece->offset, TREE_BATCH_BYTES);
	return piece->bytes ? source->ops->read(source, piece, 1, err) : KEEL_OK;
}

static int open_source(struct writing *writing, struct tree *tree, struct keel_error *err)
{
	TRY(tree->ops->root(tree, TREE_CONFIRM_HOLES, take_entry, writing, err));
	return tree->ops->open_reader(tree, &writing->source, err);
}

static int copy_source(struct writing *writing, const struct location *source, struct tree *tree,
		       struct keel_error *err)
{
	struct tree_piece piece = { .file.path = "" };
	uint64_t end = 0;

	TRY(location_error_path(source, open_source(writing, tree, err), err));
	piece.file.node = writing->entry.node;
	do {
		TRY(location_error_path(source, read_next(writing, &piece, &end, err), err));
		TRY(edit_error_path(writing->edit,
				    write_at(writing, writing->size_bytes + piece.offset,
					     span_of(piece.data, piece.bytes), err),
				    err));
	} while (piece.bytes);
	writing->size_bytes = add_saturating(writing->size_bytes, writing->entry.stat.size_bytes);
	return KEEL_OK;
}

/* Start the new file at `path`, where `old` is. Errors have the transaction's paths. */
static int start(struct writing *writing, const char *path, const struct keel_stat *old,
		 struct keel_error *err)
{
	struct edit *edit = writing->edit;
	struct keel_attrs attrs = job_tx_owner(&edit->job_tx);
	struct keel_tx *tx = edit_tx(edit);

	attrs.mask |= edit_has(edit, KEEL_EDIT_SET_MODE) ? KEEL_ATTR_MODE : 0;
	attrs.mode = edit->options.mode;
	if (old->kind == KEEL_FILE && edit_has(edit, KEEL_EDIT_APPEND))
		TRY(keel_tx_open_reader(tx, path, 0, &writing->old, err));
	else if (old->kind && old->kind != KEEL_FILE)
		TRY(keel_tx_remove(tx, path, err));
	TRY(keel_tx_open_writer(tx, path, &attrs, &writing->writer, err));
	return writing->old ? copy_old(writing, old->size_bytes, err) : KEEL_OK;
}

static int finish(struct writing *writing, struct keel_error *err)
{
	struct keel_writer *writer = writing->writer;

	writing->writer = NULL;
	job_tx_need_roughly(&writing->edit->job_tx,
			    tx_writer_data_bytes(writer, writing->size_bytes));
	return keel_writer_finish(writer, writing->size_bytes, err);
}

static int check_replaceable(const struct edit *edit, const struct operand *target,
			     struct keel_error *err)
{
	uint32_t kind = target->at.stat.kind;

	if (kind == KEEL_DIRECTORY)
		return FAIL_OPERAND(target, err, KEEL_EISDIR,
				    "is a directory, which cannot be overwritten by a file");
	if (!kind || kind == KEEL_FILE || edit_has(edit, KEEL_EDIT_REPLACE))
		return KEEL_OK;
	return error_reason(err,
			    FAIL_OPERAND(target, err, KEEL_EREFUSED, "not a regular file (%s)",
					 keel_kind_name(kind)),
			    KEEL_REASON_COPY_ONTO_SPECIAL);
}

static void record(struct edit *edit, const struct operand *target, const char *path,
		   uint64_t size_bytes)
{
	const struct keel_stat *old = &target->at.stat;
	const struct keel_change change = {
		.action = old->kind ? KEEL_CHANGE_REPLACE : KEEL_CHANGE_CREATE,
		.kind = KEEL_FILE,
		.size_bytes = size_bytes,
		.parts_link = old->links > 1,
	};

	++*(old->kind ? &edit->result.replaced : &edit->result.created);
	edit->result.copied_bytes += size_bytes;
	edit->result.parted_links += change.parts_link;
	if (change.parts_link)
		parted_links_add(&edit->job_tx.parted, path);
	edit_record(edit, span_str(edit_report_name(edit, target)), change);
}

int edit_write_file(struct edit *edit, const struct location *source, struct tree *tree,
		    const struct operand *target, struct keel_error *err)
{
	CLEANUP(writing_free) struct writing writing = { edit, .chunk = buf_on(HOST_HEAP) };
	const char *path;
	int rc;

	if (target->at.stat.kind && edit_has(edit, KEEL_EDIT_NO_CLOBBER))
		return KEEL_OK;
	TRY(check_replaceable(edit, target, err));
	TRY(edit_path(edit, target->at.path, &path, err));
	TRY(edit_error_path(edit, start(&writing, path, &target->at.stat, err), err));
	if (tree) {
		TRY(copy_source(&writing, source, tree, err));
	} else {
		rc = stream_write(&edit->stream, &edit->job_tx, writing.writer, &writing.size_bytes,
				  err);
		TRY(edit_error_path(edit, error_at(err, rc, path), err));
	}
	TRY(edit_error_path(edit, finish(&writing, err), err));
	record(edit, target, path, writing.size_bytes);
	return KEEL_OK;
}
