/*
 * inode.c - decoding inodes.
 *
 * An inode is a common header, fields that depend on its type, and for some types a
 * body. Each kind has a basic type and an extended one, which adds xattrs and widens
 * some fields. The number in the header is ignored: an image could give one number
 * to two inodes, and cannot do that with an address (SQUASHFS-4).
 */
#include "base/entry.h"
#include "servers/squashfs/volume.h"

enum { HEADER_BYTES = 16, MAX_FIELDS_BYTES = 40 };
enum { BASIC_TYPES = 7 };
enum { MAX_STORED_TARGET_BYTES = 65535 };

/* A directory's size counts "." and "..", which are not stored. */
enum { DOTS_BYTES = 3 };

static const struct {
	uint8_t kind, basic_bytes, extended_bytes;
} types[BASIC_TYPES] = {
	{ KEEL_DIRECTORY, 16, 24 },   { KEEL_FILE, 16, 40 },	   { KEEL_SYMLINK, 8, 8 },
	{ KEEL_BLOCK_DEVICE, 8, 12 }, { KEEL_CHAR_DEVICE, 8, 12 }, { KEEL_FIFO, 4, 8 },
	{ KEEL_SOCKET, 4, 8 },
};

uint32_t sqfs_kind_of(uint16_t type)
{
	return type >= 1 && type <= 2 * BASIC_TYPES ? types[(type - 1) % BASIC_TYPES].kind : 0;
}

static void decode_directory(struct cursor *in, bool extended, struct sqfs_inode *inode)
{
	uint32_t size_bytes;

	if (extended) {
		inode->stat.links = cursor_u32(in);
		size_bytes = cursor_u32(in);
		inode->dir.block = cursor_u32(in);
		cursor_u32(in); /* parent */
		inode->dir.index_count = cursor_u16(in);
		inode->dir.offset = cursor_u16(in);
		inode->xattr_index = cursor_u32(in);
	} else {
		inode->dir.block = cursor_u32(in);
		inode->stat.links = cursor_u32(in);
		size_bytes = cursor_u16(in);
		inode->dir.offset = cursor_u16(in);
	}
	inode->stat.size_bytes = size_bytes;
	inode->dir.listing_bytes = size_bytes > DOTS_BYTES ? size_bytes - DOTS_BYTES : 0;
}

/*
 * Whether the rest of the table could hold this many block sizes, if every three bytes unpacked to
 * a full block.
 */
static bool could_list(const struct sqfs_stream *list, uint64_t block_count)
{
	uint64_t left_bytes = list->end_at > list->block_at ? list->end_at - list->block_at : 0;

	return block_count / (SQFS_METADATA_BYTES / sizeof(uint32_t)) <= left_bytes / 3;
}

static int decode_file(const struct sqfs_super *super, struct cursor *in, bool extended,
		       struct sqfs_inode *inode, struct keel_error *err)
{
	struct keel_stat *stat = &inode->stat;
	uint64_t hole_bytes = 0;

	inode->file.blocks_at = extended ? cursor_u64(in) : cursor_u32(in);
	if (extended) {
		stat->size_bytes = cursor_u64(in);
		hole_bytes = cursor_u64(in);
		stat->links = cursor_u32(in);
	}
	inode->file.fragment = cursor_u32(in);
	inode->file.tail_offset = cursor_u32(in);
	if (extended)
		inode->xattr_index = cursor_u32(in);
	else
		stat->size_bytes = cursor_u32(in);

	inode->file.block_count = stat->size_bytes >> super->block_log;
	if (stat->size_bytes % super->block_bytes == 0)
		inode->file.fragment = SQFS_NO_INDEX;
	else if (inode->file.fragment == SQFS_NO_INDEX)
		inode->file.block_count++;
	if (stat->size_bytes > INT64_MAX || !could_list(&inode->body, inode->file.block_count))
		return SQFS_DAMAGED(err, "a file has the impossible size %ju",
				    (uintmax_t)stat->size_bytes);

	/* mksquashfs drops any block of zeros, but counts it only if the source was sparse. */
	if (hole_bytes)
		stat->flags |= KEEL_STAT_SPARSE;
	stat->allocated_bytes = stat->size_bytes - MIN(hole_bytes, stat->size_bytes);
	return KEEL_OK;
}

static int decode_symlink(struct sqfs_volume *vol, struct cursor *in, bool extended,
			  struct sqfs_inode *inode, struct keel_error *err)
{
	struct sqfs_stream after = inode->body;
	uint32_t target_bytes;

	inode->stat.links = cursor_u32(in);
	inode->stat.size_bytes = target_bytes = cursor_u32(in);
	if (!target_bytes || target_bytes > MAX_STORED_TARGET_BYTES)
		return SQFS_DAMAGED(err, "a symlink has the impossible size %u", target_bytes);
	if (!extended)
		return KEEL_OK;
	TRY(sqfs_stream_read(vol, &after, NULL, target_bytes, err));
	return sqfs_stream_u32(vol, &after, &inode->xattr_index, err);
}

