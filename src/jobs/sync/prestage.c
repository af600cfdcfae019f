/*
 * prestage.c - the table of where each member's data is, and the reading and copying of that data.
 */
#include "jobs/sync/prestage.h"

#include "jobs/sync/prestage_sink.h"
#include "linux/sys/runtime.h"
#include "tx/stage/tx.h"

#define PAGE_FILES 1024

static void reader_drop(struct keel_reader **reader)
{
	keel_reader_close(*reader);
}

uint64_t prestage_stamp(const struct prestage *prestage, const struct keel_stat *stat)
{
	const uint64_t fields[] = {
		stat->inode,	  stat->size_bytes,	     (uint64_t)stat->mtime.sec,
		stat->mtime.nsec, (uint64_t)stat->ctime.sec, stat->ctime.nsec
	};

	return hash_bytes(prestage->seed, span_of(fields, sizeof(fields)));
}

bool prestage_is_equal(const struct prestage *prestage, const struct prestaged *file,
		       const struct keel_stat *old)
{
	return file->where == PRESTAGED_OLD && file->old.stamp == prestage_stamp(prestage, old);
}

/* PRESTAGE-2. Call this after the last read of an old file whose bytes are used. */
static int check_unchanged(const struct prestage *prestage, const struct old_file *old,
			   struct keel_error *err)
{
	struct keel_stat now;

	if (keel_tx_stat(prestage->tx, old->path, &now, NULL) == KEEL_OK &&
	    prestage_stamp(prestage, &now) == old->stamp)
		return KEEL_OK;
	return error_at(err, FAIL(err, KEEL_ECONFLICT, "changed while the archive was being read"),
			old->path);
}

int prestage_need_buffers(struct prestage_worker *worker, struct keel_error *err)
{
	if (!worker->buffers)
		worker->buffers = heap_alloc(HOST_HEAP, 2 * PIECE_BYTES);
	return worker->buffers ? KEEL_OK : FAIL_MEMORY(err);
}

/* Write the current piece, if there is one, and all that follow. */
static int write_pieces(struct incoming_writer *writer, struct pieces *pieces,
			struct keel_error *err)
{
	do {
		if (pieces->piece.data.len)
			TRY(incoming_write(writer, pieces->piece.offset, pieces->piece.data, err));
		TRY(pieces->next(pieces, err));
	} while (pieces->piece.data.len);
	return KEEL_OK;
}

int prestage_write(struct prestage *prestage, size_t index, const struct incoming_put *put,
		   const struct old_file *old, uint64_t old_bytes, struct pieces *rest,
		   uint64_t size_bytes, struct keel_error *err)
{
	struct file_pieces start =
		file_pieces_on(old->reader, 0, old_bytes, prestage->workers[index].buffers);
	struct incoming_writer writer;
	int rc;

	TRY(incoming_open(prestage->tx, index, put, &writer, err));
	rc = write_pieces(&writer, &start.pieces, err);
	if (rc == KEEL_OK && old_bytes)
		rc = check_unchanged(prestage, old, err);
	if (rc == KEEL_OK && rest)
		rc = write_pieces(&writer, rest, err);
	return incoming_finish(&writer, rc, size_bytes, err);
}

int prestage_init(struct prestage *prestage, struct job_tx *job_tx, const char *inside,
		  struct keel_error *err)
{
	const struct keel_sync_options *options = &job_tx->options;
	struct span name;

	*prestage = (struct prestage){
		.tx = job_tx->target.tx,
		.job_tx = job_tx,
		.dest_is_empty = job_tx->target.tx->root.store->root_is_new,
		.seed = host_runtime.random(&host_runtime),
	};
	for (struct span rest = span_str(inside); path_next(&rest, &name);)
		prestage->source_depth++;
	for (size_t i = 0; i < UNPACK_MAX_WORKERS; i++)
		prestage->workers[i].paths = arena_on(HOST_HEAP);
	TRY(keel_tx_space(prestage->tx, &prestage->free_bytes, err));
	prestage->room_bytes =
		job_tx_has(job_tx, KEEL_SYNC_NO_SPACE_CHECK) ? UINT64_MAX : prestage->free_bytes;
	prestage->sink = prestage_sink(prestage->free_bytes);
	return exclude_set_compile(&prestage->excludes, options->excludes, options->exclude_count,
				   NULL, NULL, err);
}

void prestage_free(struct prestage *prestage)
{
	exclude_set_free(&prestage->excludes);
	while (prestage->pages.count)
		heap_free(HOST_HEAP, prestage->pages.at[--prestage->pages.count]);
	VEC_FREE(HOST_HEAP, &prestage->pages);
	for (size_t i = 0; i < UNPACK_MAX_WORKERS; i++) {
		heap_free(HOST_HEAP, prestage->workers[i].buffers);
		arena_free(&prestage->workers[i].paths);
	}
	*prestage = (struct prestage){ 0 };
}

int prestage_add(struct prestage *prestage, fs_node node, struct prestaged **out,
		 struct keel_error *err)
{
	size_t page = (size_t)(node / PAGE_FILES);

