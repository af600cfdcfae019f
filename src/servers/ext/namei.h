/* namei.h - the operations that change names and attributes. Each works within a change. */
#ifndef SERVERS_EXT_NAMEI_H
#define SERVERS_EXT_NAMEI_H

#include "servers/ext/inode.h"

struct name_in {
	fs_node dir;
	struct span name;
};

int ext_create(struct volume *vol, struct name_in at, const struct fs_new_node *node,
	       struct fs_entry *out);
int ext_link(struct volume *vol, fs_node node, struct name_in at);

/* End the change of these with ext_orphan_change_end(). */
int ext_remove(struct volume *vol, struct name_in at, bool directory);
int ext_rename(struct volume *vol, struct name_in from, struct name_in to, enum fs_rename how);

/* The caller stores the inode. */
int ext_attrs_apply(struct volume *vol, struct inode *inode, const struct attrs *attrs);

#endif
