/*
 * xattr_read.c - reads an inode's xattrs, from inside the inode and from its xattr block, into a
 * set (base/xattrs.h). It also reads inline data.
 */
#include "servers/ext/xattr_format.h"

#include "base/xattrs.h"
#include "servers/ext/csum.h"
#include "servers/ext/file.h"

const char *const ext_xattr_prefixes[PREFIXES] = {
	[0] = "",
	[1] = "user.",
	[PREFIX_ACL_ACCESS] = XATTR_ACL_ACCESS,
	[PREFIX_ACL_DEFAULT] = XATTR_ACL_DEFAULT,
	[4] = "trusted.",
	[6] = "security.",
	[PREFIX_SYSTEM] = "system.",
	[8] = "system.richacl",
	[10] = "gnu.",
};

struct area {
	struct block *block;
	struct span entries; /* those not yet taken */
	struct span values; /* what their offsets are into */
};

struct stored {
	unsigned prefix;
	struct span name, value; /* the value has only its length if it is in an inode */
	uint32_t value_inode;
};

static uint32_t block_sum(const struct volume *vol, const struct block *block)
{
	return sum_around(crc32c_u64(vol->seed, block->id.number),
			  span_of(block->data, vol->block_bytes), XATTR_BLOCK_SUM_AT, 4);
}

static int verify(struct volume *vol, const struct block *block)
{
	if (load_le32(block->data) != XATTR_MAGIC ||
	    load_le32(block->data + XATTR_BLOCK_COUNT_AT) != 1)
		return CORRUPT(vol, "bad header");
	if (vol->checksums && block_sum(vol, block) != load_le32(block->data + XATTR_BLOCK_SUM_AT))
		return CORRUPT(vol, "bad checksum");
	return KEEL_OK;
}

static int set_checksum(struct volume *vol, struct block *block)
{
	store_le32(block->data + XATTR_BLOCK_SUM_AT, block_sum(vol, block));
	return KEEL_OK;
}

const struct block_kind ext_xattr_block = { "xattr block", false, verify, set_checksum };

static void area_put(struct area *area)
{
	block_put(&area->block);
}

static int open_in_inode(struct volume *vol, const struct inode *inode, struct area *area)
{
	size_t offset, bytes;

	if (!inode->holds_xattrs)
		return KEEL_OK;
	TRY(ext_inode_xattr_space(vol, inode, &area->block, &offset, &bytes));
	area->entries = area->values = span_of(area->block->data + offset + 4, bytes - 4);
	return KEEL_OK;
}

static int open_block(struct volume *vol, const struct inode *inode, struct area *area)
{
	if (!inode->xattr_block)
		return KEEL_OK;
	TRY(xattr_block_get(vol, inode, &area->block));
	area->values = span_of(area->block->data, vol->block_bytes);
	area->entries = span_of(area->block->data + XATTR_BLOCK_HEADER_BYTES,
				vol->block_bytes - XATTR_BLOCK_HEADER_BYTES);
	return KEEL_OK;
}

static bool has_next(const struct area *area)
{
	return area->entries.len >= 4 && load_le32(area->entries.ptr);
}

static int take(struct volume *vol, const struct inode *inode, struct area *area,
		struct stored *out)
{
	struct span head, name, before, rest = area->values;

	if (!span_take(&area->entries, XATTR_NAME_AT, &head) ||
	    !span_take(&area->entries, align4(head.ptr[0]), &name))
		return CORRUPT(vol, "inode %u has an xattr that is cut short", inode->number);
	*out = (struct stored){
		.prefix = head.ptr[XATTR_PREFIX_AT],
		.name = span_of(name.ptr, head.ptr[0]),
		.value.len = load_le32(head.ptr + XATTR_VALUE_BYTES_AT),
		.value_inode = load_le32(head.ptr + XATTR_VALUE_INODE_AT),
	};
	if (!out->value_inode && out->value.len &&
	    (!span_take(&rest, load_le16(head.ptr + XATTR_VALUE_AT), &before) ||
	     !span_take(&rest, out->value.len, &out->value)))
		return CORRUPT(vol, "inode %u has an xattr whose value is out of bounds",
			       inode->number);
	return KEEL_OK;
}

static bool is_inline_data(const struct stored *xattr)
{
	return xattr->prefix == PREFIX_SYSTEM && span_is(xattr->name, "data");
}

