/*
 * xattr.h - extended attributes. They are stored in the space at the end of the inode, and in at
 * most one extra block.
 */
#ifndef SERVERS_EXT_XATTR_H
#define SERVERS_EXT_XATTR_H

#include "servers/ext/inode.h"

#define XATTR_MAGIC 0xea020000U

/* Fill an empty heap buffer with a valid set. ACLs are as Linux shows them to programs. */
int ext_xattrs_get(struct volume *vol, struct inode *inode, struct buf *out);

/*
 * Fill an empty heap buffer with the contents of an inline_data inode: the bytes of `map`, then the
 * value of the xattr system.data.
 */
int ext_inline_data(struct volume *vol, struct inode *inode, struct buf *out);

/* Replace the whole set, or release the xattr block. The caller stores the inode. */
int ext_xattrs_set(struct volume *vol, struct inode *inode, struct span set);
int ext_xattrs_release(struct volume *vol, struct inode *inode);

/* Convert an ACL from or to ext's on-disk form, and append it. False if it is malformed. */
bool ext_acl_from_disk(struct span acl, struct buf *out);
bool ext_acl_to_disk(struct span acl, struct buf *out);

#endif