	while (prestage->pages.count <= page)
		if (!VEC_PUSH(HOST_HEAP, &prestage->pages, NULL))
			return FAIL_MEMORY(err);
	if (!prestage->pages.at[page])
		prestage->pages.at[page] =
			heap_array(HOST_HEAP, PAGE_FILES, sizeof(struct prestaged));
	if (!prestage->pages.at[page])
		return FAIL_MEMORY(err);
	*out = &prestage->pages.at[page][node % PAGE_FILES];
	return KEEL_OK;
}

struct prestaged *prestage_find_node(const struct prestage *prestage, fs_node node)
{
	uint64_t page = node / PAGE_FILES;
	struct prestaged *file;

	if (page >= prestage->pages.count || !prestage->pages.at[page])
		return NULL;
	file = &prestage->pages.at[page][node % PAGE_FILES];
	return file->where == PRESTAGED_NOT ? NULL : file;
}

struct prestaged *prestage_find(const struct prestage *prestage, const struct item *item)
{
	if (!prestage || item->kind != KEEL_FILE)
		return NULL;
	return prestage_find_node(prestage, item->file.node);
}

/* Open the old file that stands in for `file`. `path` is storage for its path. */
static int reopen_old(struct prestage *prestage, const struct prestaged *file, struct buf *path,
		      struct old_file *out, struct keel_error *err)
{
	buf_put(path, span_str(file->old.dir));
	buf_put(path, span_str(file->old.name));
	*out = (struct old_file){ buf_str(path), .stamp = file->old.stamp };
	if (!out->path)
		return FAIL_MEMORY(err);
	TRY(check_unchanged(prestage, out, err));
	return keel_tx_open_reader(prestage->tx, out->path, KEEL_READ_UNWATCHED, &out->reader, err);
}

int prestage_compare(struct prestage *prestage, const struct prestaged *file, uint64_t size_bytes,
		     const char *path, bool *is_equal, struct keel_error *err)
{
	CLEANUP(buf_free) struct buf old_path = buf_on(HOST_HEAP);
	CLEANUP(old_file_close) struct old_file ours = { 0 };
	CLEANUP(reader_drop) struct keel_reader *theirs = NULL;
	struct prestage_worker *worker = &prestage->workers[0];
	struct file_pieces pieces;
	uint64_t equal_bytes;

	*is_equal = false;
	if (keel_tx_open_reader(prestage->tx, path, KEEL_READ_UNWATCHED, &theirs, NULL) < 0)
		return KEEL_OK;
	TRY(prestage_need_buffers(worker, err));
	TRY(file->where == PRESTAGED_OLD
		    ? reopen_old(prestage, file, &old_path, &ours, err)
		    : incoming_open_reader(prestage->tx, &file->incoming, path, &ours.reader, err));
	pieces = file_pieces_on(ours.reader, 0, size_bytes, worker->buffers);
	TRY(pieces_compare(&pieces.pieces, size_bytes, theirs, worker->buffers + PIECE_BYTES,
			   &equal_bytes, err));
	*is_equal = equal_bytes == size_bytes;
	return ours.path ? check_unchanged(prestage, &ours, err) : KEEL_OK;
}

int prestage_copy_old(struct prestage *prestage, struct prestaged *file, uint64_t size_bytes,
		      const struct keel_attrs *expected, struct keel_error *err)
{
	const struct incoming_put put = { .expected = *expected, .out = &file->incoming };
	CLEANUP(buf_free) struct buf path = buf_on(HOST_HEAP);
	CLEANUP(old_file_close) struct old_file old = { 0 };

	TRY(prestage_need_buffers(&prestage->workers[0], err));
	TRY(reopen_old(prestage, file, &path, &old, err));
	file->where = PRESTAGED_INCOMING;
	return prestage_write(prestage, 0, &put, &old, size_bytes, NULL, size_bytes, err);
}

static int copy_pieces(struct pieces *from, struct keel_writer *to, struct keel_error *err)
{
	for (;;) {
		TRY(from->next(from, err));
		if (!from->piece.data.len)
			return KEEL_OK;
		TRY(keel_writer_write(to, from->piece.offset, from->piece.data.ptr,
				      from->piece.data.len, err));
	}
}

int prestage_put_copy(const struct prestage *prestage, const struct incoming_file *file,
		      uint64_t size_bytes, const struct keel_put *put, struct keel_error *err)
{
	CLEANUP(reader_drop) struct keel_reader *reader = NULL;
	CLEANUP(buf_free) struct buf buffer = buf_on(HOST_HEAP);
	struct keel_writer *writer;
	struct file_pieces from;
	int rc;

	if (!buf_extend(&buffer, PIECE_BYTES))
		return FAIL_MEMORY(err);
	TRY(incoming_open_reader(prestage->tx, file, put->path, &reader, err));
	TRY(keel_tx_open_writer(prestage->tx, put->path, &put->attrs, &writer, err));
	from = file_pieces_on(reader, 0, size_bytes, buffer.ptr);
	rc = copy_pieces(&from.pieces, writer, err);
	if (rc == KEEL_OK)
		return keel_writer_finish(writer, size_bytes, err);
	keel_writer_abandon(writer);
	return rc;
}
