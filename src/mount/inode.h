/*
 * inode.h - the mount's record of each inode that the kernel knows. The FUSE node ID of an inode is
 * the address of its struct inode.
 *
 * INODE-1  An inode lasts until the kernel has sent a forget for every reply that named it.
 * INODE-2  While the kernel knows an inode, the server does not reuse its node, because the inode
 *          is pinned before its last name is removed. The pin also keeps an unlinked file usable
 *          while it is open, so opens need no request.
 */
#ifndef MOUNT_INODE_H
#define MOUNT_INODE_H

#include "mount/backend.h"

/* The last entry of a directory that was renamed to a backup, for replace.c. */
struct backup {
	uint64_t key; /* a hash of its old name and of the thread that renamed it, or 0 */
	uint32_t uid, gid;
};

struct inode {
	/* These never change. */
	struct backend *backend;
	fs_node node;
	uint32_t kind;
	uint64_t number;
	uint64_t size_bytes; /* stays valid only on an immutable backend */
	char *target; /* of a symlink, or NULL if it has to be asked for */

	_Atomic uint64_t parent_number; /* of a directory */
	_Atomic bool has_xattrs; /* if false, it has none; never cleared */
	/* It inherited its directory's SELinux label, and none has been set on it since. */
	_Atomic bool has_default_label;
	_Atomic vfs_handle pin; /* the handle from backend_pin() (INODE-2), or 0 */
	struct backup backup; /* under the kernel's lock on the directory */

	/* Of a directory, for tree_limits.c. */
	_Atomic uint64_t parent_hash, name_hash; /* 0 until they are known */
	/*
	 * How many entries have been listed since the last rewind, and the highest cursor among
	 * them.
	 */
	_Atomic uint64_t listed_count, listed_end;
	_Atomic uint32_t depth;

	/* The rest is under the table's lock. */
	uint64_t lookups;
	/*
	 * A circular list, for readahead.c: a directory, and then its files in the order of its
	 * listing.
	 */
	struct inode *prev, *next;
	bool previous_was_read; /* the file before it in that list has been read */
	/* The offsets at which its last read and its readahead end. */
	uint64_t read_end, readahead_end;
};

struct inode_table {
	pthread_mutex_t lock;
	void *tree; /* for tsearch() */
};

/*
 * Find or add the inode for `item`, and add one to its FUSE lookup count. `dir` is its directory,
 * or NULL. Returns NULL when out of memory.
 */
struct inode *inode_remember(struct inode_table *table, struct backend *backend, struct inode *dir,
			     const struct fs_item *item);
void inode_forget(struct inode_table *table, struct inode *inode, uint64_t lookups);

/*
 * The inode of this node, or NULL if the kernel does not know it. This adds one to its lookup
 * count, so the caller must call inode_forget().
 */
struct inode *inode_hold(struct inode_table *table, struct backend *backend, fs_node node);

/* Free every inode, and let go of every pin. */
void inode_table_free(struct inode_table *table);

#endif
