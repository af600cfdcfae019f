/*
 * inode.c - decodes inodes.
 *
 * An inode is compact or extended, and its number counts slots of 32 bytes. Its xattrs follow it,
 * and then a body that depends on its layout. The number that it stores is ignored: an image could
 * give one number to two inodes, and cannot do that with an address (EROFS-4).
 */
#include "base/entry.h"
#include "servers/erofs/volume.h"

enum { COMPACT_BYTES = 32, EXTENDED_BYTES = 64, XATTR_HEADER_BYTES = 12, MODE_TYPE_SHIFT = 12 };

enum {
	FORMAT_EXTENDED = 1 << 0,
	FORMAT_LAYOUT = 7 << 1,
	FORMAT_ONE_LINK = 1 << 4, /* in a directory, that "." is not stored */
	FORMAT_KNOWN = FORMAT_EXTENDED | FORMAT_LAYOUT | FORMAT_ONE_LINK,
};

/* A listing looks this far for a file's first data, which only decides the order of reading. */
enum { MAX_LEADING_HOLES = 1024 };

/* By the top four bits of a mode. */
static const uint8_t kinds[16] = {
	[001] = KEEL_FIFO,	   [002] = KEEL_CHAR_DEVICE, [004] = KEEL_DIRECTORY,
	[006] = KEEL_BLOCK_DEVICE, [010] = KEEL_FILE,	     [012] = KEEL_SYMLINK,
	[014] = KEEL_SOCKET,
};

static void decode_compact(struct cursor *in, struct keel_time built, struct erofs_inode *inode)
{
	struct keel_stat *stat = &inode->stat;

	stat->links = cursor_u16(in);
	stat->size_bytes = cursor_u32(in);
	stat->mtime.sec = (int64_t)((uint64_t)built.sec + cursor_u32(in));
	stat->mtime.nsec = built.nsec;
	inode->data = cursor_u32(in);
	cursor_u32(in); /* number */
	stat->uid = cursor_u16(in);
	stat->gid = cursor_u16(in);
}

static void decode_extended(struct cursor *in, struct erofs_inode *inode)
{
	struct keel_stat *stat = &inode->stat;

	cursor_u16(in); /* reserved */
	stat->size_bytes = cursor_u64(in);
	inode->data = cursor_u32(in);
	cursor_u32(in); /* number */
	stat->uid = cursor_u32(in);
	stat->gid = cursor_u32(in);
	stat->mtime.sec = (int64_t)cursor_u64(in);
	stat->mtime.nsec = cursor_u32(in);
	stat->links = cursor_u32(in);
}

static int decode(const struct erofs_super *super, uint64_t at, struct span raw,
		  struct erofs_inode *inode, struct keel_error *err)
{
	struct cursor in = { .rest = raw };
	uint32_t format = cursor_u16(&in), xattr_count = cursor_u16(&in), mode = cursor_u16(&in);
	struct keel_stat *stat = &inode->stat;

	stat->kind = kinds[mode >> MODE_TYPE_SHIFT];
	stat->mode = mode & MODE_ALL;
	inode->layout = (format & FORMAT_LAYOUT) >> 1;
	if (!stat->kind)
		return EROFS_DAMAGED(err, "an inode has the impossible mode 0%o", mode);
	if (format & ~(uint32_t)FORMAT_KNOWN || inode->layout >= EROFS_LAYOUTS)
		return EROFS_UNSUPPORTED(err, "the unknown inode format 0x%x", format);

	if (format & FORMAT_EXTENDED)
		decode_extended(&in, inode);
	else
		decode_compact(&in, super->built, inode);
	if (!stat->links || (format & (FORMAT_EXTENDED | FORMAT_ONE_LINK)) == FORMAT_ONE_LINK)
		stat->links = 1;
	stat->atime = stat->ctime = stat->mtime;

	/* The header counts as one, and every four bytes after it as another. */
	inode->xattrs_at = inode->body_at = at + raw.len;
	if (xattr_count)
		inode->body_at += XATTR_HEADER_BYTES + 4 * (xattr_count - 1);
	if (xattr_count <= 1)
		stat->flags |= KEEL_STAT_NO_XATTRS;
	return KEEL_OK;
}

