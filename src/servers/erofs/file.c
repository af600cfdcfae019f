/* file.c - reads the data of any inode, extent by extent, and finds the holes of regular files. */
#include "servers/erofs/volume.h"

int erofs_file_open(struct erofs_volume *vol, fs_node node, struct erofs_file *out,
		    struct keel_error *err)
{
	*out = (struct erofs_file){ 0 };
	TRY(erofs_inode_load(vol, node, &out->inode, err));
	out->fragment_start = out->inode.stat.size_bytes;
	if (!out->inode.stat.size_bytes)
		return KEEL_OK;
	if (erofs_is_compressed(&out->inode))
		return erofs_compressed_open(vol, out, err);
	return erofs_plain_check(vol, &out->inode, err);
}

/* Make `file->latest` the extent that holds `offset`. */
static int seek(struct erofs_volume *vol, struct erofs_file *file, uint64_t offset,
		struct keel_error *err)
{
	struct erofs_extent extent;

	if (offset >= file->latest.start && offset < file->latest.end)
		return KEEL_OK;
	if (erofs_is_compressed(&file->inode))
		TRY(erofs_compressed_extent(vol, file, offset, &extent, err));
	else
		TRY(erofs_plain_extent(vol, &file->inode, offset, &extent, err));
	ASSERT(offset >= extent.start && offset < extent.end);
	file->latest = extent;
	return KEEL_OK;
}

static int read_extent(struct erofs_volume *vol, const struct erofs_extent *extent, uint64_t skip,
		       uint8_t *to, size_t bytes, struct keel_error *err)
{
	if (extent->kind == EROFS_EXTENT_HOLE) {
		mem_zero(to, bytes);
		return KEEL_OK;
	}
	if (extent->kind == EROFS_EXTENT_ENCODED)
		return erofs_encoded_read(vol, extent, (size_t)skip, to, bytes, err);
	if (extent->is_inline)
		return erofs_metadata_read(vol, "inline data", extent->at + skip, to, bytes, err);
	return erofs_data_read(vol, extent->at + skip, to, bytes, err);
}

/* The range holds no part of a fragment. */
static int read_extents(struct erofs_volume *vol, struct erofs_file *file, uint64_t offset,
			uint8_t *to, size_t bytes, struct keel_error *err)
{
	const struct erofs_extent *extent = &file->latest;

	while (bytes) {
		size_t step;

		TRY(seek(vol, file, offset, err));
		step = (size_t)MIN(bytes, extent->end - offset);
		TRY(read_extent(vol, extent, offset - extent->start, to, step, err));
		offset += step;
		to += step;
		bytes -= step;
	}
	return KEEL_OK;
}

static int open_packed(struct erofs_volume *vol, struct keel_error *err)
{
	if (!(vol->super.incompat & EROFS_FRAGMENTS) || !vol->super.packed_nid)
		return EROFS_DAMAGED(err, "a file has a fragment, but there is no packed inode");
	TRY(erofs_file_open(vol, erofs_node_of(vol->super.packed_nid), &vol->packed, err));
	if (vol->packed.fragment_start < vol->packed.inode.stat.size_bytes) /* EROFS-3 */
		return EROFS_DAMAGED(err, "the packed inode has a fragment of its own");
	vol->packed_is_open = true;
	return KEEL_OK;
}

int erofs_packed_read(struct erofs_volume *vol, const char *what, uint64_t offset, void *to,
		      size_t bytes, struct keel_error *err)
{
	uint64_t size_bytes;

	if (!vol->packed_is_open)
		TRY(open_packed(vol, err));
	size_bytes = vol->packed.inode.stat.size_bytes;
	if (offset > size_bytes || bytes > size_bytes - offset)
		return EROFS_DAMAGED(err, "a %s goes past the end of the packed inode", what);
	return read_extents(vol, &vol->packed, offset, to, bytes, err);
}

int erofs_file_read(struct erofs_volume *vol, struct erofs_file *file, uint64_t offset, uint8_t *to,
		    size_t bytes, struct keel_error *err)
{
	uint64_t start = file->fragment_start;
	size_t before = offset < start ? (size_t)MIN(bytes, start - offset) : 0;

	TRY(read_extents(vol, file, offset, to, before, err));
	if (before == bytes)
		return KEEL_OK;
	return erofs_packed_read(vol, "fragment",
				 add_saturating(file->fragment_at, offset + before - start),
				 to + before, bytes - before, err);
}

/* The latest few stay open, each at its latest extent. `*out` lasts until the next call. */
static int open_regular(struct erofs_volume *vol, fs_node node, struct erofs_file **out,
			struct keel_error *err)
{
	struct lru_slot *slot = lru_get(&vol->files, (struct lru_key){ .at = node }, sizeof(**out));

	if (!slot)
		return FAIL_MEMORY(err);
	*out = (void *)slot->data;
	if (!slot->filled)
		TRY(erofs_file_open(vol, node, *out, err));
	slot->filled = true;
	return kind_check_file((*out)->inode.stat.kind, err);
}

int erofs_read(struct filesystem *fs, fs_node node, uint64_t offset, void *data, size_t bytes,
	       size_t *got, struct keel_error *err)
{
	struct erofs_volume *vol = erofs_volume_of(fs);
	struct erofs_file *file;

	*got = 0;
	TRY(open_regular(vol, node, &file, err));
	if (offset >= file->inode.stat.size_bytes)
		return KEEL_OK;
	bytes = (size_t)MIN(bytes, file->inode.stat.size_bytes - offset);
	TRY(erofs_file_read(vol, file, offset, data, bytes, err));
	*got = bytes;
	return KEEL_OK;
}

/* Move `*offset` to the next hole, or the next data. The end is both. */
static int skip_to(struct erofs_volume *vol, struct erofs_file *file, bool hole, uint64_t *offset,
		   struct keel_error *err)
{
	for (; *offset < file->inode.stat.size_bytes; *offset = file->latest.end) {
		TRY(seek(vol, file, *offset, err));
		if (hole == (file->latest.kind == EROFS_EXTENT_HOLE))
			break;
	}
	return KEEL_OK;
}

int erofs_next_data(struct filesystem *fs, fs_node node, uint64_t offset, uint64_t *start,
		    uint64_t *end, struct keel_error *err)
{
	struct erofs_volume *vol = erofs_volume_of(fs);
	struct erofs_file *file;

	TRY(open_regular(vol, node, &file, err));
	*start = offset;
	*end = MAX(offset, file->inode.stat.size_bytes);
	if (erofs_is_compressed(&file->inode))
		return KEEL_OK;
	TRY(skip_to(vol, file, false, start, err));
	*end = *start;
	return skip_to(vol, file, true, end, err);
}

int erofs_readlink(struct filesystem *fs, fs_node node, struct buf *out, struct keel_error *err)
{
	struct erofs_volume *vol = erofs_volume_of(fs);
	struct erofs_file file;

	TRY(erofs_file_open(vol, node, &file, err));
	TRY(kind_check_symlink(file.inode.stat.kind, err));
	if (file.inode.stat.size_bytes > KEEL_TARGET_MAX)
		return FAIL(err, KEEL_ELIMIT, "a symlink's target is longer than %d bytes",
			    KEEL_TARGET_MAX);
	if (!buf_extend(out, (size_t)file.inode.stat.size_bytes))
		return FAIL_MEMORY(err);
	TRY(erofs_file_read(vol, &file, 0, out->ptr, out->len, err));
	if (span_find(buf_span(out), 0) < out->len)
		return EROFS_DAMAGED(err, "a symlink's target holds a NUL");
	return KEEL_OK;
}
