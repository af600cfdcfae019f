/*
 * file_op.h - one diff, together with the memtree entries that it reads and writes and the new
 * contents that it produces.
 */
#ifndef JOBS_PATCH_FILE_OP_H
#define JOBS_PATCH_FILE_OP_H

#include "jobs/patch/apply_state.h"
#include "jobs/patch/memtree.h"

struct file_op {
	const struct diff *diff;
	const char *from, *to;
	struct slot *source, *target; /* NULL for a creation, and for a deletion */
	struct slot *original; /* when a copy is undone: what it must be equal to */
	struct blob *blob; /* NULL if the operation has failed as a whole */
	struct buf data; /* the new contents, if `rewrites` */
	bool rewrites, keeps_source, has_edited;
};

/* Whether a plain diff may create its file: it has one hunk, at line 0, with no old lines. */
bool diff_may_create(const struct apply_state *state, const struct diff *diff);

/* The kind of entry on one side of a diff. A bare rename or copy leaves it open, as svn does. */
uint32_t diff_kind_on(const struct diff *diff, enum side side, const struct blob *found);

/* Whether it holds nothing, or only a byte-order mark. */
bool text_is_empty(struct span text);

bool file_op_needs_contents(const struct file_op *op);

/* Record that the whole operation does not match. That is not an error, so this returns KEEL_OK. */
int file_op_mismatch(struct apply_state *state, struct file_op *op, const char *path, int code,
		     const char *why);

/* Fill in `data` from the loaded blob. What a binary delta makes is taken from `*delta_room`. */
MUST_CHECK int file_op_edit(struct apply_state *state, struct memtree *memtree, struct file_op *op,
			    uint64_t *delta_room, struct keel_error *err);

#endif
