/*
 * edit.h - what cp, mv, rm and mkdir share: operands, a root for them, and the report.
 *
 * On the host the root depends on where the operands lead, and that on a recovery which
 * only the root's lock allows. So a job says what it will change (`declare`), the root is
 * locked and recovered, and the job says so again, until that root holds all of it.
 *
 * Paths here are resolved ones: from the "/" of the host or of the volume.
 */
#ifndef JOBS_EDIT_EDIT_H
#define JOBS_EDIT_EDIT_H

#include <keel/edit.h>

#include "base/arena.h"
#include "base/table.h"
#include "jobs/common/image_set.h"
#include "jobs/sync/copies.h"
#include "linux/sys/errno.h"
#include "linux/sys/fd.h"
#include "linux/sys/runtime.h"
#include "location/resolve.h"

struct edit;

/* An operand, or a name inside one, and where it leads. */
struct operand {
	struct location location;
	struct resolved at;
};

/* Each step is given one operand's text at a time, and names paths in full. */
typedef int edit_step_fn(struct edit *edit, const char *arg, struct keel_error *err);

struct edit_ops {
	bool reads_operands; /* and changes only `dest` */
	enum keel_reason across_filesystems; /* for operands on several filesystems */
	edit_step_fn *declare; /* only on the host */
	edit_step_fn *check; /* optional: with the lock, before anything is staged */
	int (*stage)(struct edit *edit, struct keel_error *err);
	/* Optional. Staging or the commit found an image full. */
	int (*on_full_image)(struct edit *edit, struct keel_error *err);
};

struct edit {
	const struct edit_ops *ops;
	const char *const *operands;
	size_t count;
	const char *dest; /* NULL for rm and mkdir */
	struct keel_edit_options options;

	struct job_tx job_tx;
	struct image_set image_set;
	char root_text[PATH_MAX + 32]; /* the location of the root */
	char root[PATH_MAX];
	bool has_root;
	struct mount mount; /* of all that is claimed */

	bool into; /* `dest` is the directory that the operands go into */
	struct resolved dest_at; /* with its last name followed */

	struct arena arena;
	uint64_t seed;
	struct table marks;
	VEC(const char *) marked; /* in order */
	struct copies copies; /* for cp -a */
	VEC(struct keel_change) changes; /* if there is a callback for them */
	bool changes_failed;
	struct keel_sync_result result;
	struct keel_error denial; /* if `code` is set, a dry run lists its changes and then fails */
};

struct edit_request {
	const struct edit_ops *ops;
	const char *const *operands;
	size_t count;
	const char *dest;
	const struct keel_edit_options *options;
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

/* choose_root.c */

/* Choose the root, and begin the transaction there. If nothing is declared, neither is done. */
MUST_CHECK int edit_begin_on_host(struct edit *edit, struct keel_error *err);

/* The directory that is the first `bytes` of the spot's path is to change. */
MUST_CHECK int edit_declare(struct edit *edit, const struct operand *operand, size_t bytes,
			    struct keel_error *err);

/* The spot seems to need no change, but that is no answer while a transaction is pending. */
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

MUST_CHECK int edit_parse(const struct edit *edit, const char *text, struct location *out,
			  struct keel_error *err);

/* Refuse an operand that may be created, if location_parse_dest() does. */
edit_step_fn edit_check_new_name;

/* `text` is on the host, or in the volume that is written. */
MUST_CHECK int edit_find(const struct edit *edit, const char *text, bool follow,
			 struct operand *out, struct keel_error *err);

/* Go on to what the symlink at the spot leads to. */
MUST_CHECK int edit_follow(const struct edit *edit, struct operand *operand,
			   struct keel_error *err);

/* Look at `dest`, and decide whether the operands go into it. */
MUST_CHECK int edit_find_dest(struct edit *edit, struct keel_error *err);

/* Where `source` goes. The last name is not followed. */
MUST_CHECK int edit_find_target(struct edit *edit, const struct location *source, bool is_directory,
				struct operand *out, struct keel_error *err);

/* The same path in the transaction. KEEL_ECONFLICT if it has left the root. */
MUST_CHECK int edit_path(const struct edit *edit, const char *path, const char **out,
			 struct keel_error *err);

/* What is there in the transaction; all zeros if nothing is. */
MUST_CHECK int edit_stat(const struct edit *edit, const struct operand *operand,
			 struct keel_stat *out, struct keel_error *err);

/* Refuse a root, a "." or "..", or a slash after what is no directory: nothing can `verb` it. */
MUST_CHECK int operand_check_detachable(const struct operand *operand, const char *verb,
					struct keel_error *err);

/* Refuse a target whose directory is missing. */
MUST_CHECK int operand_check_parent(const struct operand *target, struct keel_error *err);

/* Refuse to put one inode in its own place, or a directory inside itself. */
MUST_CHECK int operand_check_distinct(const struct operand *source, const struct operand *target,
				      struct keel_error *err);

/* Respell the host path of a failure, which is from "/", as the operands have it. */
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

/* marked_paths.c */

/* A set of paths, for the job's own use. */
bool edit_is_marked(const struct edit *edit, struct span path);
MUST_CHECK int edit_mark(struct edit *edit, const char *path, struct keel_error *err);

/* Mark a target, and refuse one that an earlier operand has gone to. */
MUST_CHECK int edit_mark_target(struct edit *edit, const struct operand *target,
				struct keel_error *err);

/* report.c */

/*
 * What the report calls the spot: its text or, if that goes through a symlink, the location that
 * it leads to. Lasts as long as the edit.
 */
const char *edit_report_name(struct edit *edit, const struct operand *operand);

/* Keep a change for the report. Its path is from `under`, which is a location. */
void edit_record(struct edit *edit, struct span under, struct keel_change change);

#endif
