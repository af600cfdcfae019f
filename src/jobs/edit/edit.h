/*
 * edit.h - the state and the steps that the edits of <keel/edit.h> share.
 *
 * Each of those fills in a struct edit_ops and calls edit_run(). That opens the images and
 * begins the transaction, then checks and stages each operand, commits, and reports the changes. On
 * the host, the job first declares the directories that it will change, from which choose_root.c
 * picks the transaction's root.
 *
 * Unless a comment says otherwise, a path here has its symlinks resolved, and is relative to the
 * "/" of the host or of the volume.
 */
#ifndef JOBS_EDIT_EDIT_H
#define JOBS_EDIT_EDIT_H

#include <keel/edit.h>

#include "base/arena.h"
#include "base/table.h"
#include "jobs/common/image_set.h"
#include "jobs/common/spellings.h"
#include "jobs/edit/stream.h"
#include "jobs/sync/copied_links.h"
#include "linux/sys/errno.h"
#include "linux/sys/fd.h"
#include "linux/sys/runtime.h"
#include "location/expand.h"
#include "location/resolve.h"
#include "tx/store.h"

struct edit;

/* An operand, or a name inside one: its text, and what that resolves to. */
struct operand {
	struct location location;
	struct resolved at;
};

/* A step gets one operand's text at a time. Its errors name paths in full. */
typedef int edit_step_fn(struct edit *edit, const char *arg, struct keel_error *err);

struct edit_ops {
	bool reads_operands; /* the operands are only read, and only `dest` changes, as in cp */
	bool takes_text; /* the operands are no locations, as in ln -s */
	bool creates_operands; /* the operands are new names, as in mkdir */
	bool skips_nothing; /* as in struct job_tx */
	/* The reason code of the error for operands that are on several filesystems. */
	enum keel_reason across_filesystems;
	edit_step_fn *prepare; /* optional; runs before anything is locked */
	edit_step_fn *declare; /* on the host: calls edit_declare() for what will change */
	edit_step_fn *check; /* optional; runs with the root locked, before anything is staged */
	int (*stage)(struct edit *edit, struct keel_error *err);
	/* Optional. Called if staging or the commit found the image full. */
	int (*on_full_image)(struct edit *edit, struct keel_error *err);
	/* Optional, and not called in a dry run. A failure is only a warning. */
	int (*after_commit)(struct edit *edit, struct keel_error *err);
};

struct edit {
	const struct edit_ops *ops;
	const char *const *operands;
	size_t count;
	const char *dest; /* for cp, mv and ln; otherwise NULL */
	struct matches matches; /* what those point to, once globs are expanded */
	struct keel_edit_options options;
	void *context; /* the job's own */

	struct job_tx job_tx;
	struct image_set image_set;
	struct tree *verified; /* for cp, the one source on the host that has a digest; or NULL */
	struct stream stream; /* for cp, if its source is one */
	char root_text[PATH_MAX + 32]; /* the location of the root */
	char root[PATH_MAX];
	bool has_root;
	struct mount_identity mount; /* of every declared directory */

	bool into; /* `dest` is the directory that the operands go into */
	struct resolved dest_at; /* `dest`, resolved through a final symlink too */

	struct arena arena;
	uint64_t seed;
	struct table marks;
	VEC(const char *) marked; /* in order */
	struct copied_links copied_links; /* for cp -a */
	struct spellings spellings; /* for cp */
	VEC(struct keel_change) changes; /* if there is a callback for them */
	bool changes_failed;
	struct keel_sync_result result;
	/* What check() has left. stage() may run twice (job_space.h), and starts from this. */
	struct edit_checked {
		bool has_marks;
		size_t change_count;
		struct keel_sync_result result;
	} checked;
	struct keel_error denial; /* if `code` is set, a dry run lists its changes and then fails */
};

struct edit_request {
	const struct edit_ops *ops;
	const char *const *operands;
	size_t count;
	const char *dest;
	const struct keel_edit_options *options;
	void *context;
};

/* edit.c */

MUST_CHECK int edit_run(struct edit_request request, struct keel_sync_result *result,
			struct keel_error *err);

MUST_CHECK int edit_each(struct edit *edit, edit_step_fn *step, struct keel_error *err);

/* Fail with KEEL_EXDEV, because the operand `text` is not on the transaction's filesystem. */
MUST_CHECK int edit_refuse_other_filesystem(const struct edit *edit, const char *text,
					    struct keel_error *err);

/* In a dry run, keep a denial in `denial` and return KEEL_OK. Otherwise returns `rc`. */
MUST_CHECK int edit_defer_denial(struct edit *edit, int rc, const struct keel_error *err);

/* Pass `warning` to the caller's callback, if there is one. */
void edit_warn(const struct edit *edit, const struct keel_error *warning);

/* globs.c */

/* Replace `operands`, `count` and `dest` by what they expand to. */
MUST_CHECK int edit_expand_globs(struct edit *edit, struct keel_error *err);

/* choose_root.c */

/* Choose the root, and begin the transaction there. If nothing is declared, neither is done. */
MUST_CHECK int edit_begin_on_host(struct edit *edit, struct keel_error *err);

/* Declare that the job will change the directory at the first `bytes` of the operand's path. */
MUST_CHECK int edit_declare(struct edit *edit, const struct operand *operand, size_t bytes,
			    struct keel_error *err);

