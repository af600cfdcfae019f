/*
 * compressed_map.c - finds the extents of a compressed file.
 *
 * A header and an index follow the inode. An extent runs from one head in the index to the next,
 * and is stored in one physical cluster of whole blocks, compressed or plain. The last extent may
 * instead follow the index, or be a fragment: a range of the packed inode, in which the tails of
 * many files are compressed together. A file that is one fragment may have only the header.
 */
#include "servers/erofs/volume.h"

enum { HEADER_BYTES = 8, FULL_INDEX_GAP_BYTES = 8 };

/* In the header, read as one number. The other bits are then the fragment's offset. */
#define WHOLE_FRAGMENT ((uint64_t)1 << 63)

/* Files with a fragment are read last, in the order of the packed inode. */
#define ORDER_OF_FRAGMENTS ((uint64_t)1 << 63)

enum advice {
	ADVICE_NARROW = 1 << 0, /* in a compact index */
	ADVICE_EXTENTS = 1 << 0, /* in a full one */
	ADVICE_BIG_1 = 1 << 1, /* the clusters of EROFS_HEAD_1 may have several blocks */
	ADVICE_BIG_2 = 1 << 2, /* those of the other heads */
	ADVICE_INLINE = 1 << 3,
	ADVICE_INTERLACED = 1 << 4,
	ADVICE_FRAGMENT = 1 << 5,
};

struct head {
	struct erofs_cluster cluster;
	uint64_t number, start;
};

static int decode_header(const struct erofs_volume *vol, struct span raw, struct erofs_file *file,
			 struct keel_error *err)
{
	struct erofs_index *index = &file->index;
	struct cursor in = { .rest = raw };
	uint32_t tail = cursor_u32(&in), algorithms;

	file->advice = cursor_u16(&in);
	algorithms = cursor_u8(&in);
	file->algorithms[0] = algorithms & 0xf;
	file->algorithms[1] = algorithms >> 4;
	index->cluster_log = vol->super.block_log + (cursor_u8(&in) & 0xf);
	index->big_clusters = file->advice & (ADVICE_BIG_1 | ADVICE_BIG_2);
	if (!index->compact && file->advice & ADVICE_EXTENTS)
		return EROFS_UNSUPPORTED(err, "encoded extents");
	if (file->advice & ADVICE_FRAGMENT)
		file->fragment_at = tail;
	else if (file->advice & ADVICE_INLINE)
		file->inline_bytes = tail >> 16;
	return erofs_index_lay_out(vol, index, file->inode.stat.size_bytes,
				   file->advice & ADVICE_NARROW, err);
}

/* Where a fragment starts is left unknown, unless it is the whole file. */
static int load_header(struct erofs_volume *vol, struct erofs_file *file, struct keel_error *err)
{
	uint64_t at = erofs_align(file->inode.body_at, HEADER_BYTES);
	uint8_t raw[HEADER_BYTES];

	TRY(erofs_metadata_read(vol, "index of clusters", at, raw, sizeof(raw), err));
	if (load_le64(raw) & WHOLE_FRAGMENT) {
		file->advice = ADVICE_FRAGMENT;
		file->fragment_start = 0;
		file->fragment_at = load_le64(raw) & ~WHOLE_FRAGMENT;
		return KEEL_OK;
	}
	file->index.compact = file->inode.layout == EROFS_COMPRESSED_COMPACT;
	file->index.at = at + HEADER_BYTES + (file->index.compact ? 0 : FULL_INDEX_GAP_BYTES);
	return decode_header(vol, span_of(raw, sizeof(raw)), file, err);
}

static int too_long(struct keel_error *err)
{
	return EROFS_DAMAGED(err, "a cluster holds more than %u MiB",
			     EROFS_MAX_DECODED_BYTES >> 20);
}

/* The head of the extent that holds `offset`, which must start at most `max_bytes` before it. */
static int find_head(struct erofs_volume *vol, struct erofs_index *index, uint64_t offset,
		     uint64_t max_bytes, struct head *out, struct keel_error *err)
{
	for (out->number = offset >> index->cluster_log;; out->number--) {
		TRY(erofs_index_get(vol, index, out->number, &out->cluster, err));
		out->start = (out->number << index->cluster_log) + out->cluster.offset;
		if (out->cluster.type != EROFS_NOT_HEAD && out->start <= offset)
			return KEEL_OK;
		if (!out->number)
			return EROFS_DAMAGED(err,
					     "a compressed file does not start with an extent");
		if (out->start < offset && offset - out->start > max_bytes)
			return too_long(err);
	}
}

/* An extent ends where the next one starts. */
static int find_end(struct erofs_volume *vol, struct erofs_file *file, const struct head *head,
		    uint64_t *out, struct keel_error *err)
{
	struct erofs_cluster next = { .type = EROFS_NOT_HEAD };
	struct erofs_index *index = &file->index;

	for (uint64_t number = head->number + 1; next.type == EROFS_NOT_HEAD; number++) {
		if (number < index->count)
			TRY(erofs_index_get(vol, index, number, &next, err));
		else
			next.type = EROFS_HEAD_PLAIN;
		*out = MIN((number << index->cluster_log) + next.offset,
			   file->inode.stat.size_bytes);
		if (*out - head->start > EROFS_MAX_DECODED_BYTES)
			return too_long(err);
	}
	return KEEL_OK;
}

