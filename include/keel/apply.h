/*
 * keel/apply.h - apply a JSON change set as one transaction.
 *
 * docs/change-sets.md has the format.
 */
#ifndef KEEL_APPLY_H
#define KEEL_APPLY_H

#include <keel/root.h>

/* The default for the most bytes in a change set or a patch. */
#define KEEL_INPUT_MAX ((uint64_t)1 << 30)

enum keel_apply_flags {
	/* Let "from_file" name any file, and not only those below `source_dir`. */
	KEEL_APPLY_ANY_SOURCE = 1 << 0,
};

/* Only keel allocates this, so it may grow at the end. It lasts until the callback returns. */
struct keel_apply_op {
	uint64_t index;
	const char *name; /* such as "write" */
	const char *path; /* of a rename, its "from" */
	const char *to; /* a rename's "to", or the "target" of a link or symlink; else NULL */
};

struct keel_apply_options {
	uint32_t version;
	uint32_t flags; /* enum keel_apply_flags */
	const char *source_dir; /* where "from_file" starts; NULL refuses that field */
	uint64_t max_bytes; /* 0 for KEEL_INPUT_MAX */
	const struct keel_browse_options *where; /* how to open the root; may be NULL */
	const struct keel_tx_options *tx; /* dry run, lock, warnings, cancelling; may be NULL */

	void *context;
	void (*on_op)(void *context, const struct keel_apply_op *op); /* once staged; may be NULL */
};

#define KEEL_APPLY_OPTIONS_INIT \
	{                       \
		.version = 1    \
	}

struct keel_apply_result {
	uint64_t ops; /* in the change set */
	int64_t failed_op; /* the index, from 0, of the operation at fault; or -1 */
	uint64_t line, column; /* of a JSON syntax error, from 1; or 0 */
	uint64_t reserved[4];
};

/**
 * Check a change set's preconditions and run its operations, in the directory at the
 * location `root`. It can fail as keel_tx_begin() and keel_tx_commit() do. Under any
 * failure but KEEL_EROLLBACK and KEEL_EUNKNOWN, no operation has taken effect.
 *
 * @param options  may be NULL
 * @param result   may be NULL; filled in on failure too
 *
 * @retval KEEL_EINVAL     The change set is malformed, or names a forbidden path.
 * @retval KEEL_ELIMIT     It is past `max_bytes`, or a file to edit is past that and the default.
 * @retval KEEL_EMISMATCH  A precondition is false, or a "replace" found another count.
 * @retval KEEL_ECONFLICT  A file that was read changed before the commit.
 */
KEEL_API KEEL_MUST_CHECK int keel_apply(const char *root, const void *json, size_t bytes,
					const struct keel_apply_options *options,
					struct keel_apply_result *result, struct keel_error *err);

#endif
