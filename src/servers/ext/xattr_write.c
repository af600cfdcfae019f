/*
 * xattr_write.c - stores a set of xattrs. The largest that fit go inside the inode, and the rest
 * into its xattr block.
 */
#include "servers/ext/xattr_format.h"

#include "base/sort.h"
#include "base/xattrs.h"
#include "servers/ext/alloc.h"
#include "servers/ext/super.h"

struct item {
	unsigned prefix;
	struct span name, value;
	bool in_block;
};

struct layout {
	const struct heap *heap;
	VEC(struct item) items;
	struct buf acls[2]; /* the values of the two ACLs, as they are stored */
	struct buf hidden;
};

static void layout_free(struct layout *layout)
{
	VEC_FREE(layout->heap, &layout->items);
	buf_free(&layout->acls[0]);
	buf_free(&layout->acls[1]);
	buf_free(&layout->hidden);
}

/* The longest prefix wins. Number 0 is the empty one, and an ACL's is its whole name. */
static void split_name(struct span whole, struct item *item)
{
	item->name = whole;
	for (unsigned prefix = 1; prefix < PREFIXES; prefix++) {
		const char *text = ext_xattr_prefixes[prefix];
		size_t len = text ? str_len(text) : 0;

		if (!len || !span_starts_with(whole, text) || whole.len - len >= item->name.len ||
		    (prefix_is_acl(prefix) && len < whole.len))
			continue;
		item->prefix = prefix;
		item->name = span_of(whole.ptr + len, whole.len - len);
	}
}

static bool linux_would_show(const struct item *item)
{
	return prefix_is_acl(item->prefix) ||
	       (item->prefix > 0 && item->prefix < PREFIX_SYSTEM && item->name.len);
}

/* Other tools store other names. An inode may keep those, but gains none. */
static int check_already_held(struct volume *vol, struct inode *inode, const char *name)
{
	CLEANUP(buf_free) struct buf held = buf_on(vol->heap);

	TRY(ext_xattrs_get(vol, inode, &held));
	if (!xattrs_find(buf_span(&held), name, NULL))
		return FAIL(vol->err, KEEL_ENOTSUP, "ext cannot hold an xattr named %s", name);
	return KEEL_OK;
}

static int gather(struct volume *vol, struct inode *inode, struct span set, struct layout *layout)
{
	struct keel_xattr xattr;

	while (xattrs_next(&set, &xattr)) {
		struct item item = { .value = xattr_value(&xattr) };

		split_name(span_str(xattr.name), &item);
		if (!linux_would_show(&item))
			TRY(check_already_held(vol, inode, xattr.name));
		if (prefix_is_acl(item.prefix)) {
			struct buf *acl = &layout->acls[item.prefix - PREFIX_ACL_ACCESS];

			if (!ext_acl_to_disk(item.value, acl))
				return FAIL(vol->err, KEEL_EINVAL, "%s is not a valid ACL",
					    xattr.name);
			if (acl->failed)
				return FAIL_MEMORY(vol->err);
			item.value = buf_span(acl);
		}
		if (!VEC_PUSH(vol->heap, &layout->items, item))
			return FAIL_MEMORY(vol->err);
	}
	return KEEL_OK;
}

/* Keep the xattrs that have no visible name: the caller cannot have meant to remove them. */
static int gather_hidden(struct volume *vol, const struct inode *inode, struct layout *layout)
{
	TRY(ext_xattrs_get_hidden(vol, inode, &layout->hidden));
	for (struct cursor in = { .rest = buf_span(&layout->hidden) }; in.rest.len;) {
		struct item item = { .prefix = cursor_u8(&in) };
		size_t name_bytes = cursor_u8(&in), value_bytes = cursor_u32(&in);

		item.name = cursor_span(&in, name_bytes);
		item.value = cursor_span(&in, value_bytes);
		if (!VEC_PUSH(vol->heap, &layout->items, item))
			return FAIL_MEMORY(vol->err);
	}
	return KEEL_OK;
}

