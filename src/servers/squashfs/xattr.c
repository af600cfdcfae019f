/*
 * xattr.c - extended attributes.
 *
 * An inode names an entry of the xattr id table, which locates and counts its pairs
 * of name and value. A value that many share is stored once, "out of line", and a
 * reference to it takes its place.
 */
#include "base/xattrs.h"
#include "servers/squashfs/volume.h"

enum { HEAD_BYTES = 16, ID_BYTES = 16, REF_BYTES = 8 };
enum { TYPE_OUT_OF_LINE = 1 << 8 };

static const char prefixes[][12] = { "user.", "trusted.", "security." };

static int load_head(struct sqfs_volume *vol, struct keel_error *err)
{
	uint64_t at = vol->super.xattr_head_at;
	struct span head;

	TRY(sqfs_disk_view(vol, "xattr id table", at, HEAD_BYTES, &head, err));
	vol->xattrs_at = load_le64(head.ptr);
	vol->xattr_ids = (struct sqfs_array){ .table = "xattr id table",
					      .index_at = at + HEAD_BYTES,
					      .count = load_le32(head.ptr + 8),
					      .record_bytes = ID_BYTES };
	return KEEL_OK;
}

static struct sqfs_stream stream_at(const struct sqfs_volume *vol, uint64_t ref)
{
	return sqfs_stream_at("xattr table", vol->xattrs_at, vol->super.used_bytes, ref);
}

static int append(struct sqfs_volume *vol, struct sqfs_stream *stream, size_t bytes,
		  struct buf *out, struct keel_error *err)
{
	uint8_t *to = bytes ? buf_extend(out, bytes) : NULL;

	return out->failed ? FAIL_MEMORY(err) : sqfs_stream_read(vol, stream, to, bytes, err);
}

static int read_value(struct sqfs_volume *vol, struct sqfs_stream *stream, struct buf *out,
		      struct keel_error *err)
{
	uint32_t bytes;

	TRY(sqfs_stream_u32(vol, stream, &bytes, err));
	if (bytes > KEEL_XATTR_MAX)
		return SQFS_DAMAGED(err, "an xattr has a value of %u bytes", bytes);
	return append(vol, stream, bytes, out, err);
}

/* What the reference leads to is a value, never another reference. */
static int follow_value(struct sqfs_volume *vol, struct sqfs_stream *stream, struct buf *value,
			struct keel_error *err)
{
	struct sqfs_stream shared;

	TRY(read_value(vol, stream, value, err));
	if (value->len != REF_BYTES)
		return SQFS_DAMAGED(err, "an xattr has a malformed reference to its value");
	shared = stream_at(vol, load_le64(value->ptr));
	buf_reset(value);
	return read_value(vol, &shared, value, err);
}

static int read_pair(struct sqfs_volume *vol, struct sqfs_stream *stream, struct buf *set,
		     struct keel_error *err)
{
	CLEANUP(buf_free) struct buf value = buf_on(vol->heap);
	uint8_t storage[KEEL_NAME_MAX];
	struct buf name = buf_fixed(storage, sizeof(storage));
	uint32_t head, prefix, name_bytes;

	TRY(sqfs_stream_u32(vol, stream, &head, err));
	prefix = head & 0xffff & ~(uint32_t)TYPE_OUT_OF_LINE;
	name_bytes = head >> 16;
	if (prefix >= ARRAY_LEN(prefixes))
		return SQFS_DAMAGED(err, "an xattr has the unknown type %u", prefix);
	buf_put(&name, span_str(prefixes[prefix]));
	if (!name_bytes || name_bytes > name.room - name.len)
		return SQFS_DAMAGED(err, "an xattr has a name of %u bytes", name_bytes);
	TRY(append(vol, stream, name_bytes, &name, err));
	TRY(head & TYPE_OUT_OF_LINE ? follow_value(vol, stream, &value, err)
				    : read_value(vol, stream, &value, err));
	return xattrs_add(set, buf_span(&name), buf_span(&value), err);
}

/* The limit on a set's size ends the loop, whatever the count. */
static int read_set(struct sqfs_volume *vol, uint32_t index, struct buf *out,
		    struct keel_error *err)
{
	struct sqfs_stream stream;
	uint8_t id[ID_BYTES];

	if (!vol->xattr_ids.table)
		TRY(load_head(vol, err));
	TRY(sqfs_array_read(vol, &vol->xattr_ids, index, id, err));
	stream = stream_at(vol, load_le64(id));
	for (uint32_t left = load_le32(id + REF_BYTES); left; left--)
		TRY(read_pair(vol, &stream, out, err));
	return xattrs_sort(out, err);
}

int sqfs_get_xattrs(struct filesystem *fs, fs_node node, struct buf *out, struct keel_error *err)
{
	struct sqfs_volume *vol = sqfs_volume_of(fs);
	struct sqfs_inode inode;
	int rc;

	TRY(sqfs_inode_load(vol, node, &inode, err));
	if (inode.stat.flags & KEEL_STAT_NO_XATTRS)
		return KEEL_OK;
	rc = read_set(vol, inode.xattr_index, out, err);
	if (rc != KEEL_EINVAL)
		return rc;
	error_prefix(err, SQFS_DAMAGE); /* a name repeats, or holds a NUL */
	return error_recast(err, KEEL_ECORRUPT);
}
