/*
 * prestage.c - the sink for a stream's files, which runs on the workers of linux/image/unpack.h,
 * and the later reading of what it has kept.
 */
#include "jobs/sync/prestage.h"

#include <string.h>

#include "linux/sys/runtime.h"
#include "tx/stage/tx.h"

#define PAGE_FILES 1024
#define MIB ((uint64_t)1 << 20)

/* The destination's file at a member's path, if that could be equal to the member. */
struct old_file {
	const char *path;
	uint64_t stamp;
	bool is_trusted; /* it counts as equal, and is not read */
	struct keel_reader *reader; /* NULL if there is no such file, or it is trusted */
};

static void old_file_close(struct old_file *old)
{
	keel_reader_close(old->reader);
}

static void reader_drop(struct keel_reader **reader)
{
	keel_reader_close(*reader);
}

static struct keel_tx *tx_of(const struct prestage *prestage)
{
	return prestage->job_tx->target.tx;
}

static uint64_t stamp_of(const struct prestage *prestage, const struct keel_stat *stat)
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
	return file->where == PRESTAGED_OLD && file->old.stamp == stamp_of(prestage, old);
}

/* PRESTAGE-2. Call this after the last read of an old file whose bytes are used. */
static int check_unchanged(const struct prestage *prestage, const struct old_file *old,
			   struct keel_error *err)
{
	struct keel_stat now;

	if (keel_tx_stat(tx_of(prestage), old->path, &now, NULL) == KEEL_OK &&
	    stamp_of(prestage, &now) == old->stamp)
		return KEEL_OK;
	return error_at(err, FAIL(err, KEEL_ECONFLICT, "changed while the archive was being read"),
			old->path);
}

static int need_buffers(struct prestage_worker *worker, struct keel_error *err)
{
	if (!worker->buffers)
		worker->buffers = heap_alloc(HOST_HEAP, 2 * PIECE_BYTES);
	return worker->buffers ? KEEL_OK : FAIL_MEMORY(err);
}

/* The member's path from the source's root, at or below which it is known to be. */
static const char *path_in_dest(const struct prestage *prestage, const struct archive_file *file)
{
	const char *path = (const char *)file->path.ptr;

	for (size_t i = 0; i < prestage->source_depth; i++) {
		path += strcspn(path, "/");
		path += *path == '/';
	}
	return path;
}

/* PRESTAGE-1: whatever keeps the old file from being read only means that the member is written. */
static struct old_file open_old(const struct prestage *prestage, const struct archive_file *file)
{
	struct old_file old = { .path = path_in_dest(prestage, file) };
	struct keel_stat stat;

	if (prestage->dest_is_empty || keel_tx_stat(tx_of(prestage), old.path, &stat, NULL) < 0 ||
	    stat.kind != KEEL_FILE || stat.size_bytes != file->size_bytes)
		return old;
	old.stamp = stamp_of(prestage, &stat);
	old.is_trusted = job_tx_has(prestage->job_tx, KEEL_SYNC_QUICK) &&
			 time_equal(stat.mtime, file->mtime);
	if (!old.is_trusted)
		IGNORE(keel_tx_open_reader(tx_of(prestage), old.path, KEEL_READ_UNWATCHED,
					   &old.reader, NULL));
	return old;
}

/* Files come directory by directory, so most share the copy of their directory's path. */
static int keep_old(struct prestage_worker *worker, const struct old_file *old,
		    struct prestaged *out, struct keel_error *err)
{
	const char *slash = strrchr(old->path, '/'), *name = slash ? slash + 1 : old->path;
	struct span dir = span_of(old->path, (size_t)(name - old->path));

	if (!worker->last_dir || !span_equal(span_str(worker->last_dir), dir))
		worker->last_dir = arena_copy(&worker->paths, dir);
	*out = (struct prestaged){ PRESTAGED_OLD,
				   .old = { old->stamp, worker->last_dir,
					    arena_copy(&worker->paths, span_str(name)) } };
	return out->old.dir && out->old.name ? KEEL_OK : FAIL_MEMORY(err);
}

/* The sync's own check for space comes too late for a stream, which may be a bomb. */
static int reserve_space(struct prestage *prestage, uint64_t bytes, struct keel_error *err)
{
	uint64_t room = prestage->free_bytes;

	if (bytes <= room && atomic_fetch_add(&prestage->written_bytes, bytes) <= room - bytes)
		return KEEL_OK;
	return FAIL_REASON(err, KEEL_ENOSPC, KEEL_REASON_SPACE_CHECK,
			   "not enough space: the new data takes more than the %ju bytes (%ju MiB) "
			   "that are free",
			   (uintmax_t)room, (uintmax_t)(room / MIB));
}

static struct incoming_put put_of(const struct prestage *prestage, const struct unpacked_file *file)
{
	const struct archive_file *member = &file->file;
	struct keel_attrs attrs = job_tx_owner(prestage->job_tx);
	struct prestaged *record = file->record;