static size_t item_bytes(const struct item *item)
{
	return XATTR_NAME_AT + align4(item->name.len) + align4(item->value.len);
}

static int by_falling_size(const void *a, const void *b)
{
	return COMPARE(item_bytes(b), item_bytes(a));
}

/* The order in which Linux searches a block. */
static int by_key(const void *a, const void *b)
{
	const struct item *x = a, *y = b;

	if (x->prefix != y->prefix)
		return COMPARE(x->prefix, y->prefix);
	return x->name.len != y->name.len ? COMPARE(x->name.len, y->name.len)
					  : span_compare(x->name, y->name);
}

static bool is_ascii(struct span name)
{
	for (size_t i = 0; i < name.len; i++)
		if (name.ptr[i] >= 0x80)
			return false;
	return true;
}

/*
 * Versions of e2fsck disagree about the hash of a name beyond ASCII, and clear what they think
 * is wrong. In the inode such a name needs no hash.
 */
static int non_ascii_first(const void *a, const void *b)
{
	const struct item *x = a, *y = b;
	int order = COMPARE(is_ascii(x->name), is_ascii(y->name));

	return order ? order : by_falling_size(a, b);
}

/* Offer the inode's space to the items in `order`. Returns how many bytes go into the block. */
static size_t assign(struct layout *layout, size_t inode_room,
		     int (*order)(const void *, const void *))
{
	struct item *items = layout->items.at;
	size_t in_block = 0, in_inode = 8; /* its magic number, and the end of its entries */

	sort(items, layout->items.count, sizeof(*items), order);
	for (size_t i = 0; i < layout->items.count; i++) {
		items[i].in_block = in_inode + item_bytes(&items[i]) > inode_room;
		*(items[i].in_block ? &in_block : &in_inode) += item_bytes(&items[i]);
	}
	sort(items, layout->items.count, sizeof(*items), by_key);
	return in_block;
}

static uint32_t mix(uint32_t hash, unsigned shift, uint32_t value)
{
	return hash << shift ^ hash >> (32 - shift) ^ value;
}

/*
 * Fill a zeroed area, with entries from `at`. Returns the hash of their hashes. As in Linux 6.2
 * and later, a name's bytes are unsigned. An entry in the inode stores 0 for its hash.
 */
static uint32_t pack(const struct layout *layout, bool in_block, uint8_t *area, size_t at,
		     size_t end)
{
	uint32_t area_hash = 0;

	for (size_t i = 0; i < layout->items.count; i++) {
		const struct item *item = &layout->items.at[i];
		uint8_t *entry = area + at;
		uint32_t hash = 0;

		if (item->in_block != in_block)
			continue;
		at += XATTR_NAME_AT + align4(item->name.len);
		end -= align4(item->value.len);
		mem_copy(entry + XATTR_NAME_AT, item->name.ptr, item->name.len);
		mem_copy(area + end, item->value.ptr, item->value.len);
		for (size_t j = 0; j < item->name.len; j++)
			hash = mix(hash, 5, item->name.ptr[j]);
		for (size_t j = 0; j < item->value.len; j += 4)
			hash = mix(hash, 16, load_le32(area + end + j));

		entry[0] = (uint8_t)item->name.len;
		entry[XATTR_PREFIX_AT] = (uint8_t)item->prefix;
		store_le16(entry + XATTR_VALUE_AT, (uint16_t)(item->value.len ? end : 0));
		store_le32(entry + XATTR_VALUE_BYTES_AT, (uint32_t)item->value.len);
		store_le32(entry + XATTR_HASH_AT, in_block ? hash : 0);
		area_hash = mix(area_hash, 16, hash);
	}
	return area_hash;
}

int ext_xattrs_release(struct volume *vol, struct inode *inode)
{
	CLEANUP(block_put) struct block *block = NULL;
	uint32_t users;

	if (!inode->xattr_block)
		return KEEL_OK;
	TRY(xattr_block_get(vol, inode, &block));
	inode->xattr_block = 0;
	users = load_le32(block->data + XATTR_BLOCK_USERS_AT);
	if (users <= 1)
		return ext_free_blocks(vol, inode, block->id.number, 1);
	TRY(ext_block_edit(vol, block, XATTR_BLOCK_USERS_AT, 4));
	store_le32(block->data + XATTR_BLOCK_USERS_AT, users - 1);
	return ext_inode_charge(vol, inode, -1);
}

