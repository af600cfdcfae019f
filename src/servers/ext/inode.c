/*
 * inode.c - decodes, encodes, checksums and creates on-disk inodes. Storing an inode preserves the
 * fields that keel does not use.
 */
#include "servers/ext/inode.h"

#include "base/entry.h"
#include "servers/ext/alloc.h"
#include "servers/ext/block_map.h"
#include "servers/ext/csum.h"
#include "servers/ext/group.h"
#include "servers/ext/orphan.h"
#include "servers/ext/super.h"
#include "servers/ext/xattr.h"

enum {
	MODE_AT = 0x00,
	UID_AT = 0x02,
	SIZE_AT = 0x04,
	ATIME_AT = 0x08,
	CTIME_AT = 0x0c,
	MTIME_AT = 0x10,
	DELETED_AT = 0x14,
	GID_AT = 0x18,
	LINKS_AT = 0x1a,
	SECTORS_AT = 0x1c,
	FLAGS_AT = 0x20,
	MAP_AT = 0x28,
	GENERATION_AT = 0x64,
	XATTR_BLOCK_AT = 0x68,
	SIZE_HIGH_AT = 0x6c,
	SECTORS_HIGH_AT = 0x74,
	XATTR_BLOCK_HIGH_AT = 0x76,
	UID_HIGH_AT = 0x78,
	GID_HIGH_AT = 0x7a,
	SUM_AT = 0x7c,
	BASE_BYTES = 0x80,
	EXTRA_BYTES_AT = 0x80,
	SUM_HIGH_AT = 0x82,
	CTIME_EXTRA_AT = 0x84,
	MTIME_EXTRA_AT = 0x88,
	ATIME_EXTRA_AT = 0x8c,
	BIRTH_AT = 0x90,
	BIRTH_EXTRA_AT = 0x94,
	USUAL_EXTRA_BYTES = 32,
};

/* The top four bits of the mode. */
static const uint8_t formats[] = {
	[KEEL_FILE] = 0x8,   [KEEL_DIRECTORY] = 0x4,   [KEEL_SYMLINK] = 0xa,	  [KEEL_FIFO] = 0x1,
	[KEEL_SOCKET] = 0xc, [KEEL_CHAR_DEVICE] = 0x2, [KEEL_BLOCK_DEVICE] = 0x6,
};

static const struct block_kind table_kind = { .name = "inode table of group", .fixed = true };

static int locate(struct volume *vol, uint32_t number, struct block_id *id, size_t *offset)
{
	uint64_t at = (uint64_t)((number - 1) % vol->inodes_per_group) * vol->inode_bytes;
	struct group group;

	if (!number || number > vol->inode_count)
		return CORRUPT(vol, "there is no inode %u", number);
	TRY(ext_group_load(vol, (number - 1) / vol->inodes_per_group, &group));
	if (!blocks_exist(vol, group.inode_table, 1))
		return CORRUPT(vol, "the inode table of group %u lies outside the volume",
			       group.number);
	*id = (struct block_id){ &table_kind, group.inode_table + at / vol->block_bytes,
				 group.number, 0 };
	*offset = (size_t)(at % vol->block_bytes);
	return KEEL_OK;
}

static int pin(struct volume *vol, uint32_t number, struct block **block, size_t *offset)
{
	struct block_id id;

	TRY(locate(vol, number, &id, offset));
	return ext_block_get(vol, id, block);
}

static bool has_field(const struct inode *inode, size_t at)
{
	return at < BASE_BYTES + inode->extra_bytes;
}

static uint32_t inode_sum(const struct volume *vol, const struct inode *inode, const uint8_t *raw)
{
	uint32_t sum = sum_around(inode->seed, span_of(raw, BASE_BYTES), SUM_AT, 2);
	struct span rest = span_of(raw + BASE_BYTES, vol->inode_bytes - BASE_BYTES);

	if (has_field(inode, SUM_HIGH_AT))
		return sum_around(sum, rest, SUM_HIGH_AT - BASE_BYTES, 2);
	return crc32c(sum, rest) & UINT16_MAX;
}

static uint32_t load_pair(const uint8_t *raw, size_t low, size_t high)
{
	return load_le16(raw + low) | (uint32_t)load_le16(raw + high) << 16;
}

