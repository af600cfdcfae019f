/*
 * model.h - small trees as arrays, for the tests of jobs/diff: drawing them at random, writing
 * them to disk with libc alone, and applying one to another in the plainest way.
 *
 * Every tree has the same slots: three names in each directory, three levels deep. Slot 0 is the
 * root, and the children of slot i are 3i + 1 to 3i + 3.
 */
#ifndef TESTS_UNIT_JOBS_DIFF_MODEL_H
#define TESTS_UNIT_JOBS_DIFF_MODEL_H

#include "support/tool.h"
#include "tree/tree.h"

#define SLOTS 40
#define PARENT(slot) (((slot)-1) / 3)

struct entry {
	uint32_t kind; /* 0 if there is none */
	uint32_t contents; /* selects a file's bytes or a symlink's target */
	uint32_t mode, mtime, xattr;
	bool is_whiteout, is_opaque;
};

struct model {
	struct entry at[SLOTS];
};

/* Lasts until the next call. */
const char *slot_path(const char *root, size_t slot);

/* Unless `like` is NULL, about half of the entries are taken from it, some slightly altered. */
struct model model_draw(uint64_t *seed, const struct model *like, bool is_changes);

/* What `dest` becomes. With `deletes`, all that the source lacks goes. */
struct model model_apply(const struct model *dest, const struct model *source, bool deletes);

/* Replace the directory `root`. A whiteout is written as a FIFO, and opaqueness as a sticky bit. */
void model_write(const struct model *model, const char *root);

/* Fail unless `root` holds exactly the model. The times of directories are not compared. */
void model_check(const struct model *model, const char *root, uint64_t seed);

/* A tree of changes, over a directory that model_write() has made. */
struct tree *changes_open(const char *root);

/* A cmocka group's setup and teardown: work in a new temporary directory. */
int enter_scratch(void **state);
int leave_scratch(void **state);

#endif