/* A block of zeros that is this inode's alone: the one it has, if it can be. */
static int get_unshared_block(struct volume *vol, struct inode *inode, struct block **out)
{
	if (inode->xattr_block) {
		TRY(xattr_block_get(vol, inode, out));
		if (load_le32((*out)->data + XATTR_BLOCK_USERS_AT) == 1)
			return ext_block_new(vol, (*out)->id, out);
		TRY(ext_xattrs_release(vol, inode));
	}
	TRY(ext_alloc_metadata(vol, inode, &ext_xattr_block, true, out));
	inode->xattr_block = (*out)->id.number;
	return KEEL_OK;
}

static int write_block(struct volume *vol, struct inode *inode, const struct layout *layout)
{
	CLEANUP(block_put) struct block *block = NULL;
	uint32_t hash;

	TRY(get_unshared_block(vol, inode, &block));
	hash = pack(layout, true, block->data, XATTR_BLOCK_HEADER_BYTES, vol->block_bytes);
	store_le32(block->data, XATTR_MAGIC);
	store_le32(block->data + XATTR_BLOCK_USERS_AT, 1);
	store_le32(block->data + XATTR_BLOCK_COUNT_AT, 1);
	store_le32(block->data + XATTR_BLOCK_HASH_AT, hash);
	return KEEL_OK;
}

static int fail_too_large(struct volume *vol, struct layout *layout)
{
	const struct item *largest = layout->items.at;
	const char *prefix;

	sort(layout->items.at, layout->items.count, sizeof(*largest), by_falling_size);
	prefix = largest->prefix < PREFIXES ? ext_xattr_prefixes[largest->prefix] : NULL;
	return FAIL(vol->err, KEEL_ELIMIT,
		    "the xattrs are too large: they do not fit in an inode and one block of %u "
		    "bytes; the largest is %s%.*s, of %zu bytes",
		    vol->block_bytes, prefix ? prefix : "", SPAN_ARG(largest->name),
		    largest->value.len);
}

int ext_xattrs_set(struct volume *vol, struct inode *inode, struct span set)
{
	CLEANUP(layout_free)
	struct layout layout = { vol->heap, .acls = { buf_on(vol->heap), buf_on(vol->heap) },
				 .hidden = buf_on(vol->heap) };
	CLEANUP(block_put) struct block *table = NULL;
	size_t offset, bytes, block_bytes;
	size_t block_room = vol->block_bytes - XATTR_BLOCK_HEADER_BYTES - 4;

	TRY(gather_hidden(vol, inode, &layout));
	if (!set.len && !layout.items.count && !inode->holds_xattrs)
		return ext_xattrs_release(vol, inode);
	if (!HAS_COMPAT(vol, EXT_ATTR))
		TRY(ext_super_enable(vol, &vol->live.compat, COMPAT_EXT_ATTR, "xattrs"));
	TRY(gather(vol, inode, set, &layout));
	TRY(ext_inode_xattr_space(vol, inode, &table, &offset, &bytes));
	block_bytes = assign(&layout, bytes, non_ascii_first);
	if (block_bytes > block_room)
		block_bytes = assign(&layout, bytes, by_falling_size);
	if (block_bytes > block_room)
		return fail_too_large(vol, &layout);

	TRY(ext_block_edit(vol, table, offset, bytes));
	mem_zero(table->data + offset, bytes);
	if (bytes >= 8) {
		store_le32(table->data + offset, XATTR_MAGIC);
		pack(&layout, false, table->data + offset + 4, 0, bytes - 4);
		inode->holds_xattrs = load_le32(table->data + offset + 4) != 0;
	}
	return block_bytes ? write_block(vol, inode, &layout) : ext_xattrs_release(vol, inode);
}
