/* memfs.h - a small filesystem in memory, which reuses a node as soon as it is free. */
#ifndef TESTS_VFS_MEMFS_H
#define TESTS_VFS_MEMFS_H

#include "base/arena.h"
#include "servers/filesystem.h"

#define MEMFS_SLOTS 4096
#define MEMFS_ROOT 1

struct memfs_inode {
	struct keel_stat stat; /* its kind is 0 if it is free */
	struct span data, xattrs; /* never changed in place */
	unsigned opens;
};

struct memfs_name {
	fs_node dir, node; /* 0 if it is free */
	struct span name;
};

struct memfs_state {
	struct memfs_inode inodes[MEMFS_SLOTS];
	struct memfs_name names[MEMFS_SLOTS];
	size_t name_count;
};

struct memfs {
	struct filesystem fs;
	struct filesystem_ops ops; /* a test may change these */
	struct memfs_state now, before_group;
	struct arena arena;
	size_t largest_file_bytes; /* past this, KEEL_ENOSPC */
	unsigned fsyncs, ticks, unmounts;
};

/* Unmounting it only counts, so that a test can look at it afterwards. */
struct memfs *memfs_new(void);
void memfs_free(struct memfs *memfs);

#endif
