/*
 * change_set.h - a change set in memory: its operations and its preconditions. The whole set is
 * decoded and checked before the tree is opened.
 */
#ifndef JOBS_APPLY_CHANGE_SET_H
#define JOBS_APPLY_CHANGE_SET_H

#include <nettle/sha2.h>

#include <keel/apply.h>

#include "base/arena.h"
#include "base/buf.h"
#include "base/vec.h"
#include "jobs/common/input.h"
#include "jobs/common/job_tx.h"

enum verb {
	OP_WRITE,
	OP_REPLACE,
	OP_MKDIR,
	OP_RENAME,
	OP_SYMLINK,
	OP_LINK,
	OP_REMOVE,
	OP_REMOVE_ALL,
	OP_CHMOD,
	OP_CHOWN,
};

/* Paths are normalized, and every string lives in the set's arena. */
struct op {
	enum verb verb;
	const char *name;
	const char *path; /* the JSON field "path" or "from" */
	const char *other; /* the JSON field "to" or "target" */
	bool wants_directory; /* one of those paths ended in a slash */
	const char *from_file;
	struct span content; /* the file's contents, or the JSON field "replace" */
	struct span find;
	struct span replaced; /* in a dry run, what the file holds after OP_REPLACE */
	uint64_t count;
	struct keel_attrs attrs;
};

struct expectation {
	const char *path;
	bool wants_directory; /* it ended in a slash */
	bool exists, has_digest;
	uint8_t digest[SHA256_DIGEST_SIZE];
};

struct change_set {
	struct arena arena;
	VEC(struct expectation) expectations;
	VEC(struct op) ops;
};

/* Free the set whatever the result. On failure, `result` says where the fault is. */
MUST_CHECK int change_set_decode(struct change_set *set, struct span text,
				 struct keel_apply_result *result, struct keel_error *err);
void change_set_free(struct change_set *set);

/* If `rc` is a failure, add the operation's index, name and path to it. Returns `rc`. */
int op_error_path(const struct op *op, size_t index, int rc, struct keel_apply_result *result,
		  struct keel_error *err);

MUST_CHECK int expectation_check(struct job_tx *job_tx, const struct expectation *expectation,
				 struct keel_error *err);

#endif
