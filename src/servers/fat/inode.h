/*
 * inode.h - nodes, and what stands in for the inodes that FAT lacks.
 *
 * On a volume that is only read, a node is the place of an entry, and any replica understands it.
 * On one that is written, entries move. There a node is the number of a *row* in a table, which
 * says where the entry is now, together with a generation that changes when the row is freed.
 */
#ifndef SERVERS_FAT_INODE_H
#define SERVERS_FAT_INODE_H

#include "servers/fat/dir.h"

#define ROOT_NODE 1U

struct row {
	uint32_t dir_cluster; /* in a free row, the next free one */
	uint32_t slot; /* or ROW_FREE or ROW_ORPHAN */
	uint32_t generation, opens;
};

/* A private copy of an entry. Adding to its directory may make `slot` stale. */
struct inode {
	fs_node node;
	struct dir *parent; /* NULL for the root, and for an orphan: what is open and has no name */
	uint32_t slot;
	uint8_t entry[SLOT_BYTES];
};

static inline bool inode_is_dir(const struct inode *inode)
{
	return entry_is_dir(inode->entry);
}

static inline bool inode_is_orphan(const struct inode *inode)
{
	return !inode->parent && inode->node != ROOT_NODE;
}

/* Call before the first write, and again to make all nodes but the root's stale. */
MUST_CHECK int fat_rows_reset(struct volume *vol);

/* Note that the row's entry is now in this slot. */
MUST_CHECK int fat_row_place(struct volume *vol, uint32_t number, struct dir *dir, uint32_t slot);

/* The slot of the row's entry, if that is in `dir`; or NO_SLOT. */
uint32_t fat_row_slot_in(const struct volume *vol, uint32_t number, const struct dir *dir);

static inline uint32_t row_of(fs_node node)
{
	return (uint32_t)node;
}

MUST_CHECK int fat_inode_get(struct volume *vol, fs_node node, struct inode *out);
MUST_CHECK int fat_inode_at(struct volume *vol, struct dir *dir, uint32_t slot, struct inode *out);
MUST_CHECK int fat_inode_store(struct volume *vol, const struct inode *inode);
void fat_inode_describe(const struct volume *vol, const struct inode *inode, struct fs_entry *out);

void fat_inode_set_mtime(const struct volume *vol, struct inode *inode, struct keel_time time);
void fat_inode_set_atime(const struct volume *vol, struct inode *inode, struct keel_time time);

/* The contents of a directory or a file. KEEL_ENOENT for a directory that has been removed. */
MUST_CHECK int fat_inode_dir(struct volume *vol, const struct inode *inode, struct dir **out);
MUST_CHECK int fat_inode_chain(struct volume *vol, const struct inode *inode, struct chain **out);

/* For an entry that is losing its name: free it, or make it an orphan if it is open. */
MUST_CHECK int fat_inode_drop(struct volume *vol, const struct inode *inode);

MUST_CHECK int fat_inode_open(struct volume *vol, fs_node node);
MUST_CHECK int fat_inode_close(struct volume *vol, fs_node node);

/* Drop the cached chains of files: those of orphans too, if `all`. */
void fat_files_trim(struct volume *vol, bool all);

/* Erase the files that are open but have no name. Only an unmount may follow. */
MUST_CHECK int fat_orphans_erase(struct volume *vol);

#endif
