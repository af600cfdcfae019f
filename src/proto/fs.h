/* fs.h - the nouns of the filesystem protocol, shared by servers and clients. */
#ifndef PROTO_FS_H
#define PROTO_FS_H

#include <keel/types.h>

#include "base/attrs.h"

/*
 * A server's name for an inode. It holds no state: whatever lookup or readdir
 * returned can be used at once, on any replica of a read-only server.
 */
typedef uint64_t fs_node;

struct fs_entry {
	fs_node node;
	struct keel_stat stat; /* `inode` is equal exactly for the names of one inode */
	uint64_t order; /* reading files by ascending order reads the image most cheaply */
};

/* An inode to create. `target` is for a symlink. */
struct fs_new_node {
	uint32_t kind, dev_major, dev_minor;
	struct span target;
	struct attrs attrs;
};

enum fs_rename { FS_RENAME_REPLACE, FS_RENAME_NOREPLACE, FS_RENAME_EXCHANGE };

struct fs_usage {
	uint32_t block_bytes; /* reads that are aligned to this waste no work */
	uint64_t total_bytes, free_bytes;
	uint64_t total_inodes, free_inodes;
};

/* What `keel info` shows. Every string ends in a NUL. */
struct fs_description {
	char format[32]; /* such as "squashfs 4.0" */
	char features[512]; /* words, separated by single spaces: "compression=xz xattrs" */
	char read_only[160]; /* why this volume cannot be written, if its format can; or empty */
	bool journaled;
	struct keel_time created;
};

#endif