static void decode_special(struct cursor *in, bool extended, struct sqfs_inode *inode)
{
	inode->stat.links = cursor_u32(in);
	if (kind_is_device(inode->stat.kind)) {
		uint32_t device = cursor_u32(in); /* the minor's low byte, major, the rest */

		inode->stat.dev_major = device >> 8 & 0xfff;
		inode->stat.dev_minor = (device & 0xff) | (device >> 20 << 8);
	}
	if (extended)
		inode->xattr_index = cursor_u32(in);
}

static int load_fields(struct sqfs_volume *vol, uint16_t type, struct sqfs_inode *inode,
		       struct keel_error *err)
{
	bool extended = type > BASIC_TYPES;
	size_t bytes = extended ? types[type - 1 - BASIC_TYPES].extended_bytes
				: types[type - 1].basic_bytes;
	uint8_t raw[MAX_FIELDS_BYTES];
	struct cursor in = { .rest = span_of(raw, bytes) };

	TRY(sqfs_stream_read(vol, &inode->body, raw, bytes, err));
	if (inode->stat.kind == KEEL_FILE)
		return decode_file(&vol->super, &in, extended, inode, err);
	if (inode->stat.kind == KEEL_SYMLINK)
		return decode_symlink(vol, &in, extended, inode, err);
	if (inode->stat.kind == KEEL_DIRECTORY)
		decode_directory(&in, extended, inode);
	else
		decode_special(&in, extended, inode);
	return KEEL_OK;
}

/* `stat.uid` and `stat.gid` are left as indexes into the id table. */
int sqfs_inode_load(struct sqfs_volume *vol, fs_node node, struct sqfs_inode *out,
		    struct keel_error *err)
{
	const struct sqfs_super *super = &vol->super;
	struct keel_stat *stat = &out->stat;
	uint8_t raw[HEADER_BYTES];
	struct cursor in = { .rest = span_of(raw, sizeof(raw)) };
	uint16_t type;

	*out = (struct sqfs_inode){ .node = node, .xattr_index = SQFS_NO_INDEX };
	out->body = sqfs_stream_at("inode table", super->inodes_at, super->directories_at,
				   node - sqfs_node_of(0));
	TRY(sqfs_stream_read(vol, &out->body, raw, sizeof(raw), err));
	type = cursor_u16(&in);
	stat->kind = sqfs_kind_of(type);
	stat->mode = cursor_u16(&in) & MODE_ALL;
	stat->uid = cursor_u16(&in);
	stat->gid = cursor_u16(&in);
	stat->mtime.sec = cursor_u32(&in);
	stat->atime = stat->ctime = stat->mtime;
	stat->inode = node;
	if (!stat->kind)
		return SQFS_DAMAGED(err, "an inode has the unknown type %u", type);

	TRY(load_fields(vol, type, out, err));
	stat->links = MAX(stat->links, 1);
	if (out->xattr_index == SQFS_NO_INDEX || super->xattr_head_at == SQFS_NO_TABLE)
		stat->flags |= KEEL_STAT_NO_XATTRS;
	return KEEL_OK;
}

static int resolve_id(struct sqfs_volume *vol, uint32_t *id, struct keel_error *err)
{
	uint8_t raw[4];

	TRY(sqfs_array_read(vol, &vol->super.ids, *id, raw, err));
	*id = load_le32(raw);
	return KEEL_OK;
}

int sqfs_stat(struct filesystem *fs, fs_node node, struct fs_entry *out, struct keel_error *err)
{
	struct sqfs_volume *vol = sqfs_volume_of(fs);
	struct sqfs_inode inode;

	TRY(sqfs_inode_load(vol, node, &inode, err));
	TRY(resolve_id(vol, &inode.stat.uid, err));
	TRY(resolve_id(vol, &inode.stat.gid, err));
	*out = (struct fs_entry){ .node = node, .stat = inode.stat };
	if (inode.stat.kind == KEEL_FILE)
		out->order = sqfs_file_order(vol, &inode);
	return KEEL_OK;
}

int sqfs_readlink(struct filesystem *fs, fs_node node, struct buf *out, struct keel_error *err)
{
	struct sqfs_volume *vol = sqfs_volume_of(fs);
	struct sqfs_inode inode;

	TRY(sqfs_inode_load(vol, node, &inode, err));
	TRY(kind_check_symlink(inode.stat.kind, err));
	if (inode.stat.size_bytes > KEEL_TARGET_MAX)
		return FAIL(err, KEEL_ELIMIT, "a symlink's target is longer than %d bytes",
			    KEEL_TARGET_MAX);
	if (!buf_extend(out, (size_t)inode.stat.size_bytes))
		return FAIL_MEMORY(err);
	TRY(sqfs_stream_read(vol, &inode.body, out->ptr, out->len, err));
	if (span_find(buf_span(out), 0) < out->len)
		return SQFS_DAMAGED(err, "a symlink's target holds a NUL");
	return KEEL_OK;
}
