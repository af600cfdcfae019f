/*
 * dir.h - directories, each of which is held whole in memory while it is in use.
 *
 * A struct dir lasts as long as the mount. Its slots and index are dropped when memory is trimmed,
 * unless they have changed since the last commit.
 */
#ifndef SERVERS_FAT_DIR_H
#define SERVERS_FAT_DIR_H

#include "servers/fat/chain.h"
#include "servers/fat/dirent.h"

#define MAX_DIR_SLOTS 65536U /* the format's limit */
#define MAX_HELD_SLOTS (1U << 20) /* of a directory that breaks it, on the disk or in memory */
#define SLOT_BITS 21 /* enough for any number up to that, inclusive */
#define SECTOR_SLOTS (SECTOR_BYTES / SLOT_BYTES)
#define NO_SLOT UINT32_MAX

struct dir {
	struct treap treap;
	uint32_t cluster; /* its first; 0 for a root with a fixed place */
	fs_node node; /* by which it was last reached */
	VEC(uint32_t) rows; /* of the entry in each slot, or 0; it may be shorter than the slots */
	uint32_t compactions;
	bool was_read, is_loaded;
	bool is_changed; /* it is in the volume's `changed_dirs` */
	uint32_t committed_end; /* if it is changed: where the slots in use ended before that */
	VEC(uint64_t) removed; /* if it has gone since the last commit: the sectors to zero */

	struct chain chain;
	uint8_t (*slots)[SLOT_BYTES];
	bool *logged; /* for each sector, whether it has changed and goes through the log */
	uint32_t room; /* the slots in memory: whole sectors, and more than `end` */
	uint32_t end; /* all slots from here on are zeros */
	uint32_t holes; /* the free slots before `end` */
	struct dir_index *index; /* or NULL */
};

/* dir.c */

MUST_CHECK int fat_dir_get(struct volume *vol, uint32_t cluster, struct dir **out);

/* For a directory that is not cached. `dir` has only its cluster set. */
MUST_CHECK int fat_dir_load(struct volume *vol, struct dir *dir);
void fat_dir_unload(struct volume *vol, struct dir *dir);

/* Allocate a directory with no slots in use. */
MUST_CHECK int fat_dir_new(struct volume *vol, struct dir **out);
MUST_CHECK int fat_dir_delete(struct volume *vol, struct dir *dir);

/* How many slots it has on the disk now, and how many it can have. */
uint32_t fat_dir_stored_slots(const struct volume *vol, const struct dir *dir);
uint32_t fat_dir_capacity(const struct volume *vol, const struct dir *dir);

/* One past the last slot that is not free. */
uint32_t fat_dir_used_end(const struct dir *dir);

/* Call before changing these slots. They may lie past the end, and `slots` may move. */
MUST_CHECK int fat_dir_edit(struct volume *vol, struct dir *dir, uint32_t first, uint32_t count);

/* Write every changed directory: to the log, or in fresh clusters past it. */
MUST_CHECK int fat_dirs_flush(struct volume *vol);

void fat_dirs_trim(struct volume *vol);
void fat_dirs_free(struct volume *vol);

static inline uint32_t dir_row(const struct dir *dir, uint32_t slot)
{
	return slot < dir->rows.count ? dir->rows.at[slot] : 0;
}

MUST_CHECK int fat_dir_set_row(struct volume *vol, struct dir *dir, uint32_t slot, uint32_t row);

/* dir_index.c */

enum name_kind { NAME_SHOWN = 1, NAME_ALIAS = 2 };

/*
 * Find an entry by these kinds of name, ignoring case. The one that is spelled exactly so is
 * preferred. `*slot` is NO_SLOT if there is none.
 */
MUST_CHECK int fat_dir_find(struct volume *vol, struct dir *dir, struct span name,
			    enum name_kind kinds, uint32_t *slot);

/* The first `count` free slots in a row, which may reach past the end. */
MUST_CHECK int fat_dir_find_room(struct volume *vol, struct dir *dir, uint32_t count,
				 uint32_t *first);

/* Call after an entry's names have been written, and before they are changed or erased. */
void fat_index_add(struct volume *vol, struct dir *dir, uint32_t slot);
void fat_index_remove(struct volume *vol, struct dir *dir, uint32_t slot);

void fat_index_drop(struct volume *vol, struct dir *dir);

/* dir_edit.c */

/* Add `entry` under a valid name that the directory lacks. Other entries may move. */
MUST_CHECK int fat_dir_add(struct volume *vol, struct dir *dir, struct span name,
			   const uint8_t *entry, uint32_t *slot);
MUST_CHECK int fat_dir_remove(struct volume *vol, struct dir *dir, uint32_t slot);

/* Replace all of an entry but its name. */
MUST_CHECK int fat_dir_update(struct volume *vol, struct dir *dir, uint32_t slot,
			      const uint8_t *entry);

/* Write "." and "..", for a new directory whose entry this is. */
MUST_CHECK int fat_dir_add_dots(struct volume *vol, struct dir *dir, const uint8_t *entry,
				const struct dir *parent);
MUST_CHECK int fat_dir_set_parent(struct volume *vol, struct dir *dir, const struct dir *parent);

/* Bring a directory that outgrew its capacity while commits were deferred back within it. */
MUST_CHECK int fat_dir_fit(struct volume *vol, struct dir *dir);

#endif
