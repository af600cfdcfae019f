/*
 * filesystem.h - what a filesystem implements to become a server.
 *
 * The serve loop decodes and checks each request, then calls one of these from a
 * single thread. Names are valid, but nodes, cursors and offsets are whatever the
 * client sent. No operation follows a symlink. A failure names the fault in `err`;
 * damage in the image is KEEL_ECORRUPT.
 */
#ifndef SERVERS_FILESYSTEM_H
#define SERVERS_FILESYSTEM_H

#include "base/buf.h"
#include "base/error.h"
#include "base/runtime.h"
#include "proto/block.h"
#include "proto/fs.h"

#define FILESYSTEM_TICK_MS 1000

struct filesystem;

/* `next` is the cursor after this entry. Returns false, without taking it, when full. */
typedef bool fs_emit_fn(void *context, struct span name, const struct fs_entry *entry,
			uint64_t next);

struct filesystem_ops {
	int (*stat)(struct filesystem *fs, fs_node node, struct fs_entry *out,
		    struct keel_error *err);
	int (*lookup)(struct filesystem *fs, fs_node dir, struct span name, struct fs_entry *out,
		      struct keel_error *err);
	/* Emit from `cursor` (0 starts) until the end or until full, without "." and "..". */
	int (*readdir)(struct filesystem *fs, fs_node dir, uint64_t cursor, fs_emit_fn *emit,
		       void *context, struct keel_error *err);
	/*
	 * `*got` is short only at the end of the file. `data` is in the window, where the client
	 * can change it: the server must not act on bytes that it reads back from there.
	 */
	int (*read)(struct filesystem *fs, fs_node node, uint64_t offset, void *data, size_t bytes,
		    size_t *got, struct keel_error *err);
	/* The next range at or after `offset` that is no hole; `*start == *end` if none. */
	int (*next_data)(struct filesystem *fs, fs_node node, uint64_t offset, uint64_t *start,
			 uint64_t *end, struct keel_error *err);
	/*
	 * Each fills the empty heap buffer `out`: with a symlink's target, or with a set of xattrs
	 * (base/xattrs.h).
	 */
	int (*readlink)(struct filesystem *fs, fs_node node, struct buf *out,
			struct keel_error *err);
	int (*get_xattrs)(struct filesystem *fs, fs_node node, struct buf *out,
			  struct keel_error *err);
	void (*usage)(struct filesystem *fs, struct fs_usage *out);
	void (*describe)(struct filesystem *fs, struct fs_description *out);
	/* Flush, and free the filesystem whatever the result. */
	int (*unmount)(struct filesystem *fs, struct keel_error *err);

	/* Keep an inode usable after its last name is removed. NULL if names are never removed. */
	int (*open)(struct filesystem *fs, fs_node node, struct keel_error *err);
	int (*close)(struct filesystem *fs, fs_node node, struct keel_error *err);

	/*
	 * NULL on a read-only filesystem, for which the serve loop answers KEEL_EROFS. One whose
	 * tree is fixed has only write() and fsync().
	 */
	int (*create)(struct filesystem *fs, fs_node dir, struct span name,
		      const struct fs_new_node *node, struct fs_entry *out, struct keel_error *err);
	/* `data` is in the window, as for read(). */
	int (*write)(struct filesystem *fs, fs_node node, uint64_t offset, struct span data,
		     struct keel_error *err);
	int (*truncate)(struct filesystem *fs, fs_node node, uint64_t size_bytes,
			struct keel_error *err);
	/* An access ACL sets the mode, and then a mode changes the ACL: the two never disagree. */
	int (*set_attrs)(struct filesystem *fs, fs_node node, const struct attrs *attrs,
			 struct keel_error *err);
	int (*link)(struct filesystem *fs, fs_node node, fs_node dir, struct span name,
		    struct keel_error *err);
	int (*unlink)(struct filesystem *fs, fs_node dir, struct span name, struct keel_error *err);
	int (*rmdir)(struct filesystem *fs, fs_node dir, struct span name, struct keel_error *err);
	int (*rename)(struct filesystem *fs, fs_node from_dir, struct span from_name,
		      fs_node to_dir, struct span to_name, enum fs_rename how,
		      struct keel_error *err);
	int (*fsync)(struct filesystem *fs, fs_node node, struct keel_error *err);

	/* Optional. Nothing else changes an access time: reading never does. */
	int (*set_atime)(struct filesystem *fs, fs_node node, struct keel_time time,
			 struct keel_error *err);
	/*
	 * Optional. `bytes` is not 0, and the range ends below 2^63. As on Linux, a failure or a
	 * crash may leave part of the range done.
	 */
	int (*fallocate)(struct filesystem *fs, fs_node node, enum fs_fallocate how,
			 uint64_t offset, uint64_t bytes, struct keel_error *err);

