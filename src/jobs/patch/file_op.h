/* file_op.h - one diff, bound to the entries that it reads and writes. */
#ifndef JOBS_PATCH_FILE_OP_H
#define JOBS_PATCH_FILE_OP_H

#include "jobs/patch/apply_state.h"
#include "jobs/patch/memtree.h"

struct file_op {
	const struct diff *diff;
	const char *from, *to;
	struct slot *source, *target; /* NULL for a creation, and for a deletion */
	struct slot *original; /* when a copy is undone: what it must be equal to */
	struct blob *blob; /* NULL if the move has failed as a whole */
	struct buf data; /* the new contents, if `rewrites` */
	bool rewrites, keeps_source, has_edited;
};

/* A plain diff may create a file with no more sign of it than a hunk that starts from nothing. */
bool diff_may_create(const struct apply_state *state, const struct diff *diff);

/* The kind of entry on one side of a diff. A bare rename or copy leaves it open, as svn does. */
uint32_t diff_kind_on(const struct diff *diff, enum side side, const struct blob *found);

/* Whether it holds nothing, or only a byte-order mark. */
bool text_is_empty(struct span text);

bool file_op_needs_contents(const struct file_op *op);

/* Note that the move fails as a whole. That is no error, so this returns KEEL_OK. */
int file_op_mismatch(struct apply_state *state, struct file_op *op, const char *path, int code,
		     const char *why);

/* Fill in `data` from the loaded blob. What a binary delta makes is taken from `*delta_room`. */
MUST_CHECK int file_op_edit(struct apply_state *state, struct memtree *memtree, struct file_op *op,
			    uint64_t *delta_room, struct keel_error *err);

#endif
