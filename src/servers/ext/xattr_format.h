/*
 * xattr_format.h - the on-disk layout of extended attributes.
 *
 * An area is entries, ended by a zero word, and values, packed against its far end. An
 * entry has a number in place of the prefix of its name.
 */
#ifndef SERVERS_EXT_XATTR_FORMAT_H
#define SERVERS_EXT_XATTR_FORMAT_H

#include "servers/ext/xattr.h"

enum {
	XATTR_PREFIX_AT = 1,
	XATTR_VALUE_AT = 2,
	XATTR_VALUE_INODE_AT = 4,
	XATTR_VALUE_BYTES_AT = 8,
	XATTR_HASH_AT = 12,
	XATTR_NAME_AT = 16,
};

enum {
	XATTR_BLOCK_USERS_AT = 4,
	XATTR_BLOCK_COUNT_AT = 8,
	XATTR_BLOCK_HASH_AT = 12,
	XATTR_BLOCK_SUM_AT = 16,
	XATTR_BLOCK_HEADER_BYTES = 32,
};

enum { PREFIX_ACL_ACCESS = 2, PREFIX_ACL_DEFAULT = 3, PREFIX_SYSTEM = 7, PREFIXES = 11 };

extern const struct block_kind ext_xattr_block;

/* The name prefix for each number. NULL for a prefix whose xattrs are hidden from programs. */
extern const char *const ext_xattr_prefixes[PREFIXES];

/*
 * Append the inode's hidden xattrs. Each is a u8 prefix number, a u8 name length, a u32 value
 * length, the name and the value.
 */
int ext_xattrs_get_hidden(struct volume *vol, const struct inode *inode, struct buf *out);

static inline bool prefix_is_acl(unsigned prefix)
{
	return prefix == PREFIX_ACL_ACCESS || prefix == PREFIX_ACL_DEFAULT;
}

/* Inodes can share the block, so it has no owner. */
static inline int xattr_block_get(struct volume *vol, const struct inode *inode, struct block **out)
{
	return ext_block_get(
		vol, (struct block_id){ .kind = &ext_xattr_block, .number = inode->xattr_block },
		out);
}

#endif
