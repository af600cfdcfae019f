/* data.c - the contents of files. */
#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include "mount/handlers.h"
#include "mount/readahead.h"

/* No volume has smaller blocks, so a write that crosses no multiple of this is all or nothing. */
enum { SMALLEST_BLOCK_BYTES = 1024 };

/* After this many ranges that touch, the rest of a file is taken for data, as lseek() allows. */
enum { MAX_SEEK_RANGES = 1024 };

/* The kernel has to ask only where it may take the mount for writable, and part of it is not. */
static void on_open(fuse_req_t req, fuse_ino_t ino, struct fuse_file_info *file)
{
	const struct fs *fs = fs_of(req);

	file->keep_cache = true;
	if (fs->opens_are_free && (fs->main.writable || !(fs_is_writable(fs) || fs->is_premounted)))
		fuse_reply_err(req, ENOSYS);
	else if ((file->flags & O_ACCMODE) != O_RDONLY && !inode_of(req, ino)->volume->writable)
		fuse_reply_err(req, EROFS);
	else
		fuse_reply_open(req, file);
}

/* Each of these adds what it has read to `*got`. */

static int read_now(struct volume *volume, struct piece piece, uint8_t *into, size_t *got)
{
	struct fs_call call = { .request = { .op = FS_READ,
					     .node = piece.node,
					     .offset = piece.offset,
					     .data_bytes = piece.bytes } };

	call.into = into;
	if (piece.bytes)
		TRY(volume_run_on(volume, piece.image, &call, 1));
	*got += call.read.bytes;
	return KEEL_OK;
}

/* From an image that never changes, and has the file's bytes up to `end`. */
static int read_fixed(struct fs *fs, struct inode *file, struct piece piece, uint64_t end,
		      uint8_t *into, size_t *got)
{
	size_t taken;

	if (piece.offset >= end)
		return KEEL_OK;
	piece.bytes = (size_t)MIN(piece.bytes, end - piece.offset);
	forecast(fs, file, &piece, end);
	taken = ahead_take(fs->ahead, piece, into);
	piece.offset += taken;
	piece.bytes -= taken;
	*got += taken;
	return read_now(file->volume, piece, into + taken, got);
}

/* From wherever an overlay says the first of these bytes are. Unchanged ones bypass it. */
static int read_placed(struct fs *fs, struct inode *file, struct piece piece, uint8_t *into,
		       size_t *got)
{
	const struct overlay_layers *layers = &file->volume->layers;
	struct fs_call call = call_about(file, FS_LOCATE);
	const struct fs_mapping *place = &call.mapping;

	call.request.offset = piece.offset;
	call.request.limit = FORECAST_BYTES - piece.offset % AHEAD_PIECE_BYTES;
	TRY(volume_call(file->volume, &call));
	if (place->layer > layers->count)
		return KEEL_EIO;
	if (!place->layer) {
		piece.bytes = (size_t)MIN(piece.bytes, place->end - piece.offset);
		return read_now(file->volume, piece, into, got);
	}
	piece.image = layers->images[place->layer - 1];
	piece.node = place->node;
	return read_fixed(fs, file, piece, place->end, into, got);
}

static int read_file(struct fs *fs, struct inode *file, struct piece piece, uint8_t *into,
		     size_t *got)
{
	if (volume_is_fixed(file->volume))
		return read_fixed(fs, file, piece, file->size_bytes, into, got);
	if (!file->volume->layers.count)
		return read_now(file->volume, piece, into, got);
	for (size_t step = 1; step && piece.bytes; piece.offset += step, piece.bytes -= step) {
		step = 0;
		TRY(read_placed(fs, file, piece, into + *got, &step));
		*got += step;
	}
	return KEEL_OK;
}

static void on_read(fuse_req_t req, fuse_ino_t ino, size_t bytes, off_t offset,
		    struct fuse_file_info *info)
{
	struct inode *file = inode_of(req, ino);
	struct piece piece = { file->volume->image, file->node, (uint64_t)offset, bytes };
	uint8_t *data = malloc(bytes);
	size_t got = 0;
	int rc = data ? read_file(fs_of(req), file, piece, data, &got) : KEEL_ENOMEM;

