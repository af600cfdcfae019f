/*
 * resize_state.h - what the parts of growing a volume share.
 *
 *   resize_plan      the size to grow to, and the superblock that describes it
 *   resize_layout    the bitmaps, inode tables and descriptors of the new groups
 *   resize_inode     the inode that owns the reserved descriptor blocks
 *   resize_commit    the one transaction that makes the volume larger
 *   resize           the order of the work, and the backups
 *
 * RESIZE-1  Nothing that exists is moved. Descriptors go into the reserved blocks, and after those
 *           into the new groups themselves (meta_bg).
 * RESIZE-2  Before the commit, only backups and blocks past the old end are written. They are
 *           durable before it, as file data is.
 * RESIZE-3  A superblock with a new size reaches its place only after the descriptors have. Linux
 *           and e2fsck check every descriptor that it counts before they replay the journal.
 * RESIZE-4  Once the commit is durable, no backup superblock has the old size. e2fsck would cut the
 *           volume down to it.
 * RESIZE-5  FS_GROWTH_MARK is durable in the last new block before any other past the old end is
 *           written. It is erased after the commit, or by the sweep that follows a crash.
 */
#ifndef SERVERS_EXT_RESIZE_STATE_H
#define SERVERS_EXT_RESIZE_STATE_H

#include "servers/ext/group.h"
#include "servers/ext/inode.h"

enum {
	/* The most groups whose bitmaps and inode tables are placed together. */
	PACK_GROUPS = 64,
	/* More than sparse_super gives any volume. */
	MAX_SPARSE_BACKUPS = 48,
};

/* The layout of consecutive new groups, within one flex_bg group. */
struct pack {
	uint32_t first, end;
	bool shares_space; /* a group's metadata may lie in another group */
	struct pack_group {
		uint64_t bitmaps[RESOURCES], inode_table;
		uint32_t used_blocks; /* they are always at the start of the group */
	} groups[PACK_GROUPS];
};

struct resize {
	/*
	 * A copy of the volume with the new geometry, features and superblock. It answers questions
	 * about the layout, and is never used for I/O.
	 */
	struct volume grown;
	uint64_t old_blocks;
	uint32_t old_groups;
	/* The commit holds the backup superblocks of the groups below this one. */
	uint32_t logged_backups_end;
	struct pack pack; /* the one that was last asked for */

	uint64_t asked_bytes;
	unsigned phase;
	struct position {
		uint32_t index, group; /* a block of descriptors, and a group */
		uint64_t offset_bytes; /* in that group */
	} at; /* where the phase goes on */
	uint64_t cost_bytes; /* of the current request */
	uint64_t data_start, data_end; /* the run of data that was found last in the new space */
	bool has_begun, has_mark, is_committed;
	uint8_t block[]; /* scratch */
};

/* Fill in `out` up to `pack`, or say why the volume cannot have this size. Writes nothing. */
int ext_resize_plan(struct volume *vol, uint64_t size_bytes, struct resize *out);

/* Make `grown` from the volume as it is now, for a size that the plan has chosen. */
void ext_resize_build_grown(const struct volume *vol, uint64_t blocks, struct volume *grown);

/* How many blocks at the start of a new group hold metadata. */
uint32_t ext_resize_used_blocks(struct resize *resize, uint32_t number);

/* The descriptor of a new group, without the checksums of its bitmaps. */
void ext_resize_describe(struct resize *resize, uint32_t number, struct group *out);

/* Build a new group's bitmap in `data`. */
void ext_resize_fill_bitmap(struct resize *resize, uint32_t number, enum resource resource,
			    uint8_t *data);

/*
 * Complete the block of descriptors `index` in `data`, which has those of the old groups. It
 * overwrites the scratch block.
 */
void ext_resize_fill_descriptors(struct resize *resize, uint32_t index, uint8_t *data);

/* KEEL_ECORRUPT unless the resize inode, if there is one, maps just the reserved blocks. */
int ext_resize_inode_check(struct volume *vol);

/* In the handle that has given `vol` its new geometry: make the resize inode match, or clear it. */
int ext_resize_inode_update(struct volume *vol, const struct volume *old);

/* Make `super`, a copy of the superblock, into the backup for the group `number`. */
void ext_resize_make_backup(const struct volume *vol, uint32_t number, uint8_t *super);

/* Give the volume its new size, durably. The running transaction must be empty. */
int ext_resize_commit(struct volume *vol, struct resize *resize);

#endif
