/*
 * inode.h - reads the host's inodes through plain descriptors: attributes, directory entries,
 * symlink targets, xattrs, data and holes. The directory store and the host tree reader share it.
 *
 * `name` is one component in the directory `dir`, and is not followed if it is a symlink. A failure
 * fills `err` with the cause and no path.
 */
#ifndef LINUX_SYS_INODE_H
#define LINUX_SYS_INODE_H

#include <keel/types.h>
#include <sys/stat.h>

#include "base/buf.h"
#include "linux/sys/mount_id.h"

static inline bool inode_is_same(const struct stat *a, const struct stat *b)
{
	return a->st_dev == b->st_dev && a->st_ino == b->st_ino;
}

/* Unlike the rest, this takes a whole path, and follows it. */
static inline bool path_leads_to(const char *path, const struct stat *inode)
{
	struct stat found;

	return stat(path, &found) == 0 && inode_is_same(&found, inode);
}

/* `kind` comes from d_type, and is 0 if the filesystem gives DT_UNKNOWN. */
typedef int inode_list_fn(void *context, const char *name, uint32_t kind);

/*
 * statx() of `name` or, if that is NULL, of the descriptor `dir`, which may then be of any kind. It
 * sets neither the generation nor KEEL_STAT_MOUNT.
 */
MUST_CHECK int inode_stat(int dir, const char *name, bool use_mount_id, struct keel_stat *out,
			  struct mount_identity *mount, struct keel_error *err);

/* Visit every name but "." and "..". Moves the offset of `dir`. */
MUST_CHECK int inode_list(int dir, inode_list_fn *visit, void *context, struct keel_error *err);

MUST_CHECK int inode_readlink(int dir, const char *name, char target[KEEL_TARGET_MAX + 1],
			      struct keel_error *err);

/* As xattr_read_all(). */
MUST_CHECK int inode_xattrs(int dir, const char *name, struct buf *out, int *unread,
			    struct keel_error *err);

/* `*got` is short only at the end of the file. */
MUST_CHECK int inode_read(int fd, uint64_t offset, void *data, size_t bytes, size_t *got,
			  struct keel_error *err);

/* Neither a preallocated file has any, nor one that is only compressed. It keeps its position. */
bool inode_has_holes(int fd);

/* As keel_reader_next_data(). */
MUST_CHECK int inode_next_data(int fd, uint64_t offset, uint64_t *start, uint64_t *end,
			       struct keel_error *err);

/* Whether we may add and remove entries in the directory `name` of `dir`. If not, sets errno. */
bool may_write_in(int dir, const char *name);

#endif
