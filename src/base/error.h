/*
 * error.h - filling in a struct keel_error. Every function here accepts NULL for it.
 *
 * The layer that meets a fault states the cause; those above add what they were
 * doing and the path. Messages are lower case, with no full stop. Each macro
 * yields its status, which lets the static analyser see that it is negative.
 *
 * A message names no flag or command of keel's, and no code examines a message. Where a caller
 * can act on a case, give it a reason (keel/reason.h); cli/advice.c has the command's advice.
 */
#ifndef BASE_ERROR_H
#define BASE_ERROR_H

#include <keel/error.h>

#include "base/span.h"

#define STATUS_LAST KEEL_EAPPLIED
#define REASON_LAST KEEL_REASON_CANNOT_GROW

/* Start an error afresh: no path, errno or reason. */
#define FAIL(err, status, ...) (error_set(err, status, __VA_ARGS__), (status))

/* The same, with a reason. */
#define FAIL_REASON(err, status, reason, ...) \
	error_reason(err, FAIL(err, status, __VA_ARGS__), reason)

/* The same, with the message and reasons of the error `cause` after the formatted text. */
#define FAIL_BECAUSE(err, status, cause, ...) \
	(error_set(err, status, __VA_ARGS__), error_append_cause(err, cause), (status))

/* The same, with the status's standard text. */
#define FAIL_PLAIN(err, status) FAIL(err, status, "%s", keel_status_text(status))
#define FAIL_MEMORY(err) FAIL_PLAIN(err, KEEL_ENOMEM)

PRINTF(3, 4) void error_set(struct keel_error *err, int status, const char *format, ...);

/* Turn "cause" into "context: cause". */
PRINTF(2, 3) void error_prefix(struct keel_error *err, const char *format, ...);

/* Add text at the end, such as "; nothing was changed". */
PRINTF(2, 3) void error_append(struct keel_error *err, const char *format, ...);

/* Add the message of another error at the end, with its reasons. */
void error_append_cause(struct keel_error *err, const struct keel_error *cause);

/* Add `text` at the end, and mark that text alone as stating `reason`. */
void error_append_reason(struct keel_error *err, enum keel_reason reason, const char *text);

/* Whether `reason` is the error's reason, or one of its earlier ones. */
bool error_has_reason(const struct keel_error *err, enum keel_reason reason);

/*
 * Mark these bytes of the message as stating `reason`, unless that is KEEL_REASON_NONE. A reason
 * that was set before moves to `earlier`. Only error_set() clears reasons.
 */
void error_set_reason_at(struct keel_error *err, enum keel_reason reason, size_t start, size_t end);

/* The same, for the whole message so far. */
static inline void error_set_reason(struct keel_error *err, enum keel_reason reason)
{
	error_set_reason_at(err, reason, 0, SIZE_MAX);
}

/* Set the number that goes with the error's reason. Returns `rc`. */
static inline int error_reason_value(struct keel_error *err, int rc, uint64_t value)
{
	if (err)
		err->reason_value = value;
	return rc;
}

/* Call error_set_reason() if `rc` is a failure. Returns `rc`. */
static inline int error_reason(struct keel_error *err, int rc, enum keel_reason reason)
{
	if (rc < 0)
		error_set_reason(err, reason);
	return rc;
}

/* Put `parent` and a slash in front of the path, or set the path if it is empty. */
void error_under(struct keel_error *err, struct span parent);

/* If `rc` is a failure and names no path yet, name `path`. Returns `rc`. */
static inline int error_at(struct keel_error *err, int rc, const char *path)
{
	if (rc < 0 && err && !err->path[0])
		error_under(err, span_str(path));
	return rc;
}

/* Whether it says that the caller lacks a permission, or that nobody may write there. */
static inline bool status_is_denial(int rc)
{
	return rc == KEEL_EACCES || rc == KEEL_EPERM || rc == KEEL_EROFS;
}

/* Whether a failure means only that the thing looked for is not where it was. */
static inline bool status_is_absence(int rc)
{
	return rc == KEEL_ENOENT || rc == KEEL_ENOTDIR || rc == KEEL_ELOOP || rc == KEEL_EXDEV ||
	       rc == KEEL_ECONFLICT;
}

/* The same, except for KEEL_EXDEV: an entry that a mount hides may still exist. */
static inline bool status_is_gone(int rc)
{
	return status_is_absence(rc) && rc != KEEL_EXDEV;
}

/* Save an error in `first`, which starts as all zeros, unless `first` already holds one. */
static inline void error_keep_first(struct keel_error *first, int status,
				    const struct keel_error *err)
{
	if (first->code)
		return;
	if (err)
		*first = *err;
	else
		error_set(first, status, "%s", keel_status_text(status));
	first->code = status;
}

/* Copy a saved error to `err`, and return its status. KEEL_OK if `kept` holds none. */
static inline int error_repeat(const struct keel_error *kept, struct keel_error *err)
{
	if (kept->code && err)
		*err = *kept;
	return kept->code;
}

/* Change the error's status and keep its message. Returns `status`. */
static inline int error_recast(struct keel_error *err, int status)
{
	if (err)
		err->code = status;
	return status;
}

#endif
