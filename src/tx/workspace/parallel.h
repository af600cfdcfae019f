/*
 * parallel.h - many independent chores on the store, done side by side where that is quicker.
 *
 * Chores go in rounds. The caller's thread opens the directories of a round, the store spreads
 * its chores over threads, and the caller's thread takes in the results, in order.
 *
 * PARALLEL-1  act() calls the store, and changes only what belongs to its own chore.
 * PARALLEL-2  A round uses so few directories that none is closed before it ends (ROOT-2).
 * PARALLEL-3  After a failure, later chores of the same round may have been acted on.
 */
#ifndef TX_WORKSPACE_PARALLEL_H
#define TX_WORKSPACE_PARALLEL_H

#include "tx/workspace/root.h"

#define CHORE_SPOTS 2

/* A name in a directory that need not be open. */
struct dir_spot {
	struct dir *dir; /* NULL if there is no such spot */
	const char *name;
};

struct chore {
	size_t index;
	struct dir_spot spots[CHORE_SPOTS];
	struct store_dentry dentries[CHORE_SPOTS]; /* the same, for the store */

	/* For act() to tell finish(). */
	struct keel_stat stats[CHORE_SPOTS];
	size_t bytes;
};

struct gang_ops {
	bool cancelable;
	/* Fill in the spots, without a call on the store. A chore that gets none is skipped. */
	void (*locate)(void *context, struct chore *chore);
	int (*act)(void *context, struct chore *chore, struct keel_error *err);
	/* These two may be NULL. The second names the path of a chore that has failed. */
	int (*finish)(void *context, const struct chore *chore, struct keel_error *err);
	void (*set_error_path)(void *context, size_t index, struct keel_error *err);
	/* May be NULL. A chore's directory could not be opened, with `rc`. True skips the chore. */
	bool (*excuse)(void *context, size_t index, int rc);
};

/*
 * Do the chores from `first` up to `end`, until one fails. KEEL_ECONFLICT if a directory is not
 * where it was. Lack of memory only makes it slower.
 */
MUST_CHECK int gang_work(struct tx_root *site, const struct gang_ops *ops, void *context,
			 size_t first, size_t end, struct keel_error *err);

#endif
