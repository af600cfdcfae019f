/*
 * plan.h - the list of renames and attribute changes that a commit will make, fixed before it makes
 * any of them.
 *
 * A plan is a table of entries. Each has an inode's identity and one to three positions: the
 * dentries where it may be found, in the order in which it passes through them. An entry that moves
 * is a token. A position names its directory by that directory's entry, so a plan holds no paths,
 * and moving a directory changes no position below it. One rename of one token is a step. Steps are
 * grouped in waves, with a barrier after each.
 *
 * plan_validate() checks these for every plan, whether it was built or read from a journal:
 *
 * PLAN-1  A token's steps are in strictly increasing waves.
 * PLAN-2  Within a wave no two steps share a position, and no step happens inside a directory that
 *         the wave moves. So any subset of a wave leaves a well-formed tree.
 * PLAN-3  A step's destination is free before its wave, and whichever end of it is in the tree is
 *         in a directory that is then reachable from the root.
 * PLAN-4  No two entries start at one position, and so, by PLAN-3, no two end at one.
 * PLAN-5  Hard links to one inode share no position, so the inode found at a position says which
 *         token is there.
 */
#ifndef TX_JOURNAL_PLAN_H
#define TX_JOURNAL_PLAN_H

#include "base/arena.h"
#include "base/vec.h"
#include "tx/workspace/dir.h"

/* The first entries of every plan: the root, staged/ and backup/. They have no positions. */
enum { ENTRY_ROOT, ENTRY_STAGED, ENTRY_BACKUP, ENTRY_FIRST };

#define PLAN_MAX_ENTRIES ((uint32_t)1 << 30)
#define MAX_POSITIONS 3

/* The numbers are stored in journals. */
enum role {
	/* Not renamed: it is the directory of a position, or its attributes change. */
	ROLE_FIXED = 0,
	ROLE_ATTACH = 1, /* staged -> tree */
	ROLE_DETACH = 2, /* tree -> backup */
	ROLE_MOVE = 3, /* tree -> backup -> tree */
	ROLE_SWAP_IN = 4, /* staged -> tree, in one exchange with the next entry */
	ROLE_SWAP_OUT = 5, /* tree -> staged */
	ROLES
};

/* Packed, since padding would be a sixth of a plan. */
struct plan_dentry {
	uint32_t dir; /* the index of the directory's entry */
	const char *name;
} __attribute__((packed, aligned(4)));

struct entry {
	struct identity id;
	struct plan_dentry positions[MAX_POSITIONS];
	uint32_t waves[MAX_POSITIONS - 1]; /* of the step from each position */
	uint32_t links; /* its link count before the first step */
	uint32_t stat_digest; /* plan_stat_digest() of a new file, or 0 */
	uint8_t kind, role;
	uint8_t tolerance; /* enum tolerance; not in the journal, so recovery tolerates nothing */
};

enum record_flags {
	/* Its owner needs full access while entries move, whichever way they go. */
	RECORD_GRANT = 1 << 0,
	/* A new directory: a rollback discards it, so its old attributes do not matter. */
	RECORD_NEW = 1 << 1,
	/* Its owner keeps full access until a post-commit step sets the mode and time. */
	RECORD_DEFER = 1 << 2,
	/* An emptied directory that cannot be renamed. A post-commit step removes it. */
	RECORD_REMOVE = 1 << 3,
	RECORD_ALL_FLAGS = (1 << 4) - 1,
};

/* The old and new attributes of one inode. `before` and `after` have the same mask. */
struct record {
	uint32_t entry, flags;
	struct attrs before, after;
};

/*
 * The move of `entry` from position `from` to the next. A swap is one step, that of its SWAP_OUT.
 */
struct step {
	uint32_t entry, from;
};

/* Position number `pos` of `entry`. */
struct position_owner {
	uint32_t entry, pos;
};

struct plan {
	const struct heap *heap;
	struct arena texts; /* names and xattrs, unless they are borrowed from the view */
	struct identity workspace;
	uint32_t wave_count;
	VEC(struct entry) entries;
	VEC(struct record) records;
	/* The sorted plan_entry_digest() of each entry that is inside a new directory. */
	VEC(uint64_t) manifest;

	/* Derived by plan_validate(). */
	VEC(const struct plan_dentry *) positions; /* of all entries, by directory and then name */
	VEC(struct step) steps; /* by wave */
	size_t *wave_ends; /* indexes into `steps` */
};

static inline uint32_t role_positions(uint32_t role)
{
	return role == ROLE_FIXED ? 1 : (role == ROLE_MOVE ? 3 : 2);
}

static inline bool role_is_swap(uint32_t role)
{
	return role == ROLE_SWAP_IN || role == ROLE_SWAP_OUT;
}

static inline bool position_is_in_workspace(struct plan_dentry pos)
{
	return pos.dir == ENTRY_STAGED || pos.dir == ENTRY_BACKUP;
}

static inline size_t wave_start(const struct plan *plan, uint32_t wave)
{
	return wave ? plan->wave_ends[wave - 1] : 0;
}

/* The entry that `plan->positions.at[index]` belongs to. */
static inline struct position_owner plan_position_owner(const struct plan *plan, size_t index)
{
	const struct plan_dentry *pos = plan->positions.at[index];
	size_t entry =
		(size_t)((const char *)pos - (const char *)plan->entries.at) / sizeof(struct entry);

	return (struct position_owner){ (uint32_t)entry,
					(uint32_t)(pos - plan->entries.at[entry].positions) };
}

/* Whether the plan neither moves nor changes anything. */
bool plan_is_idle(const struct plan *plan);

void plan_free(struct plan *plan);

/* Check PLAN-1 to PLAN-5 and build the derived tables. KEEL_ERECOVER for a plan that fails. */
MUST_CHECK int plan_validate(struct plan *plan, struct keel_error *err);

/* For plan_validate(), once each entry is known to be well formed by itself. */
MUST_CHECK int plan_index(struct plan *plan, struct keel_error *err);

/* The index of the first position at or after `name` in `dir`; "" finds the directory's first. */
size_t plan_seek_position(const struct plan *plan, uint32_t dir, const char *name);

/* The index after the last position with the same directory and name as position `first`. */
size_t plan_positions_end(const struct plan *plan, size_t first);

/*
 * A digest of size and mtime, never 0. It tells a staged file from another that got its inode
 * number after a crash, and shows whether a file has been written to.
 */
uint32_t plan_stat_digest(const struct keel_stat *stat);

/* A digest of one dentry inside a new directory, for the manifest. */
uint64_t plan_entry_digest(uint64_t dir_inode, const char *name, uint64_t inode);
void plan_sort_manifest(struct plan *plan);
bool plan_manifest_has(const struct plan *plan, uint64_t digest);

#endif
