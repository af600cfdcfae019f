/*
 * xattr.c - extended attributes, of which ACLs are two.
 *
 * After an inode come a header, the numbers of the entries that it shares with other inodes, and
 * then entries of its own. An entry abbreviates the start of its name, to a standard prefix or to
 * one of the image's long prefixes. The header also has a Bloom filter of the names, which is of no
 * use for reading all of them.
 */
#include "base/acl.h"
#include "base/xattrs.h"
#include "servers/erofs/volume.h"

enum { HEADER_BYTES = 12, SHARED_COUNT_AT = 4, ENTRY_BYTES = 4, UNIT_BYTES = 4 };
enum { LONG_PREFIX = 0x80 };

/* Linux shows no entry with any other prefix. mkfs.erofs makes some, as padding. */
static const char *const standard_prefixes[] = {
	[1] = "user.",	  [2] = XATTR_ACL_ACCESS, [3] = XATTR_ACL_DEFAULT,
	[4] = "trusted.", [6] = "security.",
};

static int read_prefix_bytes(struct erofs_volume *vol, uint64_t at, void *to, size_t bytes,
			     struct keel_error *err)
{
	const struct erofs_super *super = &vol->super;

	if (super->incompat & EROFS_FRAGMENTS && super->packed_nid &&
	    !(super->compat & EROFS_PLAIN_PREFIXES))
		return erofs_packed_read(vol, "prefix of xattrs", at, to, bytes, err);
	return erofs_metadata_read(vol, "prefix of xattrs", at, to, bytes, err);
}

static int read_prefix(struct erofs_volume *vol, uint64_t *at, struct erofs_prefix *out,
		       struct keel_error *err)
{
	uint8_t raw[3]; /* the length of the rest, and the standard prefix */
	uint32_t bytes;

	TRY(read_prefix_bytes(vol, *at, raw, sizeof(raw), err));
	bytes = load_le16(raw) - 1U;
	if (bytes > sizeof(out->text))
		return EROFS_DAMAGED(err, "a prefix of xattrs has an impossible length");
	out->base = raw[2];
	out->len = (uint8_t)bytes;
	TRY(read_prefix_bytes(vol, *at + sizeof(raw), out->text, bytes, err));
	*at = erofs_align(*at + sizeof(raw) + bytes, UNIT_BYTES);
	return KEEL_OK;
}

static int load_prefixes(struct erofs_volume *vol, struct keel_error *err)
{
	struct erofs_prefix *all = heap_array(vol->heap, vol->super.prefix_count, sizeof(*all));
	int rc = all ? KEEL_OK : FAIL_MEMORY(err);
	uint64_t at = vol->super.prefixes_at;

	for (size_t i = 0; i < vol->super.prefix_count && rc == KEEL_OK; i++)
		rc = read_prefix(vol, &at, &all[i], err);
	if (rc < 0)
		heap_free(vol->heap, all);
	else
		vol->prefixes = all;
	return rc;
}

/* Put the start of a name in `name`, which stays empty if the entry is not to be shown. */
static int expand_prefix(struct erofs_volume *vol, uint32_t prefix, struct buf *name,
			 struct keel_error *err)
{
	struct span more = { 0 };

	if (prefix & LONG_PREFIX) {
		uint32_t number = prefix - LONG_PREFIX;

		if (number >= vol->super.prefix_count)
			return EROFS_DAMAGED(err, "an xattr has the unknown long prefix %u",
					     number);
		if (!vol->prefixes)
			TRY(load_prefixes(vol, err));
		more = span_of(vol->prefixes[number].text, vol->prefixes[number].len);
		prefix = vol->prefixes[number].base;
	}
	if (prefix < ARRAY_LEN(standard_prefixes) && standard_prefixes[prefix]) {
		buf_put(name, span_str(standard_prefixes[prefix]));
		buf_put(name, more);
	}
	return KEEL_OK;
}

