/*
 * planner.h - the passes that turn a transaction's view into a plan, in the order that they run.
 *
 * None of them touches the user's tree (JOURNAL-2), apart from copying up on overlayfs.
 */
#ifndef TX_COMMIT_PLANNER_H
#define TX_COMMIT_PLANNER_H

#include "tx/journal/plan.h"
#include "tx/stage/tx.h"

struct planner {
	struct keel_tx *tx;
	struct view *view;
	struct tx_root *root;
	struct plan plan;
	VEC(struct node *) alive_dirs; /* of the final tree, each after its parent there */
};

/* net_changes.c: reduce the view to its net effect, and rename staged entries to match it. */
MUST_CHECK int planner_net_changes(struct planner *planner, struct keel_error *err);

/*
 * planner.c: build the plan's entries, positions and waves. Calls planner_check_node() and
 * planner_add_record() for each node that it plans.
 */
MUST_CHECK int planner_build(struct planner *planner, struct keel_error *err);

/*
 * planner.c: for a dry run, make every check that needs no staged entry on the store. The plan that
 * it leaves cannot be executed.
 */
MUST_CHECK int planner_dry_run(struct planner *planner, struct keel_error *err);

/* preflight.c: refuse now a step that would fail, or could not be undone. */
MUST_CHECK int planner_check_node(struct planner *planner, struct node *node,
				  const struct keel_stat *stat, struct keel_error *err);

/* attr_records.c: add the node's old and new attributes to the plan, if it needs a record. */
MUST_CHECK int planner_add_record(struct planner *planner, struct node *node,
				  const struct keel_stat *stat, struct keel_error *err);

/* attr_records.c: give staged directories their attributes, and add them to the flush set. */
MUST_CHECK int planner_finish_staged_dirs(struct planner *planner, struct keel_error *err);

/* preflight.c: the checks that need the whole plan. */
MUST_CHECK int planner_check_all(struct planner *planner, struct keel_error *err);

/* casefold.c: refuse names in `dir` that a case-insensitive filesystem would confuse. */
MUST_CHECK int planner_check_case(struct planner *planner, struct node *dir,
				  struct keel_error *err);

/*
 * The attributes that the commit gives this base node's inode. NULL if there are none, or if the
 * node of another hard link carries them.
 */
const struct attrs *planner_pending_attrs(const struct planner *planner, const struct node *node);

/* What someone else may do to this node before the commit removes it. */
enum tolerance planner_tolerance(const struct planner *planner, const struct node *node);

/*
 * Returns KEEL_OK if `rc` says that the node is gone, and planner_tolerance() allows someone else
 * to delete or replace it; otherwise `rc`. Whether there is a conflict is decided when the node is
 * identified, and again at its step.
 */
static inline int planner_ignore_if_gone(const struct planner *planner, const struct node *node,
					 int rc)
{
	return status_is_gone(rc) && planner_tolerance(planner, node) ? KEEL_OK : rc;
}

/*
 * Whether a directory of ours with this mode could not be opened, because it lacks u+r or u+x and
 * we are not privileged. Recovery has to open it.
 */
bool planner_mode_locks_out(const struct planner *planner, uint32_t mode);

#endif
