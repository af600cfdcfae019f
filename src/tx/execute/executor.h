/*
 * executor.h - tracks where each entry of a plan is on disk, and makes the plan's renames.
 *
 * The commit (forward.c), the rollback (locate.c, rollback.c) and the post-commit steps all work on
 * a struct executor, whether in the committing process or in a recovery.
 *
 * EXEC-1  Nothing leaves the tree unchecked. Its inode is identified before the rename, and again
 *         inside .keel, where nobody else can swap it. A file that the transaction has read must
 *         still have the same size and mtime there, and the same ctime before the rename, unless
 *         the commit itself may have changed that. If someone else has already removed an entry and
 *         its `tolerance` allows that, its step is skipped.
 * EXEC-2  A wave starts only when the one before it is durable, in either direction. So after any
 *         crash the waves below some w are applied, any subset of w is, and none above it.
 */
#ifndef TX_EXECUTE_EXECUTOR_H
#define TX_EXECUTE_EXECUTOR_H

#include "base/table.h"
#include "tx/journal/plan.h"
#include "tx/journal/progress.h"
#include "tx/workspace/workspace.h"

struct executor_entry {
	struct dir *dir; /* if it is a directory */
	uint32_t flushed; /* the last `round` in which it joined the flush set */
	uint8_t at; /* the position where it is */
	uint8_t reach; /* the furthest position where it may be */
	uint8_t seen; /* set by locate.c: a bit for each position where it was found */
	uint8_t foreign_attrs; /* enum keel_attr_mask: set by someone else, and so not restored */
	/*
	 * Its attributes differ from a record that was made under fakeroot(1), and this process is
	 * not under fakeroot.
	 */
	bool differs_outside_fakeroot : 1;
	bool touched : 1; /* its attributes may have been changed */
	bool skipped : 1; /* someone else removed it, as its `tolerance` allows */
	bool edited : 1; /* a new file that someone has written to in the tree */
	bool last_link : 1; /* a new hard link that is now an old file's only name */
	bool holds_foreign : 1; /* a new directory with a foreign entry that cannot be moved out */
	bool alone : 1; /* the other half of its exchange is gone, so it moves by a plain rename */
};

/* What EXEC-1 expects of a file that was read. A field of 0 is not checked. */
struct as_read {
	uint32_t contents; /* plan_stat_digest() */
	uint32_t ctime; /* executor_ctime_digest() */
};

static inline uint32_t executor_ctime_digest(const struct keel_stat *stat)
{
	return (uint32_t)hash_u64(hash_u64((uint64_t)stat->ctime.sec, 0), stat->ctime.nsec) | 1;
}

struct executor {
	struct tx_root *root;
	struct workspace *ws;
	const struct plan *plan;
	struct executor_entry *entries;
	struct as_read *as_read; /* for each entry; may be NULL */
	struct arena dirs;
	uint32_t round;

	enum journal_name journal;
	bool live; /* this process is the committer, not a recovery after a crash */
	bool located; /* locate_tokens() has run, so each entry's `seen` is set */
	bool untouched; /* the journal was never published, and nothing moved */
	bool forced; /* for recovery/force_rollback.c: record foreign changes, do not refuse them */
	size_t steps_applied; /* set by locate_and_verify() */
	/* For each position that holds someone else's entry, its first index in plan->positions. */
	VEC(size_t) foreign_positions;
};

/*
 * Record every entry as being at its first position. Unless `live`, a crash may have left it at any
 * of them, which locate_tokens() finds out.
 */
MUST_CHECK int executor_init(struct executor *exec, struct tx_root *root, struct workspace *ws,
			     const struct plan *plan, bool live, struct keel_error *err);
void executor_free(struct executor *exec);

/* Record where an entry is. */
void executor_set_position(struct executor *exec, uint32_t index, uint32_t pos);

static inline struct dir *executor_dir(const struct executor *exec, struct plan_dentry pos)
{
	return exec->entries[pos.dir].dir;
}

/* The open directory and the name of an entry's current position, for a call to the store. */
MUST_CHECK int executor_store_dentry(struct executor *exec, uint32_t index,
				     struct store_dentry *out, struct keel_error *err);