static void store_pair(uint8_t *raw, size_t low, size_t high, uint32_t value)
{
	store_le16(raw + low, (uint16_t)value);
	store_le16(raw + high, (uint16_t)(value >> 16));
}

/* Signed seconds. The extra field adds two bits of epoch, then nanoseconds. */
static struct keel_time load_time(const struct inode *inode, const uint8_t *raw, size_t at,
				  size_t extra_at)
{
	uint32_t extra = has_field(inode, extra_at) ? load_le32(raw + extra_at) : 0;

	return (struct keel_time){ (int32_t)load_le32(raw + at) + ((int64_t)(extra & 3) << 32),
				   MIN(extra >> 2, 999999999) };
}

/* A time that does not fit becomes the nearest that does, as on Linux. */
static void store_time(const struct inode *inode, uint8_t *raw, size_t at, size_t extra_at,
		       struct keel_time *time)
{
	bool wide = has_field(inode, extra_at);
	int64_t last = INT32_MAX + (wide ? (int64_t)3 << 32 : 0);

	if (!wide || time->sec < INT32_MIN || time->sec > last)
		*time = (struct keel_time){ MAX(INT32_MIN, MIN(time->sec, last)), 0 };
	store_le32(raw + at, (uint32_t)time->sec);
	if (wide)
		store_le32(raw + extra_at,
			   (uint32_t)((time->sec - INT32_MIN) >> 32) | time->nsec << 2);
}

static void decode(const struct volume *vol, const uint8_t *raw, struct inode *inode)
{
	size_t xattrs_at = BASE_BYTES + inode->extra_bytes;

	for (uint32_t kind = KEEL_FILE; kind < ARRAY_LEN(formats); kind++)
		if (formats[kind] == load_le16(raw + MODE_AT) >> 12)
			inode->kind = kind;
	inode->mode = load_le16(raw + MODE_AT) & MODE_ALL;
	inode->uid = load_pair(raw, UID_AT, UID_HIGH_AT);
	inode->gid = load_pair(raw, GID_AT, GID_HIGH_AT);
	inode->flags = load_le32(raw + FLAGS_AT);
	inode->deleted = load_le32(raw + DELETED_AT);
	inode->size_bytes = load_le32(raw + SIZE_AT);
	if (inode->kind == KEEL_FILE || HAS_INCOMPAT(vol, LARGE_DIR))
		inode->size_bytes |= (uint64_t)load_le32(raw + SIZE_HIGH_AT) << 32;
	inode->sectors = load_le32(raw + SECTORS_AT);
	if (HAS_RO_COMPAT(vol, HUGE_FILE)) {
		inode->sectors |= (uint64_t)load_le16(raw + SECTORS_HIGH_AT) << 32;
		if (inode->flags & INODE_HUGE)
			inode->sectors *= vol->block_bytes / 512;
	}
	inode->xattr_block = load_le32(raw + XATTR_BLOCK_AT);
	if (HAS_INCOMPAT(vol, 64BIT))
		inode->xattr_block |= (uint64_t)load_le16(raw + XATTR_BLOCK_HIGH_AT) << 32;
	inode->atime = load_time(inode, raw, ATIME_AT, ATIME_EXTRA_AT);
	inode->mtime = load_time(inode, raw, MTIME_AT, MTIME_EXTRA_AT);
	inode->ctime = load_time(inode, raw, CTIME_AT, CTIME_EXTRA_AT);
	inode->holds_xattrs = inode->extra_bytes && xattrs_at + 8 <= vol->inode_bytes &&
			      load_le32(raw + xattrs_at) == XATTR_MAGIC &&
			      load_le32(raw + xattrs_at + 4) != 0;
	mem_copy(inode->map, raw + MAP_AT, INODE_MAP_BYTES);
}

static void identify(const struct volume *vol, uint32_t number, uint32_t generation,
		     struct inode *out)
{
	*out = (struct inode){ .number = number, .generation = generation };
	if (vol->checksums)
		out->seed = sum_u32(sum_u32(vol->seed, number), generation);
}

