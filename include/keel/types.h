/*
 * keel/types.h - the types that the other headers share: the kinds, attributes and xattrs of a
 * directory entry, on the host or in an image, and the callbacks that receive them.
 */
#ifndef KEEL_TYPES_H
#define KEEL_TYPES_H

#include <stddef.h>
#include <stdint.h>

#include <keel/error.h>

#define KEEL_NAME_MAX 255 /* bytes in a name, or in the name of an xattr */
#define KEEL_TARGET_MAX 4095 /* bytes in a symlink's target */
#define KEEL_XATTR_MAX 65536 /* bytes in one xattr's value */

/* The numbers are stored in journals and never change. */
enum keel_kind {
	KEEL_FILE = 1,
	KEEL_DIRECTORY = 2,
	KEEL_SYMLINK = 3,
	KEEL_FIFO = 4,
	KEEL_SOCKET = 5,
	KEEL_CHAR_DEVICE = 6,
	KEEL_BLOCK_DEVICE = 7,
};

/**
 * "file", "directory", "symlink", "fifo", "socket", "char", "block" or "unknown".
 * Static storage.
 */
KEEL_API const char *keel_kind_name(uint32_t kind);

struct keel_time {
	int64_t sec;
	uint32_t nsec;
};

enum keel_stat_flags {
	KEEL_STAT_SPARSE = 1 << 0, /* may have holes; if clear, it has none */
	KEEL_STAT_NO_XATTRS = 1 << 1, /* has no xattrs; if clear, it may have some */
	KEEL_STAT_MOUNT = 1 << 2, /* another mount or subvolume than the root's */
	KEEL_STAT_IMMUTABLE = 1 << 3,
	KEEL_STAT_APPEND_ONLY = 1 << 4,
	KEEL_STAT_TIME32 = 1 << 5, /* can hold only whole seconds, from 1901 to 2038 */
	/* In an ext image: it uses a feature that keel cannot write, and so is IMMUTABLE too. */
	KEEL_STAT_EXT_VERITY = 1 << 8,
	KEEL_STAT_EXT_ENCRYPT = 1 << 9,
	KEEL_STAT_EXT_CASEFOLD = 1 << 10,
	KEEL_STAT_FOREIGN = 1 << 6, /* under fakeroot only: the real owner is another user */
	KEEL_STAT_XATTRS_UNREAD = 1 << 7, /* in a keel_entry: has xattrs that could not be read */
	/* A directory that an archive only implies. Its mode, owner and time are made up. */
	KEEL_STAT_IMPLIED = 1 << 11,
	KEEL_STAT_NO_OWNER = 1 << 12, /* the archive gives it no owner, and it shows as root's */
	/*
	 * Only under KEEL_IMAGE_AS_LAYER. This symlink stands for a hard link to an entry of the
	 * tree below the layer, and holds its path from the root. On the root: the layer has such
	 * links.
	 */
	KEEL_STAT_LOWER_LINK = 1 << 13,
};

struct keel_stat {
	uint32_t kind; /* enum keel_kind */
	uint32_t mode; /* the 07777 bits */
	uint32_t uid, gid;
	uint32_t links;
	uint32_t flags; /* enum keel_stat_flags */
	uint32_t dev_major, dev_minor; /* of a device node */
	uint64_t inode;
	uint64_t generation; /* tells apart two uses of one inode number; 0 if unknown */
	uint64_t size_bytes;
	uint64_t allocated_bytes;
	struct keel_time atime, mtime, ctime;
	uint64_t reserved[2];
};

struct keel_xattr {
	const char *name;
	const void *value;
	size_t value_bytes;
};

/*
 * Callbacks. What they are handed lasts until they return. A visitor returns
 * KEEL_OK to go on; a negative status ends the call, which returns it.
 */
typedef int keel_entry_fn(void *context, const char *name, const struct keel_stat *stat);
typedef int keel_xattr_fn(void *context, const struct keel_xattr *xattr);
typedef void keel_warning_fn(void *context, const struct keel_error *warning);

#endif
