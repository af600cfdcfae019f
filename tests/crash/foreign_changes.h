/*
 * foreign_changes.h - a simulated other process that changes the tree at random, and the checks on
 * what must survive a recovery after that.
 *
 * The expectations come from the simulator's inodes alone, without reading a journal.
 */
#ifndef TESTS_CRASH_FOREIGN_CHANGES_H
#define TESTS_CRASH_FOREIGN_CHANGES_H

#include "crash/trial.h"

struct foreign_writer {
	uint64_t random;
	bool tampers; /* with the workspace too */
	/* By inode number. */
	bool theirs[MAX_INODES]; /* made or written by the other process */
	bool disturbed[MAX_INODES]; /* it, or a directory above it, got or lost a name */
	bool unlinked[MAX_INODES]; /* the other process deleted one of its names */
};

/* Make one to three changes. A sim_foreign_writer's act(). */
void foreign_writer_act(void *context, struct sim *sim);

/* Note that whatever is now below a disturbed directory is disturbed too. */
void foreign_writer_finish(struct foreign_writer *writer, const struct sim *sim);

/*
 * Check a recovered tree for these. `before` is what the recovery found.
 *
 * FOREIGN-1  Every inode of the writer's or of the old tree is still there, with its contents.
 * FOREIGN-2  Every old name is back, unless its inode or a directory above it was disturbed.
 * FOREIGN-3  Nothing that the transaction made is left in the tree, unless it was disturbed.
 */
void foreign_writer_check(const struct foreign_writer *writer, const struct process *proc,
			  const struct sim *before, const struct sim *sim);

#endif
