/*
 * data.c - the FUSE open, read, write, fsync and lseek handlers.
 *
 * Data in an image that never changes is read through the prefetch cache. On an overlay, FS_LOCATE
 * first says which layer holds the bytes, so unchanged data comes straight from that layer's
 * server. Writes are not buffered here (MOUNT-3).
 */
#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include "mount/handlers.h"
#include "mount/readahead.h"

/* No volume has smaller blocks, so a write that crosses no multiple of this is all or nothing. */
enum { SMALLEST_BLOCK_BYTES = 1024 };

/* After this many ranges that touch, the rest of a file is taken for data, as lseek() allows. */
enum { MAX_SEEK_RANGES = 1024 };

/* ENOSYS stops all open requests. They are needed only if a writable mount has a read-only part. */
static void on_open(fuse_req_t req, fuse_ino_t ino, struct fuse_file_info *file)
{
	const struct mounted_fs *fs = fs_of(req);

	file->keep_cache = true;
	if (fs->no_open_support &&
	    (fs->main.writable || !(mounted_fs_is_writable(fs) || fs->is_premounted)))
		fuse_reply_err(req, ENOSYS);
	else if ((file->flags & O_ACCMODE) != O_RDONLY && !inode_of(req, ino)->backend->writable)
		fuse_reply_err(req, EROFS);
	else
		fuse_reply_open(req, file);
}

/* Each of these adds what it has read to `*got`. */

static int read_uncached(struct backend *backend, struct file_range range, uint8_t *into,
			 size_t *got)
{
	struct fs_call call = { .request = { .op = FS_READ,
					     .node = range.node,
					     .offset = range.offset,
					     .data_bytes = range.bytes } };

	call.into = into;
	if (range.bytes)
		TRY(backend_run_on(backend, range.image, &call, 1));
	*got += call.read.bytes;
	return KEEL_OK;
}

/* From an image that never changes, and has the file's bytes up to `end`. */
static int read_immutable(struct mounted_fs *fs, struct inode *file, struct file_range range,
			  uint64_t end, uint8_t *into, size_t *got)
{
	size_t taken;

	if (range.offset >= end)
		return KEEL_OK;
	range.bytes = (size_t)MIN(range.bytes, end - range.offset);
	readahead_note_read(fs, file, &range, end);
	taken = prefetch_cache_take(fs->prefetch, range, into);
	range.offset += taken;
	range.bytes -= taken;
	*got += taken;
	return read_uncached(file->backend, range, into + taken, got);
}

/* Ask the overlay which layer has the first of these bytes. Unchanged data bypasses the overlay. */
static int read_mapped(struct mounted_fs *fs, struct inode *file, struct file_range range,
		       uint8_t *into, size_t *got)
{
	const struct overlay_layers *layers = &file->backend->layers;
	struct fs_call call = inode_call(file, FS_LOCATE);
	const struct fs_mapping *mapping = &call.mapping;

	call.request.offset = range.offset;
	call.request.limit = READAHEAD_BYTES - range.offset % PREFETCH_RANGE_BYTES;
	TRY(backend_call(file->backend, &call));
	if (mapping->layer > layers->count)
		return KEEL_EIO;
	if (!mapping->layer) {
		range.bytes = (size_t)MIN(range.bytes, mapping->end - range.offset);
		return read_uncached(file->backend, range, into, got);
	}
	range.image = layers->images[mapping->layer - 1];
	range.node = mapping->node;
	return read_immutable(fs, file, range, mapping->end, into, got);
}

static int read_file(struct mounted_fs *fs, struct inode *file, struct file_range range,
		     uint8_t *into, size_t *got)
{
	if (backend_is_immutable(file->backend))
		return read_immutable(fs, file, range, file->size_bytes, into, got);
	if (!file->backend->layers.count)
		return read_uncached(file->backend, range, into, got);
	for (size_t step = 1; step && range.bytes; range.offset += step, range.bytes -= step) {
		step = 0;
		TRY(read_mapped(fs, file, range, into + *got, &step));
		*got += step;
	}
	return KEEL_OK;
}

static void on_read(fuse_req_t req, fuse_ino_t ino, size_t bytes, off_t offset,
		    struct fuse_file_info *info)
{
	struct inode *file = inode_of(req, ino);
	struct file_range range = { file->backend->image, file->node, (uint64_t)offset, bytes };
	uint8_t *data = malloc(bytes);
	size_t got = 0;
	int rc = data ? read_file(fs_of(req), file, range, data, &got) : KEEL_ENOMEM;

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
		struct fs_call call = inode_call(file, FS_WRITE);
		size_t bytes = (size_t)MIN(unit - (offset + *done) % unit, data.len - *done);

		call.request.offset = offset + *done;
		call.request.data_bytes = bytes;
		call.from = data.ptr + *done;
		TRY(backend_call(file->backend, &call));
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
		reply_with_limit_errno(req, rc, EFBIG);
	else
		fuse_reply_write(req, done);
}

/* Makes every change to the volume durable, so it serves for directories too. */
static void on_fsync(fuse_req_t req, fuse_ino_t ino, int data_only, struct fuse_file_info *info)
{
	struct inode *inode = inode_of(req, ino);
	struct fs_call call = inode_call(inode, FS_FSYNC);

	reply_status(req, inode->backend->writable ? backend_call(inode->backend, &call) : KEEL_OK);
}

/* Where SEEK_DATA or SEEK_HOLE leads from `*at`; or -1. Ranges of data may touch. */
static int seek(fuse_req_t req, struct inode *file, int whence, off_t *at)
{
	struct fs_call calls[] = { inode_call(file, FS_NEXT_DATA), inode_call(file, FS_STAT) };
	const struct fs_call *next = &calls[0];
	uint64_t offset = (uint64_t)*at, size_bytes;

	for (unsigned ranges = 1;; ranges++) {
		calls[0].request.offset = offset;
		TRY(backend_run(file->backend, calls, ARRAY_LEN(calls)));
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
