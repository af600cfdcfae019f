/*
 * keel/error.h - how every keel function reports failure.
 *
 * A function returns KEEL_OK or a negative status, and on failure fills the
 * struct keel_error that the caller passed, unless that is NULL.
 */
#ifndef KEEL_ERROR_H
#define KEEL_ERROR_H

#include <keel/reason.h>
#include <stdint.h>

#ifdef __cplusplus
#define KEEL_API extern "C" __attribute__((visibility("default")))
#else
#define KEEL_API __attribute__((visibility("default")))
#endif
#define KEEL_MUST_CHECK __attribute__((warn_unused_result))

/* The numbers cross process boundaries and never change. */
enum keel_status {
	KEEL_OK = 0,

	/* These mean what their POSIX namesakes mean. */
	KEEL_EIO = -1,
	KEEL_ENOMEM = -2,
	KEEL_EINVAL = -3,
	KEEL_ENOENT = -4,
	KEEL_EEXIST = -5,
	KEEL_ENOTDIR = -6,
	KEEL_EISDIR = -7,
	KEEL_ENOTEMPTY = -8,
	KEEL_EACCES = -9,
	KEEL_EPERM = -10,
	KEEL_EROFS = -11,
	KEEL_ENOSPC = -12,
	KEEL_EXDEV = -13,
	KEEL_ELOOP = -14,
	KEEL_ENAMETOOLONG = -15,
	KEEL_EBADF = -16,
	KEEL_EBUSY = -17,
	KEEL_ENOTSUP = -18,
	KEEL_ECANCELED = -19,

	KEEL_ECORRUPT = -20, /* an image is truncated or damaged */
	KEEL_EFORMAT = -21, /* an image is of a kind that keel does not read */
	KEEL_ELIMIT = -22, /* the input is past a documented limit */
	KEEL_ESERVER = -23, /* a filesystem server died, stalled or broke the protocol */
	KEEL_ESANDBOX = -24, /* the jail could not be built */
	KEEL_EFILETYPE = -25, /* the operation does not apply to this kind of entry */
	KEEL_EREFUSED = -26, /* the request looks like a mistake; the reason says which */

	KEEL_ECONFLICT = -27, /* someone else changed a path; keel changed nothing */
	KEEL_EPENDING = -28, /* another root has a pending transaction that is in the way */
	KEEL_EFILESYSTEM = -29, /* the filesystem cannot carry a transaction */
	KEEL_EPLATFORM = -30, /* this build has no directory store */
	KEEL_ERECOVER = -31, /* recovery cannot interpret what it found, and changed nothing */
	KEEL_EUNKNOWN = -32, /* the commit may have happened; keel_recover() says which */
	KEEL_EROLLBACK = -33, /* the commit failed, and so did undoing it; call keel_recover() */

	KEEL_EMISMATCH = -34, /* the tree is not what a change set or a patch expects */
	KEEL_EAPPLIED = -35, /* the tree already is what the patch would make it */
};

#define KEEL_ERROR_TEXT_BYTES 1024

/* Like keel_error's `reason`, `reason_start` and `reason_end`. All zeros if it is not used. */
struct keel_earlier_reason {
	int reason;
	uint16_t start, end;
};

/* Both strings may hold any bytes from a file name: escape them for display. */
struct keel_error {
	int code; /* the status that was returned */
	int os_error; /* the errno behind it, or 0 */
	char path[KEEL_ERROR_TEXT_BYTES]; /* may be empty; a long one is "..." and its end */
	char message[KEEL_ERROR_TEXT_BYTES]; /* the cause, without the path */
	int reason; /* enum keel_reason */
	/* The bytes of `message` that state the reason: where a program's own advice fits. */
	uint16_t reason_start, reason_end;
	uint64_t reason_value; /* for the few reasons that say so; else 0 */
	/*
	 * If one failure followed another, the reasons that `message` states before, latest
	 * first.
	 */
	struct keel_earlier_reason earlier[2];
	uint64_t reserved[4];
};

/** A stable name for programs, such as "not_found". Never NULL; static storage. */
KEEL_API const char *keel_status_name(int status);

/** A phrase for people, such as "no such file or directory". Never NULL; static storage. */
KEEL_API const char *keel_status_text(int status);

/** A stable name for programs, such as "max_depth". Never NULL; static storage. */
KEEL_API const char *keel_reason_name(int reason);

#endif
