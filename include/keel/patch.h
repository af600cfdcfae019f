/*
 * keel/patch.h - apply unified and git diffs as one transaction.
 *
 * docs/patches.md has the rules.
 */
#ifndef KEEL_PATCH_H
#define KEEL_PATCH_H

#include <keel/apply.h>

enum keel_patch_flags {
	KEEL_PATCH_REVERSE = 1 << 0, /* undo the patches, the last one first */
	KEEL_PATCH_RECOUNT = 1 << 1, /* where a hunk's line counts are wrong, go by its lines */
	/* Strip `strip` components. The default is one, or none if git or svn wrote no prefix. */
	KEEL_PATCH_STRIP = 1 << 2,
};

struct keel_patch_input {
	const char *name; /* for errors; may be NULL */
	const void *data;
	size_t bytes;
};

/* Only keel allocates the next two, so they may grow. They last until the callback returns. */

struct keel_patch_file {
	const char *action; /* "create", "modify", "delete", "rename" or "copy" */
	const char *path;
	const char *from; /* of a rename or a copy; else NULL */
};

/* A hunk that does not fit, or that fits only at an offset or with fuzz. */
struct keel_patch_hunk {
	const char *path;
	uint64_t number; /* from 1 in each file's diff; 0 if the file as a whole does not fit */
	uint64_t line; /* where it applies, or the line that differs; from 1 */
	int64_t offset; /* in lines, from where its header says */
	uint32_t fuzz;
	const char *failure; /* why it does not fit; NULL if it does */
	/* The lines that differ, with their endings. `actual` is empty past the end of the file. */
	const char *expected, *actual; /* NULL if the failure is of another kind */
	size_t expected_bytes, actual_bytes;
	/* With `failure`: KEEL_ENOENT, KEEL_EEXIST, KEEL_EFILETYPE or KEEL_EMISMATCH. Else 0. */
	int code;
	int reason; /* enum keel_reason, with `failure` */
};

struct keel_patch_options {
	uint32_t version;
	uint32_t flags; /* enum keel_patch_flags */
	uint32_t strip;
	uint32_t fuzz; /* lines of context that may be ignored at each end of a hunk */
	uint64_t max_bytes; /* of the inputs, and of their binary data; 0 for KEEL_INPUT_MAX */
	const struct keel_browse_options *where; /* how to open the root; may be NULL */
	const struct keel_tx_options *tx; /* dry run, lock, warnings, cancelling; may be NULL */

	/* Each may be NULL. They are called before the commit, which may yet fail. */
	void *context;
	void (*on_file)(void *context, const struct keel_patch_file *file);
	void (*on_hunk)(void *context, const struct keel_patch_hunk *hunk);
};

#define KEEL_PATCH_OPTIONS_INIT \
	{                       \
		.version = 1    \
	}

struct keel_patch_result {
	uint64_t files; /* diffs of one file each, in all the inputs */
	uint64_t failures; /* hunks and files that do not fit */
	uint64_t line; /* of the fault in a malformed input, from 1; or 0 */
	uint64_t reserved[5];
};

/**
 * Apply every diff in the inputs, in order, to the directory at the location `root`.
 * It can fail as keel_tx_begin() and keel_tx_commit() do. Under any failure but
 * KEEL_EROLLBACK and KEEL_EUNKNOWN, no file has changed.
 *
 * @param options  may be NULL
 * @param result   may be NULL; filled in on failure too
 *
 * @retval KEEL_EINVAL     An input is malformed, holds no diff, or names a forbidden path.
 * @retval KEEL_ELIMIT     The inputs or a file to edit are too large, as for keel_apply().
 * @retval KEEL_EMISMATCH  Something does not fit. `err` has the first; on_hunk is given all.
 * @retval KEEL_EAPPLIED   The tree already is what the inputs would make it.
 */
KEEL_API KEEL_MUST_CHECK int keel_patch(const char *root, const struct keel_patch_input *inputs,
					size_t count, const struct keel_patch_options *options,
					struct keel_patch_result *result, struct keel_error *err);

#endif
