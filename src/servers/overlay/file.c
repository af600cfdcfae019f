/*
 * file.c - reads and writes file contents. A write copies up only the 4 KiB blocks that it touches;
 * the rest is still read from the lower layer.
 *
 * The bytes of a block that lie past the end of its file are zero. Only fallocate creates a block
 * that lies wholly past the end.
 */
#include "servers/overlay/state.h"

#define BLOCK_BYTES ((uint64_t)OVERLAY_BLOCK_BYTES)

struct block {
	struct treap by_offset;
	uint64_t offset;
	uint8_t data[OVERLAY_BLOCK_BYTES];
};

/* A stretch of a file whose bytes are all in one place: a block, the origin, or nowhere. */
struct run {
	struct block *block;
	bool is_lower;
	uint64_t end;
};

static struct block *block_of(struct treap *item)
{
	return item ? CONTAINER_OF(item, struct block, by_offset) : NULL;
}

static int by_offset(struct treap *item, const void *key)
{
	return COMPARE(block_of(item)->offset, *(const uint64_t *)key);
}

static uint64_t block_start(uint64_t offset)
{
	return offset - offset % BLOCK_BYTES;
}

static uint64_t block_round_up(uint64_t offset)
{
	return block_start(offset + BLOCK_BYTES - 1);
}

/* The block that holds `offset`, or else the next one, or NULL. */
static struct block *seek_block(const struct inode *file, uint64_t offset)
{
	uint64_t start = block_start(offset);

	return block_of(treap_seek(file->file.blocks, by_offset, &start));
}

static struct run run_at(const struct inode *file, uint64_t offset, uint64_t limit)
{
	struct block *block = seek_block(file, offset);
	const struct hole *hole = overlay_hole_seek(file, offset);

	if (block && block->offset <= offset)
		return (struct run){ .block = block,
				     .end = MIN(limit, block->offset + BLOCK_BYTES) };
	if (block)
		limit = MIN(limit, block->offset);
	if (hole && hole->start <= offset)
		return (struct run){ .end = MIN(limit, hole->end) };
	if (hole)
		limit = MIN(limit, hole->start);
	if (offset < file->file.lower_bytes)
		return (struct run){ .is_lower = true, .end = MIN(limit, file->file.lower_bytes) };
	return (struct run){ .end = limit };
}

/* Where `bytes` from `offset` end, within the file; `offset` itself if that is not in it. */
static uint64_t clip(const struct inode *file, uint64_t offset, uint64_t bytes)
{
	uint64_t size_bytes = file->stat.size_bytes;

	return offset < size_bytes ? offset + MIN(bytes, size_bytes - offset) : offset;
}

static int get_file(struct overlay *ov, fs_node node, struct inode **out, struct keel_error *err)
{
	TRY(overlay_inode_get(ov, node, out, err));
	TRY(kind_check_file((*out)->stat.kind, err));
	return overlay_refuse_redirect(*out, err);
}

static int read_lower(struct overlay *ov, struct origin origin, uint64_t offset, uint64_t end,
		      uint8_t *data, struct keel_error *err)
{
	size_t most = fs_client_data_bytes(&ov->layers[origin.layer - 1]);

	while (offset < end) {
		struct fs_call call = { .request = { .op = FS_READ,
						     .node = origin.node,
						     .offset = offset,
						     .data_bytes = MIN(end - offset, most) },
					.into = data };

		TRY(overlay_call_layer(ov, origin.layer, &call, err));
		if (call.read.bytes < call.request.data_bytes)
			return FAIL(err, KEEL_ECORRUPT,
				    "a file of layer %u is shorter than its size", origin.layer);
		offset += call.read.bytes;
		data += call.read.bytes;
	}
	return KEEL_OK;
}

static int read_range(struct overlay *ov, const struct inode *file, uint64_t offset, uint64_t end,
		      uint8_t *data, struct keel_error *err)
{
	for (uint64_t at = offset; at < end;) {
		struct run run = run_at(file, at, end);
		uint8_t *into = data + (at - offset);

		if (run.block)
			mem_copy(into, run.block->data + at % BLOCK_BYTES, (size_t)(run.end - at));
		else if (run.is_lower)
			TRY(read_lower(ov, file->origin, at, run.end, into, err));
		else
			mem_zero(into, (size_t)(run.end - at));
		at = run.end;
	}
	return KEEL_OK;
}