/* `name` holds the prefix. The rest of the name is at `at`, and then the value. */
static int add_entry(struct erofs_volume *vol, uint64_t at, struct buf *name, size_t name_bytes,
		     size_t value_bytes, struct buf *set, struct keel_error *err)
{
	CLEANUP(buf_free) struct buf stored = buf_on(vol->heap);
	struct span value;

	if (name_bytes + value_bytes && !buf_extend(&stored, name_bytes + value_bytes))
		return FAIL_MEMORY(err);
	TRY(erofs_metadata_read(vol, "xattr", at, stored.ptr, stored.len, err));
	value = span_after(buf_span(&stored), name_bytes);
	buf_put(name, span_of(stored.ptr, name_bytes));
	if (!buf_str(name))
		return EROFS_DAMAGED(err, "an xattr has a name of more than %d bytes",
				     KEEL_NAME_MAX);
	if (xattr_is_acl(buf_str(name)) && !acl_is_valid(value))
		return EROFS_DAMAGED(err, "an inode has a malformed ACL");
	return xattrs_add(set, buf_span(name), value, err);
}

/* Read the entry at `*at`, which must end by `end_at`, and move past it. */
static int read_entry(struct erofs_volume *vol, uint64_t *at, uint64_t end_at, struct buf *set,
		      struct keel_error *err)
{
	uint8_t raw[ENTRY_BYTES], storage[KEEL_NAME_MAX + 1];
	struct buf name = buf_fixed(storage, sizeof(storage));
	uint64_t name_at = *at + sizeof(raw);

	TRY(erofs_metadata_read(vol, "xattr", *at, raw, sizeof(raw), err));
	*at = erofs_align(name_at + raw[0] + load_le16(raw + 2), UNIT_BYTES);
	if (*at > end_at)
		return EROFS_DAMAGED(err, "an xattr goes past the end of its inode");
	TRY(expand_prefix(vol, raw[1], &name, err));
	if (!name.len)
		return KEEL_OK;
	return add_entry(vol, name_at, &name, raw[0], load_le16(raw + 2), set, err);
}

static int read_shared(struct erofs_volume *vol, uint64_t number_at, struct buf *set,
		       struct keel_error *err)
{
	uint8_t raw[UNIT_BYTES];
	uint64_t at;

	TRY(erofs_metadata_read(vol, "xattr", number_at, raw, sizeof(raw), err));
	at = vol->super.xattrs_at + (uint64_t)load_le32(raw) * UNIT_BYTES;
	return read_entry(vol, &at, UINT64_MAX, set, err);
}

static int read_set(struct erofs_volume *vol, const struct erofs_inode *inode, struct buf *out,
		    struct keel_error *err)
{
	uint64_t at = inode->xattrs_at + HEADER_BYTES, own_at;
	uint8_t header[HEADER_BYTES];

	TRY(erofs_metadata_read(vol, "xattr", inode->xattrs_at, header, sizeof(header), err));
	own_at = at + (uint64_t)header[SHARED_COUNT_AT] * UNIT_BYTES;
	if (own_at > inode->body_at)
		return EROFS_DAMAGED(err,
				     "an inode counts more shared xattrs than it has room for");
	for (; at < own_at; at += UNIT_BYTES)
		TRY(read_shared(vol, at, out, err));
	while (at < inode->body_at)
		TRY(read_entry(vol, &at, inode->body_at, out, err));
	return xattrs_sort(out, err);
}

int erofs_get_xattrs(struct filesystem *fs, fs_node node, struct buf *out, struct keel_error *err)
{
	struct erofs_volume *vol = erofs_volume_of(fs);
	struct erofs_inode inode;
	int rc;

	TRY(erofs_inode_load(vol, node, &inode, err));
	if (inode.stat.flags & KEEL_STAT_NO_XATTRS)
		return KEEL_OK;
	rc = read_set(vol, &inode, out, err);
	if (rc != KEEL_EINVAL)
		return rc;
	error_prefix(err, EROFS_DAMAGE); /* a name repeats, or holds a NUL */
	return error_recast(err, KEEL_ECORRUPT);
}