/* Stat what is at one of an entry's positions. KEEL_ECONFLICT unless it is that entry. */
MUST_CHECK int executor_check(struct executor *exec, uint32_t index, uint32_t pos,
			      struct keel_stat *out, struct keel_error *err);

/*
 * Take steps of one wave, in any order (PLAN-2). After a failure, any of them may have been taken.
 */
MUST_CHECK int executor_take_steps(struct executor *exec, const struct step *steps, size_t count,
				   struct keel_error *err);
/* Undo one step. For an exchange, pass the half that now leaves the tree. */
MUST_CHECK int executor_undo_step(struct executor *exec, struct step step, struct keel_error *err);

MUST_CHECK int executor_set_attrs(struct executor *exec, uint32_t index, const struct attrs *attrs,
				  struct keel_error *err);
/* Give the owner of a directory with RECORD_GRANT full access. */
MUST_CHECK int executor_grant(struct executor *exec, const struct record *record,
			      struct keel_error *err);

/*
 * Add to the store's flush set, at most once between two barriers: a directory; the source and
 * destination directories of a step; or an entry's attributes.
 */
MUST_CHECK int executor_flush_dir(struct executor *exec, uint32_t index, struct keel_error *err);
MUST_CHECK int executor_flush_step(struct executor *exec, struct step step, struct keel_error *err);
MUST_CHECK int executor_flush_attrs(struct executor *exec, uint32_t index, struct keel_error *err);
/*
 * Add to the flush set the workspace, .keel, and every directory that holds a position, except
 * those that locate_tokens() did not find.
 */
MUST_CHECK int executor_flush_layout(struct executor *exec, struct keel_error *err);
/* Call the store's barrier, and start a new round of flushes. */
MUST_CHECK int executor_barrier(struct executor *exec, enum barrier_kind kind,
				struct keel_error *err);

MUST_CHECK int executor_rename_journal(struct executor *exec, enum journal_name name,
				       struct keel_error *err);

/*
 * Set the error's path to the entry's position `pos`, or if that is in the workspace, to the
 * adjacent position in the tree.
 */
void executor_name_in_error(const struct executor *exec, uint32_t index, uint32_t pos,
			    struct keel_error *err);

/* If `rc` is a failure and names no path yet, name the entry. Returns `rc`. */
static inline int executor_error_path(const struct executor *exec, uint32_t index, int rc,
				      struct keel_error *err)
{
	if (rc < 0 && err && !err->path[0])
		executor_name_in_error(exec, index, exec->entries[index].at, err);
	return rc;
}

/* forward.c: apply every wave. Sets `*may_have_lost_writes` if a flush failed. */
MUST_CHECK int forward_apply(struct executor *exec, bool *may_have_lost_writes,
			     struct keel_error *err);

/* locate.c: look for each entry's inode at its positions, and set `seen`. Writes nothing. */
MUST_CHECK int locate_tokens(struct executor *exec, struct keel_error *err);
/* The same, and check that a crash could have left this state. Writes nothing. */
MUST_CHECK int locate_and_verify(struct executor *exec, struct progress progress,
				 struct keel_error *err);

/*
 * rollback.c: after locate_and_verify(), durably restore the old tree. The workspace stays tx-ID.
 */
MUST_CHECK int rollback_run(struct executor *exec, struct keel_error *err);
/*
 * The parts of rollback_run(). rollback_begin() makes the present state durable, renames the
 * journal to journal.undo, and gives read-only directories u+rwx again. rollback_move() undoes one
 * step, and on KEEL_ENOSPC deletes the reserve file and tries again. rollback_attrs() durably
 * restores the old attributes.
 */
MUST_CHECK int rollback_begin(struct executor *exec, struct keel_error *err);
MUST_CHECK int rollback_move(struct executor *exec, struct step step, struct keel_error *err);
MUST_CHECK int rollback_attrs(struct executor *exec, struct keel_error *err);

/* post_commit.c: the post-commit steps, of which there are usually none. Can be repeated. */
MUST_CHECK int post_commit_run(struct executor *exec, struct keel_error *err);

#endif