int overlay_read(struct filesystem *fs, fs_node node, uint64_t offset, void *data, size_t bytes,
		 size_t *got, struct keel_error *err)
{
	struct overlay *ov = overlay_of(fs);
	struct inode *file;
	uint64_t end;

	TRY(get_file(ov, node, &file, err));
	end = clip(file, offset, bytes);
	TRY(read_range(ov, file, offset, end, data, err));
	*got = (size_t)(end - offset);
	return KEEL_OK;
}

int overlay_locate(struct filesystem *fs, fs_node node, uint64_t offset, uint64_t bytes,
		   struct fs_mapping *out, struct keel_error *err)
{
	struct inode *file;
	struct run run;
	uint64_t limit;

	TRY(get_file(overlay_of(fs), node, &file, err));
	limit = clip(file, offset, bytes);
	run = run_at(file, offset, limit);
	if (run.is_lower) {
		*out = (struct fs_mapping){ file->origin.layer, file->origin.node, run.end };
		return KEEL_OK;
	}
	*out = (struct fs_mapping){ .node = node, .end = limit };
	while (!run.is_lower && run.end < MIN(limit, file->file.lower_bytes)) {
		offset = run.end;
		run = run_at(file, offset, limit);
	}
	if (run.is_lower)
		out->end = offset;
	return KEEL_OK;
}

/* The origin's next range of data. If it has none, `*start` and `*end` are the file's size. */
static int next_in_origin(struct overlay *ov, const struct inode *file, uint64_t offset,
			  uint64_t *start, uint64_t *end, struct keel_error *err)
{
	uint64_t lower_bytes = file->file.lower_bytes;
	struct fs_call call = {
		.request = { .op = FS_NEXT_DATA, .node = file->origin.node, .offset = offset },
		.range = { offset, lower_bytes },
	};

	if (offset < lower_bytes && file->stat.flags & KEEL_STAT_SPARSE)
		TRY(overlay_call_layer(ov, file->origin.layer, &call, err));
	*start = call.range.start;
	*end = MIN(call.range.end, lower_bytes);
	if (*start >= *end)
		*start = *end = file->stat.size_bytes;
	return KEEL_OK;
}

/* The same, less what has been punched out. */
static int next_lower(struct overlay *ov, const struct inode *file, uint64_t offset,
		      uint64_t *start, uint64_t *end, struct keel_error *err)
{
	for (;;) {
		const struct hole *hole;

		TRY(next_in_origin(ov, file, offset, start, end, err));
		hole = *start < *end ? overlay_hole_seek(file, *start) : NULL;
		if (!hole || hole->start > *start) {
			*end = hole ? MIN(*end, hole->start) : *end;
			return KEEL_OK;
		}
		offset = hole->end;
	}
}

/* Move `*end` past the blocks that follow it, and past the origin's data that follows those. */
static int extend_range(struct overlay *ov, const struct inode *file, uint64_t *end,
			struct keel_error *err)
{
	uint64_t size_bytes = file->stat.size_bytes;

	for (bool after_block = false; *end < size_bytes;) {
		struct run run = run_at(file, *end, size_bytes);
		uint64_t start = *end;

		if (!run.block && !after_block)
			break;
		if (!run.block)
			TRY(next_lower(ov, file, *end, &start, &run.end, err));
		if (start > *end)
			break;
		after_block = run.block;
		*end = run.end;
	}
	return KEEL_OK;
}

int overlay_next_data(struct filesystem *fs, fs_node node, uint64_t offset, uint64_t *start,
		      uint64_t *end, struct keel_error *err)
{
	struct overlay *ov = overlay_of(fs);
	struct inode *file;
	struct block *block;

	TRY(get_file(ov, node, &file, err));
	TRY(next_lower(ov, file, offset, start, end, err));
	block = seek_block(file, offset);
	if (block && MAX(block->offset, offset) < *start)
		*start = *end = MAX(block->offset, offset);
	return extend_range(ov, file, end, err);
}