/* KEEL_EBADF if it has no links, unless it is expected to be an orphan. */
static int load(struct volume *vol, uint32_t number, bool orphan, struct inode *out)
{
	CLEANUP(block_put) struct block *block = NULL;
	const uint8_t *raw;
	size_t offset;

	TRY(pin(vol, number, &block, &offset));
	raw = block->data + offset;
	identify(vol, number, load_le32(raw + GENERATION_AT), out);
	out->links = load_le16(raw + LINKS_AT);
	if (!out->links && !orphan)
		return FAIL(vol->err, KEEL_EBADF, "inode %u has been deleted", number);
	if (!out->links && span_is_zeros(span_of(raw, vol->inode_bytes)))
		return CORRUPT(vol, "inode %u should be in use, but is blank", number);
	if (vol->inode_bytes > BASE_BYTES)
		out->extra_bytes = load_le16(raw + EXTRA_BYTES_AT);
	if (out->extra_bytes % 4 || out->extra_bytes > vol->inode_bytes - BASE_BYTES)
		return CORRUPT(vol, "inode %u has fields that do not fit in it", number);
	if (vol->checksums &&
	    inode_sum(vol, out, raw) != (has_field(out, SUM_HIGH_AT)
						 ? load_pair(raw, SUM_AT, SUM_HIGH_AT)
						 : load_le16(raw + SUM_AT)))
		return CORRUPT(vol, "inode %u has a bad checksum", number);

	decode(vol, raw, out);
	if (!out->kind)
		return CORRUPT(vol, "inode %u is of no known kind", number);
	if (out->size_bytes > FILE_MAX_BLOCKS * vol->block_bytes)
		return CORRUPT(vol, "inode %u has an impossible size", number);
	return KEEL_OK;
}

int ext_inode_load(struct volume *vol, uint32_t number, struct inode *out)
{
	return load(vol, number, true, out);
}

int ext_inode_load_unchecked(struct volume *vol, uint32_t number, struct inode *out, bool *is_blank)
{
	CLEANUP(block_put) struct block *block = NULL;
	const uint8_t *raw;
	size_t offset;

	TRY(pin(vol, number, &block, &offset));
	raw = block->data + offset;
	*is_blank = span_is_zeros(span_of(raw, vol->inode_bytes));
	identify(vol, number, load_le32(raw + GENERATION_AT), out);
	out->links = load_le16(raw + LINKS_AT);
	decode(vol, raw, out);
	return KEEL_OK;
}

static bool is_public(const struct volume *vol, uint64_t number)
{
	return number == ROOT_INODE || (number >= vol->first_inode && number <= vol->inode_count);
}

int ext_inode_follow(struct volume *vol, uint32_t number, struct inode *out)
{
	int rc;

	if (!is_public(vol, number))
		return CORRUPT(vol, "a directory names inode %u, which no file can have", number);
	rc = load(vol, number, false, out);
	if (rc == KEEL_EBADF)
		return CORRUPT(vol, "a directory names inode %u, which has been deleted", number);
	return rc;
}

int ext_inode_get(struct volume *vol, fs_node node, struct inode *out)
{
	if (!is_public(vol, node))
		return FAIL(vol->err, KEEL_EBADF, "no file has inode %ju", (uintmax_t)node);
	return load(vol, (uint32_t)node, ext_is_open(vol, (uint32_t)node), out);
}

int ext_inode_store(struct volume *vol, struct inode *inode)
{
	CLEANUP(block_put) struct block *block = NULL;
	uint8_t *raw;
	size_t offset;

	TRY(pin(vol, inode->number, &block, &offset));
	TRY(ext_block_edit(vol, block, offset, vol->inode_bytes));
	raw = block->data + offset;
	store_le16(raw + MODE_AT, (uint16_t)((uint32_t)formats[inode->kind] << 12 | inode->mode));
	store_pair(raw, UID_AT, UID_HIGH_AT, inode->uid);
	store_pair(raw, GID_AT, GID_HIGH_AT, inode->gid);
	store_le16(raw + LINKS_AT, (uint16_t)inode->links);
	store_le32(raw + FLAGS_AT, inode->flags & ~(uint32_t)INODE_HUGE);
	store_le32(raw + DELETED_AT, inode->deleted);
	store_le32(raw + GENERATION_AT, inode->generation);
	store_le32(raw + SIZE_AT, (uint32_t)inode->size_bytes);
	store_le32(raw + SIZE_HIGH_AT, (uint32_t)(inode->size_bytes >> 32));
	store_le32(raw + SECTORS_AT, (uint32_t)inode->sectors);
	store_le16(raw + SECTORS_HIGH_AT, (uint16_t)(inode->sectors >> 32));
	store_le32(raw + XATTR_BLOCK_AT, (uint32_t)inode->xattr_block);
	store_le16(raw + XATTR_BLOCK_HIGH_AT, (uint16_t)(inode->xattr_block >> 32));
	store_time(inode, raw, ATIME_AT, ATIME_EXTRA_AT, &inode->atime);
	store_time(inode, raw, MTIME_AT, MTIME_EXTRA_AT, &inode->mtime);
	store_time(inode, raw, CTIME_AT, CTIME_EXTRA_AT, &inode->ctime);
	mem_copy(raw + MAP_AT, inode->map, INODE_MAP_BYTES);

	if (vol->checksums && has_field(inode, SUM_HIGH_AT))
		store_pair(raw, SUM_AT, SUM_HIGH_AT, inode_sum(vol, inode, raw));
	else if (vol->checksums)
		store_le16(raw + SUM_AT, (uint16_t)inode_sum(vol, inode, raw));
	return KEEL_OK;
}

