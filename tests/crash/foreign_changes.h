/*
 * foreign_changes.h - someone else who changes a tree at random, and what must survive that.
 *
 * The expectations come from the inodes alone, without reading a journal.
 */
#ifndef TESTS_CRASH_FOREIGN_CHANGES_H
#define TESTS_CRASH_FOREIGN_CHANGES_H

#include "crash/trial.h"

struct intruder {
	uint64_t random;
	bool tampers; /* with the workspace too */
	/* By inode number. */
	bool theirs[MAX_INODES]; /* made or written by the intruder */
	bool disturbed[MAX_INODES]; /* it, or a directory above it, got or lost a name */
	bool unlinked[MAX_INODES]; /* the intruder deleted one of its names */
};

/* Make one to three changes. A sim_intruder's act(). */
void intruder_act(void *context, struct sim *sim);

/* Note that whatever is now below a disturbed directory is disturbed too. */
void intruder_finish(struct intruder *intruder, const struct sim *sim);

/*
 * Hold a recovered tree to these. `before` is what the recovery found.
 *
 * INTRUDER-1  Every inode of the intruder's or of the old tree is still there, with its contents.
 * INTRUDER-2  Every old name is back, unless its inode or a directory above it was disturbed.
 * INTRUDER-3  Nothing that the transaction made is left in the tree, unless it was disturbed.
 */
void intruder_check(const struct intruder *intruder, const struct life *life,
		    const struct sim *before, const struct sim *sim);

#endif