static uint64_t free_blocks(struct overlay *ov, struct treap *blocks)
{
	uint64_t count = 0;

	for (struct block *block; (block = block_of(treap_drain(&blocks))); count++)
		overlay_free(ov, &ov->budget, block, sizeof(*block));
	return count;
}

void overlay_file_free(struct overlay *ov, struct inode *file)
{
	free_blocks(ov, file->file.blocks);
	overlay_holes_cut(ov, file, 0);
}

/*
 * Put into `fresh` the blocks that the range lacks, with the file's contents. If the range is about
 * to be `overwritten`, a block that lies wholly in it is left empty.
 */
static int make_blocks(struct overlay *ov, const struct inode *file, uint64_t offset, uint64_t end,
		       bool overwritten, struct treap **fresh, struct keel_error *err)
{
	for (uint64_t at = block_start(offset); at < end; at += BLOCK_BYTES) {
		uint64_t lower_end = MIN(at + BLOCK_BYTES, file->file.lower_bytes);
		struct block *block;
		int rc;

		if (run_at(file, at, at + BLOCK_BYTES).block)
			continue;
		block = overlay_alloc(ov, &ov->budget, sizeof(*block), &rc, err);
		if (!block)
			return rc;
		block->offset = at;
		block->by_offset.priority = overlay_priority(ov);
		treap_add(fresh, by_offset, &at, &block->by_offset);
		if (!overwritten || at < offset || lower_end > end)
			TRY(read_range(ov, file, at, lower_end, block->data, err));
	}
	return KEEL_OK;
}

/* Copy up every block of the range, or else change nothing (OVERLAY-3). */
static int copy_up(struct overlay *ov, struct inode *file, uint64_t offset, uint64_t end,
		   bool overwritten, struct keel_error *err)
{
	struct treap *fresh = NULL;
	int rc = make_blocks(ov, file, offset, end, overwritten, &fresh, err);

	if (rc < 0) {
		free_blocks(ov, fresh);
		return rc;
	}
	for (struct block *block; (block = block_of(treap_drain(&fresh)));) {
		treap_add(&file->file.blocks, by_offset, &block->offset, &block->by_offset);
		file->file.block_count++;
		file->stat.allocated_bytes += BLOCK_BYTES;
	}
	return KEEL_OK;
}

/* Which blocks replaced data and which filled a hole is not known, so the space used errs high. */
static void resize(struct overlay *ov, struct inode *file, uint64_t size_bytes)
{
	struct keel_stat *stat = &file->stat;
	uint64_t held_bytes = file->file.block_count * BLOCK_BYTES;
	uint64_t whole_bytes = MIN(block_round_up(size_bytes), INT64_MAX);
	uint64_t most_bytes = MIN(whole_bytes, held_bytes + block_round_up(file->file.lower_bytes));

	stat->size_bytes = size_bytes;
	stat->allocated_bytes = MAX(held_bytes, MIN(stat->allocated_bytes, most_bytes));
	overlay_modify(ov, file);
}

/* After a change to a range, extend the file to the end of that range. */
static void grow_over(struct overlay *ov, struct inode *file, uint64_t offset, uint64_t end)
{
	if (offset > file->stat.size_bytes)
		file->stat.flags |= KEEL_STAT_SPARSE;
	resize(ov, file, MAX(end, file->stat.size_bytes));
}

int overlay_write(struct filesystem *fs, fs_node node, uint64_t offset, struct span data,
		  struct keel_error *err)
{
	struct overlay *ov = overlay_of(fs);
	uint64_t end = offset + data.len;
	struct inode *file;

	TRY(get_file(ov, node, &file, err));
	if (!data.len)
		return KEEL_OK;
	TRY(copy_up(ov, file, offset, end, true, err));
	for (uint64_t at = offset; at < end;) {
		struct run run = run_at(file, at, end);

		ASSERT(run.block);
		mem_copy(run.block->data + at % BLOCK_BYTES, data.ptr + (at - offset),
			 (size_t)(run.end - at));
		at = run.end;
	}
	grow_over(ov, file, offset, end);
	return KEEL_OK;
}

