/*
 * prestage_sink.c - takes each file of a stream, on the workers of linux/image/unpack.h: compares
 * it with the old one, and writes it unless they are equal.
 */
#include "jobs/sync/prestage_sink.h"

#include <string.h>

#define MIB ((uint64_t)1 << 20)

/* Replaced files are deleted once they take the free space divided by this. */
#define REPLACED_SHARE 16
/* A stream that replaces its files for ever is left to fill the space after this many times. */
#define MOST_REWRITES 16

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

/*
 * PRESTAGE-1. Whatever keeps the old file from being read only means that the member is written.
 * An equal size and time are never enough, since the old bytes may be copied to another inode.
 */
static struct old_file open_old(const struct prestage *prestage, const struct archive_file *file)
{
	struct old_file old = { .path = path_in_dest(prestage, file) };
	struct keel_stat stat;

	if (prestage->dest_is_empty || keel_tx_stat(prestage->tx, old.path, &stat, NULL) < 0 ||
	    stat.kind != KEEL_FILE || stat.size_bytes != file->size_bytes)
		return old;
	old.stamp = prestage_stamp(prestage, &stat);
	IGNORE(keel_tx_open_reader(prestage->tx, old.path, KEEL_READ_UNWATCHED, &old.reader, NULL));
	return old;
}

/* Files come directory by directory, so most share the copy of their directory's path. */
static int keep_old(struct prestage_worker *worker, const struct old_file *old,
		    struct prestaged *out, struct keel_error *err)
{
	const char *slash = strrchr(old->path, '/'), *name = slash ? slash + 1 : old->path;
	struct span dir = span_of(old->path, (size_t)(name - old->path));

	if (!worker->last_dir || !span_is(dir, worker->last_dir))
		worker->last_dir = arena_copy(&worker->paths, dir);
	*out = (struct prestaged){ PRESTAGED_OLD,
				   .old = { old->stamp, worker->last_dir,
					    arena_copy(&worker->paths, span_str(name)) } };
	return out->old.dir && out->old.name ? KEEL_OK : FAIL_MEMORY(err);
}

/* The sync's own check for space comes too late for a stream, which may be a bomb. */
static int reserve_space(struct prestage *prestage, uint64_t bytes, struct keel_error *err)
{
	uint64_t room = prestage->room_bytes;

	if (bytes <= room && atomic_fetch_add(&prestage->written_bytes, bytes) <= room - bytes)
		return KEEL_OK;
	return FAIL_REASON(err, KEEL_ENOSPC, KEEL_REASON_SPACE_CHECK,
			   "not enough space: the new data takes more than the %ju bytes (%ju MiB) "
			   "that are free",
			   (uintmax_t)prestage->free_bytes,
			   (uintmax_t)(prestage->free_bytes / MIB));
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
		TRY(prestage_need_buffers(worker, err));
		TRY(keel_reader_read(old.reader, 0, worker->buffers, bytes, &got, err));
	}
	*is_kept = span_equal(span_of(file->data, bytes), span_of(worker->buffers, got));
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
	return incoming_put(prestage->tx, index, puts, put_count, err);
}

/* When a piece differs, the equal ones have gone by, so they are copied from the old file. */
static int stage_large(struct prestage *prestage, struct unpack_worker *from,
		       const struct unpacked_file *file, struct keel_error *err)
{
	CLEANUP(old_file_close) struct old_file old = open_old(prestage, &file->file);
	struct prestage_worker *worker = &prestage->workers[from->index];
	struct stream_pieces stream = stream_pieces_on(from);
	uint64_t size_bytes = file->file.size_bytes, equal_bytes = 0;
	struct incoming_put put;

	if (old.reader) {
		TRY(prestage_need_buffers(worker, err));
		TRY(pieces_compare(&stream.pieces, size_bytes, old.reader, worker->buffers,
				   &equal_bytes, err));
	}
	if (equal_bytes == size_bytes)
		return keep_old(worker, &old, file->record, err);
	TRY(reserve_space(prestage, file->file.stored_bytes, err));
	put = put_of(prestage, file);
	return prestage_write(prestage, from->index, &put, &old, equal_bytes, &stream.pieces,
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
	struct prestaged *record;

	if (exclude_set_hides(&prestage->excludes, span_str(path_in_dest(prestage, &file->file)),
			      KEEL_FILE))
		return KEEL_OK;
	TRY(prestage_add(prestage, file->file.node, &record, err));
	file->record = record;
	return KEEL_OK;
}

static int discard_files(struct prestage *prestage, const fs_node *nodes, size_t count,
			 struct keel_error *err)
{
	uint64_t written_bytes = prestage->written_bytes, free_bytes;

	for (size_t i = 0; i < count; i++) {
		struct prestaged *file = prestage_find_node(prestage, nodes[i]);

		ASSERT(file);
		if (file->where == PRESTAGED_INCOMING)
			TRY(incoming_delete(prestage->tx, &file->incoming, err));
		file->where = PRESTAGED_NOT;
	}
	TRY(incoming_release_space(prestage->tx, err));
	TRY(keel_tx_space(prestage->tx, &free_bytes, err));
	if (free_bytes > prestage->room_bytes - written_bytes)
		prestage->room_bytes = add_saturating(written_bytes, free_bytes);
	return KEEL_OK;
}

static int discard(struct unpack_sink *sink, const fs_node *nodes, size_t count,
		   struct keel_error *err)
{
	struct prestage *prestage = prestage_of(sink);

	if (prestage->written_bytes / MOST_REWRITES > prestage->free_bytes)
		return KEEL_OK;
	return location_root_error_path(&prestage->job_tx->dest,
					discard_files(prestage, nodes, count, err), err);
}

struct unpack_sink prestage_sink(uint64_t free_bytes)
{
	return (struct unpack_sink){ offer, take_small, take_large, discard,
				     .most_replaced_bytes = free_bytes / REPLACED_SHARE };
}
