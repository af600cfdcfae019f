/* namei.h - the operations on names. */
#ifndef SERVERS_FAT_NAMEI_H
#define SERVERS_FAT_NAMEI_H

#include "servers/fat/inode.h"

struct dentry {
	fs_node dir;
	struct span name;
};

MUST_CHECK int fat_lookup(struct volume *vol, struct dentry at, struct inode *out);
MUST_CHECK int fat_readdir(struct volume *vol, fs_node node, uint64_t cursor, fs_emit_fn *emit,
			   void *context);

MUST_CHECK int fat_create(struct volume *vol, struct dentry at, const struct fs_new_node *node,
			  struct fs_entry *out);
MUST_CHECK int fat_remove(struct volume *vol, struct dentry at, bool directory);
MUST_CHECK int fat_rename(struct volume *vol, struct dentry from, struct dentry to,
			  enum fs_rename how);

/* Owners and modes are dropped. The inode is not stored. */
MUST_CHECK int fat_attrs_apply(struct volume *vol, struct inode *inode, const struct attrs *attrs);

#endif