/* Zero what the blocks hold of the range. If `frees`, those that lie wholly in it go instead. */
static void clear_blocks(struct overlay *ov, struct inode *file, uint64_t offset, uint64_t end,
			 bool frees)
{
	for (struct block *block; offset < end && (block = seek_block(file, offset));) {
		uint64_t start = MAX(offset, block->offset);

		if (start >= end)
			break;
		offset = MIN(end, block->offset + BLOCK_BYTES);
		if (frees && offset - start == BLOCK_BYTES) {
			treap_remove(&file->file.blocks, by_offset, &block->offset);
			overlay_free(ov, &ov->budget, block, sizeof(*block));
			file->file.block_count--;
		} else {
			mem_zero(block->data + start % BLOCK_BYTES, (size_t)(offset - start));
		}
	}
}

static void cut_origin(struct overlay *ov, struct inode *file, uint64_t offset)
{
	file->file.lower_bytes = MIN(file->file.lower_bytes, offset);
	overlay_holes_cut(ov, file, offset);
}

int overlay_truncate(struct filesystem *fs, fs_node node, uint64_t size_bytes,
		     struct keel_error *err)
{
	struct overlay *ov = overlay_of(fs);
	struct inode *file;

	TRY(get_file(ov, node, &file, err));
	if (size_bytes > file->stat.size_bytes) {
		file->stat.flags |= KEEL_STAT_SPARSE;
	} else {
		file->file.block_count -=
			free_blocks(ov, treap_cut(&file->file.blocks, by_offset, &size_bytes));
		clear_blocks(ov, file, size_bytes, UINT64_MAX, false);
		cut_origin(ov, file, size_bytes);
	}
	resize(ov, file, size_bytes);
	return KEEL_OK;
}

/* How much of the range is no hole. */
static int count_data(struct overlay *ov, const struct inode *file, uint64_t offset, uint64_t limit,
		      uint64_t *bytes, struct keel_error *err)
{
	for (*bytes = 0; offset < limit;) {
		struct run run = run_at(file, offset, limit);
		uint64_t start = run.block ? offset : run.end, end = run.end;

		if (run.is_lower)
			TRY(next_in_origin(ov, file, offset, &start, &end, err));
		offset = MIN(end, run.end);
		*bytes += offset - MIN(start, offset);
	}
	return KEEL_OK;
}

static int punch(struct overlay *ov, struct inode *file, uint64_t offset, uint64_t end,
		 struct keel_error *err)
{
	uint64_t freed_bytes;

	TRY(count_data(ov, file, block_round_up(offset), block_start(end), &freed_bytes, err));
	if (end < file->file.lower_bytes)
		TRY(overlay_hole_add(ov, file, offset, end, err));
	else
		cut_origin(ov, file, offset);
	clear_blocks(ov, file, offset, end, true);
	file->stat.flags |= KEEL_STAT_SPARSE;
	file->stat.allocated_bytes -= MIN(freed_bytes, file->stat.allocated_bytes);
	resize(ov, file, file->stat.size_bytes);
	return KEEL_OK;
}

/* Reserving copies lower data up too, so that no later write to the range can fail. */
int overlay_fallocate(struct filesystem *fs, fs_node node, enum fs_fallocate how, uint64_t offset,
		      uint64_t bytes, struct keel_error *err)
{
	struct overlay *ov = overlay_of(fs);
	uint64_t end = offset + bytes;
	struct inode *file;

	TRY(get_file(ov, node, &file, err));
	if (how == FS_FALLOCATE_PUNCH)
		return punch(ov, file, offset, end, err);
	TRY(copy_up(ov, file, offset, end, fs_fallocate_zeroes(how), err));
	if (fs_fallocate_zeroes(how))
		clear_blocks(ov, file, offset, end, false);
	if (fs_fallocate_grows(how))
		grow_over(ov, file, offset, end);
	else
		resize(ov, file, file->stat.size_bytes);
	return KEEL_OK;
}
