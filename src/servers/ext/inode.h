/*
 * inode.h - the in-memory inode. Callers load a private copy, change it, and store it back into the
 * cached inode table.
 */
#ifndef SERVERS_EXT_INODE_H
#define SERVERS_EXT_INODE_H

#include "servers/ext/cache.h"

enum {
	INODE_IMMUTABLE = 0x10,
	INODE_APPEND_ONLY = 0x20,
	INODE_ENCRYPTED = 0x800,
	INODE_INDEXED = 0x1000,
	INODE_HUGE = 0x40000,
	INODE_EXTENTS = 0x80000,
	INODE_VERITY = 0x100000,
	INODE_XATTR_VALUE = 0x200000,
	INODE_INLINE = 0x10000000,
	INODE_CASEFOLD = 0x40000000,
};

enum { INODE_MAP_BYTES = 60, DOUBLE_INDIRECT_AT = 13 * 4 /* in a map without extents */ };
enum { RESIZE_INODE = 7 };

#define FILE_MAX_BLOCKS ((uint64_t)1 << 32)

struct inode {
	uint32_t number, generation;
	uint32_t seed; /* the checksum seed of the inode and of its metadata blocks */
	uint32_t kind, mode, uid, gid, links, flags;
	uint32_t deleted; /* i_dtime: the next inode on the orphan list */
	uint64_t size_bytes, sectors, xattr_block;
	struct keel_time atime, mtime, ctime;
	uint32_t extra_bytes; /* of fields past the first 128; xattrs follow them */
	bool holds_xattrs; /* there are some in the inode itself */
	uint8_t map[INODE_MAP_BYTES]; /* i_block: a block map's root, a short symlink or a device */
};

/* Load any inode that has a valid file type, even a reserved one or an orphan. */
int ext_inode_load(struct volume *vol, uint32_t number, struct inode *out);

/*
 * ext_inode_follow() loads an inode that a directory entry names. ext_inode_get() loads one that
 * the client names, and gives KEEL_EBADF if that is stale.
 */
int ext_inode_follow(struct volume *vol, uint32_t number, struct inode *out);
int ext_inode_get(struct volume *vol, fs_node node, struct inode *out);

/*
 * Decode the first 128 bytes of any inode, whatever they hold. `kind` is 0 if it is none that is
 * known. `*is_blank` is whether the whole inode is zeros.
 */
int ext_inode_load_unchecked(struct volume *vol, uint32_t number, struct inode *out,
			     bool *is_blank);

/* Allocate a new, empty inode, with one link and every time set to now. */
int ext_inode_create(struct volume *vol, uint32_t kind, struct inode *out);
int ext_inode_store(struct volume *vol, struct inode *inode);

/* Make a free inode all zeros, like one that was never used. */
int ext_inode_wipe(struct volume *vol, uint32_t number);

/* Pin the space for xattrs inside the inode. After editing it, store the inode. */
int ext_inode_xattr_space(struct volume *vol, const struct inode *inode, struct block **block,
			  size_t *offset, size_t *bytes);

int ext_inode_charge(struct volume *vol, struct inode *inode, int64_t blocks);

/*
 * KEEL_EPERM if it is immutable, uses verity, encryption or casefolding, or, unless `appending`,
 * is append-only.
 */
int ext_inode_check_mutable(struct volume *vol, const struct inode *inode, bool appending);

/* KEEL_ENOTSUP if it is encrypted. */
int ext_inode_check_unencrypted(struct volume *vol, const struct inode *inode);

int ext_inode_set_device(struct volume *vol, struct inode *inode, uint32_t major, uint32_t minor);
void ext_inode_describe(struct volume *vol, struct inode *inode, struct fs_entry *out);

static inline void inode_touch(const struct volume *vol, struct inode *inode)
{
	inode->mtime = inode->ctime = vol->rt->now(vol->rt);
}

/* Whether `map` is the root of a block map. */
static inline bool inode_has_blocks(const struct inode *inode)
{
	if (inode->flags & INODE_INLINE)
		return false;
	return inode->kind == KEEL_FILE || inode->kind == KEEL_DIRECTORY ||
	       (inode->kind == KEEL_SYMLINK && inode->size_bytes >= INODE_MAP_BYTES);
}

static inline struct block_id inode_block_id(const struct inode *inode,
					     const struct block_kind *kind, uint64_t number)
{
	return (struct block_id){ kind, number, inode->number, inode->seed };
}

#endif
