/*
 * executor.h - a plan laid over the real tree: where each entry is, and how to move it.
 *
 * EXEC-1  Nothing leaves the tree unchecked. It is identified before the rename, and again in the
 *         private directory, where nobody else can swap it. A file that the transaction has read
 *         must still have its size and time there, and its ctime before the rename, unless the
 *         commit itself may have changed that. If someone else has removed an entry that tolerates
 *         it, its step is skipped.
 * EXEC-2  A wave starts only when the one before it is durable, in either direction. So after any
 *         crash the waves below some w are applied, w is applied in any part, and those above it
 *         not at all.
 *
 * The commit (forward.c) and its reverse (locate.c, rollback.c) both work on a run.
 */
#ifndef TX_EXECUTE_EXECUTOR_H
#define TX_EXECUTE_EXECUTOR_H

#include "base/table.h"
#include "tx/journal/plan.h"
#include "tx/journal/progress.h"
#include "tx/workspace/workspace.h"

struct executor_entry {
	struct dir *dir; /* if it is a directory */
	uint32_t flushed; /* the last round in which it joined the flush set */
	uint8_t at; /* the stop where it is */
	uint8_t reach; /* the furthest stop where it may be */
	uint8_t seen; /* from the survey: a bit for each stop where it was found */
	uint8_t foreign_attrs; /* enum keel_attr_mask: someone else's, which a salvage leaves */
	bool left_fakeroot : 1; /* its record is from fakeroot, and we are not under it */
	bool touched : 1; /* its attributes may have been changed */
	bool skipped : 1; /* someone else removed it before its step, which it tolerates */
	bool edited : 1; /* from the survey: a new file that someone has written to in the tree */
	bool last_link : 1; /* from the survey: a new name of an old file that has no other left */
	bool holds_foreign : 1; /* a new directory with an entry that a salvage cannot take out */
	bool alone : 1; /* the other half of its exchange is gone, so it moves by a plain rename */
};

/* How EXEC-1 wants to find a file that was read. A field of 0 wants nothing. */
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
	bool live; /* this process made the steps, rather than finding them after a crash */
	bool located; /* and so each entry's `seen` is set */
	bool untouched; /* from the survey: the journal was never published, and nothing moved */
	bool forced; /* what a survey would refuse is to be dealt with; see
			   tx/recovery/force_rollback.c */
	size_t steps_applied; /* from the survey */
	/* From the survey: for each name that holds a stranger, its first index in plan->stops. */
	VEC(size_t) foreign_positions;
};

/* Every entry starts at its first stop. Unless `live`, it may be at any. */
MUST_CHECK int executor_init(struct executor *exec, struct tx_root *root, struct workspace *ws,
			     const struct plan *plan, bool live, struct keel_error *err);
void executor_free(struct executor *exec);

/* Record where an entry is. */
void executor_set_position(struct executor *exec, uint32_t index, uint32_t pos);

static inline struct dir *executor_dir(const struct executor *exec, struct plan_dentry pos)
{
	return exec->entries[pos.dir].dir;
}

/* Where an entry is, for the store. */
MUST_CHECK int executor_store_dentry(struct executor *exec, uint32_t index,
				     struct store_dentry *out, struct keel_error *err);

/* Stat what is at one of an entry's stops. KEEL_ECONFLICT unless it is that entry. */
MUST_CHECK int executor_check(struct executor *exec, uint32_t index, uint32_t pos,
			      struct keel_stat *out, struct keel_error *err);

/* Take steps of one wave, in any order (PLAN-2). After a failure, any of them may have been taken.
 */
MUST_CHECK int executor_take_steps(struct executor *exec, const struct step *steps, size_t count,
				   struct keel_error *err);
/* Undo one. In a swap, name the half that now leaves the tree. */
MUST_CHECK int executor_undo_step(struct executor *exec, struct step step, struct keel_error *err);

MUST_CHECK int executor_set_attrs(struct executor *exec, uint32_t index, const struct attrs *attrs,
				  struct keel_error *err);
/* Give the owner of a directory with RECORD_GRANT full access. */
MUST_CHECK int executor_grant(struct executor *exec, const struct record *record,
			      struct keel_error *err);

/* Add to the flush set, once in each round: a directory, or both of a step's. */
MUST_CHECK int executor_flush_dir(struct executor *exec, uint32_t index, struct keel_error *err);
MUST_CHECK int executor_flush_step(struct executor *exec, struct step step, struct keel_error *err);
MUST_CHECK int executor_flush_attrs(struct executor *exec, uint32_t index, struct keel_error *err);
/* Every directory that a survey looks in, apart from those that one has not found. */
MUST_CHECK int executor_flush_layout(struct executor *exec, struct keel_error *err);
/* End the round. */
MUST_CHECK int executor_barrier(struct executor *exec, enum barrier_kind kind,
				struct keel_error *err);

MUST_CHECK int executor_rename_journal(struct executor *exec, enum journal_name name,
				       struct keel_error *err);

/* Set the error's path to the entry's place in the tree: at `pos`, or else at its next. */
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

/* forward.c: every wave, forwards. `*doubtful` is set if writes may have been lost. */
MUST_CHECK int forward_apply(struct executor *exec, bool *may_have_lost_writes,
			     struct keel_error *err);

/* locate.c: find every entry that can be found. Reads only. */
MUST_CHECK int locate_tokens(struct executor *exec, struct keel_error *err);
/* The same, and check that the state is one a crash can leave. Reads only. */
MUST_CHECK int locate_and_verify(struct executor *exec, struct progress progress,
				 struct keel_error *err);

/* rollback.c: after a survey, make the old tree durable. Does not settle the workspace. */
MUST_CHECK int rollback_run(struct executor *exec, struct keel_error *err);
/* Its parts: what precedes the first move; one move, with the spare room if need be; the end. */
MUST_CHECK int rollback_begin(struct executor *exec, struct keel_error *err);
MUST_CHECK int rollback_move(struct executor *exec, struct step step, struct keel_error *err);
MUST_CHECK int rollback_attrs(struct executor *exec, struct keel_error *err);

/* post_commit.c: the post-commit steps, of which there are usually none. Can be repeated. */
MUST_CHECK int post_commit_run(struct executor *exec, struct keel_error *err);

#endif