int erofs_compressed_open(struct erofs_volume *vol, struct erofs_file *file, struct keel_error *err)
{
	struct head last;

	TRY(load_header(vol, file, err));
	if (!(file->advice & ADVICE_FRAGMENT) || !file->fragment_start)
		return KEEL_OK;
	TRY(find_head(vol, &file->index, file->inode.stat.size_bytes - 1, UINT64_MAX, &last, err));
	file->fragment_start = last.start;
	if (!file->index.compact) /* the head has no use for a block number */
		file->fragment_at |= (uint64_t)last.cluster.block << 32;
	return KEEL_OK;
}

static int place_inline(const struct erofs_volume *vol, const struct erofs_file *file,
			struct erofs_extent *extent, struct keel_error *err)
{
	extent->is_inline = true;
	extent->at = erofs_index_end(&file->index);
	extent->stored_bytes = file->inline_bytes;
	if (extent->at % vol->super.block_bytes + extent->stored_bytes > vol->super.block_bytes)
		return EROFS_DAMAGED(err, "the inline cluster at byte %ju leaves its block",
				     (uintmax_t)extent->at);
	return KEEL_OK;
}

/* A physical cluster is one block, unless the entry after its head says otherwise. */
static int place_in_blocks(struct erofs_volume *vol, struct erofs_file *file,
			   const struct head *head, struct erofs_extent *extent,
			   struct keel_error *err)
{
	uint32_t big = head->cluster.type == EROFS_HEAD_1 ? ADVICE_BIG_1 : ADVICE_BIG_2;
	struct erofs_cluster next = { 0 };

	if (file->advice & big && head->number + 1 < file->index.count)
		TRY(erofs_index_get(vol, &file->index, head->number + 1, &next, err));
	if (next.block_count > EROFS_MAX_STORED_BYTES >> vol->super.block_log)
		return EROFS_DAMAGED(err, "a cluster has the impossible size of %u blocks",
				     next.block_count);
	extent->at = erofs_block_at(vol, head->cluster.block);
	extent->stored_bytes = MAX(next.block_count, 1) << vol->super.block_log;
	return KEEL_OK;
}

/*
 * An interlaced cluster is rotated, so that each byte is as far into a block as it is in the file:
 * what comes before the file's first block boundary is at the cluster's end. Keep the part of the
 * extent that holds `offset`.
 */
static void deinterlace(uint32_t block_bytes, uint64_t offset, struct erofs_extent *extent)
{
	uint64_t first_bytes = block_bytes - extent->start % block_bytes;
	uint64_t boundary = extent->start + first_bytes;

	if (offset < boundary) {
		extent->at += extent->stored_bytes - first_bytes;
		extent->end = MIN(extent->end, boundary);
	} else {
		extent->start = boundary;
	}
}

static int finish_plain(const struct erofs_volume *vol, const struct erofs_file *file,
			uint64_t offset, struct erofs_extent *extent, struct keel_error *err)
{
	extent->kind = EROFS_EXTENT_PLAIN;
	if (extent->end - extent->start > extent->stored_bytes)
		return EROFS_DAMAGED(err,
				     "the plain cluster at byte %ju is shorter than its extent",
				     (uintmax_t)extent->at);
	if (file->advice & ADVICE_INTERLACED && !extent->is_inline)
		deinterlace(vol->super.block_bytes, offset, extent);
	return KEEL_OK;
}

static int finish_encoded(const struct erofs_volume *vol, const struct erofs_file *file,
			  const struct head *head, struct erofs_extent *extent,
			  struct keel_error *err)
{
	uint32_t algorithm = file->algorithms[head->cluster.type == EROFS_HEAD_2];
	uint32_t listed =
		vol->super.incompat & EROFS_CONFIGS ? vol->super.algorithms : 1 << EROFS_LZ4;

	if (!(listed & 1U << algorithm))
		return EROFS_DAMAGED(err,
				     "a file uses algorithm %u, which the superblock does not list",
				     algorithm);
	extent->kind = EROFS_EXTENT_ENCODED;
	extent->algorithm = algorithm;
	extent->is_prefix = head->cluster.is_prefix;
	return KEEL_OK;
}

int erofs_compressed_extent(struct erofs_volume *vol, struct erofs_file *file, uint64_t offset,
			    struct erofs_extent *out, struct keel_error *err)
{
	struct head head;

	TRY(find_head(vol, &file->index, offset, EROFS_MAX_DECODED_BYTES, &head, err));
	*out = (struct erofs_extent){ .start = head.start };
	TRY(find_end(vol, file, &head, &out->end, err));
	if (file->inline_bytes && out->end == file->inode.stat.size_bytes)
		TRY(place_inline(vol, file, out, err));
	else
		TRY(place_in_blocks(vol, file, &head, out, err));
	if (head.cluster.type == EROFS_HEAD_PLAIN)
		return finish_plain(vol, file, offset, out, err);
	return finish_encoded(vol, file, &head, out, err);
}

/*
 * A file with a fragment sorts by that, even if it has clusters too. So the files that share a
 * cluster of the packed inode are neighbours, duplicates included, and it is decoded only once.
 */
int erofs_compressed_order(struct erofs_volume *vol, const struct erofs_inode *inode, uint64_t *out,
			   struct keel_error *err)
{
	struct erofs_file file = { .inode = *inode };
	struct erofs_cluster first;

	TRY(load_header(vol, &file, err));
	if (file.advice & ADVICE_FRAGMENT) {
		*out = ORDER_OF_FRAGMENTS | file.fragment_at;
	} else if (file.inline_bytes && !inode->data) { /* it counts no blocks */
		*out = inode->body_at;
	} else {
		TRY(erofs_index_get(vol, &file.index, 0, &first, err));
		*out = erofs_block_at(vol, first.block);
	}
	return KEEL_OK;
}