static int check_by_kind(struct erofs_inode *inode, struct keel_error *err)
{
	struct keel_stat *stat = &inode->stat;

	if (!time_is_valid(stat->mtime))
		return EROFS_DAMAGED(err, "an inode has an impossible time");
	if (stat->size_bytes > INT64_MAX || (stat->kind == KEEL_SYMLINK && !stat->size_bytes))
		return EROFS_DAMAGED(err, "an inode has the impossible size %ju",
				     (uintmax_t)stat->size_bytes);
	if (kind_is_device(stat->kind)) { /* the minor's low byte, the major, and the rest */
		stat->dev_major = inode->data >> 8 & 0xfff;
		stat->dev_minor = (inode->data & 0xff) | (inode->data >> 20 << 8);
	}
	if (stat->kind != KEEL_FILE && stat->kind != KEEL_DIRECTORY && stat->kind != KEEL_SYMLINK)
		stat->size_bytes = 0;
	stat->allocated_bytes = stat->size_bytes;
	return KEEL_OK;
}

int erofs_inode_load(struct erofs_volume *vol, fs_node node, struct erofs_inode *out,
		     struct keel_error *err)
{
	uint64_t nid = node - erofs_node_of(0), at = vol->super.inodes_at + nid * COMPACT_BYTES;
	uint8_t raw[EXTENDED_BYTES];
	size_t bytes = COMPACT_BYTES;

	if (nid >= vol->super.size_bytes / COMPACT_BYTES)
		return EROFS_DAMAGED(err, "inode %ju is past the end of the image", (uintmax_t)nid);
	TRY(erofs_metadata_read(vol, "inode", at, raw, bytes, err));
	if (raw[0] & FORMAT_EXTENDED) {
		bytes = EXTENDED_BYTES;
		TRY(erofs_metadata_read(vol, "inode", at, raw, bytes, err));
	}
	*out = (struct erofs_inode){ .stat.inode = node };
	TRY(decode(&vol->super, at, span_of(raw, bytes), out, err));
	return check_by_kind(out, err);
}

/* Find how much of an uncompressed file is holes, and where its data starts. */
static int survey_plain(struct erofs_volume *vol, const struct erofs_inode *inode,
			struct fs_entry *entry, struct keel_error *err)
{
	struct erofs_extent extent = { 0 };
	struct keel_stat *stat = &entry->stat;
	uint64_t hole_bytes;

	TRY(erofs_plain_check(vol, inode, err));
	TRY(erofs_plain_hole_bytes(vol, inode, &hole_bytes, err));
	stat->allocated_bytes -= hole_bytes;
	if (hole_bytes)
		stat->flags |= KEEL_STAT_SPARSE;
	for (size_t i = 0; i < MAX_LEADING_HOLES && extent.end < stat->size_bytes; i++) {
		TRY(erofs_plain_extent(vol, inode, extent.end, &extent, err));
		if (extent.kind != EROFS_EXTENT_HOLE) {
			entry->order = extent.at;
			break;
		}
	}
	return KEEL_OK;
}

int erofs_stat(struct filesystem *fs, fs_node node, struct fs_entry *out, struct keel_error *err)
{
	struct erofs_volume *vol = erofs_volume_of(fs);
	struct erofs_inode inode;
	struct keel_error cause;
	int rc;

	TRY(erofs_inode_load(vol, node, &inode, err));
	*out = (struct fs_entry){ .node = node, .stat = inode.stat };
	if (inode.stat.kind != KEEL_FILE || !inode.stat.size_bytes)
		return KEEL_OK;
	rc = erofs_is_compressed(&inode) ? erofs_compressed_order(vol, &inode, &out->order, &cause)
					 : survey_plain(vol, &inode, out, &cause);
	/* A fault in the file's data is left for a read to report, so that listings still work. */
	if (rc == KEEL_OK || rc == KEEL_ECORRUPT || rc == KEEL_EFORMAT)
		return KEEL_OK;
	return error_repeat(&cause, err);
}
