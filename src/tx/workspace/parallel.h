/*
 * parallel.h - runs many independent operations on directory entries on the store's threads.
 *
 * The dircache is not thread-safe, so tasks go in rounds. The calling thread opens the directories
 * of one round, the store's parallel_for() runs its tasks, and the calling thread then collects the
 * results in order. On a store without parallel_for(), a round is one task.
 *
 * PARALLEL-1  work() calls the store, and changes only what belongs to its own task.
 * PARALLEL-2  A round uses so few directories that none is evicted before it ends (DIRCACHE-2).
 * PARALLEL-3  After a failure, later tasks of the same round may have been run too.
 */
#ifndef TX_WORKSPACE_PARALLEL_H
#define TX_WORKSPACE_PARALLEL_H

#include "tx/workspace/dir.h"

#define TASK_DENTRIES 2

struct parallel_task {
	size_t index;
	struct dir_dentry targets[TASK_DENTRIES];
	struct store_dentry dentries[TASK_DENTRIES]; /* the same, for the store */

	/* For work() to pass results to finish(). */
	struct keel_stat stats[TASK_DENTRIES];
	size_t bytes;
};

struct parallel_ops {
	bool cancelable;
	/* Fill in `targets`, without calling the store. A task that gets none is skipped. */
	void (*locate)(void *context, struct parallel_task *task);
	int (*work)(void *context, struct parallel_task *task, struct keel_error *err);
	/*
	 * These two may be NULL. finish() runs on the calling thread, in the order of the tasks.
	 * set_error_path() names the path of a task that has failed.
	 */
	int (*finish)(void *context, const struct parallel_task *task, struct keel_error *err);
	void (*set_error_path)(void *context, size_t index, struct keel_error *err);
	/*
	 * May be NULL. Called when opening a task's directory has failed with `rc`. Return true to
	 * skip the task.
	 */
	bool (*should_skip)(void *context, size_t index, int rc);
};

/*
 * Do the tasks from `first` up to `end`, until one fails. KEEL_ECONFLICT if a directory is not
 * where it was. Lack of memory only makes it slower.
 */
MUST_CHECK int parallel_run(struct tx_root *root, const struct parallel_ops *ops, void *context,
			    size_t first, size_t end, struct keel_error *err);

#endif