/*
 * The operand seems to need no change. Declare its directory anyway if a transaction is pending
 * there, because recovery may change the answer.
 */
MUST_CHECK int edit_declare_if_pending(struct edit *edit, const struct operand *operand,
				       struct keel_error *err);

/* operand.c */

/* Whether any of these enum keel_edit_flags is set. */
static inline bool edit_has(const struct edit *edit, uint32_t flags)
{
	return edit->options.flags & flags;
}

static inline struct keel_tx *edit_tx(const struct edit *edit)
{
	return edit->job_tx.target.tx;
}

/* NULL if there is no transaction, because nothing was declared. */
const struct store *edit_store(const struct edit *edit);

MUST_CHECK int edit_parse(const struct edit *edit, const char *text, struct location *out,
			  struct keel_error *err);

/* The last component as it was typed, which may be "." or "..". Empty for a root. */
struct span path_last_name(const char *path);
struct span edit_last_name(const struct location *location);

/* Check an operand that may be created: location_parse_dest() refuses one like "web1:app". */
edit_step_fn edit_check_new_name;

/*
 * Parse and resolve the operand `text`, which must be on the host or in the volume that is being
 * written. A final symlink is followed if `follow`.
 */
MUST_CHECK int edit_find(const struct edit *edit, const char *text, bool follow,
			 struct operand *out, struct keel_error *err);

/* Resolve the operand further, to what its symlink leads to. */
MUST_CHECK int edit_follow(const struct edit *edit, struct operand *operand,
			   struct keel_error *err);

/* Look at `dest`, and decide whether the operands go into it. */
MUST_CHECK int edit_find_dest(struct edit *edit, struct keel_error *err);

/* Find the path that `source` is to get. A symlink in the last place is not followed. */
MUST_CHECK int edit_find_target(struct edit *edit, const struct location *source, bool is_directory,
				struct operand *out, struct keel_error *err);

/* The same, for a source with this last name. */
MUST_CHECK int edit_find_named(struct edit *edit, struct span name, bool is_directory,
			       struct operand *out, struct keel_error *err);

/* Make `path` relative to the transaction's root. KEEL_ECONFLICT if it is no longer below that. */
MUST_CHECK int edit_path(const struct edit *edit, const char *path, const char **out,
			 struct keel_error *err);

/* Stat the operand as the transaction sees it. All zeros if it does not exist. */
MUST_CHECK int edit_stat(const struct edit *edit, const struct operand *operand,
			 struct keel_stat *out, struct keel_error *err);

/*
 * Refuse an operand that cannot be moved or removed: a root, "." or "..", or a non-directory with a
 * trailing slash. `verb` names the action in the message.
 */
MUST_CHECK int operand_check_detachable(const struct operand *operand, const char *verb,
					struct keel_error *err);

/* Fail with KEEL_ENOENT, because the operand does not exist. */
MUST_CHECK int operand_fail_missing(const struct operand *operand, struct keel_error *err);

/* Refuse a target whose directory is missing. */
MUST_CHECK int operand_check_parent(const struct operand *target, struct keel_error *err);

/* Refuse a source and target that are the same inode, or a target inside the source directory. */
MUST_CHECK int operand_check_distinct(const struct operand *source, const struct operand *target,
				      struct keel_error *err);

/* Rewrite a failure's absolute host path to start as the user typed the nearest operand. */
void edit_error_path_as_typed(const struct edit *edit, struct keel_error *err);

#define DANGLING_SYMLINK "a symlink on the way is dangling; make its target, or remove it"

#define FAIL_OPERAND(operand, err, status, ...) \
	(error_set(err, status, __VA_ARGS__),   \
	 error_under(err, span_str((operand)->location.text)), (status))

/* If `rc` is a failure of the transaction, name its path in full. Returns `rc`. */
static inline int edit_error_path(const struct edit *edit, int rc, struct keel_error *err)
{
	return location_root_error_path(&edit->job_tx.dest, job_tx_explain(&edit->job_tx, rc, err),
					err);
}

/* write_file.c */

/*
 * Stage `target` as a file with the contents of `tree`'s root or, if `tree` is NULL, of the edit's
 * stream. Under KEEL_EDIT_APPEND its old contents come first.
 */
MUST_CHECK int edit_write_file(struct edit *edit, const struct location *source, struct tree *tree,
			       const struct operand *target, struct keel_error *err);

/* marked_paths.c */

/* A set of paths. What a mark means is up to the job. */
bool edit_is_marked(const struct edit *edit, struct span path);
MUST_CHECK int edit_mark(struct edit *edit, const char *path, struct keel_error *err);

/* Mark a target, and refuse one that an earlier operand has gone to. */
MUST_CHECK int edit_mark_target(struct edit *edit, const struct operand *target,
				struct keel_error *err);

/* report.c */

/*
 * The operand's name in the report: its text or, if that goes through a symlink, the location that
 * it resolves to. Lasts as long as the edit.
 */
const char *edit_report_name(struct edit *edit, const struct operand *operand);

/* Keep a change for the report. Its path is relative to the location `under`. */
void edit_record(struct edit *edit, struct span under, struct keel_change change);

#endif
