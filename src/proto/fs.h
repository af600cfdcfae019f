/* fs.h - the data types of the filesystem protocol, shared by servers and clients. */
#ifndef PROTO_FS_H
#define PROTO_FS_H

#include <keel/types.h>

#include "base/attrs.h"
#include "base/fs_traits.h"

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

/* What fallocate does to a range. Unless it says otherwise, the file grows to the range's end. */
enum fs_fallocate {
	FS_FALLOCATE_RESERVE, /* give its holes space, and leave its data alone */
	FS_FALLOCATE_RESERVE_KEEP_SIZE,
	FS_FALLOCATE_ZERO, /* make it read as zeros, and give it space */
	FS_FALLOCATE_ZERO_KEEP_SIZE,
	FS_FALLOCATE_PUNCH, /* make it read as zeros, and free its space; the size stays */
};

static inline bool fs_fallocate_grows(enum fs_fallocate how)
{
	return how == FS_FALLOCATE_RESERVE || how == FS_FALLOCATE_ZERO;
}

static inline bool fs_fallocate_zeroes(enum fs_fallocate how)
{
	return how != FS_FALLOCATE_RESERVE && how != FS_FALLOCATE_RESERVE_KEEP_SIZE;
}

#define FS_MAX_LAYERS 64 /* under one overlay */

/* Where a file's data is, from some offset up to `end`. In a layer it is at the same offsets. */
struct fs_mapping {
	uint32_t layer; /* counting from 1, the lowest; 0 for the server that answered */
	fs_node node; /* as that server names the file */
	uint64_t end; /* equal to the offset only at or past the end of the file */
};

/* Extra bits in a stat's `flags`, which appear only in the reply to FS_CHANGES. */
enum fs_change {
	FS_CHANGE_REMOVED = 1 << 29, /* the name is gone, and the rest of the entry means nothing */
	FS_CHANGE_OPAQUE = 1 << 30, /* a directory that hides what the layers hold under its name */
};

struct fs_usage {
	uint32_t block_bytes; /* reads that are aligned to this waste no work */
	uint64_t total_bytes, free_bytes;
	uint64_t total_inodes, free_inodes;
};

/*
 * The answer to FS_CHECK_GROW and FS_GROW. Sizes are those of the whole filesystem, with its
 * metadata. A request for a size of 0 asks only for the present one.
 *
 * FS_CHECK_GROW writes nothing, and works on a read-only device that is still small. It fails as
 * FS_GROW would: with KEEL_EINVAL for less than the present size, KEEL_ELIMIT for more than the
 * format allows, KEEL_EROFS for a volume that cannot be written, and KEEL_ENOTSUP for a filesystem
 * that cannot grow.
 *
 * FS_GROW does a bounded part of the work. Send the same request again while `more` is set, but
 * give up on a server that takes more than fs_grow_max_requests(). Other requests may come in
 * between. After a failure or a crash, the volume has either its old size or the new one.
 */
struct fs_growth {
	uint64_t old_bytes; /* the size before the growth */
	/* At most what was asked for: a tail that is too short to be of use is left out. */
	uint64_t new_bytes;
	uint64_t added_bytes, added_inodes; /* what becomes free; the bytes are an estimate */
	bool more;
};

/*
 * Before a server writes past the old end, it makes this durable at the start of the last new
 * sector that it will write. So what a crash leaves there is not taken for another program's data.
 */
#define FS_GROWTH_MARK "keel: growing, version 1\n"

static inline uint64_t fs_grow_max_requests(uint64_t size_bytes)
{
	return 16 + (size_bytes >> 18);
}

/* What a server found of the block log when it mounted the volume. */
enum log_state {
	/* Nothing of keel's is pending. If the volume is dirty, another program left it so. */
	LOG_NONE,
	/* keel was interrupted. Reads show its last commit, although the disk may not. */
	LOG_INTERRUPTED,
	/* keel was interrupted, and another program has written since. Reads show the disk. */
	LOG_OVERTAKEN,
};

/* What a server reports about its volume. Every string ends in a NUL. */
struct fs_description {
	char format[32]; /* such as "squashfs 4.0" */
	char features[512]; /* words, separated by single spaces: "compression=xz xattrs" */
	char read_only[160]; /* why this volume cannot be written; or empty */
	char packer[32]; /* for a format that is never written, the program that makes one */
	bool journaled;
	bool defers_commits; /* it commits through the block log, and takes FS_DEFER_COMMIT */
	uint8_t log_state; /* enum log_state */
	bool needs_sweep; /* when it was mounted, an interrupted writer had left its erase mark */
	struct keel_time created;
	struct fs_traits traits;
};

#endif