	/*
	 * Optional. The writes between these two survive a crash together or not at all.
	 * Groups do not nest, and hold no fsync. Unless `keep`, group_end() undoes them.
	 */
	int (*group_begin)(struct filesystem *fs, struct keel_error *err);
	int (*group_end)(struct filesystem *fs, bool keep, struct keel_error *err);

	/*
	 * Both or neither, for a volume that commits through block/log/log.h. Nothing is committed
	 * between the two, so the writes in between survive a crash together or not at all.
	 * Meanwhile fsync() gives KEEL_EBUSY, a write for which the log has no room fails and
	 * changes nothing, and unmount() drops everything since the last commit. So does
	 * resume_commits() if it fails.
	 */
	int (*defer_commit)(struct filesystem *fs, struct keel_error *err);
	int (*resume_commits)(struct filesystem *fs, struct keel_error *err);

	/*
	 * Both or neither: FS_CHECK_GROW and FS_GROW, as struct fs_growth describes them. For
	 * grow() the device must have the new size already. It commits, so it fails in a group, and
	 * while commits are deferred. Nodes stay valid.
	 */
	int (*check_grow)(struct filesystem *fs, uint64_t size_bytes, struct fs_growth *out,
			  struct keel_error *err);
	int (*grow)(struct filesystem *fs, uint64_t size_bytes, struct fs_growth *out,
		    struct keel_error *err);

	/*
	 * Optional. Called about every FILESYSTEM_TICK_MS while writable, and never in a group.
	 * Nobody is waiting for it, so a failure is kept for the next write or fsync.
	 */
	void (*tick)(struct filesystem *fs);

	/* Only an overlay has the rest. */

	/*
	 * Say which layer holds the data at `offset`, for at most `bytes`. The answer is valid
	 * until the next write.
	 */
	int (*locate)(struct filesystem *fs, fs_node node, uint64_t offset, uint64_t bytes,
		      struct fs_mapping *out, struct keel_error *err);
	/*
	 * As readdir(), for what a layer must hold to turn the lower tree into this one: removed
	 * names, changed inodes under all their names, and the directories that lead to them.
	 */
	int (*changes)(struct filesystem *fs, fs_node dir, uint64_t cursor, fs_emit_fn *emit,
		       void *context, struct keel_error *err);
};

/* An implementation embeds this. */
struct filesystem {
	const struct filesystem_ops *ops;
	fs_node root;
};

/* How much of the start of a volume every probe is given. */
#define PROBE_HEAD_BYTES 2048

enum probe_result {
	PROBE_NO,
	/* It has the magic number but is not plausible. It is mounted only if nothing else fits. */
	PROBE_MAGIC_ONLY,
	PROBE_SUPERBLOCK,
};

/*
 * Whether `volume` has this format, in any version: mounting says what is unsupported or damaged.
 * `head` is its first PROBE_HEAD_BYTES, padded with zeros. Read `volume` only for a superblock
 * that lies beyond those, since every image pays for that read.
 */
typedef enum probe_result filesystem_probe_fn(struct span head, struct block_device *volume);

/* A magic number of two bytes or more, and where a volume has it. A list ends with a `len` of 0. */
struct magic {
	uint32_t at, len;
	const char *bytes;
};

#define MAGIC_AT(at, bytes)                  \
	{                                    \
		at, sizeof(bytes) - 1, bytes \
	}

/* What a superblock says of its volume. The strings end in a NUL, and are empty if it has none. */
struct volume_identity {
	char label[48]; /* UTF-8, if the format says what its bytes mean */
	char uuid[40]; /* as blkid prints it */
	uint64_t size_bytes; /* 0 if the superblock is inconsistent, or only a backup */
};

/* For a volume whose probe gave PROBE_SUPERBLOCK. `out` is zeroed, and damage leaves it so. */
typedef void filesystem_identify_fn(struct span head, struct block_device *volume,
				    struct volume_identity *out);

/* How a server starts. It borrows `rt` and `device` until unmount(). */
typedef int filesystem_mount_fn(const struct runtime *rt, struct block_device *device,
				struct filesystem **out, struct keel_error *err);

/* The errors that every filesystem gives for reading or writing an entry of the wrong kind. */
static inline int kind_check_file(uint32_t kind, struct keel_error *err)
{
	if (kind == KEEL_DIRECTORY)
		return FAIL_PLAIN(err, KEEL_EISDIR);
	return kind == KEEL_FILE ? KEEL_OK : FAIL(err, KEEL_EFILETYPE, "not a regular file");
}

static inline int kind_check_symlink(uint32_t kind, struct keel_error *err)
{
	return kind == KEEL_SYMLINK ? KEEL_OK : FAIL(err, KEEL_EFILETYPE, "not a symlink");
}

#endif