	if (rc < 0)
		reply_status(req, rc);
	else
		fuse_reply_buf(req, (const char *)data, got);
	free(data);
}

/* Write in steps that end at multiples of `unit` in the file, until one fails. */
static int write_steps(struct inode *file, struct span data, uint64_t offset, uint64_t unit,
		       size_t *done)
{
	while (*done < data.len) {
		struct fs_call call = call_about(file, FS_WRITE);
		size_t bytes = (size_t)MIN(unit - (offset + *done) % unit, data.len - *done);

		call.request.offset = offset + *done;
		call.request.data_bytes = bytes;
		call.from = data.ptr + *done;
		TRY(volume_call(file->volume, &call));
		*done += bytes;
	}
	return KEEL_OK;
}

static void on_write(fuse_req_t req, fuse_ino_t ino, const char *bytes, size_t len, off_t offset,
		     struct fuse_file_info *info)
{
	struct inode *file = inode_of(req, ino);
	struct span data = span_of(bytes, len);
	size_t done = 0;
	int rc = write_steps(file, data, (uint64_t)offset, UINT64_MAX, &done);

	/* A write that failed may be partly done. Go over it again, to count exactly what fits. */
	if (rc == KEEL_ENOSPC)
		rc = write_steps(file, data, (uint64_t)offset, SMALLEST_BLOCK_BYTES, &done);
	/* The kernel ignores a short count for mapped pages, which would then be lost unnoticed. */
	if (rc < 0 && (!done || info->writepage))
		reply_limited(req, rc, EFBIG);
	else
		fuse_reply_write(req, done);
}

/* Makes every change to the volume durable, so it serves for directories too. */
static void on_fsync(fuse_req_t req, fuse_ino_t ino, int data_only, struct fuse_file_info *info)
{
	struct inode *inode = inode_of(req, ino);
	struct fs_call call = call_about(inode, FS_FSYNC);

	reply_status(req, inode->volume->writable ? volume_call(inode->volume, &call) : KEEL_OK);
}

/* Where SEEK_DATA or SEEK_HOLE leads from `*at`; or -1. Ranges of data may touch. */
static int seek(fuse_req_t req, struct inode *file, int whence, off_t *at)
{
	struct fs_call calls[] = { call_about(file, FS_NEXT_DATA), call_about(file, FS_STAT) };
	const struct fs_call *next = &calls[0];
	uint64_t offset = (uint64_t)*at, size_bytes;

	for (unsigned ranges = 1;; ranges++) {
		calls[0].request.offset = offset;
		TRY(volume_run(file->volume, calls, ARRAY_LEN(calls)));
		size_bytes = calls[1].entry.stat.size_bytes;
		if (whence == SEEK_DATA || next->range.start == next->range.end ||
		    next->range.start > offset)
			break;
		if (fuse_req_interrupted(req))
			return KEEL_ECANCELED;
		offset = ranges < MAX_SEEK_RANGES ? next->range.end : size_bytes;
		if (offset >= size_bytes)
			break;
	}
	if ((uint64_t)*at >= size_bytes)
		*at = -1;
	else if (whence == SEEK_HOLE)
		*at = (off_t)MIN(offset, size_bytes);
	else
		*at = next->range.start == next->range.end ? -1 : (off_t)next->range.start;
	return KEEL_OK;
}

static void on_lseek(fuse_req_t req, fuse_ino_t ino, off_t at, int whence,
		     struct fuse_file_info *info)
{
	int rc = at < 0 ? KEEL_OK : seek(req, inode_of(req, ino), whence, &at);

	if (rc < 0)
		reply_status(req, rc);
	else if (at < 0)
		fuse_reply_err(req, ENXIO);
	else
		fuse_reply_lseek(req, at);
}

void handle_data(struct fuse_lowlevel_ops *ops)
{
	ops->open = on_open;
	ops->read = on_read;
	ops->write = on_write;
	ops->fsync = ops->fsyncdir = on_fsync;
	ops->lseek = on_lseek;
}
