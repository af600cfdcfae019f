/*
 * namei.h - the operations that change names and attributes. Each must be called inside a handle.
 */
#ifndef SERVERS_EXT_NAMEI_H
#define SERVERS_EXT_NAMEI_H

#include "servers/ext/inode.h"

struct dentry {
	fs_node dir;
	struct span name;
};

int ext_create(struct volume *vol, struct dentry at, const struct fs_new_node *node,
	       struct fs_entry *out);
int ext_link(struct volume *vol, fs_node node, struct dentry at);

/* For these two, stop the handle with ext_orphan_handle_stop(). */
int ext_remove(struct volume *vol, struct dentry at, bool directory);
int ext_rename(struct volume *vol, struct dentry from, struct dentry to, enum fs_rename how);

/* The caller stores the inode. */
int ext_attrs_apply(struct volume *vol, struct inode *inode, const struct attrs *attrs);

#endif
