/*
 * disk.h - the simulator's state: inodes, and the changes to them that are not yet durable.
 *
 * SIM-1  Every value is kept twice: as it is NOW, and as it is DURABLE. Applying the log in order
 *        to the second gives the first.
 * SIM-2  Bytes are interned and values are numbers, so a state is three flat arrays.
 * SIM-3  An inode's number is its index. It is used again, lowest first, as soon as no crash could
 *        bring the old inode back.
 */
#ifndef TESTS_SUPPORT_SIM_DISK_H
#define TESTS_SUPPORT_SIM_DISK_H

#include <keel/types.h>

#include "base/arena.h"
#include "base/table.h"
#include "base/vec.h"

#define ROOT_INODE 1

/* A time is a blob's number, or a reading of the clock with this bit. */
#define TICK ((uint32_t)1 << 31)

enum side { NOW, DURABLE, SIDES };

/* What a write sets: one of an inode's fields, or a slot in one of its two lists. */
enum cell { UID, GID, MODE, MTIME, DATA, FIELDS, ENTRY = FIELDS, XATTR };

struct inode {
	uint32_t fields[SIDES][FIELDS];
	uint32_t entries, xattrs; /* the first slot of each list, or 0 */
	uint32_t born, ctime; /* by the clock; `born` is also the generation */
	uint32_t links, dev_major, dev_minor;
	uint8_t kind; /* 0 if the number is free */
	uint8_t flags; /* enum keel_stat_flags */
	uint8_t renames;
	bool lower;
};

/* A name's inode, or an xattr's value. 0 is none. */
struct slot {
	uint32_t name, next;
	uint32_t values[SIDES];
};

struct write {
	uint32_t inode, cell, name;
	uint32_t value, old;
};

/* One or two writes that survive or vanish together. */
struct change {
	struct write writes[2];
	uint32_t time;
	uint8_t count;
	uint8_t unflushed, queued; /* a bit for each write; the second is the flush set */
	bool splits; /* the second write may survive alone */
};

struct blob {
	uint64_t hash;
	struct span bytes; /* with a NUL after them */
	uint32_t number;
};

/* Shared by a simulator and its clones. Blob 0 does not exist. */
struct pool {
	size_t users;
	struct arena arena;
	struct table table;
	VEC(struct blob *) blobs;
};

struct disk {
	struct pool *pool;
	VEC(struct inode) inodes;
	VEC(struct slot) slots;
	VEC(struct change) log;
	uint32_t free_slots, clock;
	bool has_garbage;
};

/* For the results of VEC_PUSH() and the like on sim_heap, which never fails. */
#define SURELY(done) ((done) ? (void)0 : __builtin_trap())

#define FOR_SLOTS(slot, disk, first)                                                      \
	for (struct slot * (slot) = &(disk)->slots.at[first]; (slot) != (disk)->slots.at; \
	     (slot) = &(disk)->slots.at[(slot)->next])

void disk_init(struct disk *disk);
void disk_copy(struct disk *to, const struct disk *from);
void disk_free(struct disk *disk);

uint32_t disk_intern(const struct disk *disk, struct span bytes);

static inline const struct blob *disk_blob(const struct disk *disk, uint32_t number)
{
	return disk->pool->blobs.at[number];
}

static inline struct span disk_bytes(const struct disk *disk, uint32_t number)
{
	return number ? disk_blob(disk, number)->bytes : span_of("", 0);
}

static inline const char *disk_text(const struct disk *disk, uint32_t number)
{
	return (const char *)disk_bytes(disk, number).ptr;
}

static inline struct inode *disk_inode(const struct disk *disk, uint32_t number)
{
	return &disk->inodes.at[number];
}

static inline uint32_t disk_field(const struct disk *disk, uint32_t inode, enum cell field)
{
	return disk_inode(disk, inode)->fields[NOW][field];
}

/* The present value of the cell that a write names. */
uint32_t disk_get(const struct disk *disk, struct write where);
void disk_set(struct disk *disk, enum side side, struct write write, uint32_t time);

/* Returns its number. It has no name yet. */
uint32_t disk_add_inode(struct disk *disk, struct inode inode);

/* Make a change NOW, and log it. Fills in the old values. */
const struct change *disk_change(struct disk *disk, struct change change);

/* Add to the flush set an inode's changes so far: to its attributes, and if `all` the rest. */
void disk_queue(struct disk *disk, uint32_t inode, bool all);
/* Flush one member of the set, chosen by `random`. False if the set is empty. */
bool disk_flush_one(struct disk *disk, uint64_t random);
void disk_forget(struct disk *disk);
/* Drop from the log what has become durable. */
void disk_retire(struct disk *disk);
/* Free the inodes that no crash can bring back, apart from those marked in `kept`. */
void disk_collect(struct disk *disk, bool *kept);

#endif