int ext_inode_wipe(struct volume *vol, uint32_t number)
{
	CLEANUP(block_put) struct block *block = NULL;
	size_t offset;

	TRY(pin(vol, number, &block, &offset));
	return ext_block_wipe(vol, block, offset, vol->inode_bytes);
}

static uint32_t new_extra_bytes(const struct volume *vol)
{
	uint32_t wanted = load_le16(vol->super + SUPER_WANTED_EXTRA_BYTES) & ~3U;

	return MIN(MAX(wanted, USUAL_EXTRA_BYTES), vol->inode_bytes - BASE_BYTES);
}

int ext_inode_create(struct volume *vol, uint32_t kind, struct inode *out)
{
	CLEANUP(block_put) struct block *block = NULL;
	struct block_id id;
	uint32_t number;
	size_t offset;
	bool never_used;

	TRY(ext_alloc_inode(vol, kind == KEEL_DIRECTORY, &number, &never_used));
	TRY(locate(vol, number, &id, &offset));
	TRY(never_used && !offset ? ext_block_new(vol, id, &block)
				  : ext_block_get(vol, id, &block));
	if (!never_used && load_le16(block->data + offset + LINKS_AT))
		return CORRUPT(vol, "inode %u is in use, but its bitmap has it free", number);
	TRY(ext_block_edit(vol, block, offset, vol->inode_bytes));
	mem_zero(block->data + offset, vol->inode_bytes);

	identify(vol, number, (uint32_t)(++vol->generation % UINT32_MAX) + 1, out);
	out->kind = kind;
	out->links = 1;
	out->extra_bytes = new_extra_bytes(vol);
	inode_touch(vol, out);
	out->atime = out->mtime;
	if (out->extra_bytes) {
		store_le16(block->data + offset + EXTRA_BYTES_AT, (uint16_t)out->extra_bytes);
		store_time(out, block->data + offset, BIRTH_AT, BIRTH_EXTRA_AT, &out->atime);
	}
	return KEEL_OK;
}

int ext_inode_xattr_space(struct volume *vol, const struct inode *inode, struct block **block,
			  size_t *offset, size_t *bytes)
{
	size_t used = inode->extra_bytes ? BASE_BYTES + inode->extra_bytes : vol->inode_bytes;

	TRY(pin(vol, inode->number, block, offset));
	*offset += used;
	*bytes = vol->inode_bytes - used;
	return KEEL_OK;
}

int ext_inode_charge(struct volume *vol, struct inode *inode, int64_t blocks)
{
	int64_t sectors = (int64_t)inode->sectors + blocks * (vol->block_bytes / 512);

	if (sectors < 0)
		return CORRUPT(vol, "inode %u has more blocks than it counts", inode->number);
	if (sectors >> (HAS_RO_COMPAT(vol, HUGE_FILE) ? 48 : 32))
		return FAIL(vol->err, KEEL_ELIMIT, "the file has as many blocks as it can count");
	inode->sectors = (uint64_t)sectors;
	return KEEL_OK;
}