int ext_inline_data(struct volume *vol, struct inode *inode, struct buf *out)
{
	CLEANUP(area_put) struct area area = { 0 };
	struct stored xattr;

	buf_put(out, span_of(inode->map, INODE_MAP_BYTES));
	TRY(open_in_inode(vol, inode, &area));
	while (has_next(&area)) {
		TRY(take(vol, inode, &area, &xattr));
		if (is_inline_data(&xattr) && !xattr.value_inode) {
			buf_put(out, xattr.value);
			return out->failed ? FAIL_MEMORY(vol->err) : KEEL_OK;
		}
	}
	return CORRUPT(vol, "inode %u lacks its inline data", inode->number);
}

/* With ea_inode a value can be the contents of another inode. */
static int fetch_value(struct volume *vol, struct stored *xattr, struct buf *storage)
{
	struct inode source;

	TRY(ext_inode_follow(vol, xattr->value_inode, &source));
	if (!(source.flags & INODE_XATTR_VALUE) || source.size_bytes != xattr->value.len)
		return CORRUPT(vol, "inode %u is not the value of an xattr", source.number);
	if (xattr->value.len > KEEL_XATTR_MAX)
		return FAIL(vol->err, KEEL_ELIMIT, "an xattr has more than %d bytes",
			    KEEL_XATTR_MAX);
	if (xattr->value.len && !buf_extend(storage, xattr->value.len))
		return FAIL_MEMORY(vol->err);
	xattr->value = buf_span(storage);
	return ext_file_read(vol, &source, 0, storage->ptr, storage->len);
}

static bool is_hidden(const struct stored *xattr)
{
	return xattr->prefix >= PREFIXES || !ext_xattr_prefixes[xattr->prefix] ||
	       is_inline_data(xattr);
}

typedef int add_fn(struct volume *vol, const struct inode *inode, struct stored *xattr,
		   struct buf *out);

static int add_visible(struct volume *vol, const struct inode *inode, struct stored *xattr,
		       struct buf *set)
{
	CLEANUP(buf_free) struct buf fetched = buf_on(vol->heap);
	CLEANUP(buf_free) struct buf acl = buf_on(vol->heap);
	uint8_t storage[2 * KEEL_NAME_MAX];
	struct buf name = buf_fixed(storage, sizeof(storage));

	if (is_hidden(xattr))
		return KEEL_OK;
	if (xattr->value_inode)
		TRY(fetch_value(vol, xattr, &fetched));
	if (prefix_is_acl(xattr->prefix)) {
		if (!ext_acl_from_disk(xattr->value, &acl))
			return CORRUPT(vol, "inode %u has a malformed ACL", inode->number);
		if (acl.failed)
			return FAIL_MEMORY(vol->err);
		xattr->value = buf_span(&acl);
	}
	buf_put(&name, span_str(ext_xattr_prefixes[xattr->prefix]));
	buf_put(&name, xattr->name);
	return xattrs_add(set, buf_span(&name), xattr->value, vol->err);
}

static int add_hidden(struct volume *vol, const struct inode *inode, struct stored *xattr,
		      struct buf *out)
{
	if (!is_hidden(xattr))
		return KEEL_OK;
	/* A volume that can be written has no ea_inode, and only values that overlap take more. */
	if (xattr->value_inode || out->len > 2 * (size_t)vol->block_bytes)
		return CORRUPT(vol, "inode %u has an xattr whose value is misplaced",
			       inode->number);
	buf_u8(out, (uint8_t)xattr->prefix);
	buf_u8(out, (uint8_t)xattr->name.len);
	buf_u32(out, (uint32_t)xattr->value.len);
	buf_put(out, xattr->name);
	buf_put(out, xattr->value);
	return out->failed ? FAIL_MEMORY(vol->err) : KEEL_OK;
}

static int collect(struct volume *vol, const struct inode *inode, add_fn *add, struct buf *out)
{
	CLEANUP(area_put) struct area in_inode = { 0 };
	CLEANUP(area_put) struct area block = { 0 };
	struct stored xattr;

	TRY(open_in_inode(vol, inode, &in_inode));
	TRY(open_block(vol, inode, &block));
	while (has_next(&in_inode) || has_next(&block)) {
		TRY(take(vol, inode, has_next(&in_inode) ? &in_inode : &block, &xattr));
		TRY(add(vol, inode, &xattr, out));
	}
	return KEEL_OK;
}

int ext_xattrs_get_hidden(struct volume *vol, const struct inode *inode, struct buf *out)
{
	return collect(vol, inode, add_hidden, out);
}

int ext_xattrs_get(struct volume *vol, struct inode *inode, struct buf *out)
{
	int rc = collect(vol, inode, add_visible, out);

	if (rc == KEEL_OK)
		rc = xattrs_sort(out, vol->err);
	if (rc != KEEL_EINVAL)
		return rc;
	error_prefix(vol->err, "inode %u", inode->number);
	return error_recast(vol->err, KEEL_ECORRUPT);
}
