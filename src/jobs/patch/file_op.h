/*
 * file_op.h - one diff, together with the memtree entries that it reads and writes and the new
 * contents that it produces.
 */
#ifndef JOBS_PATCH_FILE_OP_H
#define JOBS_PATCH_FILE_OP_H

#include "jobs/patch/apply_state.h"
#include "jobs/patch/memtree.h"

struct file_op {
	const struct file_diff *diff;
	const char *from, *to;
	struct slot *source, *target; /* a creation has no source, and a deletion has no target */
	/*
	 * When a copy is reversed, the file that it was copied from. The copy is deleted only if
	 * the two are equal.
	 */
	struct slot *original;
	struct blob *blob; /* NULL if the operation has failed as a whole */
	struct buf data; /* the new contents, if `rewrites` */
	bool rewrites, keeps_source, has_edited;
};

/* Whether a plain diff may create its file: it has one hunk, at line 0, with no old lines. */
bool diff_may_create(const struct apply_state *state, const struct file_diff *diff);

/*
 * Whether one side of a diff is KEEL_FILE or KEEL_SYMLINK. If the diff does not say, as with svn or
 * with a rename or copy that has no hunks, the existing entry `found` decides.
 */
uint32_t diff_kind_on(const struct file_diff *diff, enum side side, const struct blob *found);

/* Whether it holds nothing, or only a byte-order mark. */
bool text_is_empty(struct span text);

bool file_op_needs_contents(const struct file_op *op);

/* Record that the whole operation does not match. That is not an error, so this returns KEEL_OK. */
int file_op_mismatch(struct apply_state *state, struct file_op *op, const char *path, int code,
		     const char *why);

/*
 * Compute op->data from the loaded blob. The size of a binary delta's output is subtracted from
 * `*delta_bytes_left`, the bytes that are left of the limit.
 */
MUST_CHECK int file_op_edit(struct apply_state *state, struct memtree *memtree, struct file_op *op,
			    uint64_t *delta_bytes_left, struct keel_error *err);

#endif