	attrs.uid = attrs.mask & KEEL_ATTR_UID ? attrs.uid : member->uid;
	attrs.gid = attrs.mask & KEEL_ATTR_GID ? attrs.gid : member->gid;
	if (member->has_owner && !job_tx_has(prestage->job_tx, KEEL_SYNC_UNPRIVILEGED))
		attrs.mask |= ATTR_OWNER;
	attrs.mode = member->mode;
	attrs.mtime = member->mtime;
	record->where = PRESTAGED_INCOMING;
	return (struct incoming_put){ span_of(file->data, file->data ? member->size_bytes : 0),
				      attrs, &record->incoming };
}

static int try_keeping_small(struct prestage *prestage, struct prestage_worker *worker,
			     const struct unpacked_file *file, bool *is_kept,
			     struct keel_error *err)
{
	CLEANUP(old_file_close) struct old_file old = open_old(prestage, &file->file);
	size_t bytes = (size_t)file->file.size_bytes, got = 0;

	if (old.reader) {
		TRY(need_buffers(worker, err));
		TRY(keel_reader_read(old.reader, 0, worker->buffers, bytes, &got, err));
	}
	*is_kept = old.is_trusted ||
		   span_equal(span_of(file->data, bytes), span_of(worker->buffers, got));
	return *is_kept ? keep_old(worker, &old, file->record, err) : KEEL_OK;
}

static int stage_small(struct prestage *prestage, size_t index,
		       const struct unpacked_file *const *files, size_t count,
		       struct keel_error *err)
{
	struct incoming_put puts[ARCHIVE_SLOT_ITEMS];
	size_t put_count = 0;

	for (size_t i = 0; i < count; i++) {
		bool is_kept;

		TRY(try_keeping_small(prestage, &prestage->workers[index], files[i], &is_kept,
				      err));
		if (is_kept)
			continue;
		TRY(reserve_space(prestage, files[i]->file.size_bytes, err));
		puts[put_count++] = put_of(prestage, files[i]);
	}
	return incoming_put(tx_of(prestage), index, puts, put_count, err);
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

/* Write a file of which the first `old_bytes` are those of `old`, and the rest `rest`, or NULL. */
static int write_incoming(struct prestage *prestage, size_t index, const struct incoming_put *put,
			  const struct old_file *old, uint64_t old_bytes, struct pieces *rest,
			  uint64_t size_bytes, struct keel_error *err)
{
	struct file_pieces start =
		file_pieces_on(old->reader, 0, old_bytes, prestage->workers[index].buffers);
	struct incoming_writer writer;
	int rc;

	TRY(incoming_open(tx_of(prestage), index, put, &writer, err));
	rc = write_pieces(&writer, &start.pieces, err);
	if (rc == KEEL_OK && old_bytes)
		rc = check_unchanged(prestage, old, err);
	if (rc == KEEL_OK && rest)
		rc = write_pieces(&writer, rest, err);
	return incoming_finish(&writer, rc, size_bytes, err);
}

static int skip_pieces(struct pieces *pieces, struct keel_error *err)
{
	do
		TRY(pieces->next(pieces, err));
	while (pieces->piece.data.len);
	return KEEL_OK;
}

/* The pieces that were equal have gone by when one differs, so they are copied from the old file.
 */
static int stage_large(struct prestage *prestage, struct unpack_worker *from,
		       const struct unpacked_file *file, struct keel_error *err)
{
	CLEANUP(old_file_close) struct old_file old = open_old(prestage, &file->file);
	struct prestage_worker *worker = &prestage->workers[from->index];
	struct stream_pieces stream = stream_pieces_on(from);
	uint64_t size_bytes = file->file.size_bytes, equal_bytes = 0;
	struct incoming_put put;

	if (old.is_trusted)
		TRY(skip_pieces(&stream.pieces, err));
	if (old.reader) {
		TRY(need_buffers(worker, err));
		TRY(pieces_compare(&stream.pieces, size_bytes, old.reader, worker->buffers,
				   &equal_bytes, err));
	}
	if (old.is_trusted || equal_bytes == size_bytes)
		return keep_old(worker, &old, file->record, err);
	TRY(reserve_space(prestage, file->file.stored_bytes, err));
	put = put_of(prestage, file);
	return write_incoming(prestage, from->index, &put, &old, equal_bytes, &stream.pieces,
			      size_bytes, err);
}

static struct prestage *prestage_of(struct unpack_sink *sink)
{
	return CONTAINER_OF(sink, struct prestage, sink);
}

static int take_small(struct unpack_sink *sink, struct unpack_worker *worker,
		      const struct unpacked_file *const *files, size_t count,
		      struct keel_error *err)
{
	struct prestage *prestage = prestage_of(sink);

