/*
 * parallel.h - many independent chores on the store, done side by side where that is quicker.
 *
 * Chores go in rounds. The caller's thread opens the directories of a round, the store spreads
 * its chores over threads, and the caller's thread takes in the results, in order.
 *
 * PARALLEL-1  work() calls the store, and changes only what belongs to its own chore.
 * PARALLEL-2  A round uses so few directories that none is closed before it ends (DIRCACHE-2).
 * PARALLEL-3  After a failure, later chores of the same round may have been acted on.
 */
#ifndef TX_WORKSPACE_PARALLEL_H
#define TX_WORKSPACE_PARALLEL_H

#include "tx/workspace/dir.h"

#define TASK_DENTRIES 2

struct parallel_task {
	size_t index;
	struct dir_dentry targets[TASK_DENTRIES];
	struct store_dentry dentries[TASK_DENTRIES]; /* the same, for the store */

	/* For work() to tell finish(). */
	struct keel_stat stats[TASK_DENTRIES];
	size_t bytes;
};

struct parallel_ops {
	bool cancelable;
	/* Fill in the spots, without a call on the store. A chore that gets none is skipped. */
	void (*locate)(void *context, struct parallel_task *task);
	int (*work)(void *context, struct parallel_task *task, struct keel_error *err);
	/* These two may be NULL. The second names the path of a chore that has failed. */
	int (*finish)(void *context, const struct parallel_task *task, struct keel_error *err);
	void (*set_error_path)(void *context, size_t index, struct keel_error *err);
	/* May be NULL. A chore's directory could not be opened, with `rc`. True skips the chore. */
	bool (*should_skip)(void *context, size_t index, int rc);
};

/*
 * Do the chores from `first` up to `end`, until one fails. KEEL_ECONFLICT if a directory is not
 * where it was. Lack of memory only makes it slower.
 */
MUST_CHECK int parallel_run(struct tx_root *root, const struct parallel_ops *ops, void *context,
			    size_t first, size_t end, struct keel_error *err);

#endif
