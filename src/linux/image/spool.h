/*
 * spool.h - the temporary file that holds what was read from a stream and is needed again.
 *
 * SPOOL-1  It has no name, so no other user can open it, and it is gone when keel is, even after a
 *          kill.
 * SPOOL-2  It never takes more than its limit, nor more than 90% of the space that was free.
 */
#ifndef LINUX_IMAGE_SPOOL_H
#define LINUX_IMAGE_SPOOL_H

#include "base/error.h"

#define SPOOL_DEFAULT_BYTES ((uint64_t)16 << 30)

struct spool {
	int fd;
	const char *directory; /* NULL if none could be written, and the file is in memory */
	uint64_t limit_bytes, free_bytes, reserved_bytes;
	const char *output_name; /* set if it is the job's own file, which has no limit */
};

static inline struct spool spool_on_output(int fd, const char *name)
{
	return (struct spool){ fd, NULL, UINT64_MAX, UINT64_MAX, .output_name = name };
}

/* Create it in $TMPDIR, /var/tmp or /tmp. Close `fd` when done. */
MUST_CHECK int spool_open(uint64_t limit_bytes, struct spool *out, struct keel_error *err);

/* Count `bytes` that are about to be written. KEEL_ELIMIT or KEEL_ENOSPC if they are too many. */
MUST_CHECK int spool_reserve(struct spool *spool, uint64_t bytes, struct keel_error *err);

/* Safe from any thread. What is never written is a hole, and takes no room. */
MUST_CHECK int spool_write(const struct spool *spool, uint64_t offset, struct span data,
			   struct keel_error *err);

/* Make the file this long, with a hole at its end. */
MUST_CHECK int spool_extend(const struct spool *spool, uint64_t bytes, struct keel_error *err);

/* How much a process may write that is given the whole spool to itself. */
uint64_t spool_room(const struct spool *spool);

#endif