	return location_root_error_path(&prestage->job_tx->dest,
					stage_small(prestage, worker->index, files, count, err),
					err);
}

static int take_large(struct unpack_sink *sink, struct unpack_worker *worker,
		      const struct unpacked_file *file, struct keel_error *err)
{
	struct prestage *prestage = prestage_of(sink);

	return location_root_error_path(&prestage->job_tx->dest,
					stage_large(prestage, worker, file, err), err);
}

static int offer(struct unpack_sink *sink, struct unpacked_file *file, struct keel_error *err)
{
	struct prestage *prestage = prestage_of(sink);
	size_t page = (size_t)(file->file.node / PAGE_FILES);

	if (exclude_set_hides(&prestage->excludes, span_str(path_in_dest(prestage, &file->file)),
			      KEEL_FILE))
		return KEEL_OK;
	while (prestage->pages.count <= page)
		if (!VEC_PUSH(HOST_HEAP, &prestage->pages, NULL))
			return FAIL_MEMORY(err);
	if (!prestage->pages.at[page])
		prestage->pages.at[page] =
			heap_array(HOST_HEAP, PAGE_FILES, sizeof(struct prestaged));
	if (!prestage->pages.at[page])
		return FAIL_MEMORY(err);
	file->record = &prestage->pages.at[page][file->file.node % PAGE_FILES];
	return KEEL_OK;
}

int prestage_init(struct prestage *prestage, struct job_tx *job_tx, const char *inside,
		  struct keel_error *err)
{
	const struct keel_sync_options *options = &job_tx->options;
	struct span name;

	*prestage = (struct prestage){
		.sink = { offer, take_small, take_large },
		.job_tx = job_tx,
		.dest_is_empty = job_tx->target.tx->root.store->root_is_new,
		.seed = host_runtime.random(&host_runtime),
		.free_bytes = UINT64_MAX,
	};
	for (struct span rest = span_str(inside); path_next(&rest, &name);)
		prestage->source_depth++;
	for (size_t i = 0; i < UNPACK_MAX_WORKERS; i++)
		prestage->workers[i].paths = arena_on(HOST_HEAP);
	if (!job_tx_has(job_tx, KEEL_SYNC_NO_SPACE_CHECK))
		TRY(keel_tx_space(job_tx->target.tx, &prestage->free_bytes, err));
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

struct prestaged *prestage_find(const struct prestage *prestage, const struct item *item)
{
	uint64_t page = item->file.node / PAGE_FILES;
	struct prestaged *file;

	if (!prestage || item->kind != KEEL_FILE || page >= prestage->pages.count ||
	    !prestage->pages.at[page])
		return NULL;
	file = &prestage->pages.at[page][item->file.node % PAGE_FILES];
	return file->where == PRESTAGED_NOT ? NULL : file;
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
	return keel_tx_open_reader(tx_of(prestage), out->path, KEEL_READ_UNWATCHED, &out->reader,
				   err);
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
	if (keel_tx_open_reader(tx_of(prestage), path, KEEL_READ_UNWATCHED, &theirs, NULL) < 0)
		return KEEL_OK;
	TRY(need_buffers(worker, err));
	TRY(file->where == PRESTAGED_OLD ? reopen_old(prestage, file, &old_path, &ours, err)
					 : incoming_open_reader(tx_of(prestage), &file->incoming,
								path, &ours.reader, err));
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

	TRY(need_buffers(&prestage->workers[0], err));
	TRY(reopen_old(prestage, file, &path, &old, err));
	file->where = PRESTAGED_INCOMING;
	return write_incoming(prestage, 0, &put, &old, size_bytes, NULL, size_bytes, err);
}

int prestage_put_copy(struct prestage *prestage, const struct prestaged *file, uint64_t size_bytes,
		      const struct keel_put *put, struct keel_error *err)
{
	CLEANUP(reader_drop) struct keel_reader *reader = NULL;
	const struct unpacked_piece *piece;
	struct keel_writer *writer;
	struct file_pieces from;
	int rc;

	TRY(need_buffers(&prestage->workers[0], err));
	TRY(incoming_open_reader(tx_of(prestage), &file->incoming, put->path, &reader, err));
	TRY(keel_tx_open_writer(tx_of(prestage), put->path, &put->attrs, &writer, err));
	from = file_pieces_on(reader, 0, size_bytes, prestage->workers[0].buffers);
	piece = &from.pieces.piece;
	while ((rc = from.pieces.next(&from.pieces, err)) == KEEL_OK && piece->data.len &&
	       (rc = keel_writer_write(writer, piece->offset, piece->data.ptr, piece->data.len,
				       err)) == KEEL_OK)
		continue;
	if (rc == KEEL_OK)
		return keel_writer_finish(writer, size_bytes, err);
	keel_writer_abandon(writer);
	return rc;
}