/* The stat flags for those of the volume's features that the inode uses and keel cannot write. */
static uint32_t unwritable_features(const struct volume *vol, const struct inode *inode)
{
	return (inode->flags & INODE_VERITY && HAS_RO_COMPAT(vol, VERITY) ? KEEL_STAT_EXT_VERITY
									  : 0U) |
	       (inode->flags & INODE_ENCRYPTED && HAS_INCOMPAT(vol, ENCRYPT) ? KEEL_STAT_EXT_ENCRYPT
									     : 0U) |
	       (inode->flags & INODE_CASEFOLD && HAS_INCOMPAT(vol, CASEFOLD)
			? KEEL_STAT_EXT_CASEFOLD
			: 0U);
}

int ext_inode_check_mutable(struct volume *vol, const struct inode *inode, bool appending)
{
	const uint32_t unwritable =
		INODE_VERITY | INODE_ENCRYPTED | INODE_CASEFOLD | INODE_INLINE | INODE_XATTR_VALUE;

	if (unwritable_features(vol, inode))
		return FAIL(vol->err, KEEL_EPERM, "the %s %s", keel_kind_name(inode->kind),
			    locked_reason(unwritable_features(vol, inode)));
	if (inode->flags & INODE_IMMUTABLE || (inode->flags & INODE_APPEND_ONLY && !appending))
		return FAIL(vol->err, KEEL_EPERM, "the %s is %s", keel_kind_name(inode->kind),
			    inode->flags & INODE_IMMUTABLE ? "immutable" : "append-only");
	if (inode->flags & unwritable)
		return CORRUPT(vol, "inode %u uses a feature that the volume lacks", inode->number);
	return KEEL_OK;
}

int ext_inode_check_unencrypted(struct volume *vol, const struct inode *inode)
{
	if (inode->flags & INODE_ENCRYPTED)
		return FAIL(vol->err, KEEL_ENOTSUP, "the %s is encrypted",
			    keel_kind_name(inode->kind));
	return KEEL_OK;
}

/* Two bytes in the first word if they are enough; otherwise 12 and 20 bits in the second. */
int ext_inode_set_device(struct volume *vol, struct inode *inode, uint32_t major, uint32_t minor)
{
	if (major >> 12 || minor >> 20)
		return FAIL(vol->err, KEEL_EINVAL, "ext cannot hold the device number %u:%u", major,
			    minor);
	if (major < 256 && minor < 256)
		store_le32(inode->map, major << 8 | minor);
	else
		store_le32(inode->map + 4, (minor & 0xff) | major << 8 | minor >> 8 << 20);
	return KEEL_OK;
}

void ext_inode_describe(struct volume *vol, struct inode *inode, struct fs_entry *out)
{
	struct keel_stat *stat = &out->stat;
	bool dense = true;

	*out = (struct fs_entry){ .node = inode->number };
	*stat = (struct keel_stat){
		.kind = inode->kind,
		.mode = inode->mode,
		.uid = inode->uid,
		.gid = inode->gid,
		.links = inode->links,
		.inode = inode->number,
		.generation = inode->generation,
		.size_bytes = inode->size_bytes,
		.allocated_bytes = inode->sectors * 512,
		.atime = inode->atime,
		.mtime = inode->mtime,
		.ctime = inode->ctime,
	};
	if (kind_is_device(inode->kind)) {
		uint32_t word =
			load_le32(inode->map) ? load_le16(inode->map) : load_le32(inode->map + 4);

		stat->dev_major = word >> 8 & 0xfff;
		stat->dev_minor = (word & 0xff) | word >> 20 << 8;
	}
	if (inode->kind == KEEL_FILE && inode_has_blocks(inode))
		dense = map_of(inode)->peek(inode, inode_blocks(vol, inode), &out->order);
	stat->flags = (dense ? 0 : KEEL_STAT_SPARSE) |
		      (inode->holds_xattrs || inode->xattr_block ? 0 : KEEL_STAT_NO_XATTRS) |
		      (has_field(inode, MTIME_EXTRA_AT) ? 0 : KEEL_STAT_TIME32) |
		      (inode->flags & INODE_IMMUTABLE ? KEEL_STAT_IMMUTABLE : 0) |
		      (inode->flags & INODE_APPEND_ONLY ? KEEL_STAT_APPEND_ONLY : 0);
	if (unwritable_features(vol, inode))
		stat->flags |= KEEL_STAT_IMMUTABLE | unwritable_features(vol, inode);
}
